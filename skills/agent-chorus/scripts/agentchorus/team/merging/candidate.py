"""Check a lane before a merge or a pull request: on its own branch, no rebase under way, all its ready work there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from sqlite3 import Row

from ... import git
from ...errors import Refusal
from ...text import one_line
from .. import policy, verdicts, worktrees
from ..issues import reports
from ..ledger import Result, Transaction, read, write
from ..ledger.notices import notify
from ..ledger.place import Lane, Team
from ..worktrees import is_ancestor
from .trial import Merge


class Candidate(Merge):
    """A lane's work, with all that the ledger says of it."""

    lane: Lane
    claims: list[Row]  # each issue that it owns
    ready: dict[int, Row]  # those that it reported ready, each with that report
    report: Result | None  # its newest
    earlier_reports: list[Result]  # the others in which it called those issues ready
    last_ready: Row | None
    gate: str | None
    settings: Result  # the operator's
    as_reported: bool  # the operator has not named it, so only what is beyond doubt is merged
    commits: int = 0
    later_commits: int = 0  # which the lane has made since `head`
    files: Mapping[int, Sequence[str] | None] = {}  # those that each ready issue changes; None if that is not known

    @property
    def unchanged(self) -> list[int]:
        """The ready issues that have no work to show, or some of it in a stash."""
        return [number for number, files in self.files.items() if files == []]


def examine(team: Team, name: str, *, as_reported: bool = False, to_merge: bool = True) -> Candidate:
    """The lane at its tip; or `as_reported`, at the commit that it called ready.

    If only its unchanged issues are to end, its commits need no review.
    """
    work = read(team, lambda ledger: _at_tip(ledger, name, as_reported))
    work = work.replace(files={number: _files_of(team, work, number) for number in work.ready})
    if as_reported:
        work = _at_report(team, work)
    paths = worktrees.changed_paths(team, f"{work.base}...{work.head}")
    work = work.replace(commits=_count(team, work.head, work.base), paths=paths)
    if done := [f"#{number}" for number in work.ready if number not in work.unchanged]:
        work = work.replace(remark=f"Ready in lane {work.name}: {', '.join(done)}")
    if to_merge:
        policy.check_attribution(team, work.base, work.head)
    read(team, lambda ledger: refuse_unreviewed(ledger, work if to_merge else work.replace(commits=0)))
    return work


def held_back(name: str, cause: str, advice: str, **details: object) -> Refusal:
    return Refusal("conflict", cause, f"{advice} To merge it anyway: `team participant merge {name}`.", **details)


def objection(ledger: Transaction, work: Candidate) -> Refusal | None:
    """A peer's pass of the lane's commit may be of another issue's report, so it lifts no fail of an earlier one."""
    found = verdicts.objection(ledger, work.name, work.base, work.head) if work.commits else None
    for commit in sorted({report["head"] for report in work.ready.values() if report["head"]}):
        found = found or verdicts.failure(ledger, work.name, commit)
    return found


def refuse_unreviewed(ledger: Transaction, work: Candidate) -> None:
    """Needing no review is not ignoring one: without the policy, a fail still holds back a lane that was not named."""
    found = objection(ledger, work)
    if ledger.policy("require-review") == "on":
        if work.commits and not found:
            found = verdicts.missing_pass(ledger, work.name, work.base, work.head)
        if found:
            raise Refusal(found.kind, f"require-review is on, and {found.cause}", found.remedy, **found.details)
    elif found and work.as_reported:
        raise held_back(work.name, found.cause, found.remedy, **found.details)


def ready_reports(ledger: Transaction, lane: str) -> dict[int, Row]:
    """The issues that the lane reports as ready, each with its newest report."""
    query = """SELECT number, reports.* FROM issues
        JOIN reports ON id = (SELECT max(report) FROM issue_reports WHERE issue = number)
        WHERE owner = ? AND outcome = 'ready' ORDER BY number"""
    return {row["number"]: row for row in ledger.rows(query, lane)}


def last_ready_report(ledger: Transaction, lane: Lane) -> Row | None:
    """Its newest that still stands: of an issue that it has ready, or of none if it has not reported since."""
    general = ledger.rows("SELECT * FROM reports WHERE id = ? AND state = 'ready' AND issues = '[]'", lane.report)
    return max([*general, *ready_reports(ledger, lane.name).values()], key=lambda row: row["id"], default=None)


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
    if work.actor == work.name or work.lane.retired:
        return ""
    with suppress(Refusal):
        write(team, lambda ledger: notify(ledger, work.name, notice))
        return " It has been told."
    return f" Tell it with `team say {work.name} TEXT`."


def _at_tip(ledger: Transaction, name: str, as_reported: bool) -> Candidate:
    """No report can be made while this reads the commit, so the work that is called ready is in it."""
    team, lane, actor = ledger.team, ledger.lane(name, even_retired=True), ledger.actor.member()
    ledger.require_agreed_settings()
    base_branch = worktrees.branch_at(team.checkout)
    if base_branch is None or base_branch == lane.branch:
        where = f"{lane.name}'s own branch, {one_line(base_branch)}" if base_branch else "no branch"
        raise Refusal("not-clean", f"the main checkout is on {where}", "Check out the base branch there, and repeat.")
    base, ready = worktrees.base(team), ready_reports(ledger, lane.name)
    branch, tip = _settled_tip(ledger, lane, base)
    earlier = sorted({report["id"] for report in ready.values()} - {lane.report or 0})
    return Candidate(
        actor=actor,
        name=lane.name,
        repeat=f"team participant merge {lane.name}",
        branch=branch,
        head=tip,
        base=base,
        base_branch=base_branch,
        paths=(),
        remark="",
        lane=lane,
        claims=ledger.rows("SELECT * FROM issues WHERE owner = ? ORDER BY number", lane.name),
        ready=ready,
        report=reports.describe(ledger, lane.report) if lane.report else None,
        earlier_reports=[reports.describe(ledger, report) for report in earlier],
        last_ready=last_ready_report(ledger, lane),
        gate=ledger.settings.get("gate"),
        settings=ledger.settings,
        as_reported=as_reported,
    )


def _files_of(team: Team, work: Candidate, number: int) -> list[str] | None:
    """The files that the lane changed for a ready issue. It is refused if it has since lost or undone any of that."""
    commit = work.ready[number]["head"]
    if commit is None:
        return None
    if not contains(team, work, commit):
        raise _stale(work, number, "its branch lacks that work", f"git merge {commit[:12]}")
    start = _start_of(team, work, number)
    if start is None:
        return None
    if work.ready[number]["stashed"]:
        return []
    files = worktrees.changed_paths(team, start, commit)
    holder = work.base if is_ancestor(team, commit, work.base) else work.head
    still_changed = set(worktrees.changed_paths(team, start, holder))
    if undone := [path for path in files if path not in still_changed] or _reverted(team, start, commit, holder):
        who = work.base_branch if holder == work.base else "it"
        raise _stale(work, number, f"{who} has since undone {one_line(undone[0])}", f"git diff HEAD {commit[:12]}")
    return files


def _start_of(team: Team, work: Candidate, number: int) -> str | None:
    """Where its work begins: where the lane left the base, or at the last commit that was ready for another issue."""
    report = work.ready[number]
    commit = report["head"]
    start: str | None = commit if report["in_base"] else report["fork"]
    if start is None and not is_ancestor(team, commit, work.base):  # an earlier release recorded no fork
        start = git.ask(team.checkout, "merge-base", work.base, commit)
    for other in {each["head"] for each in work.ready.values()} - {commit, None}:
        if start and is_ancestor(team, start, other) and is_ancestor(team, other, commit):
            start = other
    return start


def _reverted(team: Team, start: str, commit: str, holder: str) -> list[str]:
    """The commits of the work that `git revert` has named since, which shows even if their files changed again."""
    if not is_ancestor(team, commit, holder):
        return []
    since = git.run(team.checkout, "log", "--no-show-signature", "--format=%B", f"{commit}..{holder}", "--")
    own = git.run(team.checkout, "rev-list", f"{start}..{commit}").split()
    return [f"commit {each[:12]}" for each in own if f"This reverts commit {each}" in since]


def _stale(work: Candidate, number: int, fault: str, command: str) -> Refusal:
    return Refusal(
        "stale",
        f"{work.name} reported issue {number} ready at {work.ready[number]['head'][:12]}, and {fault}",
        f"In its worktree, bring the work back (`{command}`). If the branch is right as it is,"
        f" report again there: `team report --issue {number} --state ready --summary TEXT --evidence TEXT`.",
    )


def _at_report(team: Team, work: Candidate) -> Candidate:
    commit = work.last_ready["head"] if work.last_ready else None
    if commit is None or not any(is_ancestor(team, commit, holder) for holder in (work.head, work.base)):
        raise held_back(work.name, "its branch no longer has the commit that it reported", "Ask it to report again.")
    earlier = work.replace(head=commit, later_commits=_count(team, work.head, work.base, commit))
    for number, each in work.ready.items():
        if each["head"] and not contains(team, earlier, each["head"]):
            raise held_back(work.name, f"its last ready commit lacks issue {number}", "Ask it to report again.")
    return earlier


def _count(team: Team, commit: str, *beyond: str) -> int:
    return int(git.run(team.checkout, "rev-list", "--count", commit, "--not", *beyond, "--"))


def _settled_tip(ledger: Transaction, lane: Lane, base: str) -> tuple[str | None, str]:
    """The lane's branch and its commit. A lane may move to another branch, but not leave unreported work behind."""
    team = ledger.team
    own = worktrees.branch_tip(team, lane.branch)
    branch: str | None = lane.branch
    head = own
    if lane.worktree and worktrees.exists(team, lane.worktree):
        if ending := worktrees.unfinished(lane.worktree):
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
    reported = ledger.value("SELECT head FROM reports WHERE id = ?", lane.report)
    if branch and branch not in (peer.branch for peer in ledger.lanes()):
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
