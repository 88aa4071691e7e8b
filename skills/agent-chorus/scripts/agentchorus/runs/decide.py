"""`decide` and `convene`: independent answers, which `convene` may leave out, and then turns until the close."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from ..agents.pool import CallPool
from ..discussion import OPERATOR
from ..discussion.steering import unanswered
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..store.doorbell import BACKSTOP_SECONDS, Listener
from ..text import clean
from ..value import Value
from .answers import read_route
from .duties import Rules
from .prompts import INDEPENDENT_TASK, answering_prompt
from .run import Brief, Cancelled, Run, RunOptions, has_debate, run_in_copies
from .turns import Operator, ask_operator, overrules, take_turn


class DecideOptions(Value):
    run: RunOptions
    rounds: int  # the most turns of debate for each seat
    operator: Operator


class ConveneOptions(Value):
    relay: LocalRelay
    env: Mapping[str, str]
    operator: Operator
    independent: bool = False
    signed: bool = False
    resume_flags: Sequence[str] = ()


class _Replied(Exception):
    """The operator has answered a seat's question from another terminal."""


def decide(options: DecideOptions, agents: CallPool) -> Run:
    """Each seat answers unseen by the others. They debate until one proposes a decision, and the rest sign it."""
    with run_in_copies(options.run, agents) as run:
        _answer_independently(run, options.operator)
        _debate(run, options.operator, Rules(signed=True, rounds=options.rounds))
    return run


def most_calls(seats: int, rounds: int) -> int:
    """Of `decide`, if no answer is malformed: each seat answers, debates, and then proposes or signs."""
    return seats * (rounds + 2)


def convene(options: ConveneOptions, agents: CallPool) -> Run:
    """The seats work in the checkout. If the run's time is up, the discussion is left open, and there is no `stop`."""
    run = Run(options.relay, Brief("convene", ""), agents, options.env)
    run.folders = dict.fromkeys(agents.agents, options.relay.context.places.root)
    with run.until_stopped(), run.seated(options.resume_flags), suppress(Cancelled, TimeoutError):
        if options.independent:
            _answer_independently(run, options.operator)
        _debate(run, options.operator, Rules(signed=options.signed))
    return run


def _answer_independently(run: Run, operator: Operator) -> None:
    """Have each seat that has not done so answer the packet, unless the debate has begun."""
    reading = run.read()
    if has_debate(reading.turns):
        return
    packet = reading.replace(turns=reading.turns[:1])
    requests = [
        run.request(seat, "answer", partial(answering_prompt, packet, seat, INDEPENDENT_TASK))
        for seat in unanswered(reading.state.header, reading.turns)
        if seat in run.pool.agents
    ]
    questions = {}
    for outcome in run.ask(requests):
        try:
            routed = read_route(clean(outcome.answer.text, "the answer"), {})
            run.keep(outcome, routed.text)
        except Refusal as refusal:
            run.reject(outcome, refusal)
            continue
        run.pool.reporter.say(f"ANSWERED: {outcome.request.label}, held until all are in")
        if routed.target == OPERATOR:
            questions[outcome.request.seat] = routed.text
    for seat, question in questions.items():
        _put_to_operator(run, operator, seat, question)


def _debate(run: Run, operator: Operator, rules: Rules) -> None:
    """Give each turn to the seat that is due, until the discussion is closed."""
    rules = rules.replace(names={seat: agent.name for seat, agent in run.pool.agents.items()})
    follow = partial(_follow, run, operator)
    follow()
    while not run.header.closed:
        seat = run.header.next
        _require_seats(run, rules)
        if seat not in run.pool.agents:
            _wait_for_guest(run, operator)
        elif question := take_turn(run, seat, rules, follow).question:
            _put_to_operator(run, operator, seat, question)
        follow()


def _require_seats(run: Run, rules: Rules) -> None:
    state = run.read().state
    ring = state.header.ring
    if not ring:
        raise Refusal("command-failed", "every seat has failed or been dropped", "Fix one, or change a --seat.")
    signers = [seat for seat, position in state.signatures.items() if position in ("agree", "dissent")]
    if rules.signed and len({*ring, *signers}) < 2:
        cause = f"only {state.header.name(ring[0])} is left, and a decision needs two seats to sign it"
        raise Refusal("command-failed", cause, "Fix a seat that failed, or change its --seat.")


def _follow(run: Run, operator: Operator) -> None:
    """Show the turns that have landed, and stop the seat that is composing if the operator has taken its turn."""
    for turn in run.news():
        operator.turn(turn, run.header.name(turn.author))
        if overrules(turn):
            for seat in run.pool.agents:
                run.pool.withdraw(seat)


def _wait_for_guest(run: Run, operator: Operator) -> None:
    guest = run.header.next
    operator.waiting(run.header)
    with Listener(run.relay.location.bells) as bell:
        _follow(run, operator)
        while run.header.next == guest:
            run.pool.budget.check_time()
            bell.wait(BACKSTOP_SECONDS)
            _follow(run, operator)


def _put_to_operator(run: Run, operator: Operator, seat: str, question: str) -> None:
    _follow(run, operator)
    asked = run.header.turn

    def check() -> None:
        run.pool.budget.check_time()
        reading = run.read()
        if reading.state.header.closed or any(turn.record.kind == "steer" for turn in reading.turns[asked:]):
            raise _Replied

    try:
        ask_operator(run, operator, seat, question, check)
    except _Replied:
        run.is_unattended = False
