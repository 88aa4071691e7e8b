"""Decode and clean incoming text the same way on every front, quote a peer's for output, and read and write times."""

from __future__ import annotations

import re
import time

from .errors import Refusal

MAX_MESSAGE_BYTES = 1 << 20
# UTF-16 with CRLF takes up to four bytes for one that is stored.
MAX_INPUT_BYTES = 4 * MAX_MESSAGE_BYTES + 4
MAX_SUBJECT_CHARS = 500
DEFAULT_MAX_CHARS = 24_000  # Claude Code keeps about 30,000 characters of a command's output
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")

_COLOUR_CODE = r"\x1b\[[0-9;:]{0,64}[mK]"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# These embed, override or isolate a direction, and so can make a line show another order than it has.
_REORDERING = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_VISIBLE = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: "\u2421",
    **{code: f"\\x{code:02x}" for code in range(0x80, 0xA0)},
}

# The look-behind lets a match begin only where a word does, which keeps the search linear on any line.
_LINE_CITATION = r"(?<![\w./:@~-])([\w./~-]{1,300}):\d{1,9}"

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def decode(data: bytes, what: str) -> str:
    """UTF-8 with or without a byte order mark, or UTF-16 with one."""
    if len(data) > MAX_INPUT_BYTES:
        raise _too_large(what)
    encoding = "UTF-16" if data.startswith(UTF16_MARKS) else "UTF-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise Refusal(
            "invalid",
            f"{what} is not {encoding}: byte 0x{data[error.start]:02x} at offset {error.start}",
            "Save it as UTF-8 and try again.",
        ) from None


def clean(text: str, what: str) -> str:
    """The form in which a message is stored and read back. Cleaning twice changes nothing."""
    if len(text) > MAX_INPUT_BYTES:
        raise _too_large(what)
    if "\0" in text:
        raise Refusal(
            "invalid",
            f"{what} holds a NUL at character {text.index(chr(0))}",
            "Send plain text. A file saved as UTF-16 needs its byte order mark; UTF-8 is safest.",
        )
    try:
        # Under an ASCII locale, Python hands over an argument's UTF-8 as escaped bytes.
        text = text.encode("utf-8", "surrogateescape").decode()
    except (UnicodeEncodeError, UnicodeDecodeError) as error:
        cause = f"{what} is not UTF-8: a stray byte or half a surrogate pair at offset {error.start}"
        raise Refusal("invalid", cause, "Pass it as UTF-8 and try again.") from None
    text = trim_blank_lines(normal_lines(text))
    size = len(text.encode())
    if not size:
        raise Refusal("invalid", f"{what} is empty", "Write some text and try again.")
    if size > MAX_MESSAGE_BYTES:
        raise _too_large(what)
    return text


def clean_line(text: str, what: str, max_chars: int = MAX_SUBJECT_CHARS) -> str:
    """As `clean`, for a value that must stay on one line."""
    line = " ".join(clean(text, what).split())
    if len(line) > max_chars:
        raise Refusal(
            "too-large", f"{what} has {len(line):,} characters; the limit is {max_chars}", "Shorten it and try again."
        )
    return line


def trim_blank_lines(text: str) -> str:
    """Drop blank lines at either end. The first line keeps its indent, and the last its trailing spaces."""
    if not text.strip():
        return ""
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    end = text.find("\n", len(text.rstrip()))
    return text[start:] if end < 0 else text[start:end]


def normal_lines(text: str) -> str:
    """A file's text with LF for its line ends, and no control characters. Right-to-left text stays as it is."""
    return _without_controls(text.replace("\r\n", "\n").replace("\r", "\n"))


def visible(text: str) -> str:
    """Drop colour codes, and show what else could steer a terminal or reorder a line."""
    return in_order(_without_controls(text))


def in_order(text: str) -> str:
    """Spell out U+202E and its kin."""
    if not text.isascii():
        for code in _REORDERING:
            text = text.replace(chr(code), f"\\u{code:04x}")
    return text


def _without_controls(text: str) -> str:
    if text.replace("\n", "").isprintable() or not re.search(_CONTROL, text):
        return text
    return re.sub(_COLOUR_CODE, "", text).translate(_VISIBLE)


def one_line(text: str) -> str:
    """A stored value, made safe to print inside one of the helper's own lines."""
    return " ".join((text if text.isprintable() else visible(text)).split())


def quote(text: str) -> str:
    """A peer's words, marked on every line so that none can pass for the helper's.

    `splitlines` also breaks at U+2028 and U+2029, as some readers of our output do.
    """
    return "\n".join(f"> {line}" for line in visible(text).splitlines())


def fence_for(code: str, at_least: int) -> str:
    """Backticks that nothing in `code` can close."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", code))])


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _too_large(what: str) -> Refusal:
    return Refusal(
        "too-large",
        f"{what} is larger than the limit of 1 MiB",
        "Shorten it, or keep the bulk in a file and cite that file's path.",
    )


def line_citations(text: str) -> list[str]:
    """Each cited `file:line`, repeats included."""
    if ":" not in text:
        return []
    return [match[0] for match in re.finditer(_LINE_CITATION, text) if _is_file(match[1])]


def _is_file(word: str) -> bool:
    name = word.rpartition("/")[2]
    stem, dot, extension = name.rpartition(".")
    if dot:
        return extension[:1].isalpha() and (bool(stem) or len(extension) > 1)
    return name.endswith("file") or ("/" in word and name[:1].isalpha())


def parse_seconds(text: str) -> float | None:
    """None unless it is a number, 0 or more, that a timeout can hold."""
    try:
        return float(text) if 0 <= float(text) < 1e9 else None
    except ValueError:
        return None


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    if whole < 7200:
        return f"{whole}s"
    return f"{whole // 3600}h" if whole < 172800 else f"{whole // 86400}d"


def format_time(seconds: float) -> str:
    """The stored form, `2026-09-09T17:26:46+00:00`."""
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(seconds))


def parse_time(stamp: str) -> float | None:
    """None for what is no time."""
    from datetime import datetime  # a command that reads no time starts sooner without this module

    try:
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return None


def parse_span(text: str) -> float:
    """`90`, `15m` or `7d`, in seconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?([smhdw]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise Refusal(
            "invalid", f"{text[:40]!r} is not a length of time", "Use seconds above 0, or a unit: 15m, 2h, 7d."
        )
    return float(found[1]) * _SECONDS[found[2]]


def parse_since(text: str, now: float) -> float:
    """A date or a time such as `2026-09-09`, or a length of time before now."""
    # A bare number is refused: 20260909 or 2026 would be taken for seconds.
    if re.fullmatch(r"[0-9.]+ ?[smhdw]", text.strip().lower()):
        return now - parse_span(text)
    if "-" not in text or (moment := parse_time(text.strip())) is None:
        raise Refusal(
            "invalid", f"{text[:40]!r} is not a date or a length of time", "Write it as 2026-09-09, 2h or 7d."
        )
    return moment
