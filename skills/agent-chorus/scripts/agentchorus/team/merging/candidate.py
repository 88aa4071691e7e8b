"""Check a lane before a merge or a pull request: on its own branch, no rebase under way, all its ready work there."""

from __future__ import annotations

from contextlib import suppress
from sqlite3 import Row

from ... import git
from ...errors import Refusal
from ...text import one_line
from .. import issues, lanes, policy
from ..issues import reports
from ..lanes import worktrees
from ..lanes.worktrees import is_ancestor
from ..ledger import Transaction, read, write
from ..ledger.notices import notify
from ..ledger.place import Lane, Team
from ..ledger.requests import Result
from .trial import Merge


class Candidate(Merge):
    """A lane's work, with all that the ledger says of it."""

    lane: Lane
    claims: list[Row]  # each issue that it owns
    ready: dict[int, str | None]  # those that it reported ready, and at which commit
    report: Result | None  # its newest
    earlier_reports: list[Result]  # the others in which it called those issues ready
    gate: str | None
    gate_timeout: float | None
    commits: int = 0


def examine(team: Team, name: str) -> Candidate:
    # The record is read before the commit, so that work which it calls ready is in that commit.
    work = read(team, lambda ledger: _recorded(ledger, name))
    base_branch = worktrees.branch_at(team.checkout)
    if base_branch is None:
        raise Refusal("not-clean", "the main checkout is on no branch", "Check out the base branch there, and repeat.")
    if base_branch == work.lane.branch:
        cause = f"the main checkout is on {work.lane.name}'s own branch, {one_line(base_branch)}"
        raise Refusal("not-clean", cause, "Check out the base branch there, and repeat.")
    base = worktrees.base(team)
    branch, head = _settled_tip(team, work, base)
    paths = worktrees.changed_paths(team, f"{base}...{head}")
    commits = int(git.run(team.checkout, "rev-list", "--count", f"{base}..{head}"))
    work = work.replace(branch=branch, head=head, base=base, base_branch=base_branch, commits=commits, paths=paths)
    if work.ready:
        work = work.replace(remark=f"Ready in lane {work.name}: {', '.join(f'#{number}' for number in work.ready)}")
    for number, reported in work.ready.items():
        if reported:
            _refuse_unless_present(team, work, number, reported)
    policy.check_attribution(team, base, head)
    refuse_unreviewed(team, work)
    return work


def refuse_unreviewed(team: Team, work: Candidate) -> None:
    """A pass of the lane's commit may be of another issue's report, so it lifts no failure of an earlier one."""

    def check(ledger: Transaction) -> None:
        if work.commits:
            reports.refuse_unreviewed(ledger, work.lane.name, work.head)
        for reported in filter(None, work.ready.values()):
            reports.refuse_failed(ledger, work.lane.name, reported)

    read(team, check)


def ready_at(ledger: Transaction, lane: str) -> dict[int, str | None]:
    """The issues that the lane reports as ready, each with the commit of that report."""
    return {number: report["head"] for number, report in _ready_reports(ledger, lane).items()}


def _ready_reports(ledger: Transaction, lane: str) -> dict[int, Result]:
    numbers = ledger.column("SELECT number FROM issues WHERE owner = ? AND outcome = 'ready' ORDER BY number", lane)
    return {number: report for number in numbers if (report := issues.latest_report(ledger, number))}


def contains(team: Team, work: Candidate, commit: str) -> bool:
    """Whether the lane or the base has the work up to `commit`, even if it was since rebased, amended or squashed."""
    if is_ancestor(team, commit, work.head):
        return True
    if git.ask(team.checkout, "merge-base", commit, work.base) is None:  # it was pruned, or is of another history
        return False
    holders = (work.head, work.base)
    in_lane, in_base = (_log(team, "--cherry-pick", "--right-only", f"{holder}...{commit}") for holder in holders)
    missing = {lost: origin for lost, origin in in_lane.items() if lost in in_base}
    # Resolving a conflict or amending changes a commit's patch, but not its author, date or subject.
    for successor, origin in _log(team, *holders, "--not", commit).items():
        earlier = (lost for lost in missing if missing[lost] == origin and _touch_one_file(team, lost, successor))
        missing.pop(next(earlier, ""), None)
    if not missing:
        return True
    changed = set(worktrees.changed_paths(team, f"{work.base}...{commit}"))
    return any(changed.isdisjoint(worktrees.changed_paths(team, commit, holder)) for holder in holders)


def tell(team: Team, work: Candidate, notice: str) -> str:
    """Tell the lane why its work was refused. Returns a sentence on that for the operator's refusal."""
    if work.caller == work.lane.name or work.lane.retired:
        return ""
    with suppress(Refusal):
        write(team, lambda ledger: notify(ledger, work.lane.name, notice))
        return " It has been told."
    return f" Tell it with `team say {work.lane.name} TEXT`."


def _recorded(ledger: Transaction, name: str) -> Candidate:
    lane = lanes.named(ledger, name, even_retired=True)
    ready = _ready_reports(ledger, lane.name).values()
    earlier = sorted({report["id"] for report in ready} - {lane.report or 0})
    return Candidate(
        caller=ledger.caller.member(),
        name=lane.name,
        repeat=f"team participant merge {lane.name}",
        branch=None,
        head="",
        base="",
        base_branch="",
        paths=(),
        remark="",
        lane=lane,
        claims=ledger.rows("SELECT * FROM issues WHERE owner = ? ORDER BY number", lane.name),
        ready=ready_at(ledger, lane.name),
        report=reports.describe(ledger, lane.report) if lane.report else None,
        earlier_reports=[reports.describe(ledger, report) for report in earlier],
        gate=ledger.setting("gate"),
        gate_timeout=gate_timeout(ledger),
    )


def gate_timeout(ledger: Transaction) -> float | None:
    return float(ledger.setting("gate-timeout") or 0) or None


def _refuse_unless_present(team: Team, work: Candidate, number: int, reported: str) -> None:
    if not contains(team, work, reported):
        fault, command = "its branch lacks that work", f"git merge {reported[:12]}"
    elif not work.paths and (undone := _differing(team, work, reported)):
        fault, command = f"has since undone its change to {one_line(undone[0])}", f"git diff HEAD {reported[:12]}"
    else:
        return
    raise Refusal(
        "stale",
        f"{work.lane.name} reported issue {number} ready at {reported[:12]}, and {fault}",
        f"In its worktree, bring the work back (`{command}`). If the branch is right as it is,"
        f" report again there: `team report --issue {number} --state ready --summary TEXT --evidence TEXT`.",
    )


def _differing(team: Team, work: Candidate, commit: str) -> list[str]:
    """The files that the work up to `commit` changed, and that the lane now has otherwise."""
    if not is_ancestor(team, commit, work.head):
        return []
    changed = set(worktrees.changed_paths(team, f"{work.base}...{commit}"))
    return [path for path in worktrees.changed_paths(team, commit, work.head) if path in changed]


def _settled_tip(team: Team, work: Candidate, base: str) -> tuple[str | None, str]:
    """The lane's branch and its commit. A lane may move to another branch, but not leave unreported work behind."""
    lane = work.lane
    own = worktrees.branch_tip(team, lane.branch)
    branch: str | None = lane.branch
    head = own
    if lane.worktree and worktrees.exists(team, lane.worktree):
        if ending := worktrees.unfinished(worktrees.git_folder_at(lane.worktree)):
            raise Refusal(
                "not-clean",
                f"lane {lane.name} is in the middle of a `git {ending.split()[0]}`",
                f"In {lane.worktree}, finish it or run `git {ending}`. Then repeat the command.",
            )
        branch, head = worktrees.branch_at(lane.worktree), git.ask(lane.worktree, "rev-parse", "--verify", "HEAD")
    if head is None:
        raise Refusal("not-found", f"lane {lane.name} has no commit on {lane.branch}", "Check `git branch --list`.")
    if own is None or own == head:
        return branch, head
    reported = work.report and work.report["head"]
    if branch and branch not in (peer.branch for peer in read(team, lanes.everyone)):
        reported_there = reported and is_ancestor(team, reported, head) and not is_ancestor(team, reported, own)
        if reported_there or is_ancestor(team, own, base):
            return branch, head
    raise Refusal(
        "not-clean",
        f"lane {lane.name} is on {one_line(branch or 'no branch')}, not on its own, {one_line(lane.branch)}",
        f"In {lane.worktree}, run `git switch {lane.branch}`;"
        f" then, if the commit that it was on is its work, `git merge {head[:12]}`.",
    )


def _log(team: Team, *revisions: str) -> dict[str, str]:
    """Each commit but the merges, with its author, date and subject."""
    options = ("-z", "--no-merges", "--no-show-signature", "--format=%H %ae %at %s")
    return dict(entry.split(" ", 1) for entry in git.entries(team.checkout, "log", *options, *revisions, "--"))


def _touch_one_file(team: Team, *commits: str) -> bool:
    one, other = (set(worktrees.changed_paths(team, f"{commit}^!")) for commit in commits)
    return bool(one & other)
