"""Find a clone's team database, and the caller's worktree. No process is started, and nothing is created."""

from __future__ import annotations

import hashlib
import os
import time

from ..errors import Refusal
from ..store import locks
from ..store.files import list_folder, make_folders, write_refusal
from ..store.places import (
    Places,
    WorkTree,
    absolute,
    find_work_tree,
    identify,
    lane_marker,
    resolve,
    superproject,
)
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

# Harnesses withhold variables whose names hold TOKEN, KEY or SECRET from shells and MCP servers.
TOKEN_VARIABLE = "AGENT2AGENT_LANE"


class Team(Value):
    """One caller's view of the team. For a write that may be retried, use `team.replace(key=...)`."""

    places: Places
    folder: str
    git_folder: str
    cwd: str
    here: WorkTree | None  # the caller's work tree, if it is one of this clone's. No flag changes it.
    env: Mapping[str, str]
    token: str | None
    clock: Callable[[], float]
    key: str | None = None

    @property
    def database(self) -> str:
        return os.path.join(self.folder, "team.db")

    @property
    def checkout(self) -> str:
        return self.places.checkout

    def lock(self, name: str) -> str:
        return os.path.join(self.folder, "locks", name)

    def alive_lock(self, lane: str) -> str:
        """The lock that a lane's launcher and its harness hold for as long as either runs."""
        return self.lock(f"{lane.lower()}.alive")

    def wake_lock(self, lane: str) -> str:
        """The lock that is held by whatever waits for a lane's mail."""
        return self.lock(f"{lane.lower()}.wake")

    def hold(self, name: str, *, timeout: float, busy: str, remedy: str) -> locks.Lock:
        try:
            return locks.exclusive(self.lock(name), timeout=timeout, busy=busy, remedy=remedy)
        except OSError as error:
            raise write_refusal(error, self.places.store) from None

    def mark(self, worktree: str) -> None:
        marker = lane_marker(self.places.store, worktree)
        try:
            make_folders(os.path.dirname(marker))
            locks.create(marker)
        except OSError as error:
            raise write_refusal(error, self.places.store) from None

    def bell(self, name: str) -> str:
        return os.path.join(self.folder, "bells", name)


def locate(env: Mapping[str, str], cwd: str, root: str | None = None, store: str | None = None) -> Team:
    places, token = resolve(env, cwd, root, store), env.get(TOKEN_VARIABLE) or None
    if places.repository is None and token and os.path.isdir(checkout := token.partition("@")[2]):
        places = resolve(env, cwd, checkout, store)  # a lane whose worktree went when it retired
    if places.repository is None:
        raise Refusal(
            "not-found",
            f"{places.root} is not in a Git repository",
            "Run this in your lane's worktree or in the main checkout. If your worktree is gone, add --root CHECKOUT.",
        )
    git_folder, here = places.repository.git_folder, find_work_tree(cwd)
    # A worktree that stood inside the main checkout, and has gone, must not leave its caller as the operator.
    if here and (here.git_folder != git_folder or not os.path.isdir(cwd)):
        here = None
    team = Team(places, _folder(places, git_folder), git_folder, os.path.realpath(cwd), here, env, token, time.time)
    if here and not os.path.isdir(team.folder) and (outer := superproject(here.top)):
        around = locate(env, outer.top, root and absolute(root, env, cwd), store and absolute(store, env, cwd))
        if around.here and os.path.exists(lane_marker(around.places.store, around.here.top)):
            return around.replace(cwd=team.cwd)  # an agent in a submodule of its lane is still that lane
    return team


def new_token(team: Team) -> str:
    return f"{os.urandom(12).hex()}@{team.checkout}"


def _folder(places: Places, git_folder: str) -> str:
    # Clones of one origin share the repository's folder, but not worktrees, branches or an operator.
    clone = os.path.join("team", hashlib.sha256(os.fsencode(git_folder)).hexdigest()[:12])
    usual = os.path.join(identify(places).folder, clone)
    if os.path.isdir(usual):
        return usual
    # Adding or changing `origin` gives the repository another folder, and must not disband its team.
    parent = os.path.join(places.store, "repositories")
    earlier = (os.path.join(parent, name, clone) for name in sorted(list_folder(parent)))
    return next((folder for folder in earlier if os.path.isdir(folder)), usual)
