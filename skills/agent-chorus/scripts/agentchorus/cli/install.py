"""Set each harness up: copy the skills, create one store that its sandbox may write, and add the hook that sends an
agent back to its turn. It backs up what it edits, and is safe to repeat."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import Refusal
from ..harnesses.harness import expand
from ..harnesses.registry import HARNESSES, names
from ..install.installer import Installer, Step
from ..store import locks
from .console import DONE, FAULTS_FOUND
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--harness",
        action="append",
        default=[],
        choices=HARNESSES,
        metavar="NAME",
        help=f"{names(lambda harness: harness.skills)}; may be repeated (default: each one found)",
    )
    parser.add_argument("--mcp", action="store_true", help="register the MCP server too")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    parser.add_argument("--uninstall", action="store_true", help="remove what install added; the store stays")


def run(call: Invocation) -> int:
    args = call.args
    if args.uninstall and args.mcp:
        raise Refusal("usage", "--uninstall cannot remove the MCP server alone", "Leave --mcp out to remove all of it.")
    with locks.on_folder(expand("~", call.env)):  # two runs at once would each overwrite the record of the other
        installer = Installer(call.env, call.cwd, dry_run=args.dry_run)
        if args.uninstall:
            work = installer.uninstall(args.harness)
        else:
            work = installer.install(args.harness, call.places(), mcp=args.mcp)
        call.console.committed = not args.dry_run
        steps = []
        for step in work:  # printed as they happen, so that an interrupted run has said what it changed
            steps.append(step)
            call.console.say(*_step_lines(step, args.dry_run))
    outcomes = {step.outcome for step in steps}
    data = {"dry_run": args.dry_run, "changed": "changed" in outcomes, "steps": list(map(_step_data, steps))}
    call.console.result(data, [_summary(outcomes, dry_run=args.dry_run, uninstall=args.uninstall)])
    return FAULTS_FOUND if "failed" in outcomes else DONE


def _step_data(step: Step) -> dict[str, object]:
    return {
        "harness": step.harness,
        "outcome": step.outcome,
        "detail": step.detail,
        "path": step.path,
        "backup": step.backup,
        "lines": step.lines,
    }


def _step_lines(step: Step, dry_run: bool) -> Iterator[str]:
    label = "WOULD-CHANGE" if dry_run and step.outcome == "changed" else step.outcome.upper()
    yield ": ".join(filter(None, (label, step.harness, step.detail, step.path)))
    if step.backup:
        yield f"  backup: {step.backup}"
    yield from (f"    {line}".rstrip() for line in step.lines)


def _summary(outcomes: set[str], *, dry_run: bool, uninstall: bool) -> str:
    if dry_run:
        return "This was a dry run: nothing was changed."
    if "failed" in outcomes:
        return "Not finished: see to each FAILED line, then run this again."
    if "changed" not in outcomes:
        return "Nothing to remove." if uninstall else "Already installed."
    if uninstall:
        return "Uninstalled. The store and its discussions are kept."
    return "Installed. Ask an agent to start an AgentChorus discussion."
