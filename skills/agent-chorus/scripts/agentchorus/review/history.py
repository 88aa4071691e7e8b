"""A repository's reviews, as a list of facts that only grows, and which of those reviews count for a piece of work.

`reviews/REPOSITORY/facts.jsonl` in the store is a stored format. Each line is one write: an object with its `version`
and its `facts`. A last line with no line end is a write that was cut off, and does not count.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .. import git
from ..errors import Refusal
from ..store import locks
from ..store.files import open_private, read_bytes, write_refusal
from ..store.places import Places, slug
from ..value import Value
from . import findings
from .findings import (
    OPEN_STATUSES,
    SEVERITIES,
    Answered,
    Check,
    Checked,
    Claim,
    Concluded,
    Dismissed,
    Fact,
    Reported,
    Reviewer,
    Work,
    digest,
)
from .span import Span

_VERSION = 2  # version 1 was a `history.json` for each branch
_KINDS = {kind.__name__: kind for kind in vars(findings).values() if isinstance(kind, type) and issubclass(kind, Value)}


class History:
    def __init__(self, places: Places) -> None:
        assert places.repository
        self._git_folder, self._stores = places.repository.git_folder, places.stores()
        name = f"reviews/{digest(self._git_folder)[:16]}/facts.jsonl"
        self.path = f"{places.store}/{name}"
        self.facts: list[Fact] = []
        self._offset = 0
        # Once the store has moved, the earlier one's facts come first, and the next write takes them along.
        self._source = next(filter(os.path.exists, (f"{store}/{name}" for store in self._stores)), self.path)
        self._catch_up()

    @property
    def works(self) -> dict[str, Work]:
        return {fact.review: fact for fact in self.facts if isinstance(fact, Work)}

    def append(self, *facts: Fact) -> None:
        self.extend(lambda: facts)

    def extend(self, make: Callable[[], Iterable[Fact]]) -> None:
        """`make` sees every fact that any process has written, and nobody writes until its own are stored."""
        folder, busy = os.path.dirname(self.path), "another review is writing this repository's history"
        try:
            with locks.exclusive(f"{folder}/lock", timeout=60, busy=busy, remedy="Try again in a moment."):
                if self._source != self.path and os.path.exists(self.path):
                    self.facts, self._offset, self._source = [], 0, self.path
                self._catch_up()
                new = list(make())
                is_moving = self._source != self.path
                if written := [*self.facts, *new] if is_moving else new:
                    self._write(written, 0 if is_moving else self._offset)
                    self.facts += new
        except OSError as error:
            raise write_refusal(error, self._stores[0]) from None

    def migrate(self, work: Work, old_setup: str = "", answers: Sequence[Answered] = ()) -> None:
        """Take in the branch's `history.json`, once. `answers` say what its seats saw, if it is of this very review."""
        name = f"{slug(work.branch)}--{digest(self._git_folder, work.branch, sorted(work.documents))[:12]}"
        for path in filter(os.path.exists, (f"{store}/reviews/{name}/history.json" for store in self._stores)):
            try:
                old = json.loads(read_bytes(path))
                if old["latest"] and old["latest"]["id"] not in self.works:
                    self.extend(lambda old=old: _migrated(old, self, work, old_setup, answers))  # type: ignore[misc]
            except (ValueError, LookupError, TypeError) as error:
                raise _damaged(path, error) from None

    def _write(self, facts: Sequence[Fact], offset: int) -> None:
        line = json.dumps({"version": _VERSION, "facts": facts}, default=encoded).encode() + b"\n"
        with open(self.path, "ab", opener=open_private) as file:
            file.truncate(offset)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._source, self._offset = self.path, offset + len(line)

    def _catch_up(self) -> None:
        try:
            with open(self._source, "rb", opener=open_private) as file:
                file.seek(self._offset)
                lines = file.read().split(b"\n")[:-1]
            for line in lines:
                fields = json.loads(line)
                if fields["version"] != _VERSION:
                    raise ValueError(f"its version is {fields['version']}")
                self.facts += decoded(fields["facts"], _KINDS)
                self._offset += len(line) + 1
        except (FileNotFoundError, NotADirectoryError):
            return
        except (ValueError, LookupError, TypeError) as error:
            raise _damaged(self._source, error) from None


class Lineage:
    """Which reviews count for a piece of work: those of its tree, of its commits and of its branch."""

    def __init__(self, span: Span) -> None:
        # A branch that was deleted or reset has a new log, or a new first entry.
        options = ("--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
        log = git.ask(span.top, "log", *options, span.ref, "--") if span.ref else ""
        self._tips, self.born = {""}, ""
        for commit, when, action in (entry.split(" ", 2) for entry in (log or "").split("\n") if entry):
            self._tips.add(commit)
            if action.startswith(("branch: Created from", "branch: Reset to")):
                self.born = f"{commit} {when.rpartition('@')[2]}"
                break
        # Its commits and their trees, and those that it had before an amend or a rebase.
        earlier = self._tips - {""} if self.born else ()
        asked = "".join(f"{commit}\n" for commit in (span.head, *earlier, f"^{span.base}"))
        listing = ("rev-list", "--ignore-missing", "--format=%T", "--stdin")
        self._own = set(git.run(span.top, *listing, stdin=asked).split()) if span.head else set()

    def line(self, work: Work, works: dict[str, Work], *, whole: bool = False) -> dict[str, Work]:
        """In the order in which they began. The `whole` line has those that `--fresh` has set aside too."""
        wanted = [other.review for other in works.values() if self._is_related(other, work, whole)]
        counted: set[str] = set()
        while wanted:
            if (review := wanted.pop()) in works and review not in counted:
                counted.add(review)
                wanted += works[review].follows
        if not whole:
            # To start over on another branch's uncommitted work says nothing of the commits under it.
            fresh = (it for it in (work, *map(works.__getitem__, counted)) if it.forgets)
            ours = (it for it in fresh if it.branch == work.branch or it.tree == work.tree or it.tree in self._own)
            counted -= {review for other in ours for review in other.forgets}
        return {review: other for review, other in works.items() if review in counted or review == work.review}

    def _is_related(self, other: Work, work: Work, whole: bool) -> bool:
        if other.documents != work.documents:
            return False
        if other.tree == work.tree or other.head in self._own or other.tree in self._own:
            return True
        if other.branch != work.branch:
            # Work that was never committed goes along when its folder is switched to a new branch.
            is_here = other.folder == work.folder and other.head == other.base and other.head in (work.head, work.base)
            return is_here and (whole or not other.files.keys().isdisjoint(work.files))
        is_on_log = other.head in self._tips or len(self._tips) == 1
        return not self.born or (other.born == self.born and is_on_log)


def encoded(value: object) -> dict[str, object]:
    """For `json.dumps`, as its `default`."""
    assert isinstance(value, Value)
    return {"is": type(value).__name__, "with": vars(value)}


def decoded(data: Any, more_kinds: dict[str, type[Value]]) -> Any:
    if isinstance(data, list):
        return tuple(decoded(item, more_kinds) for item in data)
    if not isinstance(data, dict):
        return data
    if data.keys() != {"is", "with"} or not isinstance(data["is"], str):
        return {key: decoded(item, more_kinds) for key, item in data.items()}
    value = (_KINDS.get(data["is"]) or more_kinds[data["is"]])(**decoded(data["with"], more_kinds))
    if isinstance(value, Claim) and value.severity not in SEVERITIES:
        raise ValueError(f"{value.severity!r} is no severity")
    return value


def _migrated(
    old: dict[str, Any], history: History, now: Work, old_setup: str, answers: Sequence[Answered]
) -> Iterator[Fact]:
    """Each branch numbered its own findings then. One keeps its ID unless another branch's has taken it."""
    latest, review = old["latest"], old["latest"]["id"]
    if review in history.works:
        return
    is_complete = bool(old["complete"]) and old["complete"]["id"] == review
    work = now.replace(review=review, follows=(), forgets=(), is_fresh=False, chosen_by="")
    if latest["work"] != now.digest:
        work = work.replace(digest=latest["work"], tree=latest["tree"], base=latest["base"], files={})
    earlier = work.replace(review=f"before {review}", digest="", tree=f"before {review}", files={})
    yield from (earlier, work.replace(follows=(earlier.review,)))

    reviewers = {}
    if is_complete and (latest["work"], latest["setup"], latest["omitted"]) == (now.digest, old_setup, []):
        reviewers = {answer.reviewer.seat: answer.reviewer for answer in answers}
        absent = {absence["seat"] for absence in latest["absent"]}
        finished = [answer for answer in answers if answer.reviewer.seat not in absent][: latest["finished"]]
        yield from (answer.replace(review=review) for answer in finished)

    def reviewer(seat: str, name: str) -> Reviewer:
        return reviewers.get(seat) or Reviewer(seat, name, f"{name} ({seat})", seat)

    def identity(fields: dict[str, Any]) -> tuple[str, str]:
        return fields["path"], fields["title"]

    rulings = {(ruling["id"], identity(ruling)): ruling for ruling in old["rulings"]}
    listed = {(fields["id"], identity(fields)): fields for fields in latest["findings"]}
    taken = {fact.numbers[0] for fact in history.facts if isinstance(fact, Reported)}
    spare = max([*taken, *(int(name[1:]) for name, _ in (*listed, *rulings)), 0])
    for key, fields in {**rulings, **listed}.items():
        number = int(fields["id"][1:])
        if number in taken:
            number = spare = spare + 1
        taken.add(number)
        origin = earlier.review if fields["carried"] or key not in listed else review
        for report in (fields, *fields["duplicates"]):
            claim = Claim(*(report[name] for name in ("severity", "path", "line", "title", "evidence")))
            for finder in map(reviewer, fields["found_by"], fields["found_by_names"]):
                yield Reported(origin, (number,), finder, claim.replace(located=report["located"]))
        is_open = fields["status"] in OPEN_STATUSES
        verdicts = {check["verdict"] for check in fields["checks"]}
        for check in fields["checks"] if is_complete or is_open else ():
            # A refutation that left the finding open then, as one of a duplicate did, must not close it now.
            verdict = "unsure" if is_open and "confirm" not in verdicts else check["verdict"]
            yield Checked(review, (number,), Check(reviewer(check["seat"], check["name"]), verdict, check["evidence"]))
        if reason := rulings.get(key, fields)["reason"]:
            yield Dismissed((number,), reason)
    yield Concluded(review, is_complete, tuple(latest["absent"]))


def _damaged(path: str, error: Exception) -> Refusal:
    remedy = "Remove that file to start over. The dismissals that it holds are lost with it."
    return Refusal("damaged", f"the review history {path} cannot be read: {error}", remedy)
