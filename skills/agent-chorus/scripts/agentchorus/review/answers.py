"""Read a reviewer's findings and checks out of its answer.

Prose, a code fence and the usual liberties with types and spelling are accepted. Whatever could hide a finding is an
`error`, so an answer that cannot be read is never taken for an empty list. The entries that can be read are kept even
then, so that one odd entry costs no other.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..text import one_line, trim_blank_lines, visible
from ..value import Value
from .findings import SEVERITIES, Check, Claim, Reviewer

# Each word, with those that models use for it.
_SEVERITIES = {"blocker": ("critical", "blocking"), "major": ("high",), "minor": ("low", "nit")}
_VERDICTS = {"confirm": ("confirmed",), "refute": ("refuted",), "unsure": ("uncertain",)}
_PATH_KEYS, _LINE_KEYS = ("path", "file"), ("line", "line_start", "start_line", "line_end", "end_line")
_MAX_TRIES = 200  # each try at a brace may read to the end of the answer
_MAX_TITLE_CHARS = 300


class ParsedAnswer(Value):
    claims: tuple[Claim, ...] = ()
    checks: Mapping[int, tuple[Check, ...]] = {}  # by the number of the finding
    words: str = ""  # all that stands beside the list
    gave_up: str = ""  # why, if the seat says that its work is not complete
    error: str = ""  # why it cannot count as an answer
    oddity: str = ""  # what is worth asking about once, though the answer can count as it is

    def with_prose(self, change: Callable[[str], str]) -> ParsedAnswer:
        """With `change` applied to all that people read. Paths and scripts stay as they are."""
        claims = (claim.replace(title=change(claim.title), evidence=change(claim.evidence)) for claim in self.claims)
        checks = {
            number: tuple(check.replace(evidence=change(check.evidence)) for check in given)
            for number, given in self.checks.items()
        }
        return self.replace(claims=tuple(claims), checks=checks, words=change(self.words), gave_up=change(self.gave_up))


def schema(key: str) -> dict[str, object]:
    """Strict modes want every key to be required, so one that may be left out is allowed to be null."""
    text, optional = {"type": "string"}, {"type": ["string", "null"]}
    fields: dict[str, object]
    if key == "findings":
        severity, line = {**text, "enum": list(SEVERITIES)}, {"type": ["integer", "null"]}
        fields = {"severity": severity, "path": text, "line": line, "title": text, "evidence": text}
    else:
        fields = {"id": text, "verdict": {**text, "enum": list(_VERDICTS)}, "evidence": text, "same_as": optional}
    entries = {"type": "array", "items": object_schema({**fields, "proof": optional})}
    return object_schema({key: entries, "complete": {"type": "boolean"}, "reason": optional})


def read_findings(answer: str) -> ParsedAnswer:
    entries, reading = _entries(answer, "findings", "severity")
    claims, oddities = [], []
    for number, entry in enumerate(entries, 1):
        path = next((text_of(entry[key]).strip("`") for key in _PATH_KEYS if entry.get(key)), "")
        line = next(filter(None, (_line(entry.get(key)) for key in _LINE_KEYS)), None)
        if suffix := re.search(r":(\d{1,9})(?:[-:]\d{1,9})?$", path):
            path, line = path[: suffix.start()], line or int(suffix[1])
        evidence = _evidence(entry, ("severity", "title", *_PATH_KEYS, *_LINE_KEYS))
        severity, title = _word(entry.get("severity"), _SEVERITIES), one_line(text_of(entry.get("title")))
        if not severity:
            oddities.append(f'the "severity" of finding {number} is not blocker, major or minor')
        if not title:
            oddities.append(f'finding {number} has no "title"')
            title = one_line(evidence)[:100] or "A finding with no title"
        if len(title) > _MAX_TITLE_CHARS:
            title, evidence = f"{title[: _MAX_TITLE_CHARS - 1]}…", f"{title}\n{evidence}".strip()
        claims.append(Claim(severity or "major", path, line, title, evidence, _script(entry)))
    if not claims and not reading.error and reading.oddity:
        return reading.replace(error=reading.oddity)
    return reading.replace(claims=tuple(dict.fromkeys(claims)), oddity="; ".join(oddities[:10]))


def read_checks(answer: str, reviewer: Reviewer, asked: Sequence[int]) -> ParsedAnswer:
    """A check that is left out, or that refutes with no evidence, is `unsure`."""
    entries, reading = _entries(answer, "checks", "verdict")
    checks: dict[int, list[Check]] = {number: [] for number in asked}
    oddities = []
    for position, entry in enumerate(entries, 1):
        number, verdict = _number(entry.get("id")), _word(entry.get("verdict"), _VERDICTS)
        evidence = _evidence(entry, ("id", "verdict", "same_as"))
        if not number or not verdict:
            cause = f'check {position} needs an "id" such as "F1", and a "verdict" of confirm, refute or unsure'
            oddities.append(cause)
        # Another key may hold anything, such as "confidence", so its text cannot clear a finding.
        if verdict == "refute" and not _is_evidence(text_of(entry.get("evidence"))):
            verdict = "unsure"
            if _is_evidence(evidence):
                oddities.append(f'check {position} refutes, and has no "evidence"')
        if number in checks:
            script = _script(entry) if verdict == "confirm" else ""
            checks[number].append(Check(reviewer, verdict or "unsure", evidence, _number(entry.get("same_as")), script))
    if not entries and not reading.error and reading.oddity:
        return reading.replace(error=reading.oddity)
    given = {number: tuple(found or [Check(reviewer, "unsure")]) for number, found in checks.items()}
    return reading.replace(checks=given, oddity="; ".join(oddities[:10]))


def _entries(answer: str, key: str, field: str) -> tuple[list[dict[str, Any]], ParsedAnswer]:
    """The entries of every object that has the key: a draft and a final answer may each hold some.

    Each entry has `field`, by which one that stands outside those lists is noticed. The reading's `oddity` is set if
    an empty list would not be proof of a finished review.
    """
    answer = re.sub(r"(?is)\A\s*<(think|thinking)>.*?</\1>", "", answer)
    objects, between, position = [], [], 0
    for found, start, end in json_objects(answer, key):
        objects.append(found)
        between.append(answer[position:start])
        position = end
    prose = re.sub(r"(?m)^\s*(`{3,}|~{3,})\w*\s*$|```(json)?", "", "\n".join([*between, answer[position:]]))
    others = [{name: it for name, it in found.items() if it and name not in (key, "complete")} for found in objects]
    said = (f"{name}: {text_of(value)}" for other in others for name, value in other.items())
    words = "\n".join(filter(None, (text_of(prose).strip(), *said)))
    lists = [found[key] for found in objects if isinstance(found[key], list)]
    entries = [entry if isinstance(entry, dict) else {"title": entry} for listed in lists for entry in listed]

    reading = ParsedAnswer(words=words)
    flags = [str(found["complete"]).lower() for found in objects if "complete" in found]
    if "false" in flags:
        return entries, reading.replace(gave_up=words.removeprefix("reason: ") or "it gave no reason")
    if re.search(rf"""["']{key}["']\s*:""", prose, re.IGNORECASE):
        return entries, reading.replace(error=f'its JSON object with "{key}" is not valid JSON, or is cut short')
    if not objects:
        return entries, reading.replace(error=f'it holds no JSON object with "{key}"')
    if len(lists) < len(objects):
        return entries, reading.replace(error=f'"{key}" is not a list of objects')
    if re.search(rf'"{field}"\s*:', prose + json.dumps(others), re.IGNORECASE):
        return entries, reading.replace(error=f'there is a "{field}" outside the list "{key}"')
    if set(flags) - {"true"}:
        return entries, reading.replace(error='"complete" is neither true nor false')
    if words and not flags:
        return entries, reading.replace(oddity='it has other words beside an empty list, and no "complete": true')
    return entries, reading


def json_objects(answer: str, key: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    # Not strict: models put raw line breaks in strings.
    decoder, end = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats), 0
    for tries, brace in enumerate(re.finditer(r'\{\s*"', answer)):
        if brace.start() < end:
            continue
        try:
            found, after = decoder.raw_decode(answer, brace.start())
        except (ValueError, RecursionError):
            if tries >= _MAX_TRIES:
                return
            continue
        if key in found or "complete" in found:
            end = after
            yield {key: None, **found}, brace.start(), end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a repeated key would replace what the first one held")
    return fields


def object_schema(fields: Mapping[str, object]) -> dict[str, object]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _word(value: object, words: Mapping[str, Sequence[str]]) -> str:
    given = one_line(text_of(value)).lower()
    return next((word for word, synonyms in words.items() if given in (word, *synonyms)), "")


def _evidence(entry: Mapping[str, object], read_elsewhere: Sequence[str]) -> str:
    """Text under a key that the form lacks, such as "description", is evidence too."""
    rest = {name: value for name, value in entry.items() if name not in (*read_elsewhere, "evidence", "proof")}
    texts = [
        f"{name}: {text_of(value)}" for name, value in rest.items() if isinstance(value, (str, list, dict)) and value
    ]
    return "\n".join(filter(None, (text_of(entry.get("evidence")), *map(visible, texts))))


def _script(entry: Mapping[str, object]) -> str:
    """Exactly as it will be run, so only what no command line can hold is replaced."""
    proof = entry.get("proof")
    if isinstance(proof, dict):
        proof = proof.get("script")
    if isinstance(proof, list):
        proof = "\n".join(map(str, proof))
    if not isinstance(proof, str):
        return ""
    script = proof.encode(errors="replace").decode().replace("\r\n", "\n").replace("\0", "?").strip()
    fenced = re.fullmatch(r"(?s)```\w*\n(.*)\n```", script)
    return fenced[1] if fenced else script


def text_of(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    # A JSON escape can spell half a surrogate pair, which no file can hold.
    return trim_blank_lines(visible(value.encode(errors="replace").decode().replace("\r\n", "\n")))


def _line(value: object) -> int | None:
    """The first number of `3`, `"L3"`, `"3-5"` or `[3, 5]`."""
    number = re.match(r"[^\d-]{0,10}(\d{1,9})(?!\d)", str(value))
    return (int(number[1]) or None) if number else None


def _number(finding_id: object) -> int:
    number = re.fullmatch(r"\W*[Ff]?(\d{1,9})\W*", str(finding_id))
    return int(number[1]) if number else 0


def _is_evidence(text: str) -> bool:
    return re.sub(r"[\W_]", "", text).lower() not in ("", "na", "none", "null")
