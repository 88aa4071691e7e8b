"""A review's result for a terminal or a pipe, as JSON, and as Markdown. A seat's words stay text in each."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from ..review.findings import STATUSES, Claim, Finding
from ..review.history import finding_data
from ..review.review import Review
from ..text import MAX_MESSAGE_BYTES, count, fence_for, one_line
from .inert import plain
from .screen import Screen

_SEVERITY_COLOURS = {"blocker": "31", "major": "33", "minor": "36"}
_VERDICT_COLOURS = {"block": "31", "incomplete": "33", "pass": "32"}
_CHECK_WORDS = {"confirm": "confirms", "refute": "refutes", "unsure": "is unsure"}
_CHECK_COLOURS = {"confirm": "31", "refute": "32", "unsure": "39"}
_BOLD, _DIM = "1", "2"


def review_data(review: Review) -> dict[str, object]:
    return {
        "id": review.id,
        "verdict": review.verdict,
        "base": review.base,
        "head": review.head,
        "digest": review.digest,
        "previous": review.previous,
        "unchanged": review.unchanged,
        "omitted": list(review.omitted),
        "warnings": list(review.warnings),
        "absent": list(review.absent),
        "findings": [finding_data(finding) for finding in review.findings],
    }


def review_lines(review: Review, screen: Screen) -> Iterator[str]:
    """Every line begins with our own words or with an indent, so that a seat's cannot pass for the verdict."""
    yield screen.styled(_heading(review), _BOLD)
    for finding in review.findings:
        yield ""
        yield from _finding_lines(finding, screen)
    yield ""
    yield from (f"{key}: {line}" for key, line in gaps(review, is_public=False))
    yield screen.styled(f"VERDICT: {review.verdict}", _BOLD, _VERDICT_COLOURS[review.verdict])
    yield explanation(review)


def review_markdown(review: Review, cost: str = "") -> str:
    blocks = [f"## Review: {review.verdict}", f"{_inline(_heading(review))}. {explanation(review)}"]
    blocks += (f"**{key.capitalize()}:** {_inline(line)}" for key, line in gaps(review, is_public=True))
    for finding in review.findings:
        claim = finding.claim
        blocks.append(f"### {finding.id} · {claim.severity} · {finding.status}: {_inline(claim.title)}")
        blocks.append(f"{_code(claim.place)}{_miss(claim)}, {_inline(_finders(finding))}")
        blocks.append(_block(claim.evidence))
        for label, words, _ in _remarks(finding):
            blocks += (_inline(label), _block(words))
    return "\n\n".join(filter(None, (*blocks, cost and f"Cost: {_inline(cost)}"))) + "\n"


def closing_text(review: Review) -> str:
    """The helper's close. The seats' answers stand whole in the turns above it."""
    text = review_markdown(review)
    if len(text.encode()) < MAX_MESSAGE_BYTES:
        return text
    return f"## Review: {review.verdict}\n\n{explanation(review)} The findings are too long to repeat here."


def explanation(review: Review) -> str:
    """Why the verdict is what it is."""
    if review.id is None:
        return "No seat was called. To review earlier commits, say where they begin with `--base REF`."
    statuses, terms = Counter(finding.status for finding in review.findings), review.terms
    tally = ", ".join(f"{statuses[status]} {status}" for status in STATUSES if statuses[status])
    blocking = [finding.id for finding in review.findings if finding.blocks(terms.fail_on)]
    sentences = (
        f"{count(len(review.findings), 'finding')}: {tally}." if tally else "No findings.",
        f"Blocking: {', '.join(blocking)}." if blocking else "",
        "The review was cut short." if review.cut_short else "",
        f"{review.finished} of {count(len(terms.seats), 'seat')} finished."
        if review.finished < len(terms.seats)
        else "",
    )
    return " ".join(filter(None, sentences))


def gaps(review: Review, *, is_public: bool) -> Iterator[tuple[str, str]]:
    """What the verdict does not cover. A failed program's own words may hold paths or keys, and are not published."""
    yield from (("OMITTED", f"{one_line(path)} did not fit in the prompt") for path in review.omitted)
    yield from (("NOTE", one_line(warning)) for warning in review.warnings)
    for absent in review.absent:
        words = "" if is_public else f": {absent['message']}"
        yield "ABSENT", one_line(f"{absent['seat']} ({absent['name']}): {absent['failure']}{words}")


def _heading(review: Review) -> str:
    subject = one_line(review.subject)
    if review.id is None:
        return f"Nothing to review: {subject}"
    link = f", following #{review.previous}" if review.previous else ""
    return f"Review #{review.id} of {subject}{', unchanged since' if review.unchanged else link}"


def _finding_lines(finding: Finding, screen: Screen) -> Iterator[str]:
    claim = finding.claim
    colour = _SEVERITY_COLOURS[claim.severity] if finding.is_open else _DIM
    head = screen.styled(f"{finding.id} {claim.severity}", _BOLD, colour)
    yield f"{head} {screen.styled(finding.status, colour)} {claim.place}{_miss(claim)}"
    yield from (screen.styled(row, _BOLD if finding.is_open else _DIM) for row in screen.indented(claim.title))
    for label, words, shade in ((_finders(finding), claim.evidence, "39"), *_remarks(finding)):
        yield from (screen.styled(row, _DIM) for row in screen.indented(label))
        yield from screen.quoted(words, shade, indent="  ")


def _remarks(finding: Finding) -> Iterator[tuple[str, str, str]]:
    """What else was said of a finding: who says it, their words, and a colour."""
    for claim in finding.duplicates:
        yield f"also reported as {claim.severity} at {claim.place}", f"{claim.title}\n{claim.evidence}".strip(), "39"
    for check in finding.checks:
        label = f"{one_line(check.reviewer.label)} {_CHECK_WORDS[check.verdict]}"
        yield label, check.evidence, _CHECK_COLOURS[check.verdict]
    if finding.reason:
        yield "dismissed by the operator", finding.reason, "32"


def _finders(finding: Finding) -> str:
    names = one_line(" and ".join(reviewer.label for reviewer in finding.found_by))
    return f"found by {names}{' in an earlier review' if finding.carried else ''}"


def _miss(claim: Claim) -> str:
    return "" if claim.located else " (not located)"


def _inline(line: str) -> str:
    """A forge acts on `@name`, `#12` and addresses even when they are escaped. Only code is safe from that."""
    words = re.findall(r"(?:`[^`]+`|\S)+", line)
    return " ".join(
        _code(word.replace("`", "") or word) if re.search(r"[@`]|#\d|://", word) else plain(word) for word in words
    )


def _code(text: str) -> str:
    fence, padding = fence_for(text, 1), " " if "`" in text else ""
    return fence + padding + text + padding + fence


def _block(words: str) -> str:
    """Wrapped here, since a forge does not wrap code."""
    rows = (textwrap.fill(line, 110, break_long_words=False, break_on_hyphens=False) for line in words.splitlines())
    fence = fence_for(words, 3)
    return "\n".join((f"{fence}text", *rows, fence)) if words else ""
