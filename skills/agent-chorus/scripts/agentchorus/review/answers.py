"""Read a reviewer's findings and checks out of its answer.

Prose, a code fence and the usual liberties with types and spelling are accepted. Whatever could hide a finding is
refused, so that the seat is asked again: an answer that cannot be read is never taken for an empty list.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import Refusal
from ..text import one_line, trim_blank_lines, visible
from .findings import Check, Claim, Reviewer

# Each word, with those that models use for it.
_SEVERITIES = {"blocker": ("critical", "blocking"), "major": ("high",), "minor": ("low", "nit")}
_VERDICTS = {"confirm": ("confirmed",), "refute": ("refuted",), "unsure": ("uncertain",)}
_MAX_TRIES = 200  # each try at a brace may read to the end of the answer


def read_findings(answer: str) -> list[Claim]:
    claims = []
    for number, entry in enumerate(_entries(answer, "findings", "severity"), 1):
        what = f"finding {number}"
        path, line = _text(entry.get("path") or entry.get("file")).strip("`"), _line(entry.get("line"))
        if suffix := re.search(r":(\d{1,9})(?:[-:]\d{1,9})?$", path):
            path, line = path[: suffix.start()], line or int(suffix[1])
        severity, title = _word(entry, "severity", _SEVERITIES, what), one_line(_text(entry.get("title")))
        if not title:
            raise _malformed(f'{what} has no "title"')
        claims.append(Claim(severity, path, line, title, _text(entry.get("evidence"))))
    return list(dict.fromkeys(claims))


def read_checks(answer: str, reviewer: Reviewer, asked: Sequence[str]) -> dict[str, list[Check]]:
    """The checks of each ID in `asked`. One that is left out, or refuted with no evidence, is `unsure`."""
    checks: dict[str, list[Check]] = {finding_id: [] for finding_id in asked}
    for number, entry in enumerate(_entries(answer, "checks", "verdict"), 1):
        verdict, evidence = _word(entry, "verdict", _VERDICTS, f"check {number}"), _text(entry.get("evidence"))
        if not (finding_id := _finding_id(entry.get("id"))):
            raise _malformed(f'check {number} has no "id" such as "F1"')
        if verdict == "refute" and not _is_evidence(evidence):
            verdict = "unsure"
        if finding_id in checks:
            checks[finding_id].append(Check(reviewer, verdict, evidence, _finding_id(entry.get("same_as"))))
    return {finding_id: given or [Check(reviewer, "unsure")] for finding_id, given in checks.items()}


def _entries(answer: str, key: str, field: str) -> list[dict[str, Any]]:
    """The entries of every object that has the key: a draft and a final answer may each hold some.

    Each entry has `field`, by which one that stands outside those lists is noticed.
    """
    objects, between, position = [], [], 0
    for found, start, end in _objects(answer, key):
        objects.append(found)
        between.append(answer[position:start])
        position = end
    rest = " ".join([*between, answer[position:]])
    if re.search(rf"""["']{key}["']\s*:""", rest, re.IGNORECASE):
        raise _malformed(f'its JSON object with "{key}" is not valid JSON, or is cut short')
    if not objects:
        raise _malformed(f'it holds no JSON object with "{key}"')
    for found in objects:
        if not isinstance(found[key], list) or not all(isinstance(entry, dict) for entry in found[key]):
            raise _malformed(f'"{key}" is not a list of objects')
        if found.get("error") and not found[key]:
            raise _malformed(f"it reports an error: {one_line(_text(found['error']))[:200]}")
    beside = json.dumps([{**found, key: []} for found in objects])
    if re.search(rf'"{field}"\s*:', rest + beside, re.IGNORECASE):
        raise _malformed(f'there is a "{field}" outside the list "{key}"')
    return [entry for found in objects for entry in found[key]]


def _objects(answer: str, key: str) -> Iterator[tuple[dict[str, Any], int, int]]:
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
        if key in found:
            end = after
            yield found, brace.start(), end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a repeated key would replace what the first one held")
    return fields


def _word(entry: dict[str, Any], key: str, words: Mapping[str, Sequence[str]], what: str) -> str:
    given = one_line(_text(entry.get(key)))
    for word, synonyms in words.items():
        if given.lower() in (word, *synonyms):
            return word
    raise _malformed(f'the "{key}" of {what} is {given[:40]!r}, not {" or ".join(words)}')


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""
    # A JSON escape can spell half a surrogate pair, which no file can hold.
    return trim_blank_lines(visible(text.encode(errors="replace").decode().replace("\r\n", "\n")))


def _line(value: object) -> int | None:
    """The first number of `3`, `"L3"`, `"3-5"` or `[3, 5]`."""
    number = re.match(r"[^\d-]{0,10}(\d{1,9})(?!\d)", str(value))
    return (int(number[1]) or None) if number else None


def _finding_id(value: object) -> str:
    number = re.fullmatch(r"\W*[Ff]?(\d{1,9})\W*", str(value))
    return f"F{int(number[1])}" if number else ""


def _is_evidence(text: str) -> bool:
    return re.sub(r"[\W_]", "", text).lower() not in ("", "na", "none", "null")


def _malformed(cause: str) -> Refusal:
    return Refusal("invalid", f"the answer cannot be read: {cause}", "Answer with one JSON object in the form given.")
