"""The commands that inspect, total, audit and purge telemetry, and `outcome`, which writes to its index."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterable, Mapping
from statistics import median

from ..errors import Refusal
from ..relay.local import LocalRelay
from ..store import transcripts
from ..telemetry import events, index
from ..telemetry.audit import audit
from ..text import clean_line, count, one_line
from .connect import context_of, local_relay
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser, add_id, seat
from .main import Command, Menu

MAX_NOTE_CHARS = 200

MENU = Menu(
    "Telemetry is counts and times, kept in the store and sent nowhere. It is off unless AGENT2AGENT_TELEMETRY=1.",
    {
        "Commands": (
            Command("status", "telemetry:status", "whether it is on, and what the store holds"),
            Command("aggregate", "telemetry:aggregate", "bring the index up to date, and print the totals"),
            Command("audit", "telemetry:audit", "check that none of a discussion's text is in it"),
            Command("purge", "telemetry:purge", "remove all of it from the store, recorded outcomes too"),
        )
    },
)


def declare_status(parser: Parser) -> None:
    """It has only the options of every command."""


declare_aggregate = declare_purge = declare_status


def run_status(call: Invocation) -> int:
    context = context_of(call)
    store = context.places.store
    files, warnings = _files(store), []
    logs = sum(os.path.basename(path) == events.LOG_NAME for path in files)
    path = index.path_in(store) if index.path_in(store) in files else None
    try:
        indexed = len(index.discussions(store))
        rows = count(indexed, "discussion")
    except Refusal as refusal:
        indexed, rows, warnings = None, "unreadable", [str(refusal)]
    call.console.warn(*warnings)
    lines = [
        "TELEMETRY: on" if context.telemetry else "TELEMETRY: off (AGENT2AGENT_TELEMETRY=1 turns it on)",
        f"STORE: {store}",
        f"LOGS: {logs}",
        f"INDEX: {path} ({rows})" if path else "INDEX: none",
    ]
    data = {"enabled": context.telemetry, "store": store, "index": path, "logs": logs, "indexed": indexed}
    return _report(call, {**data, "warnings": warnings}, lines)


def run_aggregate(call: Invocation) -> int:
    store = call.places().store
    logged = ((key, index.row_from(events.read(runtime))) for key, runtime in events.runtime_folders(store))
    updated = index.catch_up(store, logged)
    rows = index.discussions(store).values()
    closed = [row for row in rows if row.get("closed_at") or row.get("outcome")]
    turns = [number for row in closed if isinstance(number := row.get("turn_count"), int)]
    by_model = {}
    for model in sorted({model for row in closed for model in _models(row).values()}):
        own = [row for row in closed if model in _models(row).values()]
        by_model[model] = _tally(own, "outcome", events.RESULTS)
    close_types, outcomes = _tally(closed, "close_type", events.CLOSE_TYPES), _tally(closed, "outcome", events.RESULTS)
    data = {
        "discussions": len(rows),
        "open": len(rows) - len(closed),
        "closed": len(closed),
        "close_types": close_types,
        "median_turns": median(turns) if turns else None,
        "outcomes": outcomes,
        "outcomes_by_model": by_model,
        "updated": updated,
    }
    lines = [f"UPDATED: {count(updated, 'row')} of the index, from the JSON lines"] if updated else []
    lines.append(f"DISCUSSIONS: {len(rows)} ({data['open']} open, {len(closed)} closed)")
    lines.append(f"CLOSES: {_listed(close_types)}")
    if turns:
        lines.append(f"MEDIAN-TURNS: {median(turns):g}")
    lines.append(f"OUTCOMES: {_listed(outcomes)}")
    lines += (f"MODEL: {model} — {_listed(tally)}" for model, tally in by_model.items())
    return _report(call, data, lines)


def run_purge(call: Invocation) -> int:
    """If one file cannot be removed, the others still are."""
    store, removed, kept = call.places().store, [], ""
    for path in _files(store):
        try:
            os.unlink(path)
            removed.append(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            kept += f"\n  {path}: {error.strerror}"
    if kept:
        cause = f"{len(removed)} of the telemetry files were removed, but not:{kept}"
        raise Refusal("io", cause, "Check their permissions, then repeat the command.", removed=removed)
    call.console.committed = True
    lines = [*(f"REMOVED: {path}" for path in removed), f"Purged {count(len(removed), 'telemetry file')} from {store}"]
    return _report(call, {"store": store, "removed": removed}, lines)


def _files(store: str) -> list[str]:
    paths = [f"{runtime}/{name}" for _, runtime in events.runtime_folders(store) for name in events.FILE_NAMES]
    paths += (f"{store}/{name}" for name in index.FILE_NAMES)
    return [path for path in paths if os.path.lexists(path)]


def _report(call: Invocation, data: Mapping[str, object], lines: Iterable[str]) -> int:
    """These commands cover one store, which must not be taken for all there is."""
    others = [store for store in call.places().stores()[1:] if _files(store)]
    notes = [f"ELSEWHERE: {store} has telemetry too; for that, add --store and its path" for store in others]
    call.console.result({**data, "elsewhere": others}, [*lines, *notes])
    return DONE


def _tally(rows: list[index.Row], column: str, values: tuple[str, ...]) -> dict[str, int]:
    return {value: sum(row.get(column) == value for row in rows) for value in values}


def _listed(tally: dict[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in tally.items() if number) or "none"


def _models(row: index.Row) -> dict[str, str]:
    by_seat = events.parse_object(str(row.get("outcome_agents"))) or {}
    return {one_line(name): one_line(str(model)) for name, model in by_seat.items()}


def declare_audit(parser: Parser) -> None:
    add_id(parser)


def run_audit(call: Invocation) -> int:
    relay = local_relay(call)
    found = audit(relay.location)
    status = "FAIL" if found.leaks else "PASS"
    lines = [
        f"Searched {count(found.lines, 'JSON line')} and {count(found.rows, 'index row')} for the text of #{relay.id}",
        *(f"LEAK: {leak.file}, {one_line(leak.place)}: {leak.field}" for leak in found.leaks),
    ]
    if found.leaks:
        lines.append("`telemetry purge` removes these files, with all other telemetry.")
    data = {"id": relay.id, "status": status, **found.as_json(), "leaks": [leak.as_json() for leak in found.leaks]}
    call.console.result(data, [*lines, f"STATUS: {status}"])
    return FAULTS_FOUND if found.leaks else DONE


def declare_outcome(parser: Parser) -> None:
    """Record what came of a closed discussion, outside its transcript. It works with telemetry on or off."""
    add_id(parser)
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--result", choices=events.RESULTS, help="what became of the decision")
    either.add_argument("--show", action="store_true", help="print the outcome that was recorded")
    parser.add_argument("--note", metavar="TEXT", help=f"your own words, up to {MAX_NOTE_CHARS} characters")
    parser.add_argument(
        "--agent",
        type=_seat_and_model,
        action="append",
        default=[],
        metavar="SEAT=MODEL",
        help="who sat in a seat, such as 2=gpt-5-codex; once for each seat",
    )


def run_outcome(call: Invocation) -> int:
    args = call.args
    if len(dict(args.agent)) < len(args.agent):
        raise Refusal("usage", "--agent names one seat twice", "Give each seat once.")
    if args.show and (args.agent or args.note):
        raise Refusal("usage", "--show records nothing", "Give --note and --agent with --result.")
    relay = local_relay(call)
    if args.show:
        row = index.discussions(relay.location.store).get(relay.id, {})
    else:
        row = _record_outcome(relay, args.result, args.note or "", dict(args.agent))
        call.console.committed = True
    result, note = one_line(str(row.get("outcome") or "")), one_line(str(row.get("outcome_note") or ""))
    if not result:
        raise Refusal("not-found", f"no outcome is recorded for #{relay.id}", "Record one with `outcome --result`.")
    lines = [f"{'The' if args.show else 'Recorded the'} outcome of #{relay.id}: {result}"]
    if note:
        lines.append(f"NOTE: {note}")
    for name, model in _models(row).items():
        remark = " (a digest: only known names are kept)" if model.startswith("other:") else ""
        lines.append(f"MODEL: {name} {model}{remark}")
    call.console.result({"id": relay.id, "result": result, "note": note or None, "agents": _models(row)}, lines)
    return DONE


def _record_outcome(relay: LocalRelay, result: str, note: str, models: dict[str, str]) -> index.Row:
    header = transcripts.load(relay.location).header
    if not header.closed:
        cause = f"discussion #{header.id} is still open, and only a closed one has an outcome"
        raise Refusal("invalid", cause, f"Wait for its close, or end it with `steer --id {header.id} --close`.")
    for name in models:
        header.require_seat(name)
    note = note.strip() and clean_line(note, "the note", MAX_NOTE_CHARS)
    labels = {name: events.model_label(clean_line(model, f"{name}'s model")) for name, model in models.items()}
    agents = json.dumps(labels, sort_keys=True)
    row = index.record_outcome(relay.location.store, relay.id, result, note or None, agents, relay.context.now())
    if recorder := relay.context.recorder(relay.location):
        recorder.record("outcome_recorded", {"result": result, "note_bytes": len(note.encode()), "agents_json": agents})
    return row


def _seat_and_model(value: str) -> tuple[str, str]:
    name, _, model = value.partition("=")
    if not model.strip():
        raise argparse.ArgumentTypeError(f"{value!r} is not SEAT=MODEL, such as 2=gpt-5-codex")
    return seat(name), model
