"""The commands that inspect, total, audit and purge telemetry, and `outcome`, which writes to its index."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping

from ..errors import Refusal
from ..telemetry import admin
from ..telemetry.admin import MAX_NOTE_CHARS, Outcome, record_outcome, recorded_outcome
from ..telemetry.events import RESULTS
from ..telemetry.index import path_in
from ..text import count, one_line
from .connect import context_of, local_relay
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser, add_id, seat
from .main import Command, Menu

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


def declare_audit(parser: Parser) -> None:
    add_id(parser)


def run_status(call: Invocation) -> int:
    context = context_of(call)
    store = context.places.store
    held = admin.holdings(store)
    index = path_in(store) if path_in(store) in held.files else None
    rows = "unreadable" if held.indexed is None else count(held.indexed, "discussion")
    call.console.warn(*held.warnings)
    data = {"enabled": context.telemetry, "store": store, "index": index, "logs": held.logs, "indexed": held.indexed}
    lines = [
        "TELEMETRY: on" if context.telemetry else "TELEMETRY: off (AGENT2AGENT_TELEMETRY=1 turns it on)",
        f"STORE: {store}",
        f"LOGS: {held.logs}",
        f"INDEX: {index} ({rows})" if index else "INDEX: none",
    ]
    _report(call, {**data, "warnings": list(held.warnings)}, lines)
    return DONE


def run_aggregate(call: Invocation) -> int:
    totals = admin.aggregate(call.places().store)
    _report(call, totals.as_json(), _total_lines(totals))
    return DONE


def run_audit(call: Invocation) -> int:
    relay = local_relay(call)
    audit = admin.audit(relay.location)
    status = "FAIL" if audit.leaks else "PASS"
    lines = [
        f"Searched {count(audit.lines, 'JSON line')} and {count(audit.rows, 'index row')} for the text of #{relay.id}",
        *(f"LEAK: {leak.file}, {one_line(leak.place)}: {leak.field}" for leak in audit.leaks),
        *(["`telemetry purge` removes these files, with all other telemetry."] if audit.leaks else []),
        f"STATUS: {status}",
    ]
    leaks = [leak.as_json() for leak in audit.leaks]
    data = {"id": relay.id, "status": status, "lines": audit.lines, "rows": audit.rows, "leaks": leaks}
    call.console.result(data, lines)
    return FAULTS_FOUND if audit.leaks else DONE


def run_purge(call: Invocation) -> int:
    store = call.places().store
    removed = admin.purge(store)
    call.console.committed = True
    lines = [*(f"REMOVED: {path}" for path in removed), f"Purged {count(len(removed), 'telemetry file')} from {store}"]
    _report(call, {"store": store, "removed": removed}, lines)
    return DONE


def _report(call: Invocation, data: Mapping[str, object], lines: Iterable[str]) -> None:
    """These commands cover one store, which must not be taken for all there is."""
    others = admin.other_stores_with_telemetry(call.places())
    notes = [f"ELSEWHERE: {store} has telemetry too; for that, add --store and its path" for store in others]
    call.console.result({**data, "elsewhere": others}, [*lines, *notes])


def _total_lines(totals: admin.Totals) -> Iterator[str]:
    if totals.updated:
        yield f"UPDATED: {count(totals.updated, 'row')} of the index, from the JSON lines"
    yield f"DISCUSSIONS: {totals.discussions} ({totals.open} open, {totals.closed} closed)"
    yield f"CLOSES: {_listed(totals.close_types)}"
    if totals.median_turns is not None:
        yield f"MEDIAN-TURNS: {totals.median_turns:g}"
    yield f"OUTCOMES: {_listed(totals.outcomes)}"
    for model, outcomes in totals.outcomes_by_model.items():
        yield f"MODEL: {one_line(model)} — {_listed(outcomes)}"


def _listed(tally: dict[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in tally.items() if number) or "none"


def declare_outcome(parser: Parser) -> None:
    """Record what came of a closed discussion, outside its transcript. It works with telemetry on or off."""
    add_id(parser)
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--result", choices=RESULTS, help="what became of the decision")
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
    models = dict(args.agent)
    if len(models) < len(args.agent):
        raise Refusal("usage", "--agent names one seat twice", "Give each seat once.")
    if args.show and (models or args.note):
        raise Refusal("usage", "--show records nothing", "Give --note and --agent with --result.")
    relay = local_relay(call)
    if args.show:
        outcome = recorded_outcome(relay.location)
    else:
        given = Outcome(args.result, args.note, models)
        outcome = record_outcome(relay.location, given, relay.context.now(), relay.context.recorder(relay.location))
        call.console.committed = True
    lines = [
        f"{'The' if args.show else 'Recorded the'} outcome of #{relay.id}: {outcome.result}",
        *([f"NOTE: {outcome.note}"] if outcome.note else []),
        *(
            f"MODEL: {name} {model}" + (" (a digest: only known names are kept)" if model.startswith("other:") else "")
            for name, model in outcome.models.items()
        ),
    ]
    data = {"id": relay.id, "result": outcome.result, "note": outcome.note, "agents": outcome.models}
    call.console.result(data, lines)
    return DONE


def _seat_and_model(value: str) -> tuple[str, str]:
    name, _, model = value.partition("=")
    if not model.strip():
        raise argparse.ArgumentTypeError(f"{value!r} is not SEAT=MODEL, such as 2=gpt-5-codex")
    return seat(name), model
