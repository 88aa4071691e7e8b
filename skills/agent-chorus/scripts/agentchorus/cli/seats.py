"""List the agents that can take a seat, or save the seats to use when you name none.

  agent-chorus seats
  agent-chorus seats --default claude codex:gpt-5 'acp:goose acp'

With none saved, the default is the first three agents of the list that are installed.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

from ..agents import defaults
from ..agents.kinds import known_agents, seat_forms
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--default", nargs="+", metavar="SEAT", help=f"save these seats. {seat_forms()}")
    change.add_argument("--reset", action="store_true", help="forget the saved seats")


def run(call: Invocation) -> int:
    places, env = call.places(), call.env
    if call.args.default or call.args.reset:
        defaults.save_seats(places, env, call.args.default or ())
        call.console.committed = True
    saved = defaults.saved_seats(places, env)
    chosen = saved or defaults.found_seats(env)
    known = known_agents()
    agents = [word.partition(":")[0] if word.partition(":")[0] in known else word for word in chosen]
    seats = [
        {"name": name, "installed": defaults.is_installed(name, env), "default": name in agents}
        for name in dict.fromkeys([*known, *agents])
    ]
    missing = (it["name"] for it in seats if it["default"] and not it["installed"])
    call.console.warn(*(f"{name} is a default seat, and is not installed" for name in missing))
    file = defaults.seats_file(places) if saved else None
    call.console.result({"seats": seats, "default": chosen, "file": file}, _lines(seats, chosen, file))
    return DONE


def _lines(seats: list[dict[str, Any]], chosen: list[str], file: str | None) -> Iterator[str]:
    width = max(len(seat["name"]) for seat in seats)
    for seat in seats:
        state = "installed" if seat["installed"] else "not installed"
        yield f"{seat['name']:{width}}  {state:13}  {'default' if seat['default'] else ''}".rstrip()
    yield f"DEFAULT: {shlex.join(chosen) or 'none'}"
    if file:
        yield f"Saved in {file}. `seats --reset` forgets them."
    else:
        yield "To choose others, run `seats --default SEAT...`. acp:COMMAND seats any agent that speaks ACP."
