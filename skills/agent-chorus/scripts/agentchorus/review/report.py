"""A review in words, and as Markdown for its transcript or a pull request. A seat's words stay text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from ..text import count, fence_for, one_line, visible
from .findings import Finding, Proof
from .result import Review

MAX_MARKDOWN_CHARS = 65_536  # of a comment on GitHub
_MAX_PATHS = 20  # in one line about what was not shown
_MAX_REMARK_CHARS = 2000
_OUTPUT_LINES = 12
_CHECK_WORDS = {"confirm": "confirms", "refute": "refutes", "unsure": "is unsure"}
_PROOF_WORDS = {
    "reproduced": "reproduced: its proof fails on the change, and passes on the base",
    "fails-on-base": "its proof fails on the change, and on the base too",
    "not-reproduced": "its proof passes on the change",
    "not-run": "its proof was not run",
}


def heading(review: Review) -> str:
    subject = one_line(review.subject)
    if review.id is None:
        return f"Nothing to review: {subject}"
    if review.unchanged:
        return f"Review #{review.id} of {subject}, unchanged since"
    if review.previous:
        return f"Review #{review.id} of {subject}, following #{review.previous}"
    return f"Review #{review.id} of {subject}"


def gaps(review: Review, *, is_public: bool) -> Iterator[tuple[str, str]]:
    """What the verdict does not cover. A failed program's own words may hold paths or keys, and are not published."""
    coverage = review.coverage
    explained = list(review.why_unseen.values())
    yield from (("OMITTED", one_line(why)) for why in explained[:_MAX_PATHS])
    rest = [*list(review.why_unseen)[_MAX_PATHS:], *(it for it in coverage.unseen if it not in review.why_unseen)]
    if rest:
        yield "OMITTED", f"too few seats were shown {_names(rest)}"
    for key, paths in (("EXCLUDED", coverage.excluded), ("WITHHELD", coverage.withheld)):
        if paths:
            yield key, _names(paths)
    yield from (("NOTE", one_line(warning)) for warning in warnings(review))
    for absent in review.absent:
        words = "" if is_public else f": {absent['message']}"
        yield "ABSENT", one_line(f"{absent['seat']} ({absent['name']}): {absent['failure']}{words}")


def warnings(review: Review) -> list[str]:
    binary = [f"binary, and so not shown: {_names(review.coverage.binary)}"] if review.coverage.binary else []
    return [*binary, *review.notes]


def status_words(finding: Finding) -> str:
    if not (finding.is_open and finding.is_reproduced):
        return finding.status
    return "reproduced" if finding.status != "disputed" else "reproduced, disputed"


def testimony(finding: Finding, review: Review) -> Iterator[tuple[str, str, str]]:
    """All that was said of a finding: who says it, their words, and whether it is `for`, `against` or `neutral`."""
    names = " and ".join(reviewer.label for reviewer in finding.found_by)
    when = "" if finding.origin == review.id else " in an earlier review"
    yield f"found by {names}{when}", finding.claim.evidence, "neutral"
    if proof := finding.proof:
        yield _PROOF_WORDS[proof.result], _output(proof), "for" if proof.result == "reproduced" else "neutral"
    for claim in finding.duplicates:
        yield f"also reported as {claim.severity} at {claim.place}", f"{claim.title}\n{claim.evidence}", "neutral"
    if finding.rebuttal:
        yield "the author disputes it", finding.rebuttal, "against"
    for check in finding.checks:
        side = {"confirm": "for", "refute": "against"}.get(check.verdict, "neutral")
        yield f"{check.reviewer.label} {_CHECK_WORDS[check.verdict]}", check.evidence, side
    if finding.dismissal:
        yield f"dismissed by {finding.dismissal.by or 'the operator'}", finding.dismissal.reason, "against"


def remarks(review: Review) -> Iterator[tuple[str, str]]:
    for label, words in review.remarks:
        rest = " […]" if len(words) > _MAX_REMARK_CHARS else ""
        yield f"{label} also says", words[:_MAX_REMARK_CHARS] + rest


def markdown(review: Review, cost: str = "") -> str:
    """It fits in a comment. What would not is left out, from the end, and counted."""
    blocks = [
        f"## Review: {review.verdict}",
        f"{inline(heading(review))}. {review.explanation()}",
        *_gap_blocks(review),
    ]
    ending = [f"Cost: {inline(cost)}"] if cost else []
    room = MAX_MARKDOWN_CHARS - _length([*blocks, *ending]) - 400
    whole = [finding_markdown(finding, review) for finding in review.findings]
    whole += (f"{inline(label)}:\n\n{block(words)}" for label, words in remarks(review))
    if _length(whole) > room:
        titles = [_title(finding) for finding in review.findings]
        while _length(titles) > room:
            del titles[-max(1, len(titles) // 20) :]
        room, cut = room - _length(titles), len(titles)
        for index, title in enumerate(titles):
            if (extra := _length([whole[index]]) - _length([title])) <= room:
                titles[index], room, cut = whole[index], room - extra, cut - 1
        missing = len(review.findings) - len(titles)
        said = f"**Cut to fit a comment:** the evidence of {count(cut, 'finding')}, {count(missing, 'whole finding')}"
        whole = [*titles, f"{said}, and any remarks. `agent-chorus review --json` has everything."]
    return "\n\n".join((*blocks, *whole, *ending)) + "\n"


def summary_markdown(review: Review) -> str:
    """For a pull request, beside a comment on each finding. It names no run, so that a rerun can be the same."""
    titles = (f"- {_title(it).removeprefix('### ')}" for it in review.findings if it.is_open)
    blocks = (f"## Review: {review.verdict}", review.explanation(), *_gap_blocks(review), "\n".join(titles))
    return "\n\n".join(filter(None, blocks)) + "\n"


def finding_markdown(finding: Finding, review: Review) -> str:
    blocks = [_title(finding)]
    for label, words, _ in testimony(finding, review):
        blocks += (inline(label), block(words))
        if finding.proof and label == _PROOF_WORDS[finding.proof.result]:
            script = visible(finding.proof.script)
            blocks.append(f"{fence_for(script, 3)}sh\n{script}\n{fence_for(script, 3)}")
    return "\n\n".join(filter(None, blocks))


def inline(line: str) -> str:
    """A forge acts on `@name`, `#12` and addresses even when they are escaped. Only code is safe from that."""
    words = []
    for word in re.findall(r"(?:`[^`]+`|\S)+", one_line(line)):
        if re.search(r"[@`]|#\d|://|www\.|GH-\d", word, re.IGNORECASE):
            words.append(code(word.replace("`", "") or word))
        else:
            words.append(re.sub(r"([\\*_\[\]<>#|~&$])", r"\\\1", word))
    return " ".join(words)


def code(text: str) -> str:
    fence, padding = fence_for(text, 1), " " if "`" in text else ""
    return fence + padding + one_line(text) + padding + fence


def block(words: str) -> str:
    """Wrapped here, since a forge does not wrap code."""
    rows = (textwrap.fill(line, 110, break_long_words=False, break_on_hyphens=False) for line in words.splitlines())
    fence = fence_for(words, 3)
    return "\n".join((f"{fence}text", *rows, fence)) if words.strip() else ""


def _title(finding: Finding) -> str:
    claim = finding.claim
    place = code(claim.place[:300]) + ("" if claim.located else " (not located)")
    return f"### {finding.id} · {claim.severity} · {status_words(finding)}: {inline(claim.title)} · {place}"


def _gap_blocks(review: Review) -> list[str]:
    return [f"**{key.capitalize()}:** {inline(line[:1000])}" for key, line in gaps(review, is_public=True)][:40]


def _output(proof: Proof) -> str:
    return "\n".join(proof.output.splitlines()[-_OUTPUT_LINES:]) if proof.fails else ""


def _names(paths: Sequence[str]) -> str:
    named = ", ".join(map(one_line, paths[:_MAX_PATHS]))
    return f"{named} and {len(paths) - _MAX_PATHS} more" if len(paths) > _MAX_PATHS else named


def _length(blocks: Sequence[str]) -> int:
    return sum(len(text) + 2 for text in blocks)
