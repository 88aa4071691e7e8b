"""What the operator, or a run on its behalf, may do to a transcript, at any moment and past any limit.

The operator steers, invites and supersedes. A run marks seats absent, counts its calls, and appends an independent
round, in which every seat answers unseen by the others, so that none can anchor the rest.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

from ..errors import Refusal
from ..text import one_line, visible
from ..usage import Usage
from ..value import Value
from . import ABSENT, DROPPED, MAX_SEATS, NOBODY, OPERATOR, administrative_stamp, seat_name, stamp
from .header import Damage, Header
from .moves import awaited, close_if_signed, conclusion, require_unchanged_route
from .signatures import signatures_of
from .transcript import INVITE_TITLE, MAX_TRANSCRIPT_BYTES, Record, Transcript, Turn, encode

_MAX_FAILURE_CHARS = 2000
_MAX_SAID_CHARS = 100_000


class Steering(Value):
    message: str | None = None
    next: str | None = None
    turn_limit: int | None = None  # 0: none
    close: bool = False
    drop: str | None = None
    via: str = ""  # see `Record`


class Absence(Value):
    """A seat whose program failed, and which a run goes on without."""

    seat: str
    name: str
    failure: str
    message: str  # the program's own words
    said: str = ""  # the seat's answers that could not be posted, such as a refusal to sign that has no marker

    def as_json(self) -> dict[str, str]:
        return {"seat": self.seat, "name": self.name, "failure": self.failure, "message": self.message}


def steer(transcript: Transcript, steering: Steering, now: str) -> Transcript:
    header = transcript.header
    header.require_open()
    record = Record("steer", via=steering.via)
    if steering.close:
        if steering.next or steering.drop or steering.turn_limit is not None:
            cause = "--close cannot go with --next-agent, --drop or --turn-limit"
            raise Refusal("invalid", cause, "Give --close without them.")
        return _end(transcript, now, record, steering.message or "The operator closed the discussion.")
    effects = []
    if steering.drop:
        transcript, record = _drop(transcript, steering.drop), record.replace(dropped=steering.drop)
        effects.append(f"The operator dropped {steering.drop}.")
    if steering.next:
        if transcript.header.inactive.get(steering.next) == ABSENT:
            transcript = transcript.with_inactive(steering.next, None)
        transcript.header.require_active(steering.next, f"Choose one of: {', '.join(transcript.header.ring)}.")
        if header.protocol:
            require_unchanged_route(header, steering.next)
        effects.append(f"The operator gave the turn to {steering.next}.")
    if steering.turn_limit is not None:
        transcript = transcript.with_fields({"TURN-LIMIT": str(steering.turn_limit)})
        record = record.replace(limit=steering.turn_limit)
        effects.append(f"The operator set the turn limit to {steering.turn_limit or 'none'}.")
    if not steering.message and not effects:
        remedy = "Give a message, --next-agent, --drop, --turn-limit or --close."
        raise Refusal("invalid", "there is nothing to say or do", remedy)
    body = steering.message or " ".join(effects)
    return _routed_turn(transcript, now, record, body, steering.next, voids=bool(steering.message))


def mark_absent(transcript: Transcript, absence: Absence, now: str) -> Transcript:
    """The program's words go into the record only: the body of an operator's turn carries authority."""
    if transcript.header.inactive.get(absence.seat) != ABSENT:
        transcript.header.require_active(absence.seat, "Only a seat that takes turns can be absent.")
    stored = {name: one_line(value)[:_MAX_FAILURE_CHARS] for name, value in absence.as_json().items()}
    body = f"{absence.seat} is absent ({stored['failure']}). The discussion goes on without it."
    if absence.said:
        stored["said"] = visible(absence.said[:_MAX_SAID_CHARS].encode(errors="replace").decode())
    without = _with_free_turn(_take_out(transcript, absence.seat, ABSENT))
    # A failure must not turn one seat's proposal into the decision.
    signatures = signatures_of(without)
    is_left_alone = signatures is not None and signatures.summary == "alone" and not awaited(without, absence.seat)
    return _routed_turn(without, now, Record("absence", absence=stored), body, voids=is_left_alone)


def mark_present(transcript: Transcript, seat: str, now: str) -> Transcript:
    """The same transcript if the seat is not absent."""
    if transcript.header.closed or transcript.header.inactive.get(seat) != ABSENT:
        return transcript
    returned = _with_free_turn(transcript.with_inactive(seat, None))
    return _routed_turn(returned, now, Record("return"), f"{seat} is back.")


def absences(header: Header, turns: Iterable[Turn]) -> list[Absence]:
    """The seats that are absent now, each with its latest failure."""
    stored = {str(absence.get("seat")): absence for turn in turns if (absence := turn.record.absence)}
    absent = (seat for seat in header.agents if header.inactive.get(seat) == ABSENT and seat in stored)
    keys = ("seat", "name", "failure", "message")
    return [Absence(*(one_line(str(stored[seat].get(key, ""))) for key in keys)) for seat in absent]


def invite(transcript: Transcript, seat: str | None, reason: str | None, now: str) -> Transcript:
    header = transcript.header
    header.require_open()
    if header.protocol:
        cause = f"protocol {header.protocol} has a fixed set of roles"
        raise Refusal("illegal-move", cause, "For other seats, start a new discussion with --supersedes.")
    if len(header.agents) == MAX_SEATS:
        raise Refusal("invalid", f"#{header.id} has the most seats possible, {MAX_SEATS}", "Use a seat that it has.")
    added = seat_name(len(header.agents) + 1)
    if seat not in (None, added):
        cause = f"{seat} is already a seat in #{header.id}" if seat in header.agents else "seats are numbered in order"
        raise Refusal("invalid", cause, f"The next seat is {added}: pass --agent {len(header.agents) + 1}.")
    widened = transcript.with_fields({"AGENTS": " ".join((*header.agents, added))})
    body = f"The operator added {added}." + (f"\n\n{reason}" if reason else "")
    return _operator_turn(widened, now, Record("invite", header.next), body, INVITE_TITLE)


def supersede(transcript: Transcript, successor_id: str, now: str) -> Transcript:
    pointing = transcript.with_fields({"SUPERSEDED-BY": successor_id})
    return _end(pointing, now, Record("supersede"), f"Superseded by XYZ AgentChorus #{successor_id}. Carry on there.")


def _drop(transcript: Transcript, seat: str) -> Transcript:
    header = transcript.header
    if header.inactive.get(seat) != ABSENT:
        header.require_active(seat, "There is nothing to drop.")
    if not header.others(seat):
        cause = f"without {seat}, no seat would be left to take the turn in #{header.id}"
        raise Refusal("invalid", cause, "`invite` another seat first, or cancel with `steer --close`.")
    return _take_out(transcript, seat, DROPPED)


def _take_out(transcript: Transcript, seat: str, reason: str) -> Transcript:
    header = transcript.header
    header.require_open()
    if header.protocol:
        from .protocol_moves import standing

        if standing(transcript).moves:
            cause = f"protocol {header.protocol} cannot reach its end without each of its roles, {seat}'s included"
            raise Refusal("illegal-move", cause, "Cancel with `steer --close`, or start again with --supersedes.")
    return transcript.with_inactive(seat, reason)


def _with_free_turn(transcript: Transcript) -> Transcript:
    """Make room for a turn that no seat asked for. The limit itself is raised, so that every release counts alike."""
    header = transcript.header
    return transcript.with_fields({"TURN-LIMIT": str(header.turn_limit + 1)}) if header.turns_left else transcript


def _routed_turn(
    transcript: Transcript, now: str, record: Record, body: str, wanted: str | None = None, *, voids: bool = False
) -> Transcript:
    """An operator's turn, after which an active seat holds the turn if there is one.

    An open proposal stays open unless this `voids` it, or the turn is given to a seat that has signed.
    """
    header, holder = transcript.header, transcript.header.next
    stays = [] if holder in header.inactive else [holder]
    proposal = 0 if voids else transcript.open_proposal()
    signers = [*stays, *awaited(transcript, after=holder)] if proposal else []
    next_seat = wanted or [*signers, *stays, *header.following(holder), holder][0]
    record = record.replace(
        next=next_seat,
        taken_from="" if next_seat == holder else holder,
        proposal=0 if (signers or wanted) and next_seat not in signers else proposal,
    )
    return close_if_signed(_operator_turn(transcript, now, record, body), now)


def _end(transcript: Transcript, now: str, record: Record, message: str) -> Transcript:
    title, body, outcome = conclusion(transcript, message)
    return _operator_turn(transcript, now, record.replace(next=NOBODY, outcome=outcome), body, title)


def _operator_turn(transcript: Transcript, now: str, record: Record, body: str, title: str = "") -> Transcript:
    return transcript.with_turn(OPERATOR, now, administrative_stamp(OPERATOR), record, body, title)


def require_possible(seats: int, turn_limit: int, has_protocol: bool) -> None:
    if has_protocol:
        cause = "--independent cannot go with a protocol, which fixes who speaks when"
        raise Refusal("usage", cause, "Leave --independent or --protocol out.")
    if 0 < turn_limit <= seats:
        cause = f"the packet and {seats} independent answers do not fit in a turn limit of {turn_limit}"
        raise Refusal("invalid", cause, f"Raise the limit to {seats + 1} or more.")


def is_due(header: Header, turns: Sequence[Turn]) -> bool:
    """False if the round has been held; refused if a seat has spoken without one."""
    spoken = _spoken(turns)
    if spoken and not spoken[0].record.independent:
        cause = f"{spoken[0].author} has already written turn {spoken[0].number} of #{header.id}"
        raise Refusal("conflict", cause, "No answer can be independent now: leave --independent out.")
    return not spoken


def unanswered(header: Header, turns: Sequence[Turn]) -> list[str]:
    """The seats of the ring that have given no independent answer."""
    answered = {turn.author for turn in turns if turn.record.independent}
    return [seat for seat in header.ring if seat not in answered]


def append_round(
    transcript: Transcript,
    answers: Mapping[str, str],
    now: str,
    usage: Mapping[str, Usage] | None = None,
    *,
    round_: str = "",
    part: int = 0,
) -> Transcript:
    """The answers go round the ring from the holder of the turn, who then has it again.

    They may come in several parts, until a seat writes an ordinary turn. In a named round, a seat may answer again.
    The turn limit is not checked again: a remark of the operator's meanwhile must not cost every seat its answer.
    """
    transcript.header.require_open()
    for seat in answers:
        if transcript.header.inactive.get(seat) == ABSENT:
            transcript = transcript.with_inactive(seat, None)
        transcript.header.require_active(seat, "Leave its answer out.")
    header, turns = transcript.header, list(transcript.turns())
    is_over = not is_due(header, turns) and not all(turn.record.independent for turn in _spoken(turns))
    if is_over or not (round_ or set(answers) <= set(unanswered(header, turns))):
        raise Refusal("conflict", f"#{header.id} has had its independent round", "Carry on without another.")
    ring = [seat for seat in (header.next, *header.following(header.next)) if seat not in header.inactive]
    seats = [seat for seat in ring if seat in answers]
    for seat, following in zip(seats, [*seats[1:], *ring[:1]]):
        spent = usage[seat].as_json() if usage and seat in usage else None
        record = Record("message", following, seen=1, independent=True, usage=spent, round=round_, part=part)
        transcript = transcript.with_turn(seat, now, stamp(seat, header.identity(seat)), record, answers[seat])
    if transcript.size() > MAX_TRANSCRIPT_BYTES:
        cause = "these answers would take the transcript past its limit of 64 MiB"
        raise Refusal("too-large", cause, "Ask for shorter ones, or use fewer seats.")
    return transcript


def _spoken(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.number > 1 and turn.author != OPERATOR]


def usage_by_seat(header: Header, turns: Iterable[Turn]) -> dict[str, Usage]:
    """Every recorded call, for each seat that has one.

    The calls that made a turn are counted in its record. Those that made none, such as failed ones, are added up by
    seat on the header's `UNPOSTED-USAGE:` line.
    """
    return _added_up(header, ((turn.author, turn.record.usage) for turn in turns if turn.record.usage))


def usage_of(transcript: Transcript) -> dict[str, Usage]:
    """As `usage_by_seat`, for a stored transcript whose turns are not otherwise needed."""
    return _added_up(transcript.header, transcript.recorded_usage())


def _added_up(header: Header, recorded: Iterable[tuple[str, object]]) -> dict[str, Usage]:
    spent = _figures(header.unposted_usage, "UNPOSTED-USAGE")
    for seat, figures in recorded:
        usage = Usage.from_json(figures)
        spent[seat] = spent[seat] + usage if seat in spent else usage
    return {seat: spent[seat] for seat in header.agents if seat in spent}


def add_unposted(transcript: Transcript, added: Mapping[str, Usage]) -> Transcript:
    spent = _figures(transcript.header.unposted_usage, "UNPOSTED-USAGE")
    for seat, usage in added.items():
        transcript.header.require_seat(seat)
        spent[seat] = spent.get(seat, Usage()) + usage
    line = encode({seat: usage.as_json() for seat, usage in spent.items()})
    return transcript.with_fields({"UNPOSTED-USAGE": line}) if added else transcript


def with_agents(transcript: Transcript, names: dict[str, str]) -> Transcript:
    """Name the seats' agents. A call is recorded by seat, so what each agent has spent is noted before any changes."""
    named = transcript.with_names(names)
    if named is transcript or not (spent := usage_by_agent(transcript)):
        return named
    return named.with_fields({"EARLIER-USAGE": encode({key: usage.as_json() for key, usage in spent.items()})})


def usage_by_agent(transcript: Transcript) -> dict[str, Usage]:
    """By `SEAT=NAME`. The name is empty where none is recorded."""
    header = transcript.header
    spent = _figures(header.earlier_usage, "EARLIER-USAGE")
    for seat, usage in usage_of(transcript).items():
        present = f"{seat}={header.names.get(seat, '').rpartition(', then ')[2]}"
        for key, earlier in spent.items():
            if key.startswith(f"{seat}=") and key != present:
                usage -= earlier
        if usage.calls:
            spent[present] = usage
    return spent


def _figures(line: str, field: str) -> dict[str, Usage]:
    try:
        return {key: Usage.from_json(usage) for key, usage in json.loads(line).items()} if line else {}
    except (ValueError, AttributeError, RecursionError):
        raise Damage(f"its {field}: line cannot be read") from None
