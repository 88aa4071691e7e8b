"""The JSON object of each team command. Its keys are interface: add to them, and never rename one.

Results are typed dictionaries, not `Value`s, because a keyed request stores its result as JSON and replays it. Import
this module only for the type checker, so that no command pays for `typing`.

A result that an earlier release stored lacks the keys added since, so a view of a write reads those with `get`.

A text that may be cut to its first 4 KiB has its whole size beside it, as `<name>_bytes`.
"""

from __future__ import annotations

from typing import Any, TypedDict

# Reservations


class Grant(TypedDict):
    queue_id: int
    lane: str
    keys: list[str]


class Granted(TypedDict):
    granted: list[Grant]


class Freed(Granted):
    reservations_released: list[str]


class Unqueued(Granted):
    unqueued: list[int]


class Conflict(TypedDict):
    key: str
    held: str
    owner: str
    issue: int | None
    reason: str | None
    queue_id: int | None  # set if the owner only waits for the key


class Forecast(TypedDict):
    path: str
    owner: str
    commits: int


class Reserved(TypedDict):
    reserved: list[str]
    forecast: list[Forecast]
    queued: list[str]
    queue_id: int | None
    conflicts: list[Conflict]


# Reports


class Review(TypedDict):
    reviewer: str
    verdict: str
    evidence: str
    evidence_bytes: int


class Report(TypedDict):
    id: int
    lane: str
    state: str
    head: str | None
    backlog: int
    issues: list[int]
    remaining: list[str]
    claim: bool
    ts: str
    summary: str
    summary_bytes: int
    evidence: str | None
    evidence_bytes: int
    reviews: list[Review]


class Reported(Report):
    warnings: list[str]


class Reviewed(TypedDict):
    id: int
    lane: str
    reviewer: str
    verdict: str
    claim: bool


class IssueReport(TypedDict):
    id: int
    lane: str
    state: str
    branch: str
    head: str | None
    verdicts: dict[str, str]  # by reviewer


# Issues and offers

Parties = TypedDict("Parties", {"offer_id": str, "from": str, "to": str})


class Standing(TypedDict):
    """Who signed a decision, and what has become of it."""

    signatures: dict[str, str]
    protocol_outcome: str | None
    superseded_by: str | None
    outcome: dict[str, str | None] | None  # `result` and `note`


class Discussion(Standing):
    id: str
    subject: str
    decision: str | None
    decision_bytes: int


class Snapshot(TypedDict):
    head: str | None
    branch: str | None
    base: str | None
    uncommitted: int
    diff: str | None
    diff_bytes: int


class OfferContext(Snapshot):
    remaining: list[str]
    discussion: Discussion | None
    reservations: list[str]
    reservations_staying: list[str]  # the sender's others, which do not go with the issue


class Offer(Parties, OfferContext):
    issue: int
    ts: str
    summary: str
    summary_bytes: int


class Offered(Offer):
    warnings: list[str]


class IssueFacts(TypedDict):
    number: int
    title: str
    state: str
    owner: str | None
    taken_from: str | None
    provider: str | None
    group: str | None
    orphaned: bool
    reported: str | None
    labels: list[str]
    after: list[int]
    paths: list[str]
    body: str | None
    body_bytes: int
    discussion: Discussion | None
    report: IssueReport | None
    offer: Offer | None


class Issue(IssueFacts):
    handoff: Parties | None


class IssueShown(IssueFacts):
    handoff: Offer | None
    warnings: list[str]


class IssueAdded(Issue):
    new: bool
    reopened: bool


class IssueList(TypedDict):
    issues: list[Issue]


class Imported(IssueList):
    discussion: Discussion
    added: list[int]  # the other issues were imported before
    warnings: list[str]


class Moved(TypedDict):
    number: int
    owner: str
    reservations_moved: list[str]


class Claimed(Moved):
    new: bool
    has_text: bool
    report: IssueReport | None
    taken_from: str | None
    waits_for: list[int]


class Accepted(Moved):
    handoff: Offer


class Released(Freed):
    number: int
    released_from: str


class Withdrawn(TypedDict):
    number: int
    owner: str
    offer_id: str
    ended: str


# Planning


class Headline(TypedDict):
    number: int
    title: str
    owner: str | None


class MatchedIssue(Headline):
    words: list[str]


class MatchedReservation(TypedDict):
    key: str
    owner: str
    issue: int | None
    reason: str | None
    words: list[str]


class Matches(TypedDict):
    issues: list[MatchedIssue]
    reservations: list[MatchedReservation]


class RankedIssue(TypedDict):
    number: int
    title: str
    reasons: list[str]


class Ranking(TypedDict):
    issues: list[RankedIssue]
    left_out: int


class PlanStep(Headline):
    group: str | None
    depth: int
    after: list[int]


class Plan(TypedDict):
    issues: list[PlanStep]


# Mail


class Receipt(TypedDict):
    read_ts: str | None
    ack_ts: str | None


class Recipient(Receipt):
    name: str


class Message(Receipt):
    id: int
    sender: str
    ts: str
    thread: str
    reply_to: int | None
    decision: bool
    ack_by: str | None
    expired: bool  # `ack_by` has passed
    received: bool
    recipients: list[Recipient]
    body: str
    body_bytes: int


class Messages(TypedDict):
    messages: list[Message]
    left_out: int


class Thread(Messages):
    thread: str


class Waited(Messages):
    decision: str


class Sent(TypedDict):
    id: int
    recipients: list[str]
    thread: str
    ack_by: str | None
    returned: bool
    warnings: list[str]


class Marked(TypedDict):
    ids: list[int]
    acknowledged: bool


class Decision(Standing):
    source: str
    id: int | str
    author: str
    subject: str | None
    ts: str
    body: str
    body_bytes: int


class Decisions(TypedDict):
    decisions: list[Decision]
    left_out: int
    warnings: list[str]


# The overview

# Besides `schema`, `id`, `ts`, `actor` and `event`, each kind of event has keys of its own.
Event = dict[str, Any]


class Events(TypedDict):
    events: list[Event]


class Reservation(TypedDict):
    key: str
    issue: int | None
    reason: str | None


class ReportSummary(TypedDict):
    id: int
    state: str
    issues: list[int]
    backlog: int
    verdicts: dict[str, str]
    merged: list[int]  # those of `issues` that are merged by now


class LaneStatus(TypedDict):
    name: str
    provider: str | None
    branch: str
    worktree: str | None
    activity: str
    quiet_seconds: int
    stalled: bool
    issues: list[int]
    reservations: list[Reservation]
    report: ReportSummary | None  # its newest
    reports: list[ReportSummary]  # its newest of each issue that it owns, each with only those `issues`
    wakeable: bool  # whether something waits for its mail now: its harness's hook, or `mail wait`
    unread: int


class LaneActivity(LaneStatus):
    events: int


class OpenOffer(Parties):
    issue: int


class Overview(TypedDict):
    you: str | None
    unread: int
    unclaimed: int
    offers: list[OpenOffer]
    queue: list[Grant]


class Status(Overview):
    lanes: list[LaneStatus]


class Frame(Overview, Events):
    lanes: list[LaneActivity]


class Participants(TypedDict):
    participants: list[LaneStatus]


class Policies(TypedDict):
    policy: dict[str, str]
    warnings: list[str]


# Lanes


class Joined(TypedDict):
    lane: str
    worktree: str
    branch: str
    provider: str | None


class NewlyJoined(Joined):
    warnings: list[str]


class Launched(Joined):
    profile: str | None
    exit_status: int | None


class Retired(Freed):
    lane: str
    by: str
    issues_released: list[int]
    offers_declined: list[int]
    branch: str
    worktree: str | None
    worktree_removed: bool | None  # None until the removal has been tried
    kept_because: list[str]


# Merging and the forge


class GateOutcome(TypedDict):
    head: str
    base: str
    status: int
    output: str


class GateRun(GateOutcome):
    command: str
    passed: bool
    timed_out: bool


class LastGateRun(GateOutcome):
    lane: str
    ts: str


class Gate(TypedDict):
    command: str | None
    timeout: float | None
    last_run: LastGateRun | None


MissingHandoff = TypedDict("MissingHandoff", {"issue": int, "from": str, "head": str})


class UnpublishedCommit(TypedDict):
    path: str  # of the submodule
    commit: str
    folder: str  # a clone that has it


class LaneWork(TypedDict):
    lane: str
    preview: bool
    merged: bool
    base_branch: str
    base: str
    head: str
    commits: int
    paths: list[str]
    uncommitted: int
    issues: list[int]
    handoffs_missing: list[MissingHandoff]
    unpublished: list[UnpublishedCommit]
    report: Report | None  # the lane's newest
    earlier_reports: list[Report]  # the others that called one of `issues` ready
    gate_command: str | None


class Preview(LaneWork):
    base_is_dirty: bool


class Merged(LaneWork, Granted):
    gate: GateRun | None
    commit: str | None
    submodules_behind: list[str]
    left_out: list[str]  # files that the lane changed, and of which the merge keeps the base's version


class ReadyLane(TypedDict):
    lane: str
    issues: list[int]
    waits_for: list[int]
    contains: list[str]
    would_merge: Preview | None
    merge: Merged | None
    refusal: dict[str, object] | None


class ReadyLanes(TypedDict):
    preview: bool
    lanes: list[ReadyLane]


class PullRequest(TypedDict):
    url: str
    reused: bool
    warnings: list[str]


class Published(PullRequest):
    lane: str
    branch: str
    head: str
    gate: GateRun | None


class Synced(TypedDict):
    seen: int
    added: list[int]
    closed: list[int]
    complete: bool
