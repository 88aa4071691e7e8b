"""Recording, owning and handing over issues."""

from __future__ import annotations

from ...team import issues
from ...team.issues import claims, planning
from ...views.team import issues as lines
from ..invocation import Invocation
from ..options import Parser, add_text, discussion_id, positive_number
from .common import add_full, add_key, add_optional, add_provider, answer, number, team_of


def _declare_write(parser: Parser) -> None:
    parser.add_argument("number", type=number, metavar="N", help="the issue")
    add_key(parser)


def _add_discussion(parser: Parser, meaning: str, *, required: bool = False) -> None:
    parser.add_argument("--discussion", type=discussion_id, required=required, metavar="ID", help=meaning)


declare_release = declare_cancel = _declare_write
declare_sync = add_key


def declare_list(parser: Parser) -> None:
    parser.add_argument("--all", action="store_true", help="also those that are merged or closed")


def run_list(call: Invocation) -> int:
    return answer(call, issues.listing(team_of(call), include_ended=call.args.all), lines.listing)


def declare_show(parser: Parser) -> None:
    parser.add_argument("number", type=number, metavar="N", help="the issue")
    add_full(parser)


def run_show(call: Invocation) -> int:
    result = issues.show(team_of(call), number=call.args.number, full=call.args.full)
    return answer(call, result, lambda _: lines.shown(result, with_diff=call.args.full))


def declare_add(parser: Parser) -> None:
    add_optional(parser, "number", type=number, metavar="N", help="the issue (default: a new number that no forge has)")
    add_key(parser)
    parser.add_argument("--title", help="what it is about; a new issue needs one")
    add_text(parser, "body", "its text")
    _add_discussion(parser, "the discussion behind it")
    parser.add_argument("--label", action="append", default=[], help="a label; may be repeated")
    parser.add_argument("--after", action="append", default=[], type=number, metavar="N", help="an issue to do first")
    parser.add_argument("--path", action="append", default=[], help="a path, folder or glob that it will touch")
    add_provider(parser, "the harness that suits it")
    parser.add_argument("--group", help="a name for issues that belong together")


def run_add(call: Invocation) -> int:
    args = call.args
    result = issues.add(
        team_of(call),
        number=args.number,
        title=args.title,
        body=call.text("body"),
        discussion=args.discussion,
        labels=args.label,
        after=args.after,
        paths=args.path,
        provider=args.provider,
        group=args.group,
    )
    return answer(call, result, lines.added)


def declare_import(parser: Parser) -> None:
    _add_discussion(parser, "a closed discussion; repeating the import adds nothing", required=True)
    add_key(parser)


def run_import(call: Invocation) -> int:
    from ...team.issues import importing

    return answer(call, importing.import_actions(team_of(call), discussion=call.args.discussion), lines.imported)


def run_sync(call: Invocation) -> int:
    from ...team.issues import importing

    return answer(call, importing.sync(team_of(call)), lines.synced)


def declare_claim(parser: Parser) -> None:
    _declare_write(parser)
    parser.add_argument("--take-orphaned", action="store_true", help="take it from a lane whose process is gone")


def run_claim(call: Invocation) -> int:
    result = claims.claim(team_of(call), number=call.args.number, take_orphaned=call.args.take_orphaned)
    return answer(call, result, lines.claimed)


def run_release(call: Invocation) -> int:
    return answer(call, claims.release(team_of(call), number=call.args.number), lines.released)


def declare_offer(parser: Parser) -> None:
    _declare_write(parser)
    parser.add_argument("--to", required=True, metavar="NAME", help="the lane that should take it")
    add_text(parser, "summary", "where the work stands")
    parser.add_argument(
        "--remaining", action="append", default=[], metavar="TEXT", help="a thing left to do; repeat it"
    )
    _add_discussion(parser, "the discussion behind the work")


def run_offer(call: Invocation) -> int:
    args = call.args
    result = claims.offer(
        team_of(call),
        number=args.number,
        to=args.to,
        summary=call.required_text("summary"),
        remaining=args.remaining,
        discussion=args.discussion,
    )
    return answer(call, result, lines.offered)


def declare_accept(parser: Parser) -> None:
    _declare_write(parser)
    parser.add_argument("--offer-id", required=True, metavar="ID", help="from the notice, or from `issue show N`")


declare_decline = declare_accept


def run_accept(call: Invocation) -> int:
    result = claims.accept(team_of(call), number=call.args.number, offer_id=call.args.offer_id)
    return answer(call, result, lines.accepted)


def run_decline(call: Invocation) -> int:
    result = claims.decline(team_of(call), number=call.args.number, offer_id=call.args.offer_id)
    return answer(call, result, lines.withdrawn)


def run_cancel(call: Invocation) -> int:
    return answer(call, claims.cancel(team_of(call), number=call.args.number), lines.withdrawn)


def declare_match(parser: Parser) -> None:
    parser.add_argument("goal", nargs="+", metavar="GOAL", help="what you mean to do, in a few words")


def run_match(call: Invocation) -> int:
    return answer(call, planning.match(team_of(call), goal=" ".join(call.args.goal)), lines.matched)


def declare_next(parser: Parser) -> None:
    parser.add_argument(
        "--limit", type=positive_number, default=5, metavar="N", help="show at most this many (default 5)"
    )


def run_next(call: Invocation) -> int:
    return answer(call, planning.next_issues(team_of(call), limit=call.args.limit), lines.ranked)


def declare_plan(_parser: Parser) -> None:
    """It has only the options of every command."""


def run_plan(call: Invocation) -> int:
    return answer(call, planning.plan(team_of(call)), lines.tree)
