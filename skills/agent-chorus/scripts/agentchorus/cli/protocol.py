"""The commands that check, show and list declared protocols."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .. import text
from ..errors import Refusal
from ..protocol.compiler import BUILTIN, Report, check, load_table, rejection
from ..protocol.syntax import TOO_LARGE, listing
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser
from .main import Command, Menu

MENU = Menu(
    "A protocol declares who says what to whom, where someone chooses, and what repeats.\n"
    "`start --protocol NAME|FILE` holds a discussion to one.",
    {
        "Commands": (
            Command("check", "protocol:check", "report every problem in a protocol, by line"),
            Command("show", "protocol:show", "print a protocol, one role's view of it, or its diagram"),
            Command("list", "protocol:list", "name the built-in protocols"),
        )
    },
)


def source(call: Invocation, name_or_file: str) -> str:
    """A built-in protocol, a file, or stdin for `-`. Blank lines stay, so that line numbers are the file's."""
    try:
        return _read(call, name_or_file)
    except Refusal as refusal:
        if refusal.kind == "too-large":
            raise rejection(TOO_LARGE) from None
        raise


def declare_check(parser: Parser) -> None:
    _add_source(parser)
    parser.add_argument(
        "--strict", action="store_true", help="also check that each role could follow from its own messages alone"
    )


def run_check(call: Invocation) -> int:
    try:
        report = check(_read(call, call.args.protocol), strict=call.args.strict)
    except Refusal as refusal:
        if refusal.kind != "too-large":
            raise
        report = Report((TOO_LARGE,), (), call.args.strict, None)
    data = {
        "ok": not report.problems,
        "strict": report.strict,
        "problems": [problem.as_json() for problem in report.problems],
        "warnings": [warning.as_json() for warning in report.warnings],
    }
    call.console.result(data, _findings(report))
    return FAULTS_FOUND if report.problems else DONE


def declare_show(parser: Parser) -> None:
    _add_source(parser)
    parser.add_argument("--role", metavar="R", help="only what this role sends and receives")
    parser.add_argument("--format", choices=("text", "mermaid"), default="text", help="default: text")


def run_show(call: Invocation) -> int:
    from ..protocol.projection import as_mermaid, as_steps, role_table

    written, role = source(call, call.args.protocol), call.args.role
    flow = check(written).accepted()
    table = flow.table() if role is None else role_table(flow, role)
    if call.args.format == "mermaid":
        lines = as_mermaid(table)
    elif role is None:
        lines = [written.rstrip()]
    else:
        lines = [f"protocol {table.name}, as {role} sees it", "", *as_steps(table)]
    data = {"name": table.name, "roles": table.roles, "role": role, "format": call.args.format}
    call.console.result({**data, "text": "\n".join(lines) + "\n"}, lines)
    return DONE


def declare_list(parser: Parser) -> None:
    """It has no options of its own."""


def run_list(call: Invocation) -> int:
    protocols, lines = [], []
    for name, written in BUILTIN.items():
        roles, summary = load_table(written).roles, written.partition("\n")[0].removeprefix("# ")
        protocols.append({"name": name, "roles": roles, "summary": summary})
        lines.append(f"{name}  {summary} Roles: {', '.join(roles)}.")
    call.console.result({"protocols": protocols}, lines)
    return DONE


def _add_source(parser: Parser) -> None:
    parser.add_argument("protocol", metavar="NAME|FILE", help="a built-in protocol or a file; - is stdin")


def _read(call: Invocation, name_or_file: str) -> str:
    if name_or_file in BUILTIN:
        return BUILTIN[name_or_file]
    if name_or_file != "-" and not os.path.lexists(os.path.join(call.cwd, name_or_file)):
        cause = f"{name_or_file!r} is neither a file nor a built-in protocol"
        raise Refusal("not-found", cause, f"Check the path, or use {listing(BUILTIN, 'or')}.")
    given = call.read(name_or_file, "protocol")
    if given.strip():  # an empty file is the parser's to report
        text.clean(given, "the protocol")  # the result is not used, since trimming would renumber the lines
    return text.normal_lines(given)


def _findings(report: Report) -> Iterator[str]:
    yield from map(str, report.problems)
    yield from (f"warning: {warning}" for warning in report.warnings)
    if report.problems:
        yield f"FAILED: {text.count(len(report.problems), 'problem')}"
    else:
        yield f"OK: {report.accepted().protocol.name} passes {'the strict' if report.strict else 'the'} checks"
