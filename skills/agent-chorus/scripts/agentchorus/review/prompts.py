"""All that a seat is told by `review`.

Our own words stay under 2,000 characters a prompt. Anyone else's are fenced or quoted, so none can pass for ours. The
form of the answer comes last, where a long diff does not bury it. No prompt spells out an empty list of findings: a
program that echoed its input would then pass a review.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..runs.material import GUARDRAIL, fenced, joined
from ..text import one_line, quote
from .change import Diff
from .findings import Claim, Finding

_MAX_NAMES = 500

_FIND_IN_CHANGE = """\
Review the change below. Your working folder is a throwaway copy of the repository with the change applied. Read the \
code around the diff, and its callers, before you judge. Edit nothing.

Report the faults that this change introduces: wrong behaviour, lost data, security holes, races, broken callers. \
Leave out style, and faults that were there before."""

_FIND_IN_DOCUMENT = """\
Review the document below against the repository, of which your working folder is a throwaway copy. Read the code that \
it speaks of before you judge. Edit nothing.

Report its faults: statements that the code contradicts, steps that cannot work, and consequences that it overlooks. \
Leave out style."""

_FIND_RULES = """\
Report only what you can support with evidence: what triggers the fault, and the lines that then go wrong. Other \
reviewers will check each finding. Sound work has none.

A blocker must not ship: it loses data, opens a security hole or breaks the main use. A major fault gives wrong \
results in realistic use. A minor one is real but small."""

_FIND_FORM = """\
Answer with one JSON object. Its list has one entry for each fault, and is empty if you found none:
{"findings": [{"severity": "blocker|major|minor", "path": "from the repository's top", "line": 1, \
"title": "the fault, in one line", "evidence": "a few sentences"}]}
Count lines in the file as it is now. If you cannot do the review, say why, and give no JSON."""

_CHECK = """\
Check the findings below, which reviewers reported on this work. Your working folder is a throwaway copy of the \
repository as it is now. Edit nothing. Any finding may be wrong, however sure it sounds: trace each through the code \
yourself.

- confirm: you found what triggers the fault, and the lines that then go wrong.
- refute: you can show that it cannot happen, or that this work did not introduce it. Cite the lines that show it.
- unsure: you can show neither."""

_CHECK_FORM = """\
Answer with one JSON object that has an entry for each finding to check:
{"checks": [{"id": "its ID", "verdict": "confirm|refute|unsure", "evidence": "a few sentences", "same_as": null}]}
If two findings report one fault, judge both on their merits, and put the other's ID in "same_as"."""


def find(focus: str, material: str, known: Sequence[Finding], *, of_document: bool) -> str:
    listed = "\n".join(f"{finding.claim.place}: {finding.claim.title}" for finding in known)
    return joined(
        _FIND_IN_DOCUMENT if of_document else _FIND_IN_CHANGE,
        _FIND_RULES,
        GUARDRAIL,
        material,
        listed and f"These are known already. Do not report them again:\n{quote(listed)}",
        focus and f"The operator asks you to focus on this:\n\n{focus}",
        _FIND_FORM,
    )


def check(material: str, findings: Sequence[Finding], dismissed: Sequence[Finding]) -> str:
    """Nothing here says who found what."""
    earlier = "Those marked (earlier) may predate this diff. Refute one only if the code no longer has that fault."
    ruled = "\n".join(map(_headline, dismissed))
    return joined(
        _CHECK,
        GUARDRAIL,
        material,
        f"The findings to check. {earlier if any(finding.carried for finding in findings) else ''}".rstrip(),
        *map(_reports, findings),
        ruled and f'These are settled. Use their IDs only in "same_as":\n{ruled}',
        _CHECK_FORM,
    )


def change(diff: Diff, base: str, *, since_review: bool = False) -> str:
    what = "What has changed since the last review, and the only place to look" if since_review else "The change"
    names = [one_line(name) for name in diff.omitted]
    more = f"\nand {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    listed = quote("\n".join(names[:_MAX_NAMES])) + more
    return joined(
        f"{what} (`git diff {base[:12]}` shows all of the work):\n\n{fenced(diff.text, 'diff')}",
        listed and f"These files changed too, and did not fit. Read them in your folder:\n{listed}",
    ).rstrip("\n")


def _reports(finding: Finding) -> str:
    """One seat's word merges two reports. If that was wrong, fixing the first must not clear the second."""
    reports = [(_headline(finding), finding.claim)]
    reports += ((f"Refute it only if this is untrue too: {_summary(claim)}", claim) for claim in finding.duplicates)
    return "\n".join(f"{line}\n{quote(claim.evidence)}".rstrip() for line, claim in reports)


def _headline(finding: Finding) -> str:
    return f"{finding.id}: {_summary(finding.claim)}{' (earlier)' if finding.carried and finding.is_open else ''}"


def _summary(claim: Claim) -> str:
    return f"{claim.title} [{claim.severity}, {claim.place}]"
