"""The `Harness` value, and a value for each capability that a harness may have.

Paths are written as in a shell. One may start with `~`, or with `${VARIABLE:-DEFAULT}` if a variable moves it.
"""

from __future__ import annotations

import json
import os
import re

from ..errors import Refusal
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Literal, TypeVar

    from .config import Config, Installation, Obstacle
    from .headless import Acp, Headless, Settings

    Capability = TypeVar("Capability")


class ConfigKey(Value):
    """A place in one of the harness's settings files."""

    file: str
    syntax: Literal["json", "jsonc", "toml"]  # jsonc is JSON with comments
    keys: tuple[str, ...]


class Grant(Value):
    """How its sandbox is allowed to write to the store."""

    at: ConfigKey  # a list of folders
    advice: str  # tells a person how to do that by hand
    # With some settings it ignores that list. This then returns the table in which a folder is given the value "write".
    table: Callable[[Config], ConfigKey | None] | None = None


class Wake(Value):
    """How a second hook, which waits in the background, wakes an idle agent."""

    options: Mapping[str, object]  # added to that hook's entry, so that the harness does not wait for it
    # Takes the session ID and the text. Without a command, the hook prints the text on stderr and exits 2.
    command: Callable[[str, str], list[str]] | None = None
    unless: Mapping[str, str] = {}  # the hook must not wait if any of these variables has the value shown


class Trust(Value):
    """Where the harness records that the user trusts a hook. It skips a hook that has no such record."""

    at: ConfigKey  # a table of records
    record: str  # how a record's name ends; {group} and {hook} are the hook's position in its file
    digest_key: str  # in a record: a digest of the hook as it was when it was trusted
    enabled_key: str  # in a record: false if the user has switched the hook off
    todo: str  # what `install` asks the user to do


class Hook(Value):
    """The hook that it runs when its agent stops."""

    at: ConfigKey  # a list of groups of hooks; the last key is the event's name
    units_per_second: int = 1  # of a hook's `timeout`
    wake: Wake | None = None
    trust: Trust | None = None


class Mcp(Value):
    """How an MCP server is registered with it."""

    at: ConfigKey  # a table of servers
    options: Mapping[str, object] = {}  # added to the server's command and arguments


class LaneServer(Value):
    """The MCP server of one lane."""

    name: str
    command: str
    args: Sequence[str]
    env: Mapping[str, str]

    def as_config(self) -> str:
        return json.dumps({"mcpServers": {self.name: {"command": self.command, "args": self.args, "env": self.env}}})


class LaneRun(Value):
    """One run of a harness in a team's lane."""

    given: Sequence[str]  # the user's command, which starts with the harness's program
    worktree: str
    folders: Sequence[str]  # the others that it must be able to write
    server: LaneServer
    config: Config

    def has_option(self, *starts: str) -> bool:
        return any(word.startswith(starts) for word in self.given[1:])

    def with_options(self, for_folder: str, for_server: str = "") -> list[str]:
        """The user's command, with one option for each folder, and one for the server as JSON."""
        server = [f"{for_server}={self.server.as_config()}"] if for_server else []
        return [self.given[0], *(f"{for_folder}={folder}" for folder in self.folders), *server, *self.given[1:]]


class LaneFlags(Value):
    """How it is told, for one run in a team's lane, which folders it may write and where the MCP server is."""

    # Write an option as `--name=value`, so that one that takes several values cannot swallow a prompt that follows it.
    command: Callable[[LaneRun], list[str]]
    warning: Callable[[LaneRun], str] | None = None  # says why the agent will not be able to work; empty if it will
    settings_file: str = ""  # if it has no flag for a server: the file, in a folder of the worktree, to write it to


class Harness(Value):
    name: str  # also the name of its program
    title: str
    lab: str
    folder: str  # its settings; if this exists, the harness counts as installed
    skills: str | None = None  # the folder from which it loads skills
    grant: Grant | None = None
    hook: Hook | None = None
    mcp: Mcp | None = None
    headless: Headless | None = None
    acp: Acp | None = None  # how it takes a seat if it has no `headless`
    # What it loads from a repository by itself. Each path is a file or a folder, and counts at any depth.
    project_settings: tuple[str, ...] = ()  # from these it would run hooks, servers or plugins
    project_skills: tuple[str, ...] = ()  # skills, commands and agent profiles
    instructions: tuple[str, ...] = ()  # their text goes into its prompt
    project_rules: tuple[str, ...] = ()  # JSON files at a repository's top whose prohibitions hold in a copy too
    login: tuple[str, ...] = ()  # a forge's tokens with which it logs in; it uses the first that is set
    offline_variable: str = ""  # set in its agent's shell while its sandbox blocks the network
    lane: LaneFlags | None = None
    profile_variable: str | None = None  # moves its settings and login to another folder
    config_files: tuple[str, ...] = ()  # an earlier one overrides a later one; a relative path is in the project
    obstacles: Callable[[Config, Installation], Iterable[Obstacle]] | None = None
    install_todo: str = ""  # what `install` leaves for the user to do

    def require(self, capability: Capability | None, what: str, remedy: str) -> Capability:
        """Return one of this harness's capabilities, or refuse because it has no `what`."""
        if capability is None:
            raise Refusal("usage", f"{self.name} has no {what}", remedy)
        return capability

    def require_settings(self, settings: Settings) -> None:
        """Refuse settings that it cannot take in a seat."""
        self.require(self.headless or self.acp, "headless mode", "Choose another harness, or give a command to run.")
        if settings.effort and self.headless and not self.headless.takes_effort:
            raise Refusal("usage", f"{self.name} has no option for the effort", "Leave --effort out.")
        for what, value in (("model", settings.model), ("effort", settings.effort)):
            if value and not re.fullmatch(r"\w[\w.:/@\[\]+-]{0,119}", value):
                raise Refusal("invalid", f"{value[:130]!r} cannot be a {what}", f"Give it as {self.name} spells it.")


def expand(path: str, env: Mapping[str, str]) -> str:
    """Turn one of a harness's paths into an absolute path."""
    if movable := re.fullmatch(r"\$\{(\w+):-(.*?)\}(.*)", path):
        variable, default, rest = movable.groups()
        return (os.path.abspath(env[variable]) if env.get(variable) else expand(default, env)) + rest
    return os.path.abspath(env.get("HOME") or os.path.expanduser("~")) + path[1:] if path.startswith("~") else path
