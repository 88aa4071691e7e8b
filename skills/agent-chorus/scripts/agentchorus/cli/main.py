"""The table of commands. Find the one that is called, load only its module, run it, and return its exit code."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from .. import __version__
from ..errors import Interruption, Refusal, io_refusal
from ..value import Value
from .invocation import DONE, INTERRUPTED, LAST, LEADING_OPTIONS, REFUSED, Console, Invocation, Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


_HELP = ("-h", "--help", "help")
# What other tools have taught people and models to type.
_OTHER_WORDS = {
    "start": ("new", "create", "open"),
    "send": ("reply", "post", "say", "write"),
    "watch": ("wait", "poll"),
    "read": ("cat", "log"),
    "show": ("last", "result"),
    "usage": ("cost", "stats"),
    "prune": ("clean", "gc", "rm", "delete"),
    "close": ("end", "finish", "done"),
    "steer": ("cancel", "abort", "skip"),
    "list": ("ls", "ps"),
    "follow": ("tail",),
    "search": ("grep", "find"),
    "view": ("web", "ui", "dashboard"),
    "install": ("setup",),
    "doctor": ("health", "diagnose"),
}


class Subcommand(Value):
    description: str
    declare: Callable[[Parser], None]
    run: Callable[[Invocation], int]


class Command(Value):
    """`target` says where the command is, as a module under `cli`:

    - "start": the module has `declare(parser)` and `run(call)`, and its docstring is the help; or it has a `MENU`
    - "discussing:send": the module has `declare_send` and `run_send`, and the first one's docstring is the help
    - a Menu of further commands, or a function that makes the command's Subcommand
    """

    name: str
    target: str | Menu | Callable[[], Subcommand]
    summary: str


class Menu(Value):
    introduction: str
    groups: dict[str, tuple[Command, ...]]  # by who uses them
    footer: str = ""
    first: tuple[str, ...] = ()  # the groups that --help shows, if `help all` has more

    def commands(self) -> list[Command]:
        return [command for group in self.groups.values() for command in group]

    def find(self, name: str) -> Command | None:
        return next((command for command in self.commands() if command.name == name), None)


_AGENTS, _RESULTS, _SETUP = "With the agents that are installed", "Their results", "Setting up"

MENU = Menu(
    "Have your coding agents answer, decide, review and build together.",
    {
        _AGENTS: (
            Command("ask", "running:ask", "have each agent answer a question, unseen by the others"),
            Command("decide", "running:decide", "have them answer, debate briefly, and sign one decision"),
            Command("review", "review", "have them review this branch, and prove their findings"),
            Command("build", "build", "have one write a task, until the tests and a review pass"),
        ),
        _RESULTS: (
            Command("list", "listing:list", "this repository's runs, each with its result and cost"),
            Command("show", "results:show", "one result as it stands now; by default the last"),
            Command("view", "reading:view", "the same in a browser, live"),
            Command("usage", "results:usage", "what each agent cost, and what became of its findings"),
        ),
        _SETUP: (
            Command("install", "setup:install", "add the skills and the hook to each agent on this machine"),
            Command("init", "setup:init", "write this repository's settings, a pre-push hook or a workflow"),
            Command("doctor", "setup:doctor", "check the set-up, and name the command that fixes each fault"),
        ),
        "For an agent in a discussion": (
            Command("start", "start", "open a discussion from a packet, and print the invitations"),
            Command("join", "discussing:join", "take a seat, and learn whose turn it is"),
            Command("send", "discussing:send", "write your turn; with --wait, also wait for the answer"),
            Command("watch", "discussing:watch", "wait until it is your turn"),
            Command("read", "discussing:read", "print the turns"),
            Command("extend", "discussing:extend", "record the operator's follow-up question as your turn"),
            Command("propose", "discussing:propose", "write the consensus, for the other seats to sign"),
            Command("sign", "discussing:sign", "sign the open proposal; the last signature ends the discussion"),
            Command("close", "discussing:close", "end the discussion alone, with its consensus or a cancellation"),
            Command("ping", "discussing:ping", "show that you are still at work"),
        ),
        "For the operator: running discussions": (
            Command("convene", "running:convene", "hold a whole discussion between headless agents"),
            Command("drive", "running:drive", "run a program on each of one seat's turns"),
            Command("steer", "discussing:steer", "add a remark, skip or drop a seat, change the limit, or cancel"),
            Command("invite", "discussing:invite", "add a seat"),
        ),
        "For the operator: seeing and keeping them": (
            Command("status", "discussing:status", "who holds the turn, and who is listening"),
            Command("follow", "reading:follow", "watch a discussion live in the terminal"),
            Command("search", "listing:search", "find words in turns and decisions"),
            Command("export", "reading:export", "a discussion, or its decision, as one file"),
            Command("verify-citations", "reading:verify_citations", "check the files and commits that the turns cite"),
            Command("prune", "results:prune", "remove old runs of ask, review and build"),
            Command("outcome", "telemetry:outcome", "record what came of a closed discussion"),
            Command("telemetry", "telemetry", "inspect, audit or purge the local, opt-in metrics"),
        ),
        "For code and protocols": (
            Command("protocol", "protocol", "check, show and list declared protocols"),
            Command("team", "team", "work side by side in worktrees, with claims, reservations and mail"),
        ),
        "More setting up": (
            Command("seats", "setup:seats", "list the agents that can take a seat, and save your default ones"),
            Command("configure-store", "setup:configure_store", "choose the folder that holds discussions"),
            Command("bridge", "bridge", "serve discussions to seats on other machines"),
        ),
        "Run by a harness": (
            Command("hook", "hook", "send an agent back to its turn, or wake it for one"),
            Command("mcp", "mcp", "serve the same operations as MCP tools, over stdio"),
        ),
    },
    "For a discussion between agents that you have open, tell one to start an\n"
    "AgentChorus discussion, and paste the invitation that it shows you into another.\n"
    "Exit codes: 0 done, 1 faults found, 2 refused, 3 timed out, 130 interrupted.",
    first=(_AGENTS, _RESULTS, _SETUP),
)


def run() -> NoReturn:
    status = main(sys.argv[1:], os.environ)
    # Everything is written and closed by now. Tearing the interpreter down would only keep a woken agent waiting.
    os._exit(status)


def main(argv: Sequence[str], env: Mapping[str, str]) -> int:
    console = Console(as_json="--json" in (argv[: argv.index("--")] if "--" in argv else argv))
    try:
        status = _dispatch(MENU, "agent-chorus", list(argv), console, env)
    except Refusal as refusal:
        return console.refuse(refusal)
    except OSError as error:
        return console.refuse(io_refusal(error))
    except KeyboardInterrupt as interruption:
        message = f"interrupted. {interruption}".strip()
        console.note(f"agent-chorus: {message}")
        details = interruption.details if isinstance(interruption, Interruption) else {}
        console.result({"error": "interrupted", "message": message, **details}, ())
        return INTERRUPTED
    if not console.lost or isinstance(console.lost, BrokenPipeError):
        return status
    cause = f"cannot write the output: {console.lost.strerror}"
    if console.committed:
        console.warn(f"{cause}; what the command did is stored")
        return status
    console.note(f"agent-chorus: {cause}\n{console.recovery}")
    return REFUSED


def _dispatch(menu: Menu, program: str, argv: list[str], console: Console, env: Mapping[str, str]) -> int:
    position = _command_position(argv)
    name = argv.pop(position) if position < len(argv) else "--help"
    if name == "--version":
        console.result({"version": __version__}, [f"agent-chorus {__version__}"])
        return DONE
    if name in _HELP and argv[position:][:1] == ["all"]:
        return explain(menu.replace(first=()), program, name, console)
    if name == "help" and position < len(argv):
        return _dispatch(menu, program, [*argv, "--help"], console, env)
    command = menu.find(name)
    if command is None:
        return explain(menu, program, name, console)

    program = f"{program} {name}"
    handler = _load(command)
    if isinstance(handler, Menu):
        return _dispatch(handler, program, argv, console, env)
    parser = Parser(program, handler.description)
    handler.declare(parser)
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # argparse has printed the help
        sys.stdout.flush()
        return DONE
    console.as_json = args.json  # a `--json` among the words of a child's command is the child's
    call = Invocation(args, console, env, _current_folder())
    _replace_last(call)
    return handler.run(call)


def _load(command: Command) -> Menu | Subcommand:
    if isinstance(command.target, Menu):
        return command.target
    if not isinstance(command.target, str):
        return command.target()
    module_name, _, suffix = command.target.partition(":")
    module = __import__(module_name, globals(), fromlist=["*"], level=1)
    if not suffix:
        return getattr(module, "MENU", None) or Subcommand(
            module.__doc__ or command.summary, module.declare, module.run
        )
    declare, run = getattr(module, f"declare_{suffix}"), getattr(module, f"run_{suffix}")
    return Subcommand((declare.__doc__ or command.summary).replace("\n    ", "\n"), declare, run)


def _replace_last(call: Invocation) -> None:
    for name, value in vars(call.args).items():
        if value is LAST:
            setattr(call.args, name, _last_id(call))
        elif isinstance(value, list):
            value[:] = [_last_id(call) if item is LAST else item for item in value]


def _last_id(call: Invocation) -> str:
    from ..relay.listing import last_id
    from .connect import bridge_url

    if "url" in call.args and bridge_url(call):
        raise Refusal("usage", "a bridge does not know which discussion is `last`", "Give its six digits.")
    return last_id(call.places())


def _command_position(argv: list[str]) -> int:
    position = 0
    while position < len(argv):
        option, has_value, _ = argv[position].partition("=")
        if option not in LEADING_OPTIONS:
            break
        position += 1 if has_value else 1 + LEADING_OPTIONS[option]
    if position > len(argv):
        raise Refusal("usage", f"{argv[-1]} needs a value", "Run `agent-chorus --help` for the commands.")
    return position


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # a worktree removed under the shell that stood in it
        return "/"


def explain(menu: Menu, program: str, word: str, console: Console) -> int:
    if word in _HELP:
        summaries = {command.name: command.summary for command in menu.commands()}
        console.result({"commands": summaries}, _overview(menu, program))
        return DONE
    remedy = f"Run `{program} {'help all' if menu.first else '--help'}` for the commands."
    if word.startswith("-"):
        raise Refusal("usage", f"a command must come before {word!r}", remedy)
    if guess := _guess(word.lower(), [command.name for command in menu.commands()]):
        remedy = f"Did you mean `{program} {guess}`? {remedy}"
    raise Refusal("usage", f"there is no command {word!r}", remedy)


def _guess(word: str, names: list[str]) -> str | None:
    """By meaning, then as an abbreviation, then as a typing mistake."""
    import difflib

    meant = [name for name in names if word in _OTHER_WORDS.get(name, ())]
    begun = [name for name in names if len(word) > 2 and name.startswith(word)]
    return next(iter(meant or begun or difflib.get_close_matches(word, names, n=1)), None)


def _overview(menu: Menu, program: str) -> Iterator[str]:
    yield f"usage: {program} COMMAND [options]\n\n{menu.introduction}"
    groups = {title: menu.groups[title] for title in menu.first or menu.groups}
    width = max(len(command.name) for commands in groups.values() for command in commands)
    for title, commands in groups.items():
        yield f"\n{title}:"
        yield from (f"  {command.name:<{width}}  {command.summary}" for command in commands)
    if menu.footer:
        yield f"\n{menu.footer}"
    yield f"\n`{program} COMMAND --help` explains a command."
    if menu.first:
        yield f"`{program} help all` lists the other commands."
