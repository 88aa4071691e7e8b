"""Check Python, git, the store, each harness's installation, the transcripts and the team. It changes nothing.

Each fault comes with the command that fixes it, and makes the exit code 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..agents.defaults import is_installed, saved_seats
from ..errors import Refusal
from ..install.doctor import Setup, examine, own_command
from ..install.health import Finding
from ..text import count, one_line
from .console import DONE, FAULTS_FOUND
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    """It has no options of its own."""


def run(call: Invocation) -> int:
    findings = examine(call.env, call.cwd, call.args.root, call.args.store, _default_seats)
    faults = sum(not finding.ok for finding in findings)
    checks = [
        {"subject": it.subject, "ok": it.ok, "detail": it.detail, "fix": it.fix, "lines": it.lines} for it in findings
    ]
    call.console.result({"ok": not faults, "faults": faults, "checks": checks}, _lines(findings, faults))
    return FAULTS_FOUND if faults else DONE


def _default_seats(setup: Setup) -> Iterator[Finding]:
    try:
        seats = saved_seats(setup.places, setup.env) if setup.places else []
        problem = next((f"{seat} is not installed" for seat in seats if not is_installed(seat, setup.env)), "")
    except Refusal as refusal:
        seats, problem = [], refusal.cause
    if problem:
        yield Finding(
            "default seats", False, f"{problem}; the fix forgets the saved seats", own_command("seats", "--reset")
        )
    elif seats:
        yield Finding("default seats", True, ", ".join(seats))


def _lines(findings: Sequence[Finding], faults: int) -> Iterator[str]:
    for finding in findings:
        yield f"{'ok   ' if finding.ok else 'FAULT'}  {finding.subject}: {one_line(finding.detail)}"
        if not finding.ok:
            yield from (f"         {line}" for line in finding.lines)
            yield f"       fix: {finding.fix}"
    yield f"{count(faults, 'fault')}. Nothing was changed." if faults else "No faults."
