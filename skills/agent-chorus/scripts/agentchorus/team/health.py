"""What is wrong with a team, for `doctor`. Looking changes nothing."""

from __future__ import annotations

import os
import shlex

from ..errors import Refusal
from ..value import Value
from . import attribution, lanes, worktrees
from .ledger import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Transaction
    from .place import Team


class Fault(Value):
    cause: str
    command: str  # the one that fixes it, for the operator to run in the main checkout


def faults(team: Team) -> list[Fault]:
    """None where there is no team."""
    if not os.path.exists(team.database):
        return []
    try:
        return read(team.replace(here=None), _faults)
    except Refusal as refusal:
        if "schema_version" in refusal.details:
            return [Fault(f"{refusal.cause}; install the newer copy that wrote it", "agent-chorus install")]
        if refusal.kind == "damaged":
            return [Fault(refusal.cause, _set_aside(team))]
        return [Fault(refusal.cause, "agent-chorus team status")]  # outside a sandbox, it undoes a killed write


def _faults(ledger: Transaction) -> list[Fault]:
    team = ledger.team
    if (verdict := ledger.value("PRAGMA quick_check(1)")) != "ok":
        return [Fault(f"{team.database} is damaged: {' '.join(verdict.split())}", _set_aside(team))]
    found = []
    for lane in lanes.active(ledger):
        holds = "SELECT 1 FROM issues WHERE owner = ?1 UNION SELECT 1 FROM reservations WHERE lane = ?1"
        if not worktrees.exists(team, lane.worktree):
            cause = f"lane {lane.name} has lost its worktree, {lane.worktree}"
            found.append(Fault(cause, f"agent-chorus team participant restore {lane.name}"))
        elif lane.presence(team) == "stopped" and ledger.value(holds, lane.name):
            cause = f"lane {lane.name} holds issues or reservations, and its process is gone"
            found.append(Fault(cause, f"agent-chorus team run {lane.name}"))
    if ledger.policy("attribution") == "refuse" and (fault := attribution.hook_fault(team)):
        found.append(Fault(*fault))
    return found


def _set_aside(team: Team) -> str:
    return shlex.join(["mv", team.database, f"{team.database}.damaged"])
