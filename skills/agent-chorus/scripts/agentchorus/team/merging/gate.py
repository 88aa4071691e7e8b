"""The gate: the operator's shell command that must pass on a trial merge."""

from __future__ import annotations

from collections.abc import Mapping

from ...errors import Refusal
from ...text import clean, quote
from ...timestamps import format_time, parse_span
from ...workspace.checks import run_check
from ..ledger import write
from ..ledger.operations import reads, writes
from ..ledger.place import TOKEN_VARIABLE, Team
from . import submodules, trial
from .candidate import Candidate, gate_timeout, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .. import results
    from ..ledger import Transaction


@writes("verify set")
def set_gate(ledger: Transaction, *, command: str | None = None, timeout: str | None = None) -> results.Gate:
    """What is left out stays as it is. A `timeout` of 0 removes the limit."""
    ledger.caller.as_operator("verify set")
    if command is not None:
        ledger.insert("settings", name="gate", value=clean(command, "the gate's command"))
    if timeout is not None:
        ledger.insert("settings", name="gate-timeout", value=0 if timeout == "0" else parse_span(timeout))
    ledger.log("gate_set")
    return {"command": ledger.setting("gate"), "timeout": gate_timeout(ledger), "last_run": None}


@reads
def show_gate(ledger: Transaction) -> results.Gate:
    last = ledger.row("SELECT * FROM gate_runs ORDER BY id DESC LIMIT 1")
    run: results.LastGateRun | None = None
    if last:
        run = {
            "lane": last["lane"],
            "head": last["head"],
            "base": last["base"],
            "status": last["status"],
            "output": last["output"],
            "ts": format_time(last["at"]),
        }
    return {"command": ledger.setting("gate"), "timeout": gate_timeout(ledger), "last_run": run}


def try_merge(team: Team, work: Candidate, env: Mapping[str, str]) -> tuple[str, results.GateRun | None]:
    """The merge commit, and how the gate went on it if one is set. The lane hears of a conflict."""
    try:
        with trial.merged(team, work) as merged:
            if work.gate is None:
                return merged.commit, None
            submodules.check_out(team, work, merged.folder)
            return merged.commit, _run(team, work, work.gate, merged.folder, env)
    except trial.Conflict as conflict:
        notice = f"Your work was not merged: it conflicts with {work.base_branch}."
        told = tell(team, work, f"{notice} Run `git merge {work.base_branch}`, resolve it, commit and report again.")
        raise trial.Conflict(conflict.cause, conflict.remedy + told, conflict.paths) from None


def refuse_failure(team: Team, work: Candidate, gate: results.GateRun | None) -> None:
    if gate is None or gate["passed"]:
        return
    name = work.lane.name
    failure = f"timed out after {work.gate_timeout:g} s" if gate["timed_out"] else f"failed (exit {gate['status']})"
    last = quote("\n".join(line[:300] for line in gate["output"].splitlines()[-15:]))
    notice = (
        f"Your work was not merged: the gate {failure}. See `team verify show`, then fix it, commit and report again."
    )
    raise Refusal(
        "command-failed",
        f"the gate {failure} on the merge of {name}\n{last}".strip(),
        f"Nothing was changed. {name} must fix it and commit; `team verify show` has more output."
        + tell(team, work, notice)
        + " To allow more time: `team verify set --timeout S`." * gate["timed_out"],
        gate=gate,
    )


def _run(team: Team, work: Candidate, command: str, folder: str, env: Mapping[str, str]) -> results.GateRun:
    env = {name: value for name, value in env.items() if name != TOKEN_VARIABLE}
    check = run_check(command, folder, env, timeout=work.gate_timeout, pipefail=True)
    status, output = check.status, check.output

    def record(ledger: Transaction) -> None:
        run = {"lane": work.lane.name, "head": work.head, "base": work.base, "status": status}
        ledger.insert("gate_runs", at=ledger.now, command=command, output=output, **run)
        ledger.log("gate_ran", lane=work.lane.name, head=work.head, base=work.base, status=status)

    write(team, record)
    return {
        "command": command,
        "head": work.head,
        "base": work.base,
        "status": status,
        "passed": check.passed,
        "timed_out": check.timed_out,
        "output": output,
    }
