"""A discussion with what its run keeps beside the transcript, as it stands now: for `show`, `export` and the page."""

from __future__ import annotations

from contextlib import suppress

from ..build import ENDS, Build, stored_build
from ..errors import Refusal
from ..relay import Context
from ..relay.report import Account, Summary, account_of, summary_of
from ..review.answers import read_findings
from ..review.findings import Finding, Reviewer
from ..review.result import Review, stored_review
from ..store import transcripts
from ..store.places import Location
from ..value import Value


class Stored(Value):
    account: Account
    summary: Summary
    review: Review | None = None
    build: Build | None = None

    def for_sharing(self) -> Stored:
        build = self.build
        if build:
            rounds = (it.replace(review=it.review and it.review.for_sharing()) for it in build.rounds)
            build = build.replace(rounds=tuple(rounds), kept="")
            if build.state not in ENDS:  # the cause may name a path of this machine
                build = build.replace(reason="")
        return Stored(self.account.for_sharing(), self.summary, self.review and self.review.for_sharing(), build)


def read_stored(context: Context, location: Location) -> Stored:
    transcript = transcripts.load(location)
    account, summary = account_of(context, location, transcript), summary_of(location, transcript)
    if account.damage or summary.kind not in ("review", "build"):
        return Stored(account, summary)
    if summary.kind == "build":
        build = stored_build(location.runtime)
        return Stored(account, summary, build=build and _with_dismissals(context, build))
    review = stored_review(location.runtime)
    # A report with no stored result is of version 0.2.0, and is shown as it was written. But the one with which a
    # build closes a review that it has cut short lists no findings.
    if not review and (account.turns[-1].record.kind != "report" or summary.parent):
        review = _review_so_far(account)
    return Stored(account, summary, review)


def _with_dismissals(context: Context, build: Build) -> Build:
    """A dismissal amends a review's own result, and not the build's copy of it."""
    rounds = []
    for each in build.rounds:
        review = each.review
        if review and review.id:
            with suppress(Refusal):
                review = stored_review(transcripts.find(context.places, review.id).runtime) or review
        rounds.append(each.replace(review=review))
    return build.replace(rounds=tuple(rounds))


def _review_so_far(account: Account) -> Review:
    """What the finders have said, for a review that has stored no result: it is running, or was cut short."""
    header = account.header
    findings: list[Finding] = []
    for turn in account.turns:
        if turn.record.round == "find" or (not turn.record.round and turn in account.first_answers()):
            finder = Reviewer(turn.author, "", header.name(turn.author), "")
            findings += (Finding((0,), claim, (finder,), origin=header.id) for claim in read_findings(turn.body).claims)
    findings.sort(key=Finding.order)
    absent = tuple(absence.as_json() for absence in account.absences)
    review = Review(header.id, header.subject.removeprefix("Review of "), "", "", "", "major", 0)
    return review.replace(findings=tuple(findings), absent=absent, is_complete=False)
