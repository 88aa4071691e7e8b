"""Find a clone's team, and say what each kind of caller may do. No process is started, and nothing is created."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Mapping

from ...errors import Refusal
from ...store import locks
from ...store.files import list_folder, write_refusal
from ...store.places import Places, WorkTree, absolute, find_work_tree, identify, lane_marker, resolve, superproject
from ...value import Value

# Harnesses withhold variables whose names hold TOKEN, KEY or SECRET from shells and MCP servers.
TOKEN_VARIABLE = "AGENT2AGENT_LANE"


class Team(Value):
    """One caller's view of the team. For a write that may be retried, use `team.replace(key=...)`."""

    places: Places
    store: str  # the one that has the team: the store in use, or one that was used before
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
    def settings_file(self) -> str:
        """Beside the user's config file, since every lane may write the store."""
        name = f"{os.path.basename(self.folder)}-{hashlib.sha256(os.fsencode(self.store)).hexdigest()[:12]}.json"
        return os.path.join(os.path.dirname(self.places.config_file), "agent-chorus-teams", name)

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
            raise write_refusal(error, self.store) from None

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
    team = Team(places, *_find(places, git_folder), git_folder, os.path.realpath(cwd), here, env, token, time.time)
    if here and not os.path.exists(team.database) and (outer := superproject(here.top)):
        around = locate(env, outer.top, root and absolute(root, env, cwd), store and absolute(store, env, cwd))
        if around.here and os.path.exists(lane_marker(around.store, around.here.top)):
            return around.replace(cwd=team.cwd)  # an agent in a submodule of its lane is still that lane
    return team


def new_token(team: Team) -> str:
    return f"{os.urandom(12).hex()}@{team.checkout}"


def _find(places: Places, git_folder: str) -> tuple[str, str]:
    """The team's store and folder. Neither a new store nor a new `origin`, which renames the folder, disbands it."""
    # Clones of one origin share the repository's folder, but not worktrees, branches or an operator.
    clone = os.path.join("team", hashlib.sha256(os.fsencode(git_folder)).hexdigest()[:12])
    usual = os.path.join(identify(places).folder, clone)
    if os.path.exists(os.path.join(usual, "team.db")):
        return places.store, usual
    for store in places.stores():
        parent = os.path.join(store, "repositories")
        for name in sorted(list_folder(parent)):
            if os.path.exists(os.path.join(parent, name, clone, "team.db")):
                return store, os.path.join(parent, name, clone)
    return places.store, usual


OPERATOR = "operator"
HELPER = "team"  # the sender of notices
EVERYONE = "all"


class Lane(Value):
    name: str
    worktree: str | None
    branch: str
    provider: str | None
    profile: str | None
    token: str | None
    retired: bool
    active_at: float
    report: int | None

    def presence(self, team: Team) -> str:
        """`running` or `stopped` if it was launched, which the kernel knows; else `joined`; or `retired`."""
        if self.retired:
            return "retired"
        if self.token is None:
            return "joined"
        return "running" if locks.is_shared(team.alive_lock(self.name)) else "stopped"


class Actor(Value):
    name: str | None  # None for a stranger, who may only look at what is public
    lane: Lane | None = None
    in_worktree: bool = True

    @property
    def is_operator(self) -> bool:
        return self.name == OPERATOR

    def reader(self) -> str:
        """The name of the operator or of a lane, which may have retired."""
        if self.name is not None:
            return self.name
        if self.in_worktree:
            raise Refusal("forbidden", "this worktree is not a lane", "Run `team join NAME` here first.")
        raise Refusal(
            "forbidden",
            "this folder is neither a lane's worktree nor the main checkout",
            "Run the command in your own worktree. --root names a repository, never who you are.",
        )

    def member(self) -> str:
        """The name of the operator or of a lane that has not retired."""
        if self.lane and self.lane.retired:
            remedy = f"Only the operator brings it back: `team participant restore {self.name}` in the main checkout."
            raise Refusal("closed", f"lane {self.name} has retired", remedy)
        return self.reader()

    def as_lane(self, command: str) -> Lane:
        self.member()
        if self.lane is None:
            raise Refusal(
                "forbidden",
                f"`team {command}` is for a lane, and the main checkout is the operator",
                "Run it in a lane's worktree. `team run NAME` starts a lane; `team join NAME` makes a worktree one.",
            )
        return self.lane

    def as_operator(self, command: str) -> None:
        if not self.is_operator:
            who = f"you are lane {self.name}" if self.lane else "this is not the main checkout"
            remedy = "Ask the operator, who runs it in the main checkout."
            raise Refusal("forbidden", f"`team {command}` is the operator's, and {who}", remedy)
