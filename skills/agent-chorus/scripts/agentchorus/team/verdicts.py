"""Which verdicts stand on a lane's commit: those of peers on its reports, and those of `agent-chorus review`.

A verdict against a commit is about its files, so neither reporting again, amending the message nor handing the commit
to a peer removes it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import git
from ..errors import Refusal
from ..text import one_line
from ..value import Value
from . import worktrees
from .ledger import Transaction, read, write
from .ledger.notices import deliver
from .ledger.place import HELPER, OPERATOR, Team

_SETTINGS = {".agent-chorus.toml", "REVIEW.md"}
_ORIGIN = "%ae %at %s"


class BranchVerdict(Value):
    """What a run of `review` found."""

    review: str  # its ID
    verdict: str  # pass, block or incomplete
    head: str  # the commit that was reviewed, or on which uncommitted work stood
    tree: str  # the files that were reviewed
    base: str  # the commit that they were compared with
    settings: str  # the commit from which the project's settings were read, if any
    covers_all: bool  # something was shown, nothing went unseen, and no flag left a path out
    chosen_by: Sequence[str]  # the agents and lanes that chose its seats or settings, or dismissed a finding


def record_verdict(team: Team, found: BranchVerdict) -> str | None:
    """Keep it for the merge, if it is about a lane's work. Returns a sentence on what it means there, or None.

    It never refuses, since the review's own result must not be lost to a fault of the team's.
    """
    if found.verdict == "incomplete" or not os.path.exists(team.database):
        return None
    try:
        return _record(team.replace(here=None), found)
    except Refusal as refusal:
        return f"the team has not recorded this verdict, so repeat the command: {refusal.cause}"


def _record(team: Team, found: BranchVerdict) -> str | None:
    fork = git.ask(team.checkout, "merge-base", "HEAD", found.head)
    if fork is None or not (names := _lanes_of(team, found.head, is_merged=fork == found.head)):
        return None
    whose, trees, committed = " and ".join(names), {found.tree}, _tree(team, found.head)
    if found.verdict == "block":
        trees.add(committed)  # which an uncommitted file beside it must not clear
    elif doubt := _doubt(team, found, fork, is_committed=found.tree == committed):
        return f"this pass does not count for merging {whose}: {doubt}"
    origin = git.run(team.checkout, "log", "-1", "--no-show-signature", f"--format={_ORIGIN}", found.head, "--")
    if found.verdict == "pass" and found.tree != committed:
        origin = ""  # it says nothing of that commit
    kept = {"review": found.review, "verdict": found.verdict, "fork": fork, "origin": one_line(origin)}

    def change(ledger: Transaction) -> None:
        last = "SELECT review, verdict FROM verdicts WHERE tree = ? AND fork = ? ORDER BY id DESC LIMIT 1"
        is_new = tuple(ledger.row(last, found.tree, fork) or ()) != (found.review, found.verdict)
        for tree in sorted(trees):
            ledger.insert("verdicts", at=ledger.now, tree=tree, **kept)
        for name in names:
            held = ledger.value("SELECT head FROM holds WHERE lane = ?", name)
            is_earlier = held and held != found.head and worktrees.is_ancestor(team, found.head, held)
            if found.verdict == "block" or not is_earlier:
                release(ledger, name)
            if found.verdict == "block":
                ledger.insert("holds", lane=name, at=ledger.now, review=found.review, head=found.head)
        if is_new:
            notice = f"Review {found.review} of your work at {found.head[:12]}: {found.verdict}."
            deliver(ledger, HELPER, names, notice)
            ledger.log("commit_reviewed", lanes=names, head=found.head, review=found.review, verdict=found.verdict)

    write(team, change)
    if found.verdict == "block":
        return f"this holds back {whose} from `team participant merge --ready`"
    if found.tree != committed:
        return f"this pass counts for merging {whose} once exactly these files are committed"
    return f"this pass counts for merging {whose}"


def _lanes_of(team: Team, commit: str, *, is_merged: bool) -> list[str]:
    """The lanes whose branches have the commit; for one of the base's, the lane in whose worktree the review ran."""
    listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads")
    lanes = read(team, Transaction.lanes)
    if is_merged:
        top = team.places.repository and team.places.repository.top
        return [lane.name for lane in lanes if lane.worktree == top]
    branches = git.run(team.checkout, *listing).split("\n")
    return [lane.name for lane in lanes if lane.branch in branches]


def release(ledger: Transaction, lane: str) -> None:
    """Its next work starts with no block."""
    ledger.execute("DELETE FROM holds WHERE lane = ?", lane)


def _doubt(team: Team, found: BranchVerdict, fork: str, *, is_committed: bool) -> str | None:
    """Why a pass says less than that all of the lane's work was judged as the operator would have it judged."""
    if found.chosen_by:
        chose = f"{' and '.join(found.chosen_by)} chose its seats, settings or dismissals, or those of one before it"
        return f"{chose}. The operator can start over with `review --head {found.head[:12]} --fresh`"
    if not found.covers_all:
        return "it left out some of the change"
    again = f"Review again with `--base {worktrees.branch_at(team.checkout) or 'BRANCH'}`"
    # Against an earlier commit, a lane's revert of what the base has done since would not show.
    between = set(worktrees.changed_paths(team, found.base, fork))
    # The repository has no tree of uncommitted work to compare.
    if between and (not is_committed or between.intersection(worktrees.changed_paths(team, fork, found.tree))):
        return f"it was not compared with the commit at which the lane left the base. {again}"
    if _SETTINGS.intersection(worktrees.changed_paths(team, found.settings or found.base, "HEAD")):
        return f"its settings were not the base's. {again}"
    return None


def objection(ledger: Transaction, lane: str, base: str, commit: str) -> Refusal | None:
    """For a standing fail or block on the commit. The operator's later pass of its report overrules a block."""
    if failed := failure(ledger, lane, commit):
        return failed
    overruled = "SELECT max(reviews.at) FROM reviews JOIN reports ON id = report WHERE head = ? AND reviewer = ?"
    since = ledger.value(overruled, commit, OPERATOR) or 0
    held = ledger.value("SELECT review FROM holds WHERE lane = ? AND at > ?", lane, since)
    review = held or _block(ledger, base, commit, since=since)
    if review is None:
        return None
    remedy = f"{lane} must fix its findings and pass `review`, or the operator must dismiss them or pass its report."
    return Refusal("forbidden", f"review {review} blocked the work of {lane}", remedy, review="failed")


def failure(ledger: Transaction, lane: str, commit: str) -> Refusal | None:
    """For a peer, or the operator, whose last verdict on the commit is a fail."""
    rows = ledger.rows(
        "SELECT report, reviewer, verdict, head FROM reviews JOIN reports ON id = report ORDER BY reviews.rowid"
    )
    failed = sorted({row["head"] for row in rows if row["head"] and row["verdict"] == "fail"})
    alike = {commit, *_with_the_same_files(ledger.team, commit, failed)}
    for reviewer, row in {row["reviewer"]: row for row in rows if row["head"] in alike}.items():
        if row["verdict"] == "fail":
            shown = f"team report show {row['report']}"
            remedy = f"{lane} must fix what `{shown}` says and report again, or {reviewer} must pass it."
            return Refusal("forbidden", f"{reviewer} failed commit {commit[:12]} of {lane}", remedy, review="failed")
    return None


def missing_pass(ledger: Transaction, lane: str, base: str, commit: str) -> Refusal | None:
    """A pass that a peer gave to another lane's report of the commit does not count: the lane may be that peer."""
    team, work = ledger.team, f"commit {commit[:12]} of {lane}"
    passed = "SELECT 1 FROM reviews JOIN reports ON id = report WHERE head = ? AND lane = ? AND verdict = 'pass'"
    reviewed = "SELECT verdict FROM verdicts WHERE tree = ? AND fork = ? ORDER BY id DESC LIMIT 1"
    fork = git.ask(team.checkout, "merge-base", base, commit)
    if ledger.value(passed, commit, lane) or ledger.value(reviewed, _tree(team, commit), fork) == "pass":
        return None
    if report := ledger.value("SELECT max(id) FROM reports WHERE lane = ? AND head = ?", lane, commit):
        cause = f"nobody has passed {work}"
        remedy = f"A peer or the operator must run `team report review {report} --verdict pass --evidence TEXT`"
    else:
        cause = f"no report covers {work}, so no review does"
        remedy = f"{lane} must run `team report` on it for a peer or the operator to review"
    return Refusal("forbidden", cause, f"{remedy}, or it must pass `review`.", review="missing")


def _block(ledger: Transaction, base: str, commit: str, *, since: float) -> str | None:
    """The review whose block stands. No rewrite or later commit lifts it: only a pass of that commit or a later one."""
    team, last = ledger.team, {row["tree"]: row for row in ledger.rows("SELECT * FROM verdicts ORDER BY id")}
    if not last:
        return None
    rewritten = {row["origin"]: row for row in sorted(last.values(), key=lambda row: row["id"])}
    log = git.entries(
        team.checkout, "log", "-z", "--no-show-signature", f"--format=%H %T {_ORIGIN}", f"{base}..{commit}"
    )
    commits = (entry.split(" ", 2) for entry in log)
    judged = {each: row for each, tree, origin in commits if (row := last.get(tree) or rewritten.get(one_line(origin)))}
    passed = [each for each, row in judged.items() if row["verdict"] == "pass"]
    for each, row in judged.items():
        is_block = row["verdict"] == "block" and row["at"] > since
        if is_block and not any(worktrees.is_ancestor(team, each, later) for later in passed):
            return str(row["review"])
    return None


def _with_the_same_files(team: Team, commit: str, others: list[str]) -> list[str]:
    if not others:
        return []
    asked = "".join(f"{each}^{{tree}}\n" for each in (commit, *others))
    own, *trees = git.run(team.checkout, "cat-file", "--batch-check=%(objectname)", stdin=asked).split("\n")
    return [each for each, tree in zip(others, trees) if tree == own]


def _tree(team: Team, commit: str) -> str:
    return git.run(team.checkout, "rev-parse", f"{commit}^{{tree}}")
