"""The commands that set AgentChorus up, and check the set-up."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ..agents import choosing
from ..errors import Refusal
from ..harnesses.harness import expand
from ..harnesses.registry import HARNESSES, names
from ..install import Installer, InstallStep
from ..install.doctor import Diagnosis, examine
from ..install.scaffold import initialize
from ..store import locks
from ..store.places import configure_store, find_work_tree
from ..text import count, one_line
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser


def declare_install(parser: Parser) -> None:
    """Set each harness up: copy the skills, create one store that its sandbox may write, and add the hook that sends an
    agent back to its turn. It backs up what it edits, and is safe to repeat."""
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


def run_install(call: Invocation) -> int:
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
    data = {"dry_run": args.dry_run, "changed": "changed" in outcomes, "steps": [step.as_json() for step in steps]}
    call.console.result(data, [_summary(outcomes, dry_run=args.dry_run, uninstall=args.uninstall)])
    return FAULTS_FOUND if "failed" in outcomes else DONE


def _step_lines(step: InstallStep, dry_run: bool) -> Iterator[str]:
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


def declare_init(parser: Parser) -> None:
    """Write this repository's .agent-chorus.toml, with the test command that it finds. It overwrites nothing."""
    parser.add_argument("--hook", action="store_true", help="add a pre-push hook that reviews what you push")
    parser.add_argument("--ci", choices=["github"], help="add a workflow that reviews each pull request")


def run_init(call: Invocation) -> int:
    tree = find_work_tree(call.places().own_tree)
    if not tree:
        raise Refusal("not-found", "this folder is in no Git work tree", "Run it in your project, or run `git init`.")
    done = initialize(tree, hook=call.args.hook, workflow=bool(call.args.ci))
    call.console.committed = True
    lines = [f"WROTE: {path}" for path in done.written] + [f"KEPT: {path}" for path in done.kept]
    lines.append(f"TEST: {one_line(done.test) or 'none found'}")
    lines += (f"NEXT: {step}" for step in done.next_steps)
    data = {"written": done.written, "kept": done.kept, "test": done.test or None, "next": done.next_steps}
    call.console.result(data, lines)
    return DONE if done.is_complete else FAULTS_FOUND


def declare_doctor(parser: Parser) -> None:
    """Check Python, git, the store, each harness's installation, the transcripts and the team. It changes nothing.

    Each fault comes with the command that fixes it, and makes the exit code 1.
    """


def run_doctor(call: Invocation) -> int:
    findings = list(examine(call.env, call.cwd, call.args.root, call.args.store))
    faults = sum(not finding.ok for finding in findings)
    checks = [finding.as_json() for finding in findings]
    call.console.result({"ok": not faults, "faults": faults, "checks": checks}, _finding_lines(findings, faults))
    return FAULTS_FOUND if faults else DONE


def _finding_lines(findings: Sequence[Diagnosis], faults: int) -> Iterator[str]:
    for finding in findings:
        yield f"{'ok   ' if finding.ok else 'FAULT'}  {finding.subject}: {one_line(finding.detail)}"
        if not finding.ok:
            yield from (f"         {line}" for line in finding.lines)
            yield f"       fix: {finding.fix}"
    yield f"{count(faults, 'fault')}. Nothing was changed." if faults else "No faults."


def declare_seats(parser: Parser) -> None:
    """List the agents that can take a seat, or save the seats to use when you name none.

      agent-chorus seats
      agent-chorus seats --default claude codex:gpt-5 'acp:goose acp'

    With none saved, the default is the first three agents of the list that are installed.
    """
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--default", nargs="+", metavar="SEAT", help=f"save these seats. {choosing.seat_forms()}")
    change.add_argument("--reset", action="store_true", help="forget the saved seats")


def run_seats(call: Invocation) -> int:
    places, env = call.places(), call.env
    if call.args.default or call.args.reset:
        choosing.save_seats(places, env, call.args.default or ())
        call.console.committed = True
    saved = choosing.saved_seats(places, env)
    chosen = saved or choosing.found_seats(env)
    known = choosing.known_agents()
    agents = [word.partition(":")[0] if word.partition(":")[0] in known else word for word in chosen]
    seats = [
        {"name": name, "installed": choosing.is_installed(name, env), "default": name in agents}
        for name in dict.fromkeys([*known, *agents])
    ]
    missing = (it["name"] for it in seats if it["default"] and not it["installed"])
    call.console.warn(*(f"{name} is a default seat, and is not installed" for name in missing))
    file = choosing.seats_file(places) if saved else None
    call.console.result({"seats": seats, "default": chosen, "file": file}, _seat_lines(seats, chosen, file))
    return DONE


def _seat_lines(seats: list[dict[str, Any]], chosen: list[str], file: str | None) -> Iterator[str]:
    width = max(len(seat["name"]) for seat in seats)
    for seat in seats:
        state = "installed" if seat["installed"] else "not installed"
        yield f"{seat['name']:{width}}  {state:13}  {'default' if seat['default'] else ''}".rstrip()
    yield f"DEFAULT: {shlex.join(chosen) or 'none'}"
    if file:
        yield f"Saved in {file}. `seats --reset` forgets them."
    else:
        yield "To choose others, run `seats --default SEAT...`. acp:COMMAND seats any agent that speaks ACP."


def declare_configure_store(parser: Parser) -> None:
    """Create a store, and save it as the one that all your repositories use. Existing discussions are not moved."""
    parser.add_argument("--path", required=True, metavar="FOLDER", help="a folder outside your repositories")


def run_configure_store(call: Invocation) -> int:
    store, config = configure_store(call.args.path, call.env, call.cwd, call.args.root)
    call.console.committed = True
    call.console.result({"store": store, "config": config}, [f"Configured store: {store}", f"Config file: {config}"])
    return DONE
