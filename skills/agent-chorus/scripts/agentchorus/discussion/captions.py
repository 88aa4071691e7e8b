"""The helper's own lines above a quoted turn, on stdout and in prompts alike."""

from __future__ import annotations

from ..text import one_line
from .records import describe_git
from .seats import NOBODY, STAMP
from .transcript import Turn


def turn_heading(turn: Turn, continued: bool = False) -> str:
    writer = [f"written by the operator, not by {turn.author}"] if turn.record.by_operator else []
    remarks = [*turn_remarks(turn), *writer, *(["continued"] if continued else [])]
    lines = [f"Turn {turn.number} — {turn.author} — {turn.timestamp}" + (f" [{'; '.join(remarks)}]" if remarks else "")]
    if turn.stamp:
        lines.append(STAMP + turn.stamp)
    if turn.record.git:
        lines.append(one_line(f"VERIFIED-GIT: {describe_git(turn.record.git)}"))
    return "\n".join(lines)


def turn_remarks(turn: Turn) -> list[str]:
    """What the helper vouches for, which no body can claim."""
    record = turn.record
    remarks = (
        "" if record.kind in ("message", "signal") else "trivial close" if record.trivial else record.kind,
        "cancelled" if record.kind == "steer" and record.next == NOBODY else "",
        proposal_remark(turn),
        record.dropped and f"{record.dropped} dropped",
        "independent" if record.independent else "",
        record.label and f"move {record.label}",
        record.outcome and f"protocol outcome: {record.outcome}",
        record.taken_from and f"turn passed from {record.taken_from} to {record.next}",
        f"turn limit {record.limit or 'none'}" if record.limit >= 0 else "",
    )
    return [one_line(remark) for remark in remarks if remark]


def proposal_remark(turn: Turn) -> str:
    record = turn.record
    if record.kind == "signature":
        beside = ", with a remark" if record.remark and not record.dissent else ""
        return f"{'dissents from' if record.dissent else 'agrees to'} turn {record.proposal}{beside}"
    if record.kind == "close" and record.proposal:
        return f"the helper's copy of the proposal in turn {record.proposal}, with the signatures"
    return ""
