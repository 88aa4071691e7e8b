"""The `team` commands, made from the table in `team`: its menus, and a parser and a runner for any of its rows."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from .. import team as table
from ..errors import Refusal
from ..team.ledger import Result
from ..team.ledger.place import Team, locate
from ..team.operations import PAGE, Operation, Option, describe, load
from ..text import parse_span
from . import invocation
from .invocation import DONE, REFUSED, TIMED_OUT, Invocation, Parser
from .main import Command, Menu, Subcommand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The first words that several commands share, each with its line in the menu.
_SUBJECTS = {
    "issue": "find, claim, offer and release issues",
    "plan": "the order of work",
    "mail": "send, read and wait for mail",
    "decision": "search what has been decided",
    "verify": "set the gate that merges must pass",
    "participant": "list, merge, publish and restore lanes",
    "events": "export the event log",
}
# How a value of each kind is read, and what the help calls it. Any other kind is a text.
_VALUES: dict[str, tuple[Callable[[str], object], str]] = {
    "number": (lambda value: invocation.positive_number(value.strip().removeprefix("#")), "N"),
    "count": (invocation.whole_number, "N"),
    "limit": (invocation.positive_number, "N"),
    "seconds": (invocation.positive_seconds, "S"),
    "timeout": (invocation.seconds, "S"),
    "span": (parse_span, "SPAN"),
    "discussion": (invocation.discussion_id, "ID"),
}
_REPORT_USAGE = """%(prog)s --state STATE --summary TEXT [--issue N] [--remaining TEXT]... [--evidence TEXT]
       %(prog)s show ID [--full]
       %(prog)s review ID --verdict pass|fail --evidence TEXT"""
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def _entries(rows: Sequence[table.TeamCommand]) -> Iterator[Command]:
    by_first_word: dict[str, list[table.TeamCommand]] = {}
    for row in rows:
        if "cli" in row.fronts:
            by_first_word.setdefault(row.name.split()[0], []).append(row)
    for word, members in by_first_word.items():
        if word == "report":
            yield Command(word, partial(_report_handler, members), "say how your work stands; show or review a report")
        elif word in _SUBJECTS:
            commands = tuple(Command(row.name.split()[1], partial(_handler, row), row.summary) for row in members)
            yield Command(word, Menu(f"{_SUBJECTS[word].capitalize()}.", {"Commands": commands}), _SUBJECTS[word])
        else:
            yield Command(word, partial(_handler, members[0]), members[0].summary)


def _handler(row: table.TeamCommand) -> Subcommand:
    operation = load(row)

    def declare(parser: Parser) -> None:
        for name, option in operation.options.items():
            _add(parser, name, option)
        if row.name == "top":
            parser.add_argument("--once", action="store_true", help="print one frame and end, as --json does")
        if operation.is_write:
            _add_key(parser)

    return Subcommand(describe(row, operation), declare, partial(_run, row))


def _report_handler(rows: Sequence[table.TeamCommand]) -> Subcommand:
    """`report` is a command and also the first word of two more, so one parser reads all three."""
    forms = {row.name.removeprefix("report").strip(): row for row in rows}
    taken = {name: option for row in rows for name, option in load(row).options.items()}

    def declare(parser: Parser) -> None:
        parser.usage = _REPORT_USAGE
        _add(parser, "form", Option("text", "leave it out to report", word="show|review", choices=("show", "review")))
        for name, option in taken.items():
            _add(parser, name, option.replace(required=False))
        _add_key(parser)

    def run(call: Invocation) -> int:
        row, remedy = forms[call.args.form or ""], "Run `agent-chorus team report --help` for its three forms."
        own = load(row).options
        for name, option in taken.items():
            is_given = getattr(call.args, name) or getattr(call.args, f"{name}_file", None)
            label = option.word or f"--{name}"
            if is_given and name not in own:
                raise Refusal("usage", f"{label} does not go with `{row.name}`", remedy)
            if not is_given and name in own and own[name].required and option.kind != "long":
                raise Refusal("usage", f"`{row.name}` needs {label}", remedy)
        return _run(row, call)

    return Subcommand("Say how your work stands, show a report, or review a peer's. Each is a claim.", declare, run)


def _add(parser: Parser, name: str, option: Option) -> None:
    flag = option.flag or name.replace("_", "-")
    if option.kind == "switch":
        parser.add_argument(f"--{flag}", dest=name, action="store_true", help=option.help)
        return
    if option.kind == "long":
        if option.word:
            _add(parser, name, Option("text", option.help, word=option.word))
        invocation.add_text(parser, flag, option.help)
        return
    read, metavar = _VALUES.get(option.kind, (str, None))
    settings: dict[str, Any] = {"type": read, "help": option.help, "choices": option.choices or None}
    if option.kind == "provider":
        from ..harnesses.registry import HARNESSES  # not above: most commands name no harness

        settings["choices"] = tuple(HARNESSES)
    if option.word:
        if option.kind == "program":
            settings["nargs"] = argparse.PARSER
        elif option.repeats or option.kind in ("words", "shell"):
            settings["nargs"] = "+"
        # With `nargs="?"`, argparse would not look for a word after an option.
        metavar = option.word if option.required else f"[{option.word}]"
        parser.add_argument(name, metavar=metavar, **settings).required = option.required
        return
    if option.repeats:
        settings.update(action="append", help=f"{option.help}; may be repeated")
        metavar = metavar or flag.upper()
    parser.add_argument(
        f"--{flag}", dest=name, metavar=metavar, required=option.required, default=option.default, **settings
    )


def _add_key(parser: Parser) -> None:
    parser.add_argument("--idempotency-key", metavar="K", help="a repeat with this key returns the first result")


def _value(call: Invocation, name: str, option: Option) -> object:
    """None if it was left out."""
    given = getattr(call.args, name)
    if option.kind == "long" and option.word:
        texts = [text for text in (given, call.text(option.flag)) if text is not None]
        if len(texts) != 1 or given == "-":
            remedy = f"Give it as {option.word}, or use --{option.flag}-file PATH; - is stdin."
            raise Refusal("usage", f"give the {option.flag} once", remedy)
        return texts[0]
    if option.kind == "long":
        return call.required_text(name) if option.required else call.text(name)
    if option.kind == "limit" and not call.console.as_json:
        return given or PAGE
    if option.kind == "program":
        return given[1:] if given and given[0] == "--" else given
    if option.kind == "shell" and given and len(given) > 1:
        import shlex

        return shlex.join(given)
    if option.kind in ("words", "shell") and given:
        return " ".join(given)
    return given


def _run(row: table.TeamCommand, call: Invocation) -> int:
    operation, console = load(row), call.console
    values = {name: _value(call, name, option) for name, option in operation.options.items()}
    arguments = {name: value for name, value in values.items() if value is not None}
    arguments.update(row.fixed or {})
    team = locate(call.env, call.cwd, call.args.root, call.args.store)
    team = team.replace(key=getattr(call.args, "idempotency_key", None))
    if row.name in ("mail wait", "participant merge", "participant pr", "top"):
        call.end_on_signals()
    if row.name == "run":
        arguments.update(note=console.note, warn=console.warn, stdout=2 if console.as_json else None)
    if row.name == "top" and not (call.args.once or console.as_json):
        return _follow(call, team, operation, arguments)
    result = operation(team, **arguments)
    console.committed = operation.is_write
    console.warn(*result.get("warnings", ()))
    console.result(result, operation.lines(result))
    return _exit_code(row.name, result)


def _exit_code(name: str, result: Result) -> int:
    if name == "run":
        return result["exit_status"] or DONE
    if name == "mail wait" and not result["messages"]:
        return TIMED_OUT
    if name == "participant merge" and any(turn["refusal"] for turn in result.get("lanes", ())):
        return REFUSED
    return DONE


def _follow(call: Invocation, team: Team, top: Operation, arguments: dict[str, object]) -> int:
    from ..team.status import changes

    shown = None
    for _ in changes(team):
        frame = top(team, **arguments)
        state = (frame["events"], [(lane["activity"], lane["stalled"]) for lane in frame["lanes"]])
        if os.isatty(1):
            width, height = os.get_terminal_size(1)
            fitted = [line[: width or None] for line in top.lines(frame)][: height - 1 if height else None]
            call.console.write(_CLEAR_SCREEN + "\n".join(fitted) + "\n")
        elif state != shown:  # a log gets a frame for each change, not for each second
            shown = state
            call.console.say(*top.lines(frame), "")
        if call.console.lost:
            break
    return DONE


def declare_check_refs(_parser: Parser) -> None:
    """Git's reference-transaction hook runs this, with the references to be updated on stdin."""


def run_check_refs(call: Invocation) -> int:
    from ..team.policy import check_updates

    with open(0, encoding="utf-8", errors="surrogateescape", closefd=False) as updates:
        check_updates(call.cwd, "" if updates.isatty() else updates.read())
    call.console.result({"allowed": True}, ())
    return DONE


MENU = Menu(
    "Agents work side by side, each in a Git worktree of its own: a lane. The main checkout is the operator.\n"
    "Start a lane with `team run NAME` in the main checkout, or with `team join NAME` in a linked worktree.",
    {
        "For an agent in a lane": tuple(_entries(table.FOR_LANES)),
        "For the operator": (
            *_entries(table.FOR_THE_OPERATOR),
            Command("doctor", "setup:doctor", "the same as `agent-chorus doctor`, which checks the team too"),
        ),
        "For Git": (Command("check-refs", "team:check_refs", "the attribution policy's hook"),),
    },
    "Every write takes --idempotency-key. Exit codes: 0 done, 2 refused (a conflict too), 3 timed out.",
)
