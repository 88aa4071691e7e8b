"""What the commands that call agents share: options, bounds, seats, material, the dry run, and how a run is reported.

Those are the one-line commands, `ask`, `decide`, `review` and `build`, and for some of it `convene` and `drive`.
"""

from __future__ import annotations

import argparse
import os
import select
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from .. import git
from ..agents.choosing import default_seats, note_commands, parse_agent, require_named_before, saved_seats, seat_forms
from ..agents.pool import Budget, CallPool, Limits
from ..discussion.steering import usage_by_seat
from ..errors import Interruption, Refusal
from ..harnesses.marks import marked_harnesses
from ..project import read_project
from ..relay.local import LocalRelay
from ..relay.results import Relay
from ..runs.run import Brief, Run, RunOptions, by_seat, resumable_brief, stored_command
from ..runs.seating import Seating
from ..store.places import is_within
from ..text import MAX_INPUT_BYTES, UTF16_MARKS, clean, count, decode, one_line, quote, visible
from ..usage import Usage
from ..views.cost import describe_cost, usage_data
from ..workspace.copies import is_copy
from .connect import URL_VARIABLE, command_line, context_of, local_relay, number_word
from .invocation import DONE, Invocation, Parser, discussion_id, positive_number, seconds
from .progress import Progress

PIPE_SECONDS = 3  # an agent's shell may leave a silent pipe open
_LIMITS = ("turn_timeout", "on_failure", "max_calls", "max_cost", "max_tokens")


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--seat", action="append", default=[], help=f"repeatable (default: see `seats`). {seat_forms()}")
    add("--effort", metavar="LEVEL", help="how hard the agents think, such as low or high, where they can be told")
    add("--file", action="append", default=[], metavar="PATH", help="add this text as material; repeatable; - is stdin")
    add("--dry-run", action="store_true", help="print the seats, the packet and the most calls; call nobody")
    add("--continue", dest="continues", type=discussion_id, metavar="ID", help="follow up on that run, with its seats")
    add("--id", type=discussion_id, help="resume this run, instead of starting one")
    add_limits(parser, on_failure="skip")


def add_limits(parser: Parser, *, on_failure: str = "stop") -> None:
    add = parser.add_argument_group("bounds").add_argument
    overrun = "end a call that takes longer, as a failure; 0 is never (default 1200)"
    add("--turn-timeout", type=seconds, default=1200, metavar="S", help=overrun)
    failure = f"stop the run, or record the seat as absent and go on without it (default {on_failure})"
    add("--on-failure", choices=("stop", "skip"), default=on_failure, help=failure)
    add("--max-calls", type=positive_number, metavar="N", help="start no more than N calls")
    add("--max-cost", type=_dollars, metavar="USD", help="start no call once this much is reported")
    add("--max-tokens", type=positive_number, metavar="N", help="start no call once this many are reported")
    parser.set_defaults(default_of=parser.get_default)


def limits_of(args: argparse.Namespace) -> Limits:
    return Limits(
        timeout=getattr(args, "timeout", 0) or None,
        turn_timeout=args.turn_timeout or None,
        max_calls=args.max_calls,
        max_cost=args.max_cost,
        max_tokens=args.max_tokens,
        skip_failed=args.on_failure == "skip",
    )


def seat_words(call: Invocation, project_seats: Sequence[str] = ()) -> list[str]:
    """The seats of --seat, or else the earlier run's, the saved ones, the project's, or the installed agents."""
    places = call.places()
    return list(
        call.args.seat
        or earlier_seats(call)
        or saved_seats(places, call.env)
        or project_seats
        or default_seats(places, call.env)
    )


def seats_at_head(call: Invocation) -> list[str]:
    """For a command that has no base. With --seat, a project file that cannot be read is no obstacle."""
    repository = call.places().repository
    if call.args.seat or not repository:
        return seat_words(call)
    head = git.ask(repository.top, "rev-parse", "--verify", "--quiet", "HEAD^{commit}") or ""
    return seat_words(call, read_project(repository.top, head).seats)


def seat_environment(call: Invocation, command: str) -> dict[str, str]:
    """Refuses a seat in a throwaway copy, since the bounds of its own run would not cover the new one."""
    if context_of(call).is_driven and is_copy(call.cwd, call.env):
        raise Refusal("forbidden", f"a seat may not start `{command}`", "Give your own answer.")
    return {name: value for name, value in call.env.items() if name != URL_VARIABLE}  # a remote relay sets its own


def open_pool(
    call: Invocation,
    command: str,
    words: Sequence[str],
    effort: str = "",
    *,
    progress: Progress | None = None,
    in_copies: bool = True,
) -> CallPool:
    """The agents that `words` name, each of which must be installed. Nothing is started yet."""
    places, env = call.places(), seat_environment(call, command)
    agents = [parse_agent(word, in_copy=in_copies, effort=effort) for word in words]
    for agent in agents:
        agent.require_installed(places.root, env)
    if not getattr(call.args, "dry_run", False):
        note_commands(places, call.env, words)
    call.end_on_signals()
    seats = by_seat(agents, first=2 if in_copies else 1)
    return CallPool(seats, Budget(limits_of(call.args)), progress or Progress(call, to_stderr=True, show_turns=False))


def read_brief(call: Invocation, command: str, question: str | None, pool: CallPool) -> Brief:
    """What `ask` or `decide` is asked, with what is piped in; or, with --id, what it was asked before."""
    args = call.args
    if args.id:
        if question is not None or args.file or args.continues:
            cause = "--id resumes a run, which has its question and its material already"
            raise Refusal("usage", cause, f"Give only the seats. To follow it up, use --continue {args.id}.")
        return resumable_brief(local_relay(call), command, len(pool.seats))
    if question == "-":
        question = call.read("-", "QUESTION")
    asked = "" if question is None else clean(question, "the question")
    documents = read_documents(call)
    if command != "build":  # which runs in loops over a list of tasks, whose rest must not become its material
        documents.update(_piped(call))
    return Brief(command, asked, documents, args.continues or "")


def read_documents(call: Invocation) -> dict[str, str]:
    documents = {}
    for path in call.args.file:
        text = _text_of(call, call.read_bytes(path, "--file"), f"--file {path}")
        clean(text, f"--file {path}")
        documents[document_name(call, path)] = text
    return documents


def document_name(call: Invocation, path: str) -> str:
    """As a finding would name it: from the repository's top, if it is inside."""
    if path == "-":
        return "stdin"
    full, repository = os.path.realpath(os.path.join(call.cwd, path)), call.places().repository
    name = os.path.relpath(full, repository.top) if repository and is_within(full, repository.top) else path
    return one_line(os.fsencode(name).decode(errors="replace"))


def run_options(call: Invocation, pool: CallPool, words: Sequence[str], brief: Brief, *own_flags: str) -> RunOptions:
    context, notices = context_of(call), seat_lines(pool, words)
    if context.telemetry:
        from ..views.operations import TELEMETRY_NOTICE

        notices.append(TELEMETRY_NOTICE)
    env, flags = seat_environment(call, brief.command), resume_flags(call, words, *own_flags)
    return RunOptions(context, env, brief, call.args.id or "", flags, notices)


def resume_flags(call: Invocation, words: Sequence[str], *own: str) -> list[str]:
    """They name the seats again, the default ones too."""
    seats = [part for word in words for part in ("--seat", word)]
    return [*seats, *own, *given_flags(call, "effort", *_LIMITS, "stale_after", "json")]


def given_flags(call: Invocation, *names: str) -> list[str]:
    """Those of these options that differ from their defaults, as words of a command."""
    flags = []
    for name in names:
        flag, value = f"--{name.replace('_', '-')}", getattr(call.args, name, None)
        if value == call.args.default_of(name):
            continue
        if value is True:
            flags.append(flag)
        elif isinstance(value, str):
            flags += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        elif value is not None:
            flags += [flag, number_word(value)]
    return flags


def seat_lines(pool: CallPool, words: Sequence[str]) -> list[str]:
    return [f"SEAT: {seat}: {one_line(word)}" for seat, word in zip(pool.seats, words)]


def dry_run(
    call: Invocation,
    pool: CallPool,
    words: Sequence[str],
    packet: str,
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
    seats = [{"seat": seat, "name": agent.name} for seat, agent in pool.seats.items()]
    call.console.result(
        {"dry_run": True, "seats": seats, "packet": packet, "max_calls": most, **(data or {})},
        (*seat_lines(pool, words), *lines, f"MOST-CALLS: {most}{more}", "PACKET:", quote(packet)),
    )
    return DONE


def raise_stop(seating: Seating, results: Mapping[str, object], lines: Iterable[str]) -> None:
    """If the run stopped early, show these lines, and raise the cause with what the run has so far in its JSON."""
    if seating.stop:
        seating.pool.reporter.say(*lines)
        raise with_results(seating.stop, seating.pool, results)


def with_results(stop: Refusal | Interruption, pool: CallPool, results: Mapping[str, object]) -> BaseException:
    """What stopped a run, as `Run.explained` gives it, with what the run has so far among its JSON keys."""
    stop.details = {**results, **stop.details, "usage": usage_data(pool.usage)}
    return stop


def report(call: Invocation, run: Run, result: str, data: Mapping[str, object], lines: Iterable[str]) -> None:
    """Store a run's result, for `list` and `show`, and print it."""
    try:
        run.save_result(result, data)
    except OSError as error:
        call.console.warn(f"the result is in the transcript, but `show` will not have it: {error.strerror}")
    export = command_line(call, run.relay, "export", None)
    call.console.recovery = f"The run is stored. To print it, with no further calls: {export}"
    call.console.result(data, lines)


def run_data(seating: Seating) -> dict[str, object]:
    """The JSON keys `usage`, which is this run's, and `absent`."""
    return {"usage": usage_data(seating.pool.usage), "absent": [absence.as_json() for absence in seating.absent()]}


def closing_lines(run: Run) -> list[str]:
    withheld = [f"WITHHELD: {one_line(path)}" for path in run.withheld]
    return [*withheld, *cost_lines(run.pool, run.relay)]


def cost_of(pool: CallPool) -> str:
    return describe_cost(pool.usage, {seat: pool.label(seat) for seat in pool.seats})


def cost_lines(pool: CallPool, relay: Relay | None) -> Iterator[str]:
    if isinstance(relay, LocalRelay):
        with suppress(Refusal, OSError):  # a transcript that is damaged or gone may be why the run stopped
            reading = relay.read()
            header = reading.state.header
            recorded = usage_by_seat(header, reading.turns)
            if sum(recorded.values(), Usage()).calls > sum(pool.usage.values(), Usage()).calls:
                yield f"ALL-RUNS: {describe_cost(recorded, header.names)}"
    yield f"COST: {cost_of(pool)}"


def calling_agent(call: Invocation) -> str:
    """The lane or the agent in whose shell this runs; empty in a person's."""
    if may_have_lanes(call):
        from ..hook.stop import find_lane

        if found := find_lane(call.env, call.cwd, call.args.store):
            return f"lane {found[1].name}"
    if lane := call.env.get("AGENT2AGENT_LANE"):
        return f"lane {one_line(lane)}"
    return " or ".join(marked_harnesses(call.env))


def may_have_lanes(call: Invocation) -> bool:
    """Each lane has a linked worktree. Without any, the team's modules need not be loaded."""
    repository = call.places().repository
    return repository is not None and os.path.isdir(f"{repository.git_folder}/worktrees")


def earlier_seats(call: Invocation, option: str = "--seat") -> list[str]:
    earlier = call.args.id or getattr(call.args, "continues", None)
    command = stored_command(local_relay(call, earlier)) if earlier else []
    words = [word for flag, word in zip(command, command[1:]) if flag == option]
    require_named_before(call.places(), call.env, words)
    return words


def _piped(call: Invocation) -> dict[str, str]:
    """What waits on stdin, as a document, unless an option has read it."""
    if call.has_read_stdin or os.isatty(0):
        return {}
    try:
        if not select.select([0], [], [], PIPE_SECONDS)[0]:
            cause = f"stdin was not used, as nothing came in {PIPE_SECONDS} seconds"
            call.console.warn(f"{cause}. To wait for it, give --file -; to skip this wait, add </dev/null")
            return {}
    except OSError:  # it is closed
        return {}
    text = _text_of(call, call.read_bytes("-", "--file"), "stdin")
    return {"stdin": text} if text.strip() else {}


def _text_of(call: Invocation, content: bytes, what: str) -> str:
    """A file's text with its lines as they are numbered. A log may have a few stray bytes; more make it no text."""
    text = content.decode("utf-8-sig", "replace")
    strays = text.count("\ufffd") + text.count("\0") - content.count("\ufffd".encode())
    if content.startswith(UTF16_MARKS) or len(content) > MAX_INPUT_BYTES or strays > max(3, len(text) // 20):
        text = decode(content, what)
        clean(text, what)
    elif strays:
        call.console.warn(f"{what} has {count(strays, 'byte')} that cannot be read as text, marked where they stand")
    return visible(text.replace("\r\n", "\n").replace("\r", "\n")).rstrip("\n")


def _dollars(value: str) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(value.removeprefix("$"))) < 1e9:
            return amount
    raise argparse.ArgumentTypeError(f"{value!r} is not an amount of US dollars above 0, such as 2.50")
