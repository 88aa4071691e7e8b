"""Find the command, load only its module, run it, and turn its result or refusal into an exit code."""

from __future__ import annotations

import os
import sys

from .. import __version__
from ..errors import Interruption, Refusal, io_refusal
from .commands import MENU, Menu
from .console import DONE, INTERRUPTED, REFUSED, Console
from .invocation import Invocation
from .options import LEADING_OPTIONS, Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn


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
    if name == "help" and position < len(argv):
        return _dispatch(menu, program, [*argv, "--help"], console, env)
    command = menu.find(name)
    if command is None:
        from .overview import explain

        return explain(menu, program, name, console)

    program = f"{program} {name}"
    if isinstance(command.target, Menu):
        return _dispatch(command.target, program, argv, console, env)
    module_name, _, suffix = command.target.partition(":")
    module = __import__(module_name, globals(), fromlist=["*"], level=1)
    if hasattr(module, "MENU") and not suffix:
        return _dispatch(module.MENU, program, argv, console, env)
    suffix = suffix and f"_{suffix}"
    parser = Parser(program, command.summary if suffix else module.__doc__ or command.summary)
    getattr(module, f"declare{suffix}")(parser)
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # argparse has printed the help
        sys.stdout.flush()
        return DONE
    console.as_json = args.json  # a `--json` among the words of a child's command is the child's
    return int(getattr(module, f"run{suffix}")(Invocation(args, console, env, _current_folder())))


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
