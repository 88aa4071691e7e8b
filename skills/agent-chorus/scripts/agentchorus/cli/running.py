"""What the commands that run seats share: their bounds, and the report of a run's cost and of an early stop."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from ..agents.pool import Limits
from ..discussion.steering import absences, usage_by_seat
from ..errors import Interruption, Refusal, io_refusal
from ..relay.local import LocalRelay
from ..relay.results import Reading, Relay
from ..runs.calls import Caller
from ..runs.players import RunContext
from ..runs.runner import Plan, Runner
from ..text import one_line
from ..usage import Usage
from ..views.cost import describe_cost, usage_data
from ..workspace.copies import is_copy
from .connect import URL_VARIABLE, context_of, number_word
from .invocation import Invocation
from .options import Parser, positive_number, seconds

# Prints what a stopped run has to show, and returns the same as JSON keys.
SoFar = Callable[[], Mapping[str, object]]


def add_limits(parser: Parser, *, turn_timeout: float = 1200, on_failure: str = "stop") -> None:
    bounds = parser.add_argument_group("bounds")
    bounds.add_argument(
        "--turn-timeout",
        type=seconds,
        default=turn_timeout,
        metavar="S",
        help=f"end a call that takes longer, as a failure; 0 is never (default {turn_timeout:g})",
    )
    bounds.add_argument(
        "--on-failure",
        choices=("stop", "skip"),
        default=on_failure,
        help=f"stop the run, or record the seat as absent and go on without it (default {on_failure})",
    )
    bounds.add_argument("--max-calls", type=positive_number, metavar="N", help="start no more than N calls")
    bounds.add_argument("--max-cost", type=_dollars, metavar="USD", help="start no call once this much is reported")
    parser.set_defaults(usual_limits={"turn_timeout": turn_timeout, "on_failure": on_failure})


def limits_of(args: argparse.Namespace) -> Limits:
    timeout = getattr(args, "timeout", 0) or None
    return Limits(timeout, args.turn_timeout or None, args.max_calls, args.max_cost, args.on_failure == "skip")


def limit_flags(args: argparse.Namespace) -> list[str]:
    """The options of `add_limits` that differ from their defaults, for a command that resumes the run."""
    flags = []
    for name in ("turn_timeout", "on_failure", "max_calls", "max_cost"):
        if (value := getattr(args, name)) != args.usual_limits.get(name):
            flags += [f"--{name.replace('_', '-')}", value if isinstance(value, str) else number_word(value)]
    return flags


def run_context(call: Invocation, command: str) -> RunContext:
    """Refuses a seat in a throwaway copy, since the bounds of its own run would not cover the new one."""
    if context_of(call).is_driven and is_copy(call.cwd, call.env):
        raise Refusal("forbidden", f"a seat may not start `{command}`", "Give your own answer.")
    env = {name: value for name, value in call.env.items() if name != URL_VARIABLE}  # a remote relay sets its own
    return RunContext(call.places().root, env)


def run_plan(runner: Runner, plan: Plan, resume: str, so_far: SoFar = dict) -> None:
    """Run the plan. Whatever stops it early is reported with its cost, but for the run's timeout, which returns."""
    with reported_stops(runner.caller, resume, so_far=so_far), suppress(TimeoutError):
        runner.run(plan)


@contextmanager
def reported_stops(caller: Caller, resume: str, *, show_cost: bool = True, so_far: SoFar = dict) -> Iterator[None]:
    """Add to a refusal or an interrupt the cost so far, and the command that resumes the run."""
    relay = _relay(caller)
    try:
        yield
    except (Refusal, OSError, KeyboardInterrupt) as stop:
        results: Mapping[str, object] = {}
        with suppress(Refusal, OSError):  # the stop is what the user must see
            results = so_far()
        if show_cost:
            caller.reporter.say(*cost_lines(caller))
        reading = _reading(caller)
        is_closed = reading is not None and reading.state.header.closed
        advice = "" if is_closed else way_back(relay, resume) if reading else f"To carry on:\nRESUME: {resume}"
        details = {**results, "id": relay.id, "resume": None if is_closed else resume, **run_data(caller)}
        if isinstance(stop, KeyboardInterrupt):
            said = {**stop.details, **details} if isinstance(stop, Interruption) else details
            raise Interruption(f"{stop} {advice}".strip(), **said) from None
        refusal = io_refusal(stop) if isinstance(stop, OSError) else stop
        raise Refusal(
            refusal.kind, refusal.cause, f"{refusal.remedy}\n{advice}".strip(), **{**refusal.details, **details}
        ) from None


def way_back(relay: Relay, resume: str) -> str:
    return f"The discussion, #{relay.id}, is still open. To carry on:\nRESUME: {resume}"


def run_data(caller: Caller) -> dict[str, object]:
    """The JSON keys `usage`, which is this run's, and `absent`."""
    reading = _reading(caller)
    absent = absences(reading.state.header, reading.turns) if reading else []
    return {"usage": usage_data(_spent(caller)), "absent": [absence.as_json() for absence in absent]}


def cost_lines(caller: Caller) -> Iterator[str]:
    spent, reading = _spent(caller), _reading(caller)
    recorded = usage_by_seat(reading.state.header, reading.turns) if reading else {}
    labels = {seat: one_line(player.label) for seat, player in caller.players.items()}
    if sum(recorded.values(), Usage()).calls > sum(spent.values(), Usage()).calls:
        yield f"ALL-RUNS: {describe_cost(recorded)}"
    yield f"COST: {describe_cost(spent, labels)}"


def _reading(caller: Caller) -> Reading | None:
    """None over a bridge, or if the transcript is damaged or gone: either may be why the run stopped."""
    relay = _relay(caller)
    with suppress(Refusal, OSError):
        return relay.read() if isinstance(relay, LocalRelay) else None
    return None


def _spent(caller: Caller) -> dict[str, Usage]:
    return {seat: player.usage for seat, player in caller.players.items()}


def _relay(caller: Caller) -> Relay:
    return next(iter(caller.players.values())).relay


def _dollars(value: str) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(value.removeprefix("$"))) < 1e9:
            return amount
    raise argparse.ArgumentTypeError(f"{value!r} is not an amount of US dollars above 0, such as 2.50")
