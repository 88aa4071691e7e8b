"""The transcript file as a value: finding its turns, reading one, and appending one.

Stored turns stay the bytes that they were. They are decoded only when asked for, so a long discussion costs little
more than a short one, and a rewrite carries them over untouched.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..fences import closing_line
from ..text import UTF16_MARKS, one_line, trim_blank_lines
from ..value import Value
from . import NOBODY, OPERATOR, STAMP, Identity, format_seats
from .header import Damage, Header, parse_header, with_fields

OPENING, CLOSING = "<!-- chorus ", " -->"

MAX_TRANSCRIPT_BYTES = 64 << 20
DISCUSSION = "## Discussion"
EXTENSION_TITLE = "## Scope Extension — Operator Follow-Up"
INVITE_TITLE = "## Roster Widened — Operator Invite"
OUTCOME_END = "The helper's account ends here."  # or the closer's first lines could pass for more of it

_HEADING = b"\n### Turn "
_STAMPED = (f"\n\n{STAMP}".encode(), f"\n\r\n{STAMP}".encode())
_USAGE = rf'.*\n\s*{re.escape(STAMP)}.*\n{OPENING}.*"usage": ?({{[^}}\n]*}})'.encode()  # from the start of a turn
_DASHES = ("—".encode(), "–".encode(), b"-", b"--")

_TITLES = ("Scope Extension", "Roster Widened", "Protocol Outcome")
_NOTES = ("**Seat:**", "**Move:**", "**Git:**")
# Other programs look for a header field anywhere in the file.
_FIELDS = (
    *("AGENT2AGENT-ID:", "SUBJECT:", "AGENTS:", "SEATS:", "NEXT:", "STATUS:", "SUPERSEDES:", "SUPERSEDED-BY:", "TURN:"),
    *("TURN-LIMIT:", "TIMED-WATCH:", "EXTENSIONS:", "PROTOCOL:", "CREATED:", "UPDATED:"),
)
_LOOK_ALIKE = (
    r"\\*[ \t]{0,3}(?:"
    rf"#{{1,6}}[ \t]{{0,8}}(?:Turn[ \t]{{1,8}}\d|Discussion\b|{'|'.join(_TITLES)})"
    r"|<!--[ \t]{0,8}chorus"
    f"|{'|'.join(map(re.escape, (*_NOTES, *_FIELDS)))})"
)
# Other programs also begin a line after these two separators.
_LINE_START = "(?<![^\n\u2028\u2029])"
# Every look-alike has one of these. Most turns have none, and are spared the time that the pattern takes to compile.
_CLUES = ("Turn", "Discussion", "<!--", *_TITLES, *_NOTES, *_FIELDS)


class Record(Value):
    """The line under a turn's stamp, which holds what only the helper may say about that turn.

    This is a stored format. Fields may be added, never renamed or given another type, and a reader ignores those
    that it does not know.
    """

    # A seat's: packet, message, signal, extension, proposal, signature, close. The helper's last turn: report.
    # The operator's: invite, steer, supersede, absence, return.
    kind: str
    next: str = ""
    seen: int = -1  # the last turn that its author had been shown
    lines: int = 0  # of the body, so that a file cut short is noticed
    tail: int = 0  # the length of its last line, for the same reason
    key: str = ""
    digest: str = ""  # of the arguments that came with the key
    trivial: bool = False
    independent: bool = False  # composed without sight of any turn but the packet
    label: str = ""
    outcome: str = ""  # how a declared protocol ended: "aborted", or the label of its last step
    taken_from: str = ""  # the seat that the operator took the turn from
    limit: int = -1  # the turn limit that the operator set
    git: dict[str, str] | None = None  # `head` and `upstream`, as verified; `repository` if not the discussion's
    proposal: int = 0  # the turn of the proposal that this one makes, signs, leaves open or closes with
    dissent: bool = False  # a signature whose body is an objection
    remark: bool = False  # a signature that agrees, and whose body is what the seat said beside that
    fence: str = ""  # the line that the helper put under the body, to close a code fence that it left open
    by_operator: bool = False  # a packet that stands under agent1's name, though that seat did not write it
    via: str = ""  # the harness from whose shell a steer came: its agent ran it, perhaps unasked
    dropped: str = ""  # the seat that the operator took out of the ring
    absence: dict[str, str] | None = None  # `seat`, `name`, `failure` and `message`
    usage: dict[str, object] | None = None  # of the calls that made this turn
    round: str = ""  # the task that an independent answer is for, such as `find` or `check`
    part: int = 0  # the part of the work that it is about, if the round has several

    @property
    def cancels(self) -> bool:
        """Of a closed discussion's last turn: whether it was closed as trivial, or by the operator."""
        return self.trivial or self.kind == "steer"


# Each key of the line with its JSON type, in the order in which they are written.
_JSON_TYPES = {"str": str, "int": int, "bool": bool, "dict": dict}
STORED_KEYS = {key: _JSON_TYPES[declared.partition("[")[0]] for key, declared in Record.__annotations__.items()}
_NO_RECORD = Record("")


def format_record(record: Record) -> str:
    stored = {key: value for key in STORED_KEYS if (value := getattr(record, key)) != getattr(_NO_RECORD, key)}
    return OPENING + encode(stored) + CLOSING


def encode(value: object) -> str:
    """JSON on one ASCII line in which nothing can end an HTML comment."""
    line = json.dumps(value, separators=(",", ":"))
    return line.replace("<", "\\u003c").replace(">", "\\u003e").replace("--", "-\\u002d")


def parse_record(line: str) -> Record | None:
    """None if the line is damaged."""
    try:
        fields = json.loads(line[len(OPENING) : -len(CLOSING)]) if line.endswith(CLOSING) else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or "kind" not in fields:
        return None
    known = {name: value for name, value in fields.items() if name in STORED_KEYS}
    return Record(**known) if all(type(value) is STORED_KEYS[name] for name, value in known.items()) else None


def describe_git(verified: dict[str, str]) -> str:
    where = f" in repository {verified['repository']}" if verified.get("repository") else ""
    return f"clean; HEAD {verified.get('head')} matches {verified.get('upstream')}{where}"


class Turn(Value):
    number: int
    author: str
    timestamp: str
    stamp: str  # without its `**Seat:**`; empty in the oldest files
    body: str
    record: Record  # inferred, for a turn that another program wrote without one

    @property
    def closing_text(self) -> str:
        """The body, without the helper's account that stands above it at a protocol's end."""
        return self.body.split(f"\n\n{OUTCOME_END}\n\n", 1)[-1] if self.record.outcome else self.body


class Transcript(Value):
    head: str
    header: Header
    authors: tuple[str, ...]  # of turn 1, 2, ...
    stored: bytes  # the whole file as it was read
    offsets: tuple[int, ...]  # in `stored`: where `## Discussion` starts, where each turn does, and the end
    appended: tuple[bytes, ...] = ()

    def turn(self, number: int) -> Turn:
        turn = _decode_turn(self._section(number), number, self.authors[number - 1])
        if turn.record is _NO_RECORD:
            return turn.replace(record=Record(self._inferred_kind(number, turn.author, turn.body)))
        return turn

    def last_turn(self) -> Turn:
        return self.turn(self.header.turn)

    def turns(self, after: int = 0) -> Iterator[Turn]:
        return map(self.turn, range(after + 1, len(self.authors) + 1))

    def last_turn_of(self, seat: str, before: int | None = None) -> int:
        """0 if the seat has written none."""
        start = len(self.authors) if before is None else before - 1
        return next((number for number in range(start, 0, -1) if self.authors[number - 1] == seat), 0)

    def open_proposal(self) -> int:
        """Its turn, or 0. Every turn that keeps a proposal open names it, so a turn of any other writer voids it."""
        return 0 if self.header.closed else self.last_turn().record.proposal

    def last_hand_off(self) -> Turn:
        """The turn that passed `NEXT:` to its holder. The operator's remarks and invites since then do not count."""
        turn = self.last_turn()
        while turn.author == OPERATOR and not turn.record.taken_from and turn.number > 1:
            turn = self.turn(turn.number - 1)
        return turn

    def unread(self, seat: str, after: int | None = None) -> tuple[Turn, ...]:
        """What the seat had not been shown when it last wrote. Reading marks nothing, so it can always be repeated."""
        if after is None:
            last = self.last_turn_of(seat)
            seen = self.turn(last).record.seen if last else 0
            after = seen if seen >= 0 else last - 1
        numbers = range(after + 1, self.header.turn + 1)
        return tuple(self.turn(number) for number in numbers if self.authors[number - 1] != seat)

    def stored_turns_containing(self, needle: bytes) -> Iterator[Turn]:
        for number in range(1, len(self.offsets) - 1):
            if self.stored.find(needle, self.offsets[number], self.offsets[number + 1]) >= 0:
                yield self.turn(number)

    def recorded_usage(self) -> Iterator[tuple[str, object]]:
        """Each stored turn's author and `record.usage`, if it has one. No turn is decoded, so this is quick."""
        match = re.compile(_USAGE).match
        for author, start in zip(self.authors, self.offsets[1:-1]):
            if found := match(self.stored, start):
                try:
                    yield author, json.loads(found[1].decode())
                except ValueError:
                    raise Damage(f"the record line of a turn of {author} cannot be read") from None

    def with_fields(self, changes: dict[str, str]) -> Transcript:
        head = with_fields(self.head, changes)
        return self.replace(head=head, header=parse_header(head))

    def with_identity(self, seat: str, given: Identity) -> Transcript:
        """The same transcript if there is nothing to record."""
        header = self.header
        identity = header.identity(seat).updated(given)
        if header.closed or identity == header.identity(seat):
            return self
        return self.with_fields({"SEATS": format_seats({**header.identities, seat: identity})})

    def with_names(self, given: dict[str, str]) -> Transcript:
        """A program that has written a turn stays in its seat's name, so that no other is credited with that turn."""
        names, authors = dict(self.header.names), {turn.author for turn in self.turns(after=1)}
        for seat, name in given.items():
            name, earlier = one_line(name.replace(";", " "))[:120], names.get(seat, "")
            if not (earlier and seat in authors):
                names[seat] = name
            elif earlier.rpartition(", then ")[2].partition(" (")[0] != name.partition(" (")[0]:
                names[seat] = f"{earlier}, then {name}"
        if self.header.closed or names == self.header.names:
            return self
        return self.with_fields({"NAMES": "; ".join(f"{seat}={name}" for seat, name in names.items())})

    def with_inactive(self, seat: str, reason: str | None) -> Transcript:
        """Take a seat out of the ring or, with no reason, put it back."""
        if self.header.inactive.get(seat) == reason:
            return self
        reasons = {**self.header.inactive, seat: reason}
        listed = (f"{each}={reasons[each]}" for each in self.header.agents if reasons.get(each))
        return self.with_fields({"INACTIVE": "; ".join(listed)})

    def with_turn(
        self, author: str, now: str, stamp: str, record: Record, body: str, title: str = "", notes: Sequence[str] = ()
    ) -> Transcript:
        """Append a turn and route to `record.next`, which closes the discussion if that is nobody.

        `title` and `notes` are the helper's words; `body` is anyone's.
        """
        number = len(self.authors) + 1
        text = "\n\n".join(filter(None, (title, escape(body))))
        if fence := closing_line(text):  # left open, it would take in every later turn where this is rendered
            record, text = record.replace(fence=fence), f"{text}\n{fence}"
        record_line = format_record(record.replace(lines=_line_count(text), tail=_tail_length(text)))
        lines = [f"### Turn {number} — {author} — {now}", "", STAMP + stamp, record_line, *notes, "", text]
        gap = "\n" if self.appended or self.stored.endswith(b"\n") else "\n\n"
        section = (gap + "\n".join(lines).rstrip("\n") + "\n").encode()
        grown = self.replace(authors=(*self.authors, author), appended=(*self.appended, section))
        fields = {"NEXT": record.next, "TURN": str(number), "UPDATED": now}
        return grown.with_fields({**fields, "STATUS": "Closed"} if record.next == NOBODY else fields)

    def parts(self) -> list[bytes | memoryview]:
        """The file to write, in pieces, so that the stored turns are not copied first."""
        return [self.head.encode(), memoryview(self.stored)[self.offsets[0] :], *self.appended]

    def size(self) -> int:
        return sum(map(len, self.parts()))

    def _section(self, number: int) -> bytes:
        stored_turns = len(self.offsets) - 2
        if number > stored_turns:
            return self.appended[number - stored_turns - 1]
        return self.stored[self.offsets[number] : self.offsets[number + 1]]

    def _inferred_kind(self, number: int, author: str, body: str) -> str:
        if self.header.closed and number == len(self.authors):
            return "supersede" if self.header.superseded_by else "close"
        if author == OPERATOR:
            return "invite"
        if self.header.extensions and body.startswith(EXTENSION_TITLE):
            return "extension"
        return "packet" if number == 1 else "message"


def empty_transcript(head: str) -> Transcript:
    stored = f"{DISCUSSION}\n".encode()
    return Transcript(head, parse_header(head), (), stored, (0, len(stored)))


def parse(data: bytes) -> Transcript:
    data = normalised(data)
    boundary = _find_discussion(data)
    try:
        head = data[:boundary].decode()
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from None
    header = parse_header(head)
    authors, starts = _find_turns(data, boundary, header.turn)
    if len(authors) != header.turn or not authors:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise _not_utf8(error) from None
        raise Damage(f"its header says TURN: {header.turn}, but the turns that follow add up to {len(authors)}")
    _check_ending(data[starts[-1] :], header.turn)
    return Transcript(head, header, tuple(authors), data, (boundary, *starts, len(data)))


def normalised(data: bytes) -> bytes:
    """UTF-8 with LF or CRLF is left alone. What an editor saved as UTF-16, or with bare CRs, is converted."""
    if data.startswith(UTF16_MARKS):
        data = data.decode("utf-16", "replace").encode()
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _find_discussion(data: bytes) -> int:
    marker, position = f"\n{DISCUSSION}".encode(), 0
    while position := data.find(marker, position) + 1:
        if data[position : position + 200].partition(b"\n")[0].rstrip() == DISCUSSION.encode():
            return position
    raise Damage(f"it has no `{DISCUSSION}` line" if data.strip() else "it is empty")


def _find_turns(data: bytes, position: int, last: int) -> tuple[list[str], list[int]]:
    """A heading counts if it bears the next number: a turn without a record may quote others, unescaped."""
    authors: list[str] = []
    starts: list[int] = []
    may_quote = 0  # the last turn that was found to have no record
    while position := data.find(_HEADING, position) + 1:
        words = data[position : position + 48].split(None, 5)
        if len(words) < 5 or words[3] not in _DASHES or not _is_author(words[4]):
            continue
        if words[2] == b"%d" % (len(starts) + 1):
            if (
                not _is_stamped(data, position)
                and starts
                and _is_quoted(data, starts[-1], position, len(starts) + 1, last)
            ):
                continue
            authors.append(words[4].decode())
            starts.append(position)
        elif words[2].isdigit() and may_quote != len(starts):
            if _split_turn(data[starts[-1] : position], len(starts))[2]:
                raise Damage(f"turn {words[2].decode()} follows turn {len(starts)}")
            may_quote = len(starts)
    return authors, starts


def _is_quoted(data: bytes, previous: int, heading: int, number: int, last: int) -> bool:
    """Whether a heading with the next number, and no stamp, is only part of the body of the turn at `previous`.

    Where turns have stamps, a real heading is followed by one. A heading whose stamp somebody has removed still
    counts, unless the header or a stamped heading further on contradicts it.
    """
    if not _is_stamped(data, previous) or _split_turn(data[previous:heading], number - 1)[2]:
        return False
    while heading := data.find(_HEADING + b"%d " % number, heading) + 1:
        if _is_stamped(data, heading):
            return True
    return number > last


def _is_stamped(data: bytes, heading: int) -> bool:
    return data.startswith(_STAMPED, data.find(b"\n", heading))


def _is_author(word: bytes) -> bool:
    return word == b"operator" or (word.startswith(b"agent") and word[5:].isdigit())


@lru_cache(maxsize=1)  # nearly every question about a transcript begins with its last turn
def _decode_turn(section: bytes, number: int, author: str) -> Turn:
    heading, stamp, record, body = _split_turn(section, number)
    if record:
        body = unescape(body.removesuffix(f"\n{record.fence}") if record.fence else body)
    return Turn(number, author, one_line(heading).rpartition(" ")[2], one_line(stamp), body, record or _NO_RECORD)


@lru_cache(maxsize=1)  # `parse` has just split that turn, to see that it is whole
def _split_turn(section: bytes, number: int) -> tuple[str, str, Record | None, str]:
    """A turn's heading, stamp, record and body as stored."""
    text = section.decode("utf-8", "backslashreplace").replace("\r\n", "\n").lstrip("\n")
    heading, _, rest = text.partition("\n")
    rest = trim_blank_lines(rest)
    if not rest.startswith(STAMP):
        return heading, "", None, rest
    stamp, _, rest = rest.removeprefix(STAMP).partition("\n")
    if not rest.startswith(OPENING):
        return heading, stamp, None, trim_blank_lines(rest)
    record = parse_record(rest.partition("\n")[0].rstrip())
    if record is None:
        raise Damage(f"the record line of turn {number} cannot be read")
    # The lines between the record and the first blank one are the helper's notes for a reader of the file.
    lines = rest.split("\n")
    blank = next((index for index, line in enumerate(lines) if not line.strip()), len(lines))
    return heading, stamp, record, trim_blank_lines("\n".join(lines[blank:]))


def _check_ending(section: bytes, number: int) -> None:
    _heading, _stamp, record, body = _split_turn(section, number)
    lines = _line_count(body)
    if lines < (record.lines if record else 1):
        raise Damage(
            f"its last turn, {number}, is cut short" + (f": {lines} of {record.lines} lines" if record else "")
        )
    # A last line that still has its line break is whole, even if somebody has shortened it.
    if record and not section.endswith(b"\n") and lines == record.lines and _tail_length(body) < record.tail:
        raise Damage(f"its last turn, {number}, is cut short within its last line")


def _line_count(body: str) -> int:
    return body.count("\n") + 1 if body else 0


def _tail_length(body: str) -> int:
    return len(body.rpartition("\n")[2].strip())


def _not_utf8(error: UnicodeDecodeError) -> Damage:
    return Damage(f"it is not UTF-8: byte 0x{error.object[error.start]:02x} at offset {error.start}")


def escape(body: str) -> str:
    """Keep a body from passing for the transcript's own structure.

    As in mboxrd, a line that looks like structure gains one leading backslash however many it has, and loses one
    when it is read. The look-alikes are part of the stored format: with one more, an older turn could lose a
    backslash that its author wrote.
    """
    return re.sub(f"{_LINE_START}(?={_LOOK_ALIKE})", r"\\", body) if _has_clue(body) else body


def unescape(body: str) -> str:
    return re.sub(rf"{_LINE_START}\\(?={_LOOK_ALIKE})", "", body) if "\\" in body and _has_clue(body) else body


def _has_clue(body: str) -> bool:
    return any(clue in body for clue in _CLUES)
