"""What is wrong with a team, for `doctor`. Looking changes nothing."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from ..errors import Refusal
from ..value import Value
from . import policy, worktrees
from .ledger import Transaction, read
from .ledger.place import Team
from .merging import fast_forward, trial

# A lane cannot retire with ready work, so one that has finished stops with that and its reservations.
_UNFINISHED = """SELECT 1 FROM issues WHERE owner = ?1 AND outcome IS NOT 'ready'
    UNION SELECT 1 FROM reservations LEFT JOIN issues ON number = issue WHERE lane = ?1 AND outcome IS NOT 'ready'"""


class Repair(Value):
    cause: str
    command: str  # the one that fixes it, for the operator to run in the main checkout


def faults(team: Team) -> list[Repair]:
    """None where there is no team."""
    if not os.path.isdir(team.folder):
        return []
    try:
        return read(team.replace(here=None), _faults)
    except Refusal as refusal:
        if "schema_version" in refusal.details:
            return [Repair(f"{refusal.cause}; install the newer copy that wrote it", "agent-chorus install")]
        if refusal.kind == "damaged":
            return [Repair(refusal.cause, _set_aside(str(refusal.details.get("file", team.database))))]
        return [Repair(refusal.cause, "agent-chorus team status")]  # outside a sandbox, it undoes a killed write


def _faults(ledger: Transaction) -> list[Repair]:
    team = ledger.team
    if (verdict := ledger.value("PRAGMA quick_check(1)")) != "ok":
        return [Repair(f"{team.database} is damaged: {' '.join(verdict.split())}", _set_aside(team.database))]
    half_made = worktrees.half_made(team)
    found = list(_cut_short(ledger, half_made))
    for lane in ledger.active_lanes():
        if lane.worktree in half_made:
            continue
        if not worktrees.exists(team, lane.worktree):
            cause = f"lane {lane.name} has lost its worktree, {lane.worktree}"
            found.append(Repair(cause, f"agent-chorus team participant restore {lane.name}"))
        elif lane.presence(team) == "stopped" and ledger.value(_UNFINISHED, lane.name):
            cause = f"lane {lane.name} holds issues or reservations, and its process is gone"
            found.append(Repair(cause, f"agent-chorus team run {lane.name}"))
    if ledger.policy("attribution") == "refuse" and (fault := policy.hook_fault(team)):
        found.append(Repair(*fault))
    return found


def _cut_short(ledger: Transaction, half_made: list[str]) -> Iterator[Repair]:
    """What a `run`, a `merge` or a `retire` left when it was killed."""
    team = ledger.team
    for path in half_made:
        name = os.path.basename(path)
        command = f"participant restore {name}" if ledger.find_lane("name", name) else f"run {name} -- true"
        yield Repair(f"{path} was never fully checked out", f"agent-chorus team {command}")
    if move := fast_forward.abandoned(team):
        cause = f"the merge of {move.name} into {move.branch} was cut short, and may be half done"
        yield Repair(cause, f"agent-chorus {move.command}")
    if trial.abandoned(team):
        cause = "a merge that was cut short left its scratch worktree behind"
        yield Repair(cause, "agent-chorus team participant merge --ready --preview")
    for folder in trial.undeletable(team):
        yield Repair("a gate left files that this user cannot delete", shlex.join(["sudo", "rm", "-rf", folder]))
    for lane in ledger.lanes():
        if lane.retired and lane.worktree and worktrees.is_half_removed(team, lane.worktree):
            yield Repair(f"lane {lane.name}'s worktree is half removed", f"agent-chorus team retire {lane.name}")


def _set_aside(path: str) -> str:
    return shlex.join(["mv", path, f"{path}.damaged"])
