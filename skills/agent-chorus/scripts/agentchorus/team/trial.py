"""The would-be merge of a lane, made in a worktree of its own so that trying it changes nobody's files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from .. import git
from ..errors import Refusal
from ..text import one_line
from ..value import Value
from . import attribution, lanes, reports, worktrees
from .identity import Lane
from .ledger import read
from .place import Team

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction


class Candidate(Value):
    """A lane's work and the base, as they were when integration began."""

    caller: str
    lane: Lane
    claims: list[Row]  # the number, title and outcome of each issue that it owns
    report: results.Report | None
    gate: str | None
    refuses_credit: bool
    head: str = ""
    base: str = ""
    base_branch: str = ""
    commits: int = 0

    @property
    def ready(self) -> list[int]:
        return [claim["number"] for claim in self.claims if claim["outcome"] == "ready"]


def examine(team: Team, name: str) -> Candidate:
    def look(ledger: Transaction) -> Candidate:
        lane = lanes.named(ledger, name, even_retired=True)
        owned = ledger.rows("SELECT number, title, outcome FROM issues WHERE owner = ? ORDER BY number", lane.name)
        report = reports.describe(ledger, lane.report) if lane.report else None
        strict = ledger.policy("attribution") == "refuse"
        return Candidate(ledger.caller.member(), lane, owned, report, ledger.setting("gate"), strict)

    found = read(team, look)  # before the commit is read, so that work which it calls ready is in that commit
    branch = worktrees.branch_at(team.checkout)
    if branch is None:
        raise Refusal("not-clean", "the main checkout is on no branch", "Check out the base branch there, and repeat.")
    base, head = worktrees.base(team), worktrees.tip(team, found.lane)
    if found.refuses_credit:
        attribution.check_integration(team, base, head)
    commits = int(git.run(team.checkout, "rev-list", "--count", f"{base}..{head}"))
    return found.replace(head=head, base=base, base_branch=branch, commits=commits)


@contextmanager
def merged(team: Team, work: Candidate) -> Iterator[str]:
    """A scratch worktree at the merge commit. A conflict is a refusal."""
    folder = os.path.join(team.folder, f"trial-{work.caller.lower()}")
    busy = f"{work.caller} is trying another merge"
    with team.hold(f"{work.caller.lower()}.trial", timeout=2, busy=busy, remedy="Let it finish."):
        _discard(team, folder)  # left by a run that was killed
        try:
            git.run(team.checkout, "worktree", "add", "-q", "--detach", folder, work.base)
            _merge(folder, work)
            yield folder
        finally:
            _discard(team, folder)


def _merge(folder: str, work: Candidate) -> None:
    numbers = ", ".join(f"#{number}" for number in work.ready)
    message = f"Merge lane {work.lane.name}" + (f" ({numbers})" if numbers else "")
    done = git.attempt(folder, "merge", "--no-ff", "--commit", "--no-squash", "--no-edit", "-m", message, work.head)
    if done.returncode == 0:
        return
    conflicts = [path for path in git.run(folder, "diff", "--name-only", "-z", "--diff-filter=U").split("\0") if path]
    if not conflicts:
        cause = f"git cannot merge {work.lane.name}: {one_line(done.stderr or done.stdout)[:600]}"
        raise Refusal("command-failed", cause, "Nothing was changed. Mend what git reports, then try again.")
    raise Refusal(
        "conflict",
        f"{work.lane.name} conflicts with {work.base_branch} in {one_line(', '.join(conflicts[:10]))}",
        f"Nothing was changed. {work.lane.name} must run `git merge {work.base_branch}`, resolve it and commit."
        + how_to_tell(work),
        conflicts=conflicts,
    )


def how_to_tell(work: Candidate) -> str:
    return "" if work.caller == work.lane.name else f" Tell it with `team say {work.lane.name} TEXT`."


def _discard(team: Team, folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    git.attempt(team.checkout, "worktree", "remove", "--force", "--force", folder)
