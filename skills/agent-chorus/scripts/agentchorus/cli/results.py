"""The commands for runs that are stored: show one, add them up, or remove the old ones."""

from __future__ import annotations

import gc

from ..errors import Refusal
from ..relay.listing import Selection, last_id
from ..relay.pruning import empty_bins, prunable, remove_run
from ..review.totals import totals
from ..text import format_time, parse_since
from ..views import results
from ..views.listings import listing_data
from ..views.screen import Screen
from ..views.stored import read_stored
from .connect import context_of, local_relay
from .invocation import DONE, Invocation, Parser, discussion_id


def declare_show(parser: Parser) -> None:
    """The result of a run or a discussion as it stands now, later dismissals included. It calls no agent.

    A run that has stopped shows what it has, and the command that resumes it. The exit code is 0 whatever the result.
    """
    either = parser.add_mutually_exclusive_group()
    either.add_argument("run", nargs="?", type=discussion_id, metavar="ID", help="default: this repository's last")
    either.add_argument("--id", type=discussion_id, help="the same")


def run_show(call: Invocation) -> int:
    relay = local_relay(call, call.args.run or call.args.id or last_id(call.places()))
    stored = read_stored(relay.context, relay.location)
    if stored.account.damage:
        raise stored.account.damage
    call.console.result(results.result_data(stored), results.result_lines(stored, Screen(call.columns())))
    return DONE


def declare_usage(parser: Parser) -> None:
    """For each agent: its calls, tokens and cost as it reported them, and its findings by what became of them."""
    parser.add_argument("--since", metavar="WHEN", help="only runs that changed since 2026-09-09, or within 12h, 30d")
    parser.add_argument("--all", action="store_true", help="every repository's, in every store")


def run_usage(call: Invocation) -> int:
    args, context = call.args, context_of(call)
    since = None if args.since is None else parse_since(args.since, context.clock())
    gc.disable()  # as in `list`
    found = totals(context.places, args.all, Selection(since=since))
    scope = "in all repositories" if args.all else "in this repository"
    if since is not None:
        scope += f" since {format_time(max(since, 0))[:10]}"
    call.console.result(results.totals_data(found), results.totals_lines(found, scope))
    return DONE


def declare_prune(parser: Parser) -> None:
    """List the old, closed runs of ask, review and build, and with --yes remove them.

    It keeps decisions, discussions, findings and dismissals, branches, every run that is open, and every run that a
    kept one continues or is a step of. What is removed no longer counts in `usage`.
    """
    age = "only runs that last changed more than 90d ago, or before 2026-09-09"
    parser.add_argument("--older-than", required=True, metavar="WHEN", help=age)
    parser.add_argument("--all", action="store_true", help="every repository's, in every store")
    parser.add_argument("--yes", action="store_true", help="remove them; this cannot be undone")


def run_prune(call: Invocation) -> int:
    args, context = call.args, context_of(call)
    if args.yes and context.is_driven:
        raise Refusal("forbidden", "only the operator may remove runs", "Leave --yes out to list them.")
    runs = prunable(context, args.all, parse_since(args.older_than, context.clock()))
    if args.yes:
        # The latest goes first, so that a kill leaves no run without the one that it continues.
        for entry in runs.entries:
            remove_run(entry.location)
        call.console.committed = True
        call.console.warn(*(f"cannot delete all of {path}" for path in empty_bins(context.places)))
    data = {**listing_data(runs), "removed": args.yes}
    call.console.result(data, results.pruning_lines(runs, args.all, is_removed=args.yes))
    return DONE
