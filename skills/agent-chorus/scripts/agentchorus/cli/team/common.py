"""What the `team` commands share: the caller's team, a few options, and printing a result."""

from __future__ import annotations

from ...team.ledger.place import Team, locate
from ..invocation import DONE
from ..options import Parser, positive_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, TypeVar

    from ..invocation import Invocation

    R = TypeVar("R", bound=Mapping[str, Any])

_PAGE = 20


def team_of(call: Invocation) -> Team:
    team = locate(call.env, call.cwd, call.args.root, call.args.store)
    return team.replace(key=getattr(call.args, "idempotency_key", None))


def answer(call: Invocation, result: R, lines: Callable[[R], Iterable[str]]) -> int:
    call.console.committed = hasattr(call.args, "idempotency_key")  # which every write has
    call.console.warn(*result.get("warnings", ()))
    call.console.result(result, lines(result))
    return DONE


def add_key(parser: Parser) -> None:
    parser.add_argument("--idempotency-key", metavar="K", help="a repeat with this key returns the first result")


def add_full(parser: Parser) -> None:
    parser.add_argument("--full", action="store_true", help="print long texts whole, not their first 4 KiB")


def add_provider(parser: Parser, meaning: str) -> None:
    from ...harnesses.registry import HARNESSES  # not above: most commands name no harness

    parser.add_argument("--provider", choices=tuple(HARNESSES), help=meaning)


def add_limit(parser: Parser) -> None:
    parser.add_argument(
        "--limit", type=positive_number, metavar="N", help=f"show at most this many ({_PAGE}; all for --json)"
    )


def limit_of(call: Invocation) -> int | None:
    return call.args.limit or (None if call.console.as_json else _PAGE)


def add_optional(parser: Parser, name: str, **options: Any) -> None:
    """A positional that may be left out. With `nargs="?"`, argparse would not look for it after an option."""
    options["metavar"] = f"[{options.get('metavar', name.upper())}]"
    parser.add_argument(name, **options).required = False


def number(value: str) -> int:
    """An issue's or a message's, as `12` or `#12`."""
    return positive_number(value.strip().removeprefix("#"))
