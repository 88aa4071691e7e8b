"""What `ask`, `decide`, `review` and `build` share on the command line: options, seats, the dry run and the cost."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..agents.defaults import default_seats, saved_seats
from ..agents.kinds import parse_agent, seat_forms
from ..agents.pool import Budget, CallPool
from ..discussion.opening import StartRequest
from ..discussion.steering import usage_by_seat
from ..errors import Interruption, Refusal
from ..relay.local import LocalRelay
from ..runs.run import by_seat
from ..store.places import is_within
from ..text import clean, one_line, quote, visible
from ..usage import Usage
from ..views.cost import describe_cost, usage_data
from ..views.screen import Screen
from .invocation import DONE, Invocation
from .options import Parser, discussion_id
from .progress import Progress
from .running import add_limits, limit_flags, limits_of, run_context


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--seat", action="append", default=[], help=f"repeatable (default: see `seats`). {seat_forms()}")
    add("--effort", metavar="LEVEL", help="how hard the agents think, such as low or high, where they can be told")
    add("--file", action="append", default=[], metavar="PATH", help="add this text as material; repeatable; - is stdin")
    add("--dry-run", action="store_true", help="print the seats, the packet and the most calls; call nobody")
    add("--continue", dest="continues", type=discussion_id, metavar="ID", help="follow up on that discussion")
    add("--id", type=discussion_id, help="resume this run, instead of starting one")
    add_limits(parser, turn_timeout=1200, on_failure="skip")


def seat_words(call: Invocation, project_seats: Sequence[str] = ()) -> list[str]:
    """The seats that a flag names, or else the user's saved ones, the project's, or the installed agents."""
    places = call.places()
    return list(call.args.seat or saved_seats(places, call.env) or project_seats or default_seats(places, call.env))


def open_pool(call: Invocation, command: str, words: Sequence[str], effort: str = "") -> CallPool:
    """The agents that `words` name, each of which must be installed. Nothing is started yet."""
    place = run_context(call, command)
    agents = by_seat([parse_agent(word, in_copy=True, effort=effort) for word in words])
    for agent in agents.values():
        agent.require_installed(place.cwd, place.env)
    call.end_on_signals()
    return CallPool(agents, Budget(limits_of(call.args)), Progress(call, to_stderr=True, show_turns=False))


def resume_flags(call: Invocation, words: Sequence[str], *own: str) -> list[str]:
    """They name the seats again, the default ones too."""
    args = call.args
    seats = [part for word in words for part in ("--seat", word)]
    effort = ["--effort", args.effort] if args.effort else []
    return [*seats, *effort, *own, *limit_flags(args), *(["--json"] if args.json else [])]


def seat_lines(pool: CallPool, words: Sequence[str]) -> list[str]:
    return [f"SEAT: {seat}: {one_line(word)}" for seat, word in zip(pool.agents, words)]


def dry_run(
    call: Invocation,
    pool: CallPool,
    words: Sequence[str],
    packet: StartRequest,
    most_calls: int,
    *,
    repeats: bool = True,
    data: Mapping[str, object] | None = None,
    lines: Sequence[str] = (),
) -> int:
    """If the command `repeats`, an answer that cannot be read costs one call more than `most_calls`."""
    bound = call.args.max_calls
    most = min(most_calls, bound) if bound else most_calls
    more = ", and one more for each answer that cannot be read" if repeats and most not in (0, bound) else ""
    seats = [{"seat": seat, "name": agent.name} for seat, agent in pool.agents.items()]
    call.console.result(
        {"dry_run": True, "seats": seats, "packet": packet.packet, "max_calls": most, **(data or {})},
        (*seat_lines(pool, words), *lines, f"MOST-CALLS: {most}{more}", "PACKET:", quote(packet.packet)),
    )
    return DONE


def cost_of(pool: CallPool) -> str:
    return describe_cost(pool.usage, {seat: one_line(pool.label(seat)) for seat in pool.agents})


def cost_lines(pool: CallPool, relay: LocalRelay | None) -> Iterator[str]:
    with suppress(Refusal, OSError):  # a transcript that is damaged or gone may be why the run stopped
        if relay and (reading := relay.read()):
            recorded = usage_by_seat(reading.state.header, reading.turns)
            if sum(recorded.values(), Usage()).calls > sum(pool.usage.values(), Usage()).calls:
                yield f"ALL-RUNS: {describe_cost(recorded)}"
    yield f"COST: {cost_of(pool)}"


def with_results(stop: Refusal | Interruption, pool: CallPool, results: Mapping[str, object]) -> BaseException:
    """What stopped a run, as `Run.explained` gives it, with what the run has so far among its JSON keys."""
    stop.details = {**results, **stop.details, "usage": usage_data(pool.usage)}
    return stop


def document_name(call: Invocation, path: str) -> str:
    """As a finding would name it: from the repository's top, if it is inside."""
    if path == "-":
        return "stdin"
    full, repository = os.path.realpath(os.path.join(call.cwd, path)), call.places().repository
    name = os.path.relpath(full, repository.top) if repository and is_within(full, repository.top) else path
    return one_line(os.fsencode(name).decode(errors="replace"))


def read_documents(call: Invocation) -> dict[str, str]:
    documents = {}
    for path in call.args.file:
        text = call.read(path, "--file")
        clean(text, f"--file {path}")
        # Not the cleaned text, whose lines may have other numbers.
        documents[document_name(call, path)] = visible(text.replace("\r\n", "\n").replace("\r", "\n")).rstrip("\n")
    return documents


def screen_of(call: Invocation) -> Screen:
    is_plain = not os.isatty(1) or call.env.get("NO_COLOR") or call.env.get("TERM") == "dumb"
    return Screen(None if is_plain else os.get_terminal_size(1).columns or 80)
