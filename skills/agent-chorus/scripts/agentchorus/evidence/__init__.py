"""Check the files and commits that a discussion's turns cite against its repository, for `verify-citations`.

`mentions` finds what may be a path or a hash in a turn, and whether the sentence claims that it exists. This module
looks each one up, in git or in the work trees, and calls it verified, unresolvable or unchecked.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from .. import git
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..relay import Context
from ..store import transcripts
from ..store.places import Location, Places, find_work_tree, is_within
from ..text import UTF16_MARKS, count
from ..value import Value
from .mentions import Mention, Place, mentions

Result = Literal["verified", "unresolvable", "unchecked"]
Judgement = tuple[Result, str]

_EXCUSES = {"proposed": "proposed, and not written yet", "absent": "not said to exist", "foreign": "another project's"}

_NOT_SEARCHED = (".git", "node_modules", "__pycache__")
# These mark a virtual environment and a cache, whose files would lend their names to citations of our own.
_FOREIGN_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")


class Citation(Value):
    author: str
    turn: int
    text: str
    kind: Literal["file", "commit"]
    result: Result
    detail: str  # what was found, or why not


class Verification(Value):
    work_trees: tuple[str, ...]
    authors: tuple[str, ...]  # every seat, and the operator if they wrote
    citations: tuple[Citation, ...]  # once for each author

    def having(self, result: Result, author: str | None = None) -> list[Citation]:
        return [cited for cited in self.citations if cited.result == result and author in (None, cited.author)]

    def totals(self) -> dict[str, int]:
        """What was not checked is in none of them."""
        kinds = [cited.kind for cited in self.citations if cited.result != "unchecked"]
        return {
            "total": len(kinds),
            "verified": len(self.having("verified")),
            "unresolvable": len(self.having("unresolvable")),
            "files_total": kinds.count("file"),
            "commits_total": kinds.count("commit"),
        }


def verify(context: Context, location: Location) -> Verification:
    transcript = transcripts.load(location)
    tops = _work_trees(context.places, location)
    found = _mentions_in(transcript)
    checkouts = Checkouts(tops)
    commits = _commits(tops[0], {mention.text for _, mention in found if not mention.place})
    citations: dict[tuple[str, str], Citation] = {}
    for (author, mention), turn in found.items():
        judged = _judge_file(checkouts, mention, mention.place) if mention.place else _judge_commit(commits, mention)
        earlier = citations.get((author, mention.text))
        if judged and (earlier is None or (earlier.result == "unchecked" and judged[0] != "unchecked")):
            kind: Literal["file", "commit"] = "file" if mention.place else "commit"
            citations[author, mention.text] = Citation(author, turn, mention.text, kind, *judged)
    authors = tuple(dict.fromkeys((*transcript.header.agents, *transcript.authors)))
    verification = Verification(tops, authors, tuple(citations.values()))
    if recorder := context.recorder(location):
        recorder.record("citations_verified", verification.totals())
    return verification


def _work_trees(places: Places, location: Location) -> tuple[str, ...]:
    """Where the discussion was started and, if that is of the same repository, where the caller works."""
    callers = tuple(dict.fromkeys((places.own_tree, places.root)))
    if location.in_repository:
        return callers
    recorded = transcripts.read_metadata(location).get("repository_root")
    if isinstance(recorded, str) and os.path.isabs(recorded) and os.path.isdir(recorded):
        root, tree = os.path.realpath(recorded), find_work_tree(recorded)
        is_shared = tree and places.repository and tree.git_folder == places.repository.git_folder
        return tuple(dict.fromkeys((places.own_tree, root))) if is_shared else (root,)
    # The checkout has gone, or the metadata has. The discussion's folder still says whose it is.
    if any(is_within(location.path, folder) for folder in transcripts.own_folders(places, location.store)):
        return callers
    raise Refusal(
        "not-found",
        f"the repository of #{location.id} was not found" + (f" at {recorded!r}" if recorded else ""),
        "Run this in a clone of it, or set repository_root in the metadata.json beside the transcript.",
    )


def _mentions_in(transcript: Transcript) -> dict[tuple[str, Mention], int]:
    """Each author's mentions, with the turn of the first. A file once proposed stays so until someone claims it."""
    found: dict[tuple[str, Mention], int] = {}
    proposed = set()
    for turn in transcript.turns():
        for mention in mentions(turn.body):
            name = os.path.basename(mention.place.path) if mention.place else None
            if mention.stance == "proposed":
                proposed.add(name)
            elif mention.stance == "cited" and name in proposed:
                mention = mention.replace(stance="proposed")
            found.setdefault((turn.author, mention), turn.number)
    return found


def _commits(top: str, hashes: Iterable[str]) -> dict[str, str] | None:
    """The full name of each hash that is a commit's, from one run of git. None outside a repository."""
    asked = sorted(hashes)
    if not asked or not find_work_tree(top):
        return None
    questions = "".join(f"{digits}^{{commit}}\n" for digits in asked)
    done = git.attempt(top, "cat-file", "--batch-check=%(objectname)", stdin=questions, extra_env=git.OFFLINE)
    if done.returncode:
        raise git.failure(top, done)
    answers = zip(asked, done.stdout.splitlines())
    # A branch may be named like a hash, and git prefers the branch.
    return {digits: answer for digits, answer in answers if " " not in answer and answer.startswith(digits.lower())}


def _judge_commit(commits: dict[str, str] | None, mention: Mention) -> Judgement | None:
    if commits and mention.text in commits:
        return "verified", commits[mention.text]
    if commits is None and mention.stance != "doubtful":
        return "unchecked", "there is no Git repository"
    return _missing(mention, "no such commit")


def _judge_file(checkouts: Checkouts, mention: Mention, place: Place) -> Judgement | None:
    if matches := next(filter(None, (list(checkouts.find(path)) for path in _readings(place))), None):
        return _judge_lines(checkouts, matches, place)
    if mention.stance != "doubtful" and checkouts.leads_outside(place.path):
        # An absolute path makes no claim about the repository. Lines of a relative one do.
        is_claim = place.lines and not place.path.startswith(("/", "~"))
        return "unresolvable" if is_claim else "unchecked", "outside the repository"
    if mention.stance == "cited" and place.path.startswith("path/to/") and not place.lines:
        return "unchecked", "no such file; it looks like a placeholder"
    if mention.stance == "cited" and "/" not in place.path and not place.is_linked:
        return "unchecked", "a bare name that no file here has; it may be another project's"
    return _missing(mention, "no such file")


def _readings(place: Place) -> Iterator[str]:
    yield place.path
    if re.match("[ab]/", place.path):  # as a diff names it
        yield place.path[2:]
    if place.is_linked and place.path.startswith("/"):  # as a forge reads a link
        yield "./" + place.path.lstrip("/")


def _judge_lines(checkouts: Checkouts, matches: list[str], place: Place) -> Judgement:
    if not place.lines:
        return "verified", checkouts.relative(matches[0])
    if place.is_backwards or 0 in place.lines:
        return "unresolvable", "the range runs backwards" if place.is_backwards else "lines start at 1"
    try:
        longest = max(matches, key=checkouts.line_count)
    except OSError as error:
        return "unchecked", f"cannot be read: {error.strerror}"
    name, length = checkouts.relative(longest), checkouts.line_count(longest)
    if max(place.lines) > length:
        return "unresolvable", f"{name} has {count(length, 'line')}"
    return "verified", name


def _missing(mention: Mention, fault: str) -> Judgement | None:
    if mention.stance == "doubtful":
        return None
    return ("unchecked", _EXCUSES[mention.stance]) if mention.stance in _EXCUSES else ("unresolvable", fault)


class Checkouts:
    """Find a cited path in a repository's work trees, without ever opening anything outside them."""

    def __init__(self, tops: Sequence[str]) -> None:
        self.tops = tops
        self._line_counts: dict[str, int] = {}

    def leads_outside(self, path: str) -> bool:
        """By `..`, by a link, or by being absolute."""
        return path.startswith("~") or not any(self._within(os.path.join(top, path)) for top in self.tops)

    def find(self, path: str) -> Iterator[str]:
        """What `path` may mean: itself from the top of a work tree, or else any path there that ends with it."""
        exact = [found for top in self.tops if (found := self._existing(os.path.join(top, path)))]
        yield from exact
        if not exact and not os.path.isabs(path):
            ending = "/" + os.path.normpath(path)
            deeper = (other for other in self._by_name.get(os.path.basename(ending), ()) if other.endswith(ending))
            yield from filter(None, map(self._existing, deeper))

    def relative(self, found: str) -> str:
        return os.path.relpath(found, next(top for top in self.tops if is_within(found, top)))

    def line_count(self, found: str) -> int:
        """Of something that `find` returned. A folder or a FIFO has none."""
        if found not in self._line_counts:
            self._line_counts[found] = _count_lines(found) if os.path.isfile(found) else 0
        return self._line_counts[found]

    def _within(self, path: str) -> str | None:
        real = os.path.realpath(path)
        return real if any(is_within(real, top) for top in self.tops) else None

    def _existing(self, path: str) -> str | None:
        return self._within(path) if os.path.exists(path) else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for top in self.tops:
            for folder, folders, files in os.walk(top):  # it follows no link
                if folder != top and any(mark in files for mark in _FOREIGN_MARKS):
                    folders.clear()
                    continue
                folders[:] = sorted(name for name in folders if name not in _NOT_SEARCHED)
                for name in (*files, *folders):
                    paths.setdefault(name, []).append(os.path.join(folder, name))
        return paths


def _count_lines(path: str) -> int:
    with open(path, "rb") as start:
        encoding = "utf-16" if start.read(2) in UTF16_MARKS else "latin-1"
    lines, last = 0, "\n"
    with open(path, encoding=encoding, errors="replace") as file:
        while chunk := file.read(1 << 20):
            lines, last = lines + chunk.count("\n"), chunk[-1]
    return lines + (last != "\n")
