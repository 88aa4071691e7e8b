"""Record what came of a closed discussion, outside its transcript. It works with telemetry on or off."""

from __future__ import annotations

import argparse

from ..errors import Refusal
from ..telemetry.admin import MAX_NOTE_CHARS, Outcome, record_outcome, recorded_outcome
from ..telemetry.events import RESULTS
from .connect import local_relay
from .invocation import DONE, Invocation
from .options import Parser, add_id, seat


def declare(parser: Parser) -> None:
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


def run(call: Invocation) -> int:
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
