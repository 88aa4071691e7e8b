"""The shape of a table of commands."""

from __future__ import annotations

from ..value import Value


class Command(Value):
    """`target` says where the command is, as a module under `cli`:

    - "send": the module has `declare(parser)` and `run(call)`, and its docstring is the help; or it has a `MENU`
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
