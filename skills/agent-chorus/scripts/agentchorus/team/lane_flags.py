"""What a harness gets for one run in a lane: the folders that it may write, the MCP server and a profile folder."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from .. import git
from ..errors import Refusal
from ..harnesses.harness import Server
from ..store.files import make_folders, read_bytes, remove, replace_file
from ..store.places import SCRIPT, absolute
from .place import Team


def lane_server(env: Mapping[str, str]) -> Server:
    return Server("agent-chorus", sys.executable, [SCRIPT, "mcp"], env)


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
def server_settings(settings: str, server: Server, warn: Callable[[str], None]) -> Iterator[None]:
    """For a harness that has no flag for a server: a settings file in the worktree, ignored by git, while it runs."""
    folder, name = os.path.split(settings)
    ignore = os.path.join(folder, ".gitignore")
    patterns = f"# Written by `agent-chorus team run`, with {name}, for one run.\n/{name}\n/.gitignore\n".encode()
    left_by_us = os.path.isfile(ignore) and read_bytes(ignore) == patterns
    if not left_by_us and (os.path.lexists(settings) or os.path.lexists(ignore)):
        warn(f"{folder} has the project's own settings, so no MCP server was set; `agent-chorus install` adds it")
        yield
        return
    written = {ignore: patterns, settings: server.as_json().encode()}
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
