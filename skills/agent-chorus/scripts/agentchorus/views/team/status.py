"""The lines for `status`, `participant list`, `top` and `policy`."""

from __future__ import annotations

from ...text import count, duration, one_line
from . import numbers, some

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


_NO_LANES = "No lanes. Start one with `team run NAME`, or with `team join NAME` in a linked worktree."


def status(result: results.Status) -> Iterator[str]:
    you = result["you"] or "not a lane"
    yield f"YOU: {you}; {result['unread']} unread; {count(result['unclaimed'], 'unclaimed issue')}"
    yield from map(_lane, result["lanes"]) if result["lanes"] else [_NO_LANES]
    yield from _pending(result)


def participants(result: results.Participants) -> Iterator[str]:
    for lane in result["participants"]:
        yield _lane(lane)
        yield f"  {one_line(lane['branch'])} in {lane['worktree'] or 'no worktree'}"
    if not result["participants"]:
        yield _NO_LANES


def top(result: results.Frame) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [
        ("LANE", "PROVIDER", "ACTIVITY", "EVENTS", "UNREAD", "OWNS", "REPORTED (A CLAIM)", "HOLDS")
    ]
    for lane in result["lanes"]:
        holds = some((held["key"] for held in lane["reservations"]), 3)
        cells = (lane["provider"], _activity(lane), lane["events"], lane["unread"], numbers(lane["issues"]))
        rows.append((lane["name"], *(str(cell or "-") for cell in (*cells, _claims(lane), holds))))
    widths = [max(map(len, column)) for column in zip(*rows)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from _pending(result)
    for event in result["events"]:
        subject = f"#{event['issue']}" if event.get("issue") else ""
        subject += " " + some(event.get("keys") or event.get("recipients") or [event.get("lane", "")], 3)
        yield one_line(f"{event['ts'][11:19]}Z {event['actor']} {event['event']} {subject}")


def policies(result: results.Policies) -> Iterator[str]:
    yield from (f"{name}: {value}" for name, value in result["policy"].items())


def _lane(lane: results.LaneStatus) -> str:
    facts = [_activity(lane)]
    if lane["issues"]:
        facts.append(f"owns {numbers(lane['issues'])}" + " (orphaned)" * (lane["activity"] == "stopped"))
    if lane["reservations"]:
        facts.append(f"holds {some(held['key'] for held in lane['reservations'])}")
    if claims := _claims(lane):
        facts.append(f"claims {claims}")
    if lane["unread"]:
        facts.append(f"{lane['unread']} unread")
    if lane["activity"] in ("running", "joined"):
        facts.append("can be woken" if lane["wakeable"] else "cannot be woken now")
    provider = f" ({lane['provider']})" if lane["provider"] else ""
    return f"{lane['name']}{provider}: {' | '.join(facts)}"


def _activity(lane: results.LaneStatus) -> str:
    if lane["activity"] in ("stopped", "retired"):
        return lane["activity"]
    return f"{lane['activity']}, {'stalled' if lane['stalled'] else 'quiet'} {duration(lane['quiet_seconds'])}"


def _claims(lane: results.LaneStatus) -> str:
    """Its newest report, and then any earlier one that is still the newest of an issue that it owns."""
    newest = lane["report"]
    earlier = [report for report in reversed(lane["reports"]) if newest and report["id"] != newest["id"]]
    return ", ".join(map(_outcome, [newest, *earlier])) if newest else ""


def _outcome(report: results.ReportSummary) -> str:
    notes = [f"report {report['id']}", *(f"{reviewer}: {verdict}" for reviewer, verdict in report["verdicts"].items())]
    notes += [f"backlog {report['backlog']}"] * bool(report["backlog"])
    notes += [f"{numbers(report['merged'])} merged"] * bool(report["merged"])
    return f"{numbers(report['issues'])} {report['state']} ({'; '.join(notes)})".lstrip()


def _pending(result: results.Overview) -> Iterator[str]:
    for offer in result["offers"]:
        yield f"OFFER: #{offer['issue']} from {offer['from']} to {offer['to']}, id {offer['offer_id']}"
    for wish in result["queue"]:
        yield f"QUEUE: place {wish['queue_id']}, {wish['lane']} for {some(wish['keys'])}"
