"""One review's subject: the change, what the history says of it, and so what is still to be asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..agents.pool import CallPool
from ..errors import Refusal
from ..runs.run import RunOptions
from ..text import count, one_line
from ..value import Value
from ..workspace.snapshot import Snapshot
from .change import Change, Piece, Scope, TooLarge, parts_of, read_change
from .findings import OURSELVES, Answered, Claim, Concluded, Fact, Finding, Rebutted, Reviewer, Work, digest
from .history import History, Lineage
from .places import Files
from .span import Span
from .status import Panel, findings_on, numbered

if TYPE_CHECKING:
    from ..workspace.sandbox import Sandbox

_MAX_COMMITS = 50


class ReviewOptions(Value):
    run: RunOptions  # its brief has the focus and the documents
    span: Span
    seats: tuple[str, ...]  # as the user wrote them, in the pool's order
    is_of_document: bool = False
    scope: Scope = Scope()
    is_narrowed: bool = False  # the scope leaves out more than the project's settings do
    fail_on: str = "major"
    quorum: int | None = None  # by default, every seat
    effort: str = ""
    rules: str = ""
    description: str = ""  # what the author says of the change, besides its commits' messages
    fresh: bool = False
    sandbox: Sandbox | None = None  # with one, proofs are asked for and run
    test: str = ""
    notes: tuple[str, ...] = ()  # for the result
    chosen_by: str = ""  # the agent that chose any of this, if one did
    # These come from `build`.
    task: str = ""
    own_claims: tuple[Claim, ...] = ()  # findings of our own on this tree, which the seats check
    rebuttals: Mapping[str, str] = {}  # the author's evidence against a finding, by its ID
    new_id: str | None = None  # for its run, if it needs one


class Asking(Value):
    """One call that is still to be made."""

    reviewer: Reviewer
    part: int  # from 1
    pieces: tuple[Piece, ...]
    findings: tuple[Finding, ...] = ()  # to check


class Case:
    def __init__(self, options: ReviewOptions, agents: CallPool, snapshot: Snapshot) -> None:
        self.options, self.snapshot = options, snapshot
        self.reviewers = reviewers_of(options.seats, agents)
        self.panel = Panel(tuple(it.key for it in self.reviewers), options.quorum or len(self.reviewers))
        span, brief = options.span, options.run.brief
        if span.end == "commit":
            snapshot.take_commit(span.head)
        elif span.end == "index":
            snapshot.take_index()
        else:
            snapshot.take_work_tree()
        self.change = self._read_change()
        self.parts = parts_of(self.change.pieces)
        self.files = Files(snapshot, self.change, brief.documents)

        self.history, self._lineage = History(options.run.context.places), Lineage(span)
        documents = sorted(brief.documents.items())
        reviewed = documents if options.is_of_document else []
        self.digest = digest(span.base, snapshot.tree, reviewed)
        self.work = Work(
            options.run.resumes,
            self.digest,
            digest(snapshot.tree, reviewed) if reviewed else snapshot.tree,
            span.base,
            span.head,
            span.branch,
            self._lineage.born,
            tuple(name for name, _ in reviewed),
            self.change.files,
            is_fresh=options.fresh,
            chosen_by=options.chosen_by,
            folder=span.top,
        )
        # Seats that were asked something else have not looked for what this review looks for.
        asked = (brief.question, documents, brief.continues)
        setting = (options.rules, options.effort, options.task, bool(options.sandbox), reviewed and self.work.digest)
        self._keys = {piece: piece.key(digest(*asked, *setting)) for piece in self.change.pieces}
        whole = [self.answer(reviewer, self.change.pieces, ()) for reviewer in self.reviewers]
        self.history.migrate(self.work, digest(sorted(options.seats), *asked), whole)
        self.work = self.history.works.get(options.run.resumes) or self._linked(self.work)

    @property
    def line(self) -> dict[str, Work]:
        return self._lineage.line(self.work, self.history.works)

    def findings(self) -> list[Finding]:
        return findings_on(self.work, self.files, self.history.facts, self.line, self.panel)

    def conclusions(self) -> list[Concluded]:
        line = self.line
        return [fact for fact in self.history.facts if isinstance(fact, Concluded) and fact.review in line]

    def last_of_this_work(self) -> Work | None:
        return next((work for work in reversed(self.line.values()) if work.digest == self.work.digest), None)

    def is_settled(self) -> bool:
        """Whether the history decides this review as it stands, so that nobody is called."""
        if self.options.run.resumes:
            return False
        if self.change.is_empty:
            return True
        if self.finds() or self._news() or self._unnumbered() or self.unproved():
            return False
        last = self.last_of_this_work()
        if last and any(fact.review == last.review and fact.is_complete for fact in self.conclusions()):
            return not self.short_of_quorum()
        return not self.checks()

    def begin(self, review: str) -> None:
        self.work = self.work.replace(review=review)
        if review not in self.history.works:
            self.history.append(self.work)
        self.history.extend(self._news)
        self.number_claims()  # a run that was killed may have left some

    def answer(self, reviewer: Reviewer, pieces: Sequence[Piece], claims: Sequence[Claim], words: str = "") -> Answered:
        names, keys = tuple(piece.name for piece in pieces), tuple(self._keys[piece] for piece in pieces)
        return Answered(self.work.review, reviewer, tuple(claims), names, keys, words)

    def number_claims(self) -> None:
        self.history.extend(self._unnumbered)

    def seen_by(self) -> dict[Piece, set[str]]:
        """The seated reviewers that have answered for each piece, in a review that this one can build on."""
        line, seen = self.line, {piece: set[str]() for piece in self._keys}
        pieces = {key: piece for piece, key in self._keys.items()}
        still_holds = self._paths_that_hold(line)
        for fact in self.history.facts:
            if isinstance(fact, Answered) and fact.review in line and fact.reviewer.key in self.panel.keys:
                for piece in (pieces[key] for key in fact.shown if key in pieces):
                    if piece.path in still_holds[fact.review]:
                        seen[piece].add(fact.reviewer.key)
        return seen

    def finds(self) -> list[Asking]:
        seen = {piece: keys for piece, keys in self.seen_by().items() if len(keys) < self.panel.quorum}
        return [
            Asking(reviewer, number, part)
            for reviewer in self.reviewers
            for number, part in enumerate(parts_of(it for it, keys in seen.items() if reviewer.key not in keys), 1)
        ]

    def due(self) -> list[Finding]:
        """Every finding that is open from earlier work, and all others that would block unless a check says not."""
        fail_on = self.options.fail_on
        return [
            finding
            for finding in self.findings()
            if (finding.is_open and not finding.is_new) or (finding.is_doubtful and finding.reaches(fail_on))
        ]

    def short_of_quorum(self) -> list[Finding]:
        return [it for it in self.due() if len(set(it.heard) & set(self.panel.keys)) < self.panel.quorum]

    def checks(self) -> list[Asking]:
        groups: dict[tuple[Piece, ...], list[Finding]] = {}
        for finding in self.due():
            groups.setdefault(self._pieces_for(finding), []).append(finding)
        askings = []
        for reviewer in self.reviewers:
            for number, (pieces, findings) in enumerate(groups.items(), 1):
                if any(reviewer.key not in finding.heard for finding in findings):
                    # Its own new findings go along, so that it can say which of the others repeat them.
                    own = [it for it in findings if it.is_new and reviewer in it.found_by]
                    asked = [it for it in findings if reviewer.key not in it.heard or it in own]
                    askings.append(Asking(reviewer, number, pieces, tuple(asked)))
        return askings

    def unproved(self) -> list[tuple[Finding, str]]:
        """The scripts that have not run on this tree, for each finding whose status they could change."""
        if not self.options.sandbox:
            return []
        findings = [it for it in self.findings() if it.is_open or it.is_doubtful or it.status == "fixed"]
        return [(it, proof.script) for it in findings for proof in it.proofs if proof.result == "not-run"]

    def author_says(self) -> str:
        span = self.options.span
        if self.options.is_of_document or not span.head:
            return ""
        commits = (f"--max-count={_MAX_COMMITS}", "--reverse", "--no-merges", span.head, f"^{span.base}", "--")
        listed = self.snapshot.read("rev-list", "--format=%B%x00", *commits).decode(errors="replace")
        messages = (entry.strip().partition("\n")[2].strip() for entry in listed.split("\0"))
        return "\n\n".join(filter(None, (self.options.description, *messages)))

    def subject(self) -> str:
        span = self.options.span
        if self.options.is_of_document:
            return ", ".join(self.options.run.brief.documents)
        name = span.head[:7] if span.branch == span.head else span.branch.removeprefix("refs/remotes/")
        if span.end == "index":
            name = f"what is staged on {name}"
        return f"{name} against {span.base[:7]} ({count(len(self.change.files) + len(self.change.excluded), 'file')})"

    def _read_change(self) -> Change:
        options = self.options
        if options.is_of_document:
            documents = options.run.brief.documents
            files = {name: ("", digest(text)) for name, text in documents.items()}
            pieces = tuple(Piece(name, 0, 1, "") for name in documents)
            return Change(files, pieces, withheld=tuple(self.snapshot.withheld))
        try:
            return read_change(self.snapshot, options.span, options.scope)
        except TooLarge as large:
            raise _too_large(large, options.scope.max_parts, len(self.reviewers)) from None

    def _linked(self, work: Work) -> Work:
        line = self._lineage.line(work, self.history.works)
        implied = {review for other in line.values() for review in other.follows}
        work = work.replace(follows=tuple(review for review in line if review not in implied))
        last = next(reversed(line.values()), None)
        if not self.options.fresh or not last:
            return work
        ended = {fact.review for fact in self.history.facts if isinstance(fact, Concluded) and fact.is_complete}
        is_retry = last.is_fresh and last.digest == work.digest and last.review not in ended
        if is_retry:
            return work
        return work.replace(forgets=(*(review for other in line.values() for review in other.forgets), *line))

    def _paths_that_hold(self, line: Mapping[str, Work]) -> dict[str, set[str]]:
        """For each review, the paths whose answers still count.

        With another base, or once a file is back as it was before, the same patch may do something else.
        """
        files, holding = self.work.files, {}
        untouched = set(files)  # by every review from that one to one of this tree
        for review, work in reversed(list(line.items())):
            if work.tree == self.work.tree:
                holding[review] = untouched = set(files)
                continue
            is_comparable = work.base == self.work.base
            if is_comparable:
                untouched = {path for path in untouched if work.files.get(path) == files[path]}
            holding[review] = untouched if is_comparable and work.files.keys() <= files.keys() else set()
        return holding

    def _unnumbered(self) -> Sequence[Fact]:
        return numbered(self.history.facts, self.line, self.findings(), self.files)

    def _news(self) -> list[Fact]:
        """What `build` brings to this tree, and the history does not have yet."""
        findings, review = self.findings(), self.work.review
        news: list[Fact] = []
        known = {
            claim.identity for it in findings for claim in (it.claim, *it.duplicates) if it.dismissal or it.is_listed
        }
        claims = [claim for claim in map(self.files.locate, self.options.own_claims) if claim.identity not in known]
        if claims:
            news.append(Answered(review, OURSELVES, tuple(claims)))
        for finding in findings:
            evidence = self.options.rebuttals.get(finding.id, finding.rebuttal)
            if finding.is_open and evidence != finding.rebuttal:
                news.append(Rebutted(review, finding.numbers, evidence))
        return news

    def _pieces_for(self, finding: Finding) -> tuple[Piece, ...]:
        """The part from which it was reported, and the part that it names."""
        claim, pieces = finding.claim, self.change.pieces
        if len(self.parts) < 2:
            return pieces
        wanted = {piece for piece in pieces if piece.name in finding.part}
        of_file = [piece for piece in pieces if piece.path == claim.path]
        named = [piece for piece in of_file if piece.line <= (claim.line or 0)][-1:] or of_file[:1]
        if not wanted.issuperset(named):
            wanted.update(next(part for part in self.parts if named[0] in part))
        return tuple(piece for piece in pieces if piece in wanted) or self.parts[0]


def reviewers_of(words: Sequence[str], agents: CallPool) -> list[Reviewer]:
    """A key is a digest, since a `cmd:` seat's line may hold a secret."""
    reviewers, times = [], Counter[str]()
    for word, (seat, agent) in zip(words, agents.seats.items()):
        times[word] += 1
        reviewers.append(Reviewer(seat, agent.name, agents.label(seat), digest(word, times[word])[:16]))
    return reviewers


def _too_large(large: TooLarge, most: int, seats: int) -> Refusal:
    folders = Counter[str]()
    for path, size in large.sizes.items():
        folders[path.partition("/")[0]] += size
    largest = ", ".join(f"{one_line(name)} ({size // 1000:,} KB)" for name, size in folders.most_common(3))
    calls = large.parts * seats
    cause = f"the change needs {large.parts} parts or more, and so at least {calls} calls; --max-parts is {most}"
    remedy = f"Narrow it with --path GLOB, --exclude GLOB or --base REF, or raise --max-parts. The largest: {largest}."
    return Refusal("too-large", cause, remedy, parts=large.parts, calls=calls)
