"""The gate: the operator's shell command that must pass on a trial merge."""

from __future__ import annotations

from collections.abc import Mapping

from .. import process
from ..errors import Refusal
from ..text import clean, quote
from ..timestamps import format_time
from .ledger import write
from .operations import reads, writes
from .place import TOKEN_VARIABLE, Team
from .trial import Candidate, how_to_tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction

_KEPT_OUTPUT_BYTES = 16 << 10
_NOT_FOR_THE_GATE = (TOKEN_VARIABLE, "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@writes("verify set")
def set_gate(ledger: Transaction, *, command: str) -> results.Gate:
    ledger.caller.as_operator("verify set")
    command = clean(command, "the gate's command")
    ledger.insert("settings", name="gate", value=command)
    ledger.log("gate_set")
    return {"command": command, "last_run": None}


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
    return {"command": ledger.setting("gate"), "last_run": run}


def run_gate(team: Team, work: Candidate, folder: str, env: Mapping[str, str]) -> results.GateRun | None:
    """Run the gate, if one is set, and record how it went."""
    if work.gate is None:
        return None
    tail = bytearray()

    def keep(chunk: bytes) -> None:
        tail[:] = (tail + chunk)[-_KEPT_OUTPUT_BYTES:]

    env = {**{name: value for name, value in env.items() if name not in _NOT_FOR_THE_GATE}, "PWD": folder}
    shell = ["/bin/sh", "-c", f"exec 2>&1\n{work.gate}"]
    status = process.run_in_group(shell, cwd=folder, env=env, stdin=b"", on_output=keep, timeout=None)
    output = tail.decode(errors="replace")
    run = {"command": work.gate, "head": work.head, "base": work.base, "status": status}

    def record(ledger: Transaction) -> None:
        ledger.insert("gate_runs", lane=work.lane.name, at=ledger.now, output=output, **run)
        ledger.log("gate_ran", lane=work.lane.name, head=work.head, base=work.base, status=status)

    write(team, record)
    return {
        "command": work.gate,
        "head": work.head,
        "base": work.base,
        "status": status,
        "passed": status == 0,
        "output": output,
    }


def refuse_failure(work: Candidate, gate: results.GateRun | None) -> None:
    if gate and not gate["passed"]:
        last = quote("\n".join(line[:300] for line in gate["output"].splitlines()[-15:]))
        raise Refusal(
            "command-failed",
            f"the gate failed (exit {gate['status']}) on the merge of {work.lane.name}\n{last}".strip(),
            f"Nothing was changed. {work.lane.name} must mend it and commit; `team verify show` has more output."
            + how_to_tell(work),
            gate=gate,
        )
