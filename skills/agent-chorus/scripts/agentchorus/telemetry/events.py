"""Each event, the only values that its fields can hold, and the discussion's files that keep it. None admits free text.

This is a stored format. Events and fields may be added, never renamed or given another type.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..store.files import list_folder, open_private, read_bytes, replace_file

Event = dict[str, object]
Check = Callable[[object], bool]

SCHEMA = 1
RESULTS = ("implemented", "partial", "not_implemented", "superseded")
CLOSE_TYPES = ("substantive", "trivial", "superseded")

# `--model` takes any text, so a name is kept only if it is spelt from these words and version numbers.
_FAMILIES = (
    "claude|opus|sonnet|haiku|gpt|codex|o|gemini|gemma|grok|llama|mistral|codestral|devstral|deepseek|qwen|kimi|glm"
)
_VARIANTS = (
    "pro|flash|lite|mini|nano|max|plus|ultra|turbo|small|medium|large|fast|air|"
    "code|coder|chat|instruct|thinking|reasoner|oss|preview|exp|latest"
)
_NUMBER = r"[vrk]?[0-9]{1,3}(?:\.[0-9]{1,2})?[bo]?|20[2-9][0-9](?:[01][0-9][0-3][0-9])?"
_KNOWN_MODEL = rf"(?:{_FAMILIES})(?:[0-9](?:\.[0-9])?)?(?:[- :](?:{_FAMILIES}|{_VARIANTS}|{_NUMBER})){{0,6}}"

LOG_NAME = "telemetry.jsonl"
REPORT_NAME = "close_report.json"
FILE_NAMES = (LOG_NAME, REPORT_NAME, f".{REPORT_NAME}.tmp")


def digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def model_label(name: str) -> str:
    """A known model's name. Any other becomes a digest, which still tells one model from another."""
    return name if _known_model(name) else f"other:{digest(name)}"


def _shaped(pattern: str) -> Check:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 53


def _flag(value: object) -> bool:
    return isinstance(value, bool)


def _models_by_seat(value: object) -> bool:
    pairs = parse_object(value) if isinstance(value, str) else None
    return pairs is not None and all(_seat(seat) and _model(model) for seat, model in pairs.items())


_known_model = _shaped(f"(?ai:{_KNOWN_MODEL})")
_model = _shaped(f"(?ai:{_KNOWN_MODEL})|other:[0-9a-f]{{16}}")
_id = _shaped("[0-9]{6}")
_digest = _shaped("[0-9a-f]{16}")
_time = _shaped(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,6})?(Z|[+-][0-9:]{5})")
_seat = _shaped("agent[0-9]{1,2}|operator|none")
_decision = _shaped("take-turn|wait|closed|timeout")

FIELDS: dict[str, dict[str, Check]] = {
    "discussion_started": {
        "agents": _count,
        "timed_watch": _flag,
        "store": _digest,
        "created_at": _time,
        "subject_sha256": _digest,
        "supersedes": _id,
    },
    "seat_joined": {"agent": _seat, "decision": _decision, "model": _model},
    "turn_written": {
        "turn": _count,
        "agent": _seat,
        "next_agent": _seat,
        "message_bytes": _count,
        "line_count": _count,
        "citation_count": _count,
        "unique_citation_count": _count,
        "contains_falsifier_section": _flag,
        "contains_dissent_section": _flag,
    },
    "close_written": {
        "close_type": _shaped("|".join(CLOSE_TYPES)),
        "decision_bytes": _count,
        "dissent_present": _flag,
        "falsifier_count": _count,
        "recommended_actions_count": _count,
        "turn_count": _count,
        "superseded_by": _id,
    },
    "extension_added": {"extension_number": _count, "question_bytes": _count, "done_condition_bytes": _count},
    "roster_widened": {"old_agents": _count, "new_agents": _count, "agent_added": _seat, "reason_bytes": _count},
    "watch_transition": {"agent": _seat, "transition": _decision, "rearm_count": _count},
    "citations_verified": dict.fromkeys(("total", "verified", "unresolvable", "files_total", "commits_total"), _count),
    "outcome_recorded": {"result": _shaped("|".join(RESULTS)), "note_bytes": _count, "agents_json": _models_by_seat},
}
_CHECKS = ({"ts": _time, "schema": _count, "id": _id}, *FIELDS.values())
FIELD_NAMES = {field for checks in _CHECKS for field in checks}


def event(name: str, time: object, fields: Mapping[str, object]) -> Event:
    """The event as it may be stored: a field that is not listed is dropped, and a value that does not fit is null."""
    admitted = {field: fields.get(field) if fits(fields.get(field)) else None for field, fits in FIELDS[name].items()}
    return {"event": name, "ts": time if _time(time) else None, "schema": SCHEMA, **admitted}


def parse_object(text: str) -> dict[str, object] | None:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def is_listed(field: str, value: object) -> bool:
    """Whether some event may hold this value in this field."""
    if field == "event":
        return isinstance(value, str) and value in FIELDS
    return any(field in checks and (value is None or checks[field](value)) for checks in _CHECKS)


def append(runtime: str, new: Iterable[Event]) -> None:
    """One appending write, so that writers need no lock and never wait for each other."""
    lines = "".join(f"{json.dumps(event)}\n" for event in new).encode()
    with open(f"{runtime}/{LOG_NAME}", "a+b", buffering=0, opener=open_private) as file:
        size = file.seek(0, os.SEEK_END)
        # A line that a full disk cut short must not take the next one with it.
        is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + lines if is_torn else lines)


def write_report(runtime: str, close: Event) -> None:
    counts = {field: value for field, value in close.items() if field != "event"}
    # A discussion closes once, so there is no second writer.
    replace_file(f"{runtime}/{REPORT_NAME}", [json.dumps(counts, indent=2).encode(), b"\n"], durable=False, locked=True)


def text_of(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""


def read(runtime: str, only: str = "") -> Iterator[Event]:
    """The events, or `only` those of one name. Each passes the allow-list again, whoever wrote it."""
    for line in text_of(f"{runtime}/{LOG_NAME}").split("\n"):
        fields = parse_object(line) if only in line else None
        if fields and (name := str(fields.get("event"))) in FIELDS and only in ("", name):
            yield event(name, fields.get("ts"), fields)


def runtime_folders(store: str) -> Iterator[tuple[str, str]]:
    """Each discussion's ID and runtime folder. Unlike a listing, this includes those whose transcript is gone."""
    top = f"{store}/repositories"
    for repository in sorted(list_folder(top)):
        for day in sorted(list_folder(f"{top}/{repository}")):
            for name in sorted(list_folder(f"{top}/{repository}/{day}")):
                if name[:6].isdigit() and name[6:8] == "--":
                    yield name[:6], f"{top}/{repository}/{day}/{name}/runtime"
