"""A harness's settings as it will see them, and those of them that keep our skill, grant or hook from working."""

from __future__ import annotations

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any, Literal

    Part = Literal["skill", "sandbox", "hook"]

SKILL = "agent-chorus"


class Obstacle(Value):
    part: Part
    source: str  # the path of a file, or the name of an environment variable
    problem: str  # names the setting, its effect, and what to change
    lines: tuple[str, ...] = ()  # to add to the file


class Installation(Value):
    """What `install` has set up. Paths are absolute, with links resolved."""

    store: str
    skill: str  # its folder
    hook_commands: Sequence[str]
    has_server: bool  # with the MCP server, the skill needs no shell


class Config(Value):
    """The caller supplies the two functions, since this package reads no file."""

    files: Sequence[str]  # an earlier one overrides a later one
    locate: Callable[[str], str]  # returns a path's absolute form, with links resolved
    read: Callable[[str], Any]  # returns a file's data: {} if it is missing, None if it cannot be parsed
    env: Mapping[str, str]

    def every(self, *keys: str) -> Iterator[tuple[str, Any]]:
        """Each file that has a value at these keys, with that value."""
        for file in self.files:
            value = self.read(file)
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                yield self.locate(file), value

    def find(self, *keys: str) -> tuple[str, Any]:
        """The value that applies, with its file."""
        return next(self.every(*keys), ("", None))

    def get(self, *keys: str) -> Any:
        return self.find(*keys)[1]

    def items(self, *keys: str) -> Iterator[tuple[str, Any]]:
        """The items of a list to which every file may add, each with its file."""
        return ((file, item) for file, items in self.every(*keys) if isinstance(items, list) for item in items)

    def names(self, *keys: str) -> list[str]:
        """The keys of a table to which every file may add."""
        return sorted({name for _, table in self.every(*keys) if isinstance(table, dict) for name in table})

    def covers(self, folder: object, path: str) -> bool:
        """Whether a folder, as a setting spells it, is `path` or contains it."""
        is_path = isinstance(folder, str) and folder.startswith(("/", "~")) and "\0" not in folder
        return is_path and f"{path}/".startswith(self.locate(str(folder)).rstrip("/") + "/")

    def switch(self, part: Part, name: str, *off: object) -> Iterator[Obstacle]:
        """An obstacle if the setting with this dotted name has one of the values `off`."""
        file, value = self.find(*name.split("."))
        if value in off:
            yield Obstacle(part, file, f"{name} switches the {part} off; remove that setting")

    def listing(self, part: Part, name: str, *off: str) -> Iterator[Obstacle]:
        """An obstacle for each file in which the list with this dotted name has one of the items `off`."""
        for file, item in self.items(*name.split(".")):
            if item in off:
                yield Obstacle(part, file, f"the entry {item} in {name} switches the {part} off; remove that entry")

    def variable(self, part: Part, name: str) -> Iterator[Obstacle]:
        """An obstacle if this environment variable is on."""
        if self.env.get(name, "").lower() not in ("", "0", "false"):
            effect = "starts a sandbox that cannot write the store" if part == "sandbox" else f"switches the {part} off"
            yield Obstacle(part, name, f"this variable {effect}; unset it")

    def closed_sandbox(self, *names: str) -> Iterator[Obstacle]:
        """An obstacle for each of these settings that is on. They start a sandbox to which no folder can be granted."""
        for name in names:
            file, value = self.find(*name.split("."))
            if value.get("enabled", True) if isinstance(value, dict) else value:
                yield Obstacle("sandbox", file, f"{name} starts a sandbox that cannot write the store; switch it off")
