"""The gate: the operator's shell command that must pass on a trial merge."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import Refusal
from ...text import clean, format_time, one_line, parse_span, quote
from ...workspace.checks import run_check
from ..ledger import Result, Transaction, write
from ..ledger.place import TOKEN_VARIABLE, Team
from ..operations import Option, prints, reads, writes
from . import submodules, trial
from .candidate import Candidate, gate_timeout, tell


@writes(
    "verify set",
    command=Option("shell", "one quoted shell line, or words after `--`", word="COMMAND"),
    timeout=Option("text", "fail the gate after so many seconds, or such as 10m; 0 for no limit"),
)
def set_gate(ledger: Transaction, *, command: str | None = None, timeout: str | None = None) -> Result:
    """What is left out stays as it is."""
    if command is None and timeout is None:
        raise Refusal("usage", "the gate's COMMAND is missing", "For example: `team verify set 'make test'`.")
    ledger.actor.as_operator("verify set")
    if command is not None:
        ledger.insert("settings", name="gate", value=clean(command, "the gate's command"))
    if timeout is not None:
        ledger.insert("settings", name="gate-timeout", value=0 if timeout == "0" else parse_span(timeout))
    ledger.log("gate_set")
    return {"command": ledger.setting("gate"), "timeout": gate_timeout(ledger), "last_run": None}


@reads()
def show_gate(ledger: Transaction) -> Result:
    last = ledger.row("SELECT * FROM gate_runs ORDER BY id DESC LIMIT 1")
    run = None
    if last:
        run = {key: last[key] for key in ("lane", "head", "base", "status", "output")}
        run["ts"] = format_time(last["at"])
    return {"command": ledger.setting("gate"), "timeout": gate_timeout(ledger), "last_run": run}


@prints(set_gate, show_gate)
def _gate_lines(result: Result) -> Iterator[str]:
    yield f"GATE: {one_line(result['command'])}" if result["command"] else verdict_line(None)
    if timeout := result.get("timeout"):
        yield f"TIMEOUT: {timeout:g} s"
    if run := result["last_run"]:
        yield f"LAST RUN: exit {run['status']} on {run['lane']} at {run['head'][:12]}, {run['ts']}"
        if run["status"] and run["output"].strip():
            yield quote(run["output"])


def verdict_line(run: Result | None) -> str:
    if run is None:
        return "GATE: none is set; `team verify set COMMAND` sets one"
    return "GATE: passed" if run["passed"] else f"GATE: FAILED with exit {run['status']}; see `team verify show`"


def try_merge(team: Team, work: Candidate) -> tuple[str, Result | None]:
    """The merge commit, and how the gate went on it if one is set. The lane hears of a conflict."""
    try:
        with trial.merged(team, work) as (folder, commit):
            if work.gate is None:
                return commit, None
            submodules.check_out(team, work, folder)
            return commit, _run(team, work, work.gate, folder)
    except trial.Conflict as conflict:
        notice = f"Your work was not merged: it conflicts with {work.base_branch}."
        told = tell(team, work, f"{notice} Run `git merge {work.base_branch}`, resolve it, commit and report again.")
        raise trial.Conflict(conflict.cause, conflict.remedy + told, conflict.paths) from None


def refuse_failure(team: Team, work: Candidate, gate: Result | None) -> None:
    if gate is None or gate["passed"]:
        return
    name = work.lane.name
    failure = f"timed out after {work.gate_timeout:g} s" if gate["timed_out"] else f"failed (exit {gate['status']})"
    last = quote("\n".join(line[:300] for line in gate["output"].splitlines()[-15:]))
    notice = (
        f"Your work was not merged: the gate {failure}. See `team verify show`, then fix it, commit and report again."
    )
    remedy = f"Nothing was changed. {name} must fix it and commit; `team verify show` has more output."
    remedy += tell(team, work, notice)
    if gate["timed_out"]:
        remedy += " To allow more time: `team verify set --timeout S`."
    raise Refusal("command-failed", f"the gate {failure} on the merge of {name}\n{last}".strip(), remedy, gate=gate)


def _run(team: Team, work: Candidate, command: str, folder: str) -> Result:
    env = {name: value for name, value in team.env.items() if name != TOKEN_VARIABLE}
    check = run_check(command, folder, env, timeout=work.gate_timeout, pipefail=True)
    run: Result = {"head": work.head, "base": work.base, "status": check.status}

    def record(ledger: Transaction) -> None:
        ledger.insert("gate_runs", at=ledger.now, lane=work.name, command=command, output=check.output, **run)
        ledger.log("gate_ran", lane=work.name, **run)

    write(team, record)
    return {"command": command, **run, "passed": check.passed, "timed_out": check.timed_out, "output": check.output}
