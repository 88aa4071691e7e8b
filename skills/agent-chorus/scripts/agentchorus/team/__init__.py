"""Agents work side by side, each in a Git worktree of its own: a lane. The main checkout is the operator.

This file is the table of the team's commands, from which both the command line and a lane's MCP tools are made. Each
row names an operation, which has its options, its logic and its lines of text in one place: see `operations`.

- `ledger` is the database that holds a team's state.
- `issues`, `reservations` and `mail` are what lanes tell each other.
- `lanes` makes, runs and retires them, and `worktrees` keeps their folders and branches.
- `merging` brings their work into the base, if its `verdicts` allow.
- `status`, `policy` and `health` are the operator's oversight.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..value import Value

CLI, TOOL, BOTH = ("cli",), ("tool",), ("cli", "tool")


class TeamCommand(Value):
    """A lane's MCP server runs outside its sandbox. So nothing is a tool that runs the gate or reaches the forge."""

    name: str
    operation: str  # as `module:function`, so that a command loads only what it uses
    summary: str
    fronts: tuple[str, ...] = BOTH
    fixed: Mapping[str, object] | None = None  # arguments that its name implies


FOR_LANES = (
    TeamCommand("join", "lanes:join", "make this linked worktree a lane", CLI),
    TeamCommand("status", "status:status", "who you are; who owns, holds and reports what"),
    TeamCommand("issue list", "issues:listing", "the open issues and their owners"),
    TeamCommand("issue show", "issues:show", "one issue, with its text, source, reviews and offer or hand-off"),
    TeamCommand("issue match", "issues.planning:match", "open issues and reservations that resemble a goal"),
    TeamCommand("issue next", "issues.planning:next_issues", "unclaimed, unblocked issues, the best for you first"),
    TeamCommand("issue add", "issues:add", "record an issue, or change one"),
    TeamCommand("issue import", "issues.importing:import_actions", "record a decision's next actions as issues"),
    TeamCommand("issue sync", "issues.importing:sync", "record the forge's issues, through gh", CLI),
    TeamCommand("issue claim", "issues.claims:claim", "become an issue's one owner, before you work on it"),
    TeamCommand("issue release", "issues.claims:release", "stop owning an issue, after a partial or blocked report"),
    TeamCommand("issue offer", "issues.claims:offer", "propose that a peer take your issue over"),
    TeamCommand("issue accept", "issues.claims:accept", "take an offered issue, with its reservations"),
    TeamCommand("issue decline", "issues.claims:decline", "turn an offer down"),
    TeamCommand("issue cancel", "issues.claims:cancel", "withdraw your offer"),
    TeamCommand("plan show", "issues.planning:plan", "the open issues as a tree, with their owners"),
    TeamCommand("reserve", "reservations:reserve", "tell peers what you are about to edit or use"),
    TeamCommand("unreserve", "reservations:unreserve", "release reservations, as soon as you are done with them"),
    TeamCommand("unqueue", "reservations:unqueue", "stop waiting for a reservation"),
    TeamCommand("mail send", "mail:send", "write to a lane, to several, or to the operator"),
    TeamCommand("mail inbox", "mail:inbox", "the mail that you received"),
    TeamCommand("mail show", "mail:show", "one message, and who has read it"),
    TeamCommand("mail read", "mail:mark", "mark messages as read"),
    TeamCommand("mail ack", "mail:mark", "acknowledge messages", fixed={"acknowledge": True}),
    TeamCommand("mail thread", "mail:conversation", "your messages in one thread"),
    TeamCommand("mail search", "mail:search", "your messages that contain every word"),
    TeamCommand("mail wait", "mail:wait", "wait until you have unread mail"),
    TeamCommand("decision list", "mail.decisions:listing", "search the decisions of mail and of closed discussions"),
    TeamCommand("report", "issues.reports:report", "say how your work stands"),
    TeamCommand("report show", "issues.reports:show", "a report and its reviews"),
    TeamCommand("report review", "issues.reports:review", "give your verdict on a peer's report"),
    TeamCommand("retire", "lanes:retire", "end the lane for good, and release all that it holds"),
)
FOR_THE_OPERATOR = (
    TeamCommand("run", "lanes.launcher:launch", "start a harness in a lane of its own", CLI),
    TeamCommand("top", "status:frame", "the status and recent events, live", CLI),
    TeamCommand("say", "mail:send", "write to a lane", CLI, {"as_operator": True}),
    TeamCommand("verify set", "merging.gate:set_gate", "set the gate (the operator's)", CLI),
    TeamCommand("verify show", "merging.gate:show_gate", "the gate for merges, and its last run"),
    TeamCommand("participant list", "status:participants", "every lane, with its branch and worktree"),
    TeamCommand("participant merge", "merging.merges:run", "merge a lane if the gate passes (the operator's)", CLI),
    TeamCommand("participant pr", "merging.pull_requests:publish", "publish a lane as a pull request, through gh", CLI),
    TeamCommand("participant restore", "lanes:restore", "bring back a lane or its worktree", CLI),
    TeamCommand("policy", "policy:show_or_change", "show or set the policies", CLI),
    TeamCommand("policy", "policy:show", "the operator's policies", TOOL),
    TeamCommand("events export", "status:export_events", "the event log as JSON Lines", CLI),
)
COMMANDS = FOR_LANES + FOR_THE_OPERATOR
