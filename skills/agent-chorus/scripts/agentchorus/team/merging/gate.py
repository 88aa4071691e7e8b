"""The gate: the operator's shell command that must pass on a trial merge."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import Refusal
from ...harnesses.tokens import redact
from ...text import clean, format_time, one_line, parse_span, quote
from ...workspace.checks import gate_shell, run_check
from ..ledger import Result, Transaction, write
from ..ledger.place import Team
from ..operations import Option, prints, reads, writes
from . import submodules, trial
from .candidate import Candidate, tell

GATE_SECONDS = 3600


@writes(
    "verify set",
    command=Option("shell", "one quoted shell line, or words after `--`", word="COMMAND"),
    timeout=Option("text", "fail the gate after so many seconds, or such as 10m (default 1h); 0 for no limit"),
)
def set_gate(ledger: Transaction, *, command: str | None = None, timeout: str | None = None) -> Result:
    """What is left out stays as it is."""
    if command is None and timeout is None:
        raise Refusal("usage", "the gate's COMMAND is missing", "For example: `team verify set 'make test'`.")
    ledger.actor.as_operator("verify set")
    choices: Result = {}
    if command is not None:
        choices["gate"] = clean(command, "the gate's command")
        gate_shell(choices["gate"])  # which refuses a line whose failure could go unnoticed
    if timeout is not None:
        choices["gate-timeout"] = 0 if timeout == "0" else parse_span(timeout)
    ledger.choose(**choices)
    ledger.log("gate_set")
    return _describe(ledger, None)


@reads()
def show_gate(ledger: Transaction) -> Result:
    last = ledger.row("SELECT lane, head, base, status, output, at AS ts FROM gate_runs ORDER BY id DESC LIMIT 1")
    return _describe(ledger, {**last, "ts": format_time(last["ts"])} if last else None)


def _describe(ledger: Transaction, run: Result | None) -> Result:
    limit = _time_limit(ledger.settings)
    chosen = limit if "gate-timeout" in ledger.settings else None
    return {"command": ledger.settings.get("gate"), "timeout": chosen, "time_limit": limit, "last_run": run}


@prints(set_gate, show_gate)
def _gate_lines(result: Result) -> Iterator[str]:
    yield f"GATE: {one_line(result['command'])}" if result["command"] else verdict_line(None)
    if timeout := result.get("time_limit", result.get("timeout")):
        yield f"TIMEOUT: {timeout:g} s"
    if run := result["last_run"]:
        yield f"LAST RUN: exit {run['status']} on {run['lane']} at {run['head'][:12]}, {run['ts']}"
        if run["status"] and run["output"].strip():
            yield quote(run["output"])


def verdict_line(run: Result | None) -> str:
    return "GATE: passed" if run else "GATE: none is set; `team verify set COMMAND` sets one"


def try_merge(team: Team, work: Candidate) -> tuple[str, Result | None]:
    """The merge commit, and the gate's pass of it if one is set. The lane hears of a conflict."""
    try:
        with trial.merged(team, work) as (folder, commit):
            if work.gate is None:
                return commit, None
            submodules.check_out(folder, submodules.peers_of(team, work))
            return commit, _pass(team, work, work.gate, folder)
    except trial.Conflict as conflict:
        notice = f"Your work was not merged: it conflicts with {work.base_branch}."
        told = tell(team, work, f"{notice} Run `git merge {work.base_branch}`, resolve it, commit and report again.")
        raise trial.Conflict(conflict.cause, conflict.remedy + told, conflict.paths) from None


def _pass(team: Team, work: Candidate, command: str, folder: str) -> Result:
    """Run the gate and record that. A failure is a refusal, of which the lane hears."""
    limit = _time_limit(work.settings)
    check = run_check(command, folder, trial.environment(team), timeout=limit, pipefail=True)
    output = redact(check.output, team.env)
    run: Result = {"head": work.head, "base": work.base, "status": check.status}

    def record(ledger: Transaction) -> None:
        ledger.insert("gate_runs", at=ledger.now, lane=work.name, command=command, output=output, **run)
        ledger.log("gate_ran", lane=work.name, **run)

    write(team, record)
    gate = {"command": command, **run, "passed": check.passed, "timed_out": check.timed_out, "output": output}
    if check.passed:
        return gate
    failure = f"the gate timed out after {limit:g} s" if check.timed_out else f"the gate failed (exit {check.status})"
    last = quote("\n".join(line[:300] for line in output.splitlines()[-15:]))
    notice = f"Your work was not merged: {failure}. See `team verify show`, then fix it, commit and report again."
    remedy = f"Nothing was changed. {work.name} must fix it and commit; `team verify show` has more output."
    remedy += tell(team, work, notice)
    if check.timed_out:
        remedy += " To allow more time: `team verify set --timeout S`."
    raise Refusal("command-failed", f"{failure} on the merge of {work.name}\n{last}".strip(), remedy, gate=gate)


def _time_limit(settings: Result) -> float | None:
    return float(settings.get("gate-timeout", GATE_SECONDS)) or None
