"""How each provider's program is told, for one run, what it may write and where the MCP server is.

Nothing here skips an approval or switches a sandbox off.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from .. import git
from ..errors import Refusal
from ..store.files import make_folders, read_bytes, remove, replace_file
from ..store.places import SCRIPT, absolute
from ..team.place import Team

SERVER = "agent-chorus"
PROFILE_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "gemini": "GEMINI_CLI_HOME"}
_GEMINI_IGNORE = (
    b"# Written by `agent-chorus team run`, with settings.json, for one run.\n/settings.json\n/.gitignore\n"
)


def command_line(
    provider: str, given: Sequence[str], folders: Sequence[str], server_env: Mapping[str, str]
) -> list[str]:
    """`given`, which starts with the provider's program, with the grants and the server put in."""
    # With `=`, an option that takes several values cannot swallow the prompt that follows it.
    if provider == "gemini":
        return [given[0], *(f"--include-directories={folder}" for folder in folders), *given[1:]]
    options = [f"--add-dir={folder}" for folder in folders]
    if provider == "claude":
        return [given[0], *options, f"--mcp-config={_server_settings(server_env)}", *given[1:]]
    if not any(word.startswith(("-s", "--sandbox")) for word in given[1:]):
        options.append("--sandbox=workspace-write")  # in its read-only sandbox, Codex ignores --add-dir
    settings = {"command": sys.executable, "args": [SCRIPT, "mcp"], **{f"env.{k}": v for k, v in server_env.items()}}
    # JSON's strings and lists are TOML's too, as long as no character is written as a surrogate pair.
    options += [f"--config=mcp_servers.{SERVER}.{k}={json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()]
    at = 2 if given[1:2] in (["exec"], ["resume"]) else 1
    return [*given[:at], *options, *given[at:]]


def granted_folders(team: Team, worktree: str) -> list[str]:
    """The store, and what a commit in a linked worktree writes. Not Git's hooks or config, which run programs."""
    shared = [os.path.join(team.git_folder, name) for name in ("objects", "refs", "logs", "reftable", "lfs")]
    own = git.run(worktree, "rev-parse", "--absolute-git-dir")
    return [team.places.store, own, *filter(os.path.isdir, shared)]


def profile_folder(team: Team, provider: str, profile: str, env: Mapping[str, str]) -> str:
    """A path as it is; a name is kept beside the config file, since every lane may write to the store."""
    if "/" in profile:
        return absolute(profile, env, team.cwd)
    if not re.fullmatch(r"\w[\w.-]{0,63}", profile):
        raise Refusal("invalid", f"{profile[:70]!r} cannot be a profile's name", "Use letters and digits, or a path.")
    return os.path.join(os.path.dirname(team.places.config_file), "agent-chorus-profiles", provider, profile)


@contextmanager
def gemini_settings(worktree: str, server_env: Mapping[str, str], warn: Callable[[str], None]) -> Iterator[None]:
    """Gemini takes servers only from settings files, so the worktree gets one, unseen by git, while it runs."""
    folder = os.path.join(worktree, ".gemini")
    settings, ignore = os.path.join(folder, "settings.json"), os.path.join(folder, ".gitignore")
    left_by_us = os.path.isfile(ignore) and read_bytes(ignore) == _GEMINI_IGNORE
    if not left_by_us and (os.path.lexists(settings) or os.path.lexists(ignore)):
        warn(f"{folder} has the project's own settings, so no MCP server was set; `agent-chorus install` adds it")
        yield
        return
    written = {ignore: _GEMINI_IGNORE, settings: _server_settings(server_env).encode()}
    make_folders(folder)
    for path, content in written.items():
        replace_file(path, [content], durable=False)
    try:
        yield
    finally:
        with suppress(OSError):
            if read_bytes(settings) == written[settings]:  # what was changed during the run is the user's
                remove(settings)
            remove(ignore)
            os.rmdir(folder)


def _server_settings(server_env: Mapping[str, str]) -> str:
    return json.dumps({"mcpServers": {SERVER: {"command": sys.executable, "args": [SCRIPT, "mcp"], "env": server_env}}})
