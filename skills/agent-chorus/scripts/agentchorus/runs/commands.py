"""The four kinds of run, each one function that reads from the top.

- `ask`: every seat answers once, unseen by the others.
- `decide` and `convene`: those answers, which `convene` may leave out, and then turns until the close.
- `drive`: wait for one seat's turn, run its program, check that a turn came of it, and wait again.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ..agents.agent import Answer, Call, Failure
from ..agents.agent_process import AgentProcess, Failed, diagnose_log, exit_failure
from ..agents.command import CommandAgent, echoing
from ..agents.pool import CallPool
from ..discussion import OPERATOR
from ..discussion.header import Header
from ..discussion.opening import StartRequest
from ..discussion.steering import unanswered
from ..errors import Refusal
from ..relay.report import Account, account_of
from ..relay.results import Relay, State
from ..store.doorbell import BACKSTOP_SECONDS, Listener
from ..text import MAX_MESSAGE_BYTES, clean
from .answers import read_route
from .duties import INDEPENDENT_TASK, Rules, answering_prompt, sending_prompt
from .run import GUARDRAIL, Cancelled, Run, RunOptions, has_debate, joined, material_of, run_in_copies, start_request
from .seating import Conversation, Seating
from .turns import Operator, Taken, ask_operator, ended_otherwise, fail_turn, overrules, take_turn

_ASK_TASK = """\
Answer the question below for the engineer who asks it. Other agents answer separately. Your working folder is a \
throwaway copy of their project: read it where it bears on the question, and edit nothing. Lead with your answer, then \
give your reasons, citing `path:line` where you can. Say what you checked and what you only believe. Be brief."""


def ask(options: RunOptions, agents: CallPool, on_answer: Callable[[str, str], None]) -> tuple[Run, dict[str, str]]:
    """Return the run, and its answers by seat. `on_answer` takes a seat and its answer, as each arrives."""
    texts: dict[str, str] = {}
    with run_in_copies(options, start_request(options), agents) as run:
        for turn in run.read().turns:
            if turn.record.independent:  # from before the run was stopped
                texts[turn.author] = turn.body
                on_answer(turn.author, turn.body)

        waiting = [seat for seat in run.present() if seat not in texts]
        for outcome in run.ask(run.request(seat, "answer", partial(_ask_prompt, run, seat)) for seat in waiting):
            try:
                text = clean(outcome.answer.text, "the answer")
            except Refusal as refusal:
                run.reject(outcome, refusal, ask_again=False)
                continue
            run.keep(outcome, text)
            texts[outcome.request.seat] = text
            on_answer(outcome.request.seat, text)

        # Nothing compares the answers, so the close does not call them a consensus.
        names = ", ".join(agents.label(seat) for seat in agents.seats if seat in texts)
        run.close(f"Answered, each unseen by the others: {names}." if names else "No seat answered.")
    return run, texts


def _ask_prompt(run: Run, seat: str, conversation: Conversation | None) -> str:
    given = material_of(run.relay.context, run.brief, seat if conversation else None)
    guardrail = GUARDRAIL if given else ""
    return joined(_ASK_TASK, guardrail, given, run.remarks(), f"The question:\n\n{run.brief.question}")


class _Replied(Exception):
    """The operator has answered a seat's question from another terminal."""


def decide(
    options: RunOptions, request: StartRequest, agents: CallPool, operator: Operator, rounds: int
) -> tuple[Run, Account | None]:
    """Each seat answers unseen by the others. They debate until one proposes a decision, and the rest sign it.

    Each has at most `rounds` turns of debate. Return the run and, if two seats or more have signed, the decision.
    """
    with run_in_copies(options, request.replace(turn_limit=0), agents) as run:  # the rounds bound it
        _answer_independently(run, operator)
        _debate(run, operator, Rules(signed=True, rounds=rounds))
    if run.stop:
        return run, None
    account = account_of(run.relay.context, run.relay.location)
    if account.signatures is None or account.signatures.summary == "alone":
        return run, None
    return run, account


def most_calls(seats: int, rounds: int) -> int:
    """Of `decide`, if no answer is malformed: each seat answers, debates, and then proposes or signs."""
    return seats * (rounds + 2)


def convene(run: Run, operator: Operator, resume_flags: Sequence[str], *, independent: bool, signed: bool) -> None:
    """The seats work in the checkout. If the run's time is up, the discussion is left open, and there is no `stop`."""
    run.folders = dict.fromkeys(run.pool.seats, run.relay.context.places.root)
    with run.until_stopped(), run.seated(resume_flags), suppress(Cancelled, TimeoutError):
        if independent:
            _answer_independently(run, operator)
        _debate(run, operator, Rules(signed=signed))


def _answer_independently(run: Run, operator: Operator) -> None:
    """Have each seat that has not done so answer the packet, unless the debate has begun."""
    reading = run.read()
    if has_debate(reading.turns):
        return
    packet = reading.replace(turns=reading.turns[:1])
    requests = [
        run.request(seat, "answer", partial(answering_prompt, packet, seat, INDEPENDENT_TASK))
        for seat in unanswered(reading.state.header, reading.turns)
        if seat in run.pool.seats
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
    """Give each turn to the seat that is due, until the discussion is closed.

    `duties.duty_of` says whether that turn is to debate, to propose or to sign. The last signature closes.
    """
    rules = rules.replace(names={seat: agent.name for seat, agent in run.pool.seats.items()})
    follow = partial(_follow, run, operator)
    follow()
    while not run.header.closed:
        seat = run.header.next
        _require_seats(run, rules)
        if seat not in run.pool.seats:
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
            for seat in run.pool.seats:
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

    def poll() -> None:
        run.pool.budget.check_time()
        reading = run.read()
        if reading.state.header.closed or any(turn.record.kind == "steer" for turn in reading.turns[asked:]):
            raise _Replied

    try:
        ask_operator(run, operator, seat, question, poll)
    except _Replied:
        run.is_unattended = False


class Sender(CommandAgent):
    """A command that writes its own turn through the helper. Its answer is empty, and its stdout is passed on."""

    on_output: Callable[[str], None]  # takes whole lines, in the call's thread

    def answer(self, call: Call) -> Answer:
        echo, name = _Echo(self.on_output), "the turn command"
        try:
            with ExitStack() as cleanup:
                errors = cleanup.enter_context(echoing(call.env))
                cleanup.callback(echo.finish)
                process = AgentProcess(
                    cleanup, name, [self.program, *self.arguments], call, echo.take, on_errors=errors
                )
                status = process.finish(call.prompt.encode(errors="surrogateescape"))  # it holds a path
        except Failed as failed:
            return Answer(failure=failed.failure)
        return Answer(failure=diagnose_log(call, exit_failure(name, status), process.last_words()) if status else None)


def drive(
    seating: Seating,
    operator: Operator,
    *,
    max_turns: int,
    interval: float,
    on_change: Callable[[Header], None],
    on_turn: Callable[[int], None],
) -> tuple[str, State]:
    """Take the turns of the one seat that is seated, and say what ended that: closed, max-turns or timeout.

    `on_turn` takes the number of each turn that is completed.
    """
    [(seat, watch)] = seating.watches.items()
    budget, completed = seating.pool.budget, 0
    while completed < max_turns:
        _require_in_ring(seating.relay, seat)
        verdict = watch.wait(budget.remaining(), interval=interval, on_change=on_change)
        if verdict.decision != "take-turn":
            return verdict.decision, verdict.state
        try:
            taken = _driven_turn(seating, seat, verdict.state)
            if taken.turn:
                completed += 1
                on_turn(taken.turn)
            if taken.question:
                ask_operator(seating, operator, seat, taken.question, budget.check_time)
        except TimeoutError:
            return "timeout", watch.wait(0).state
    verdict = watch.wait(0)
    return "closed" if verdict.decision == "closed" else "max-turns", verdict.state


def _require_in_ring(relay: Relay, seat: str) -> None:
    header = relay.status().state.header
    if why := header.inactive.get(seat):
        cause = f"{seat} is {'the caller' if why == 'caller' else why}, so it gets no turn in #{header.id}"
        raise Refusal("command-failed", cause, "The discussion goes on without it.")


def _driven_turn(seating: Seating, seat: str, state: State) -> Taken:
    agent = seating.pool.seats[seat]
    if not isinstance(agent, Sender):
        # A model can fix its answer when told the fault. A command under `drive` may be a script, which cannot.
        return take_turn(seating, seat, Rules(convened=False, retry=not isinstance(agent, CommandAgent)))

    prompt = sending_prompt(state, seat)
    seating.pool.submit(seating.request(seat, "sign" if state.proposal else "turn", lambda _: prompt))
    [outcome] = seating.pool.outcomes()
    if taken := ended_otherwise(seating, outcome, seating.relay.read(after=state.header.turn)):
        return taken
    cause = f"the turn command exited without writing a turn for {seat}"
    advice = "Have it call `send` or `close`, or pass --post-output to post what it prints."
    fail_turn(seating, seat, Failure("no-answer", cause, advice=advice))
    return Taken()


class _Echo:
    """Passes output on in whole lines."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def take(self, chunk: bytes) -> None:
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(chunk)).rpartition("\n")
        if newline:
            self._on_output(lines + newline)
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self.finish()

    def finish(self) -> None:
        if self._unfinished:
            self._on_output(self._unfinished)
        self._unfinished = ""
