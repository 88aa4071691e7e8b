"""Read the English around a path or a hash: does it say that the thing exists, should exist, or does not?"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    # claimed: said to have been made. cited: spoken of as existing. proposed: still to be made.
    # absent: said not to exist, or given as an example. foreign: another project's.
    # doubtful: perhaps no file or commit at all.
    Stance = Literal["claimed", "cited", "proposed", "absent", "foreign", "doubtful"]


# All of these are matched against lower case.
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?;][*_)]{0,3} ")
_CLAIM = re.compile(r"(?<!\bbe )\b(?:added|created|wrote|written|implemented|committed|pushed|updated|fixed|landed)\b")
_PROPOSAL = re.compile(
    r"(?<!\bthe )(?<!\ba )\b(?:add|create|write|put|draft|introduce|generate|scaffold|propose|suggest|recommend)\b"
    r"|\b(?:adding|creating|introducing|proposed|planned|future|(?:a|one|two) (?:new|separate))\b"
    r"|\bnew (?:file|module|test|script|page)s?\b|\bnew:? \W{0,3}$"
    r"|\b(?:call|name) it\b|\b(?:its|their) own (?:file|module)|\ban? (?:\w+ )?\W{0,3}$"
    r"|\b(?:move|moving|rename|renaming|split|splitting|extract|extracting|factor)\b.* (?:to|into|as)\b"
    r"|\b(?:would|will|should|could|can|to) (?:go|live|belong|be|become)\b|\bbelongs? in\b|\bneeds? (?:an?\b|\W{0,3}$)"
)
_PROPOSAL_AFTER = re.compile(
    r"\W{0,4}(?:\((?:new|proposed|to be|planned)|(?:\||[-–—:]) \W{0,2}(?:new|create)\b|would\b"
    r"|will (?:hold|contain|be|own)\b)"
)
_EXISTING = re.compile(r"\bexisting (?:\w+ (?:in|of) )?\W{0,3}$")
_EXISTING_AFTER = re.compile(r"\W{0,4}(?:which |that )?(?:currently|already)\b")
_IMAGINED = re.compile(r"\b(?:imagine|suppose|hypothetical(?:ly)?)\b")
_CONDITION = re.compile(r"(?:^\W{0,4}|, )(?:if|when) (?:an?|some\w*) [^,]*$")
# "h11's `_state.py`", but not "it's", "agent2's" or "this repo's".
_ELSEWHERE = re.compile(
    r"(?:\b(?!(?:it|that|there|here|what|let|agent\d+|repo|repository|project|package)[’'])\w+[’']s"
    r"|\b(?:their|stdlib|upstream|equivalent in|(?:does|do|did) the same in)) \W{0,3}$"
)
_ANOTHERS_SENTENCE = re.compile(r"\W{0,4}(?:in )?(?:upstream|cpython|the stdlib|the standard library)\b")
_ELSEWHERE_AFTER = re.compile(
    r"\W{0,4}(?:in|from) (?:the stdlib|the standard library|cpython|another|their|upstream)\b"
)
_ABSENT = re.compile(
    r"\b(?:no|not|without(?: an?)?|missing|removed|deleted|dropped|renamed|moved|old|former|instead of"
    r"|e\.g\.|such as|like|say|for example|writes|creates|generates|emits)[,:]? \W{0,3}$"
)
_ABSENT_AFTER = re.compile(
    r"\W{0,4}(?:which |that )?(?:(?:does|did)(?: not|n[’']t)(?: yet)? exist|no longer exists|is not a commit"
    r"|(?:is|was|has been) (?:missing|absent|gone|deleted|removed|renamed|not (?:yet )?(?:written|there|in )))"
)
_COMMIT = re.compile(
    r"(?:\b(?:commits?|committed|sha|rev|revision|head|cherry-pick(?:ed)?|revert(?:s|ed)?)"
    r"(?:\W{1,4}(?:hash|id|sha|range|is|was|now|at|as|in)){0,3}"
    r"|\b(?:fixed|landed|merged|introduced|pushed) (?:in|as|at))\W{0,5}$"
)
# These words also go with dates and amounts.
_LIKELY_COMMIT = re.compile(
    r"\b(?:as of|(?:introduced|fixed|broken|reverted) by|regressed in|(?:pushed|committed|merged) (?:it|this))\W{1,4}$"
)
_COMMIT_AFTER = re.compile(r"\W{0,3} commit\b")
_OTHER_HASH = re.compile(r"\b(?:image|file|blob|tree|content|layer|package|upstream)(?:[’']s)? \w+\W{0,5}$")
_LIST_GAP = re.compile(r"(?:,? and |,? or |, ?)")
_BLOCK = re.compile(r"[-*+] |\d{1,3}[.)] |[#>|]")
_HEADING = re.compile(r"#{1,6} |(?:\d{1,3}[.)] )?\*\*[^*]{1,80}\*\*:?$|[\w ]{1,40}:$")
_PLAN = re.compile(
    r"\b(?:next (?:steps|actions)|plan|proposal|proposed|to ?do|new files|requested outcome|what i.d do"
    r"|suggest(?:ed|ions?)|to (?:create|add))\b"
)


def stance_on_file(before: str, after: str, has_lines: bool, in_plan: bool) -> Stance:
    sentence, after = _SENTENCE_END.split(before.lower())[-1], after.lower()
    if _ABSENT_AFTER.match(after) or _IMAGINED.search(sentence):
        return "absent"
    if _ELSEWHERE.search(sentence[-30:]) or _ELSEWHERE_AFTER.match(after) or _ANOTHERS_SENTENCE.match(sentence):
        return "foreign"
    if has_lines:  # nobody knows the lines of a file that is still to be written
        return "claimed"
    if _ABSENT.search(sentence[-30:]) or _CONDITION.search(sentence):
        return "absent"
    if _EXISTING.search(sentence[-50:]) or _EXISTING_AFTER.match(after):
        return "cited"
    # Of "I added X, and will add Y", the nearer verb speaks for each; "added a new test" is still a claim.
    claim = max((match.end() for match in _CLAIM.finditer(sentence)), default=0)
    rest = re.sub(r"^ (?:an? |one |two |the )?(?:new|separate)\b", "", sentence[claim:]) if claim else sentence
    if _PROPOSAL.search(rest) or _PROPOSAL_AFTER.match(after):
        return "proposed"
    return "claimed" if claim else "proposed" if in_plan else "cited"


def stance_on_commit(digits: str, before: str, after: str, is_listed: bool) -> Stance:
    before, after = before[-50:].lower(), after.lower()
    is_likely = not digits.isdigit() and _LIKELY_COMMIT.search(before)
    is_called = is_listed or is_likely or _COMMIT.search(before) or _COMMIT_AFTER.match(after)
    is_amount = digits.isdigit() and digits.endswith("000") and digits[0] != "0"  # "commit 1000000 rows"
    if not is_called or is_amount or _OTHER_HASH.search(before):
        return "doubtful"
    return "absent" if _ABSENT_AFTER.match(after) else "cited"


def ends_sentence(words: str) -> bool:
    return bool(_SENTENCE_END.search(words))


def list_gap(after: str) -> int:
    """How far ahead the next item of a list would begin."""
    gap = _LIST_GAP.match(after)
    return gap.end() if gap else 0


def starts_block(line: str) -> bool:
    return bool(_BLOCK.match(line))


def is_heading(line: str) -> bool:
    return bool(_HEADING.match(line))


def announces_plan(heading: str) -> bool:
    return bool(_PLAN.search(heading[:200].lower()))
