"""The table of commands. Only the module of the one that is called gets loaded."""

from __future__ import annotations

from ..value import Value


class Command(Value):
    """`target` says where the command is, as a module under `cli`:

    - "ping": the module has `declare(parser)` and `run(call)`, and its docstring is the help; or it has a `MENU`
    - "team.mail:send": the module has `declare_send` and `run_send`
    - a Menu of further commands
    """

    name: str
    target: str | Menu
    summary: str


class Menu(Value):
    introduction: str
    groups: dict[str, tuple[Command, ...]]  # by who uses them
    footer: str = ""

    def commands(self) -> list[Command]:
        return [command for group in self.groups.values() for command in group]

    def find(self, name: str) -> Command | None:
        return next((command for command in self.commands() if command.name == name), None)


MENU = Menu(
    "Coding agents take strict turns in one Markdown file, outside the repository, until they record a decision.\n"
    "Ask one agent to start an AgentChorus discussion, then paste the invitation that it shows you into another.",
    {
        "In one line, with the agents that are installed": (
            Command("ask", "ask", "have each agent answer a question, unseen by the others"),
            Command("decide", "decide", "have them answer, debate briefly, and sign one decision"),
            Command("review", "review", "have them review this branch, and check each other's findings"),
        ),
        "For an agent in a discussion": (
            Command("start", "start", "open a discussion from a packet, and print the invitations"),
            Command("join", "join", "take a seat, and learn whose turn it is"),
            Command("send", "writing:send", "write your turn; with --wait, also wait for the answer"),
            Command("watch", "watch", "wait until it is your turn"),
            Command("read", "read", "print the turns"),
            Command("extend", "writing:extend", "record the operator's follow-up question as your turn"),
            Command("propose", "writing:propose", "write the consensus, for the other seats to sign"),
            Command("sign", "writing:sign", "sign the open proposal; the last signature ends the discussion"),
            Command("close", "writing:close", "end the discussion alone, with its consensus or a cancellation"),
            Command("ping", "ping", "show that you are still at work"),
        ),
        "For the operator: running discussions": (
            Command("convene", "convene", "hold a whole discussion between headless agents"),
            Command("drive", "drive", "run a program on each of one seat's turns"),
            Command("steer", "steer", "add a remark, skip or drop a seat, change the limit, or cancel"),
            Command("invite", "invite", "add a seat"),
        ),
        "For the operator: seeing and keeping them": (
            Command("list", "listing", "this repository's discussions, open ones first"),
            Command("status", "status", "who holds the turn, and who is listening"),
            Command("follow", "follow", "watch a discussion live in the terminal"),
            Command("view", "view", "watch discussions live in a browser"),
            Command("search", "search", "find words in turns and decisions"),
            Command("export", "export", "a discussion, or its decision, as one file"),
            Command("verify-citations", "verify_citations", "check the files and commits that the turns cite"),
            Command("outcome", "outcome", "record what came of a closed discussion"),
            Command("telemetry", "telemetry", "inspect, audit or purge the local, opt-in metrics"),
        ),
        "For code and protocols": (
            Command("protocol", "protocol", "check, show and list declared protocols"),
            Command("team", "team", "work side by side in worktrees, with claims, reservations and mail"),
        ),
        "Setting up": (
            Command("install", "install", "set up the skills, the store and the hook for each harness"),
            Command("doctor", "doctor", "check the set-up, and name the command that fixes each fault"),
            Command("seats", "seats", "list the agents that can take a seat, and save your default ones"),
            Command("configure-store", "configure_store", "choose the folder that holds discussions"),
            Command("bridge", "bridge", "serve discussions to seats on other machines"),
        ),
        "Run by a harness": (
            Command("hook", "hook", "send an agent back to its turn, or wake it for one"),
            Command("mcp", "mcp", "serve the same operations as MCP tools, over stdio"),
        ),
    },
    "Exit codes: 0 done, 1 a check found faults, 2 refused, 3 timed out, 130 interrupted.",
)
