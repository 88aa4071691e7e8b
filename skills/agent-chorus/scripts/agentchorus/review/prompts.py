"""All that a seat is told by `review`.

Our own words are few, and anyone else's are fenced or quoted, so none can pass for ours. The form of the answer comes
last, where a long diff does not bury it. It is no valid JSON, so a program that echoes its input cannot pass a review.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..runs.run import GUARDRAIL, fenced, joined
from ..text import one_line, quote, visible
from ..value import Value
from .change import Change, Piece
from .findings import Claim, Finding, Proof

_MAX_NAMES = 500
_MAX_EXCLUDED_NAMES = 50
_MAX_KNOWN = 100
_MAX_CLAIM_CHARS = 8000
_MAX_OUTPUT_CHARS = 2000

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
{"findings": [{"severity": "blocker|major|minor", "path": "from the repository's top", "line": N, \
"title": "the fault, in one line", "evidence": "a few sentences"PROOF}], "complete": true}
Count lines in the file as it is now. If you could not do the review, set "complete" to false and add a "reason"."""

_CHECK = """\
Check the findings below, which reviewers reported on this work. Your working folder is a throwaway copy of the \
repository as it is now. Edit nothing. Any finding may be wrong, however sure it sounds: trace each through the code \
yourself.

- confirm: you found what triggers the fault, and the lines that then go wrong.
- refute: you can show that it cannot happen, or that this work did not introduce it. Cite the lines that show it.
- unsure: you can show neither."""

_CHECK_FORM = """\
Answer with one JSON object that has an entry for each finding to check:
{"checks": [{"id": "its ID", "verdict": "confirm|refute|unsure", "evidence": "a few sentences", "same_as": \
null or an ID PROOF}], "complete": true}
If two findings report one fault, judge both on their merits, and put the other's ID in "same_as"."""

_PROOFS = """\
Where you can, prove a fault. A proof is a short script for `sh` that exits non-zero because of the fault, prints what \
went wrong, and would exit 0 if the fault were fixed. It will be run from the repository's top with no network, in new \
copies of this work and of its base, so it must create any file that it needs. If you have a `run` tool, try it there \
first. Report a fault that you cannot prove all the same."""

_JUDGE_PROOFS = """\
The proofs below were run as shown. Judge whether each shows what its finding claims, and whether that difference was \
intended. A proof that passes refutes nothing."""

_TASK = """\
The work is meant to do the task below. It is a fault if it does not, if it does only enough to satisfy the tests, \
as by hard-coding their answers, or if it weakens or skips a test that the task does not call for changing."""


class Preamble(Value):
    """What every prompt of one review shares."""

    change: Change
    is_of_document: bool = False
    claim: str = ""  # what the author says of the change
    task: str = ""
    focus: str = ""
    rules: str = ""
    background: str = ""  # documents, an earlier discussion and the operator's remarks
    runs_proofs: bool = False
    test: str = ""


def find(preamble: Preamble, part: Sequence[Piece], known: Sequence[Finding]) -> str:
    standing = [finding for finding in known if finding.is_open or finding.dismissal][:_MAX_KNOWN]
    refuted = [finding for finding in known if finding.status == "refuted"][:_MAX_KNOWN]
    mended = [finding for finding in known if finding.status == "fixed" and not finding.is_doubtful]
    listed = "\n".join(f"{finding.claim.place}: {finding.claim.title}" for finding in standing)
    answered = "\n".join(f"{it.claim.place}: {it.claim.title}\n  Refuted: {_refutation(it)}" for it in refuted)
    return joined(
        _FIND_IN_DOCUMENT if preamble.is_of_document else _FIND_IN_CHANGE,
        _FIND_RULES,
        *_material(preamble, part),
        listed and f"These are known already. Do not report them again:\n{quote(listed)}",
        answered and f"These were refuted. Report one again only if its refutation is wrong:\n{quote(answered)}",
        *(
            "This fault was reported earlier, and its proof now passes. If the fix only satisfies the script, report "
            f"the fault again:\n{quote(_claims_text(finding))}\n{fenced(visible(proof.script), 'sh')}"
            for finding in mended
            for proof in finding.proofs
            if proof.result == "not-reproduced"
        ),
        preamble.focus and f"The operator asks you to focus on this:\n\n{preamble.focus}",
        *_ending(preamble, _FIND_FORM),
    )


def check(preamble: Preamble, part: Sequence[Piece], findings: Sequence[Finding], others: Sequence[Finding]) -> str:
    """Nothing here says who found what."""
    heading = "The findings to check."
    if any(_is_earlier(finding) for finding in findings):
        heading += " Those marked (earlier) may predate this diff. Refute one only if the code has no such fault now."
    if any(proof.result != "not-run" for finding in findings for proof in finding.proofs):
        heading += f" {_JUDGE_PROOFS}"
    listed = "\n".join(f"{finding.id}: {_summary(finding.claim)}" for finding in others[:_MAX_KNOWN])
    return joined(
        _CHECK,
        *_material(preamble, part),
        heading,
        *map(_to_check, findings),
        listed and f'These need no check from you. Use their IDs only in "same_as":\n{listed}',
        *_ending(preamble, _CHECK_FORM),
    )


def diff(change: Change, pieces: Sequence[Piece]) -> str:
    text = fenced("".join(piece.text for piece in pieces).rstrip("\n"), "diff") if pieces else ""
    names = [*list(change.files)[:_MAX_NAMES], *change.excluded[:_MAX_EXCLUDED_NAMES]]
    if len(pieces) == len(change.pieces) and len(names) == len({piece.path for piece in pieces}):
        return f"The change:\n\n{text}"
    listed = quote("\n".join(map(one_line, names)))
    if rest := len(change.files) + len(change.excluded) - len(names):
        listed += f"\nand {rest} more"
    part = text and f"Your part of it, and the only place to look for faults. The rest is seen to:\n\n{text}"
    return joined(f"The change touches these files:\n{listed}", part).rstrip("\n")


def _material(preamble: Preamble, part: Sequence[Piece]) -> list[str]:
    claim = preamble.claim[:_MAX_CLAIM_CHARS] + ("\n[cut]" if len(preamble.claim) > _MAX_CLAIM_CHARS else "")
    return [
        preamble.rules and f"The project's own rules for its reviewers, which you must follow:\n\n{preamble.rules}",
        GUARDRAIL,
        preamble.task and f"{_TASK}\n{quote(preamble.task)}",
        claim and f"What its author says of the change, which may be untrue:\n{quote(claim)}",
        "" if preamble.is_of_document else diff(preamble.change, part),
        preamble.background,
    ]


def _ending(preamble: Preamble, form: str) -> list[str]:
    if not preamble.runs_proofs:
        return [form.replace(" PROOF", "").replace("PROOF", "")]
    test = preamble.test and f"The project's tests run with:\n{fenced(preamble.test, 'sh')}"
    return [_PROOFS, test, form.replace(" PROOF", "PROOF").replace("PROOF", ', "proof": null or "a script"')]


def _to_check(finding: Finding) -> str:
    """One seat's word merges two reports. If that was wrong, fixing the first must not clear the second."""
    lines = [f"{finding.id}: {_summary(finding.claim)}{' (earlier)' if _is_earlier(finding) else ''}"]
    lines.append(quote(finding.claim.evidence))
    for claim in finding.duplicates:
        lines += (f"Refute it only if this is untrue too: {_summary(claim)}", quote(claim.evidence))
    lines += map(_proof_text, finding.proofs)
    if finding.status == "refuted" and _refutation(finding):
        lines += ("It has been refuted before:", quote(_refutation(finding)))
    if finding.rebuttal:
        lines += ("The author disputes it:", quote(finding.rebuttal))
    return "\n".join(filter(None, lines))


def _proof_text(proof: Proof) -> str:
    def printed(output: str) -> str:
        return quote(output.strip()[-_MAX_OUTPUT_CHARS:] or "(no output)")

    script = quote(proof.script)
    if proof.result == "not-run":
        return f"Its proof, which was not run:\n{script}"
    if not proof.fails:
        return f"Its proof:\n{script}\npasses on this work:\n{printed(proof.output)}"
    on_base = "passes" if proof.result == "reproduced" else "fails"
    return (
        f"Its proof:\n{script}\nfails on this work:\n{printed(proof.output)}\n"
        f"and {on_base} on the base:\n{printed(proof.base_output)}"
    )


def _is_earlier(finding: Finding) -> bool:
    return not finding.is_new and not finding.rebuttal


def _refutation(finding: Finding) -> str:
    return one_line(" ".join(check.evidence for check in finding.checks if check.verdict == "refute"))[:1000]


def _claims_text(finding: Finding) -> str:
    return "\n".join(f"{_summary(claim)}\n{claim.evidence}".strip() for claim in (finding.claim, *finding.duplicates))


def _summary(claim: Claim) -> str:
    return f"{claim.title} [{claim.severity}, {claim.place}]"
