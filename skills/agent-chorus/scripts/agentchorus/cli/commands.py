"""The table of commands. Only the module of the one that is called gets loaded."""

from __future__ import annotations

from .menu import Command, Menu

MENU = Menu(
    "Coding agents take strict turns in one Markdown file, outside the repository, until they record a decision.\n"
    "Ask one agent to start an AgentChorus discussion, then paste the invitation that it gives you into another.",
    {
        "For an agent in a discussion": (
            Command("start", "start", "open a discussion from a packet, and print the invitations"),
            Command("join", "join", "take a seat, and learn whose turn it is"),
            Command("send", "send", "write your turn; with --wait, also wait for the answer"),
            Command("watch", "watch", "wait until it is your turn"),
            Command("read", "read", "print the turns"),
            Command("extend", "extend", "record the operator's follow-up question as your turn"),
            Command("close", "close", "record the consensus, and end the discussion"),
            Command("ping", "ping", "show that you are still at work"),
        ),
        "For the operator: running discussions": (
            Command("drive", "drive", "run a program on each of one seat's turns"),
            Command("steer", "steer", "add a remark, pass over a seat, change the limit, or cancel"),
            Command("invite", "invite", "add a seat"),
        ),
        "For the operator: seeing and keeping them": (
            Command("status", "status", "who holds the turn, and who is listening"),
        ),
        "For code and protocols": (
            Command("protocol", "protocol", "check, show and list declared protocols"),
            Command("team", "team", "work side by side in worktrees, with claims, reservations and mail"),
        ),
        "Setting up": (Command("configure-store", "configure_store", "choose the folder that holds discussions"),),
    },
    "Exit codes: 0 done, 1 a check found faults, 2 refused, 3 timed out, 130 interrupted.",
)
