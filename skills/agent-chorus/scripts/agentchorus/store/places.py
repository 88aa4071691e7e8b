"""Which repository a command is about, and which store it uses. No process is started to find out."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ..errors import Refusal
from ..text import decode
from ..value import Value
from .files import list_folder, make_folders, open_private, read_bytes, replace_file, write_refusal

DEFAULT_STORE_NAME = "Agent2Agent-Transcripts"
# The entry script stands beside the package, in the skill folder and in an installed wheel alike.
SCRIPT = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "agent_chorus.py")


class WorkTree(Value):
    top: str
    checkout: str  # the repository's main checkout; `top` itself unless this is a linked worktree
    git_folder: str  # shared by all of the repository's worktrees


class Places(Value):
    root: str
    repository: WorkTree | None  # the work tree that holds the root
    own_tree: str  # where the caller works: another worktree of the repository, or else the root
    store: str
    store_is_pinned: bool  # named by flag or variable, so no other store is searched
    config_file: str

    @property
    def checkout(self) -> str:
        return self.repository.checkout if self.repository else self.root

    def stores(self) -> list[str]:
        """Where to look for what was stored: the store in use, then, unless it is pinned, the others."""
        return [self.store, *([] if self.store_is_pinned else self.other_stores())]

    def other_stores(self) -> list[str]:
        """Those that were used before this one, and those to which a pasted invitation may point."""
        script_tree = find_work_tree(os.path.dirname(os.path.realpath(SCRIPT)))
        stores = [default_store(self.checkout), *([default_store(script_tree.checkout)] if script_tree else [])]
        if self.repository and os.path.isdir(beside_git := default_store(self.repository.git_folder)):
            stores.append(beside_git)  # where version 0.1.0 put it for the linked worktrees of a submodule
        stores += _remembered_stores(self.config_file)
        return [store for store in dict.fromkeys(stores) if store != self.store]


class Location(Value):
    """Where one discussion is stored."""

    id: str
    path: str  # of the transcript
    store: str
    runtime: str  # the folder for its locks, markers and bells
    lock: str  # the writers'
    in_repository: bool = False  # under `relay-system/`, where nothing but the lock may be put beside it

    @property
    def bells(self) -> str:
        return os.path.join(self.runtime, "bells")

    @property
    def repository_folder(self) -> str:
        """The name of its repository's folder in the store."""
        return self.path.split("/")[-4]


def resolve(env: Mapping[str, str], cwd: str, root: str | None = None, store: str | None = None) -> Places:
    """Flags come first, then variables, the config file and the defaults."""
    here = find_work_tree(cwd)
    root_folder, repository = _root(env, cwd, root, here)
    config = config_file(env, cwd)
    store_folder = _given_path(env, cwd, store, "--store", "AGENT2AGENT_HOME")
    pinned = store_folder is not None
    store_folder = (
        store_folder
        or configured_store(config, env)
        or default_store(repository.checkout if repository else root_folder)
    )
    check_store(store_folder, repository)
    same_repository = here and repository and here.git_folder == repository.git_folder
    own_tree = here.top if here and same_repository else root_folder
    return Places(root_folder, repository, own_tree, store_folder, pinned, config)


def find_work_tree(folder: str) -> WorkTree | None:
    top = os.path.realpath(folder)
    while True:
        dot_git = os.path.join(top, ".git")
        if os.path.exists(os.path.join(dot_git, "HEAD")):
            return WorkTree(top, top, os.path.realpath(dot_git))
        if pointed := _pointed_folder(top):
            return _pointed_work_tree(top, pointed)
        top, below = os.path.dirname(top), top
        if top == below:
            return None


def superproject(top: str) -> WorkTree | None:
    """The work tree of which the one at `top` is a submodule."""
    outer = find_work_tree(os.path.dirname(top))
    return outer if outer and os.path.relpath(top, outer.top) in _settings(f"{outer.top}/.gitmodules", "path") else None


def is_bare(git_folder: str) -> bool:
    return "true" in _core_settings(git_folder, "bare")


def default_store(checkout: str) -> str:
    """Beside the checkout, or beside its superproject's. One that version 0.1.0 made further in stays in use."""
    if os.path.isdir(inside := os.path.join(checkout, DEFAULT_STORE_NAME)) and _holds_bare_repository(checkout):
        return os.path.realpath(inside)
    beside = os.path.realpath(os.path.join(os.path.dirname(checkout), DEFAULT_STORE_NAME))
    outer = None if os.path.isdir(beside) else superproject(checkout)
    return default_store(outer.checkout) if outer else beside


def lane_marker(store: str, worktree: str) -> str:
    """A hint that spares the hook and the MCP server loading `team` in other worktrees. It may be stale."""
    return f"{store}/runtime/lanes/{worktree.replace('/', '%')[-60:]}"


def check_store(store: str, repository: WorkTree | None) -> None:
    for top in (repository.top, repository.checkout) if repository else ():
        if is_within(store, top) and not _holds_bare_repository(top):
            raise Refusal(
                "invalid",
                f"the store {store} is inside the repository {top}",
                "Choose a folder outside it, so that discussions are never committed: `configure-store --path FOLDER`.",
            )
    if os.path.exists(store) and not os.path.isdir(store):
        raise Refusal("invalid", f"the store {store} is not a folder", "Name a folder, or a path that is still free.")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def absolute(path: str, env: Mapping[str, str], cwd: str) -> str:
    """With `~` expanded, links resolved, and each name in the letter case that it has on disk."""
    if path == "~" or path.startswith("~/"):
        path = (env.get("HOME") or os.path.expanduser("~")) + path[1:]
    return _as_stored(os.path.realpath(os.path.join(cwd, path)))


def _as_stored(path: str) -> str:
    """macOS finds a folder in any letter case, but paths are compared and hashed as text."""
    parent, name = os.path.split(path)
    if not name:
        return path
    parent = _as_stored(parent)
    if name != name.swapcase() and all(os.access(f"{parent}/{each}", os.F_OK) for each in (name.swapcase(), name)):
        names = list_folder(parent)
        if name not in names:
            name = next((stored for stored in names if stored.casefold() == name.casefold()), name)
    return os.path.join(parent, name)


def config_file(env: Mapping[str, str], cwd: str) -> str:
    given = _given_path(env, cwd, None, "", "AGENT2AGENT_CONFIG")
    return given or absolute("~/.config/xyz/agent2agent-home", env, cwd)


def configured_store(config: str, env: Mapping[str, str]) -> str | None:
    remedy = "Run `configure-store --path FOLDER` to write it again."
    try:
        lines = decode(read_bytes(config, 1 << 14), f"the config file {config}").strip().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Refusal("io", f"cannot read the config file {config}: {error.strerror}", remedy) from None
    if len(lines) != 1 or "\0" in lines[0]:
        fault = "must hold one path and nothing else" if lines else "is empty"
        raise Refusal("invalid", f"the config file {config} {fault}", remedy)
    # A relative path must not mean another store in every folder.
    return absolute(lines[0].strip("\"'"), env, os.path.dirname(config))


def configure_store(path: str, env: Mapping[str, str], cwd: str, root: str | None = None) -> tuple[str, str]:
    """Create a store and save it as the user's. Return the store and the config file, which may have been broken."""
    if not path.strip() or len(path.splitlines()) > 1:
        raise Refusal("invalid", "the store's path is empty or has a line break", "Give a folder: --path FOLDER.")
    store, config = absolute(path, env, cwd), config_file(env, cwd)
    check_store(store, _root(env, cwd, root, find_work_tree(cwd))[1])
    try:
        if earlier := configured_store(config, env):
            remember_store(config, earlier)
    except Refusal:
        pass  # a broken config file names no store
    folder = store
    try:
        make_folders(folder)
        folder = os.path.dirname(config)
        make_folders(folder)
        replace_file(config, [os.fsencode(store) + b"\n"])
    except OSError as error:
        raise write_refusal(error, folder) from None
    return store, config


def remember_store(config: str, store: str) -> None:
    """Note a store for `Places.stores`. This is best effort: a sandbox rarely lets the config folder be written."""
    if store in _remembered_stores(config):
        return
    try:
        make_folders(os.path.dirname(config))
        with open(_store_list(config), "ab", opener=open_private) as file:
            file.write(os.fsencode(store) + b"\n")
    except OSError:
        return


def _remembered_stores(config: str) -> list[str]:
    try:
        lines = os.fsdecode(read_bytes(_store_list(config))).split("\n")
    except OSError:
        return []
    return [os.path.realpath(line) for line in lines if line.startswith("/") and os.path.isdir(line)]


def _store_list(config: str) -> str:
    return os.path.join(os.path.dirname(config), "agent-chorus-stores")


def _root(env: Mapping[str, str], cwd: str, flag: str | None, here: WorkTree | None) -> tuple[str, WorkTree | None]:
    given = _given_path(env, cwd, flag, "--root", "AGENT2AGENT_ROOT")
    if given is None:
        return (here.top if here else os.path.realpath(cwd)), here
    if not os.path.isdir(given):
        raise Refusal("invalid", f"the root {given} is not a folder", "Check --root and AGENT2AGENT_ROOT.")
    return given, find_work_tree(given)


def _given_path(env: Mapping[str, str], cwd: str, flag: str | None, flag_name: str, variable: str) -> str | None:
    value, source = (env.get(variable), variable) if flag is None else (flag, flag_name)
    if value is None:
        return None
    if not value.strip():
        raise Refusal("invalid", f"{source} is empty", "Give it a path, or leave it out altogether.")
    return absolute(value, env, cwd)


def _pointed_work_tree(top: str, own_git_folder: str) -> WorkTree:
    common = first_line(os.path.join(own_git_folder, "commondir"))
    git_folder = os.path.realpath(os.path.join(own_git_folder, common))
    if not common:  # a submodule, or a clone with a separate Git folder
        return WorkTree(top, top, git_folder)
    return WorkTree(top, _checkout(top, git_folder), git_folder)


def _checkout(linked: str, git_folder: str) -> str:
    """The main checkout of a linked worktree. Git records none for a git folder that is not the checkout's `.git`."""
    parent = os.path.dirname(git_folder)
    beside_lanes = os.path.dirname(linked).removesuffix(".lanes")
    if beside_lanes != parent and _points_to(beside_lanes, git_folder):
        return beside_lanes
    if os.path.basename(git_folder) == ".git":
        return parent
    named = (os.path.realpath(os.path.join(git_folder, path)) for path in _core_settings(git_folder, "worktree"))
    # A bare repository that no folder points to stands in for its checkout.
    return next((folder for folder in (*named, parent) if _points_to(folder, git_folder)), git_folder)


def _pointed_folder(top: str) -> str | None:
    pointer = first_line(os.path.join(top, ".git"))
    return os.path.join(top, pointer.removeprefix("gitdir:").strip()) if pointer.startswith("gitdir:") else None


def _points_to(top: str, git_folder: str) -> bool:
    pointed = _pointed_folder(top)
    return pointed is not None and os.path.realpath(pointed) == git_folder


def _holds_bare_repository(top: str) -> bool:
    """As with a `.bare` folder and a `.git` file that points to it. Nothing in `top` can then be committed."""
    pointed = _pointed_folder(top)
    return pointed is not None and is_bare(pointed)


def _core_settings(git_folder: str, key: str) -> list[str]:
    return [value for name in ("config", "config.worktree") for value in _settings(f"{git_folder}/{name}", key)]


def _settings(path: str, key: str) -> list[str]:
    """The values of a key, in any section of a config file as git writes it."""
    try:
        lines = [line.partition("=") for line in os.fsdecode(read_bytes(path)).splitlines()]
    except OSError:
        return []
    return [value.strip().strip('"') for name, _, value in lines if name.strip() == key]


def first_line(path: str) -> str:
    try:
        return os.fsdecode(read_bytes(path, 8192).split(b"\n")[0].split(b"\0")[0].rstrip(b"\r"))
    except OSError:
        return ""


class Repository(Value):
    identity: str  # without credentials, so fit to be written down
    remote: str | None
    folder: str


def identify(places: Places) -> Repository:
    """The repository's folder in the store, which is named after `origin` and so is the same from every clone."""
    import hashlib

    remote = _origin_url(places)
    identity = remote.rstrip("/").removesuffix(".git") if remote else places.checkout
    name = f"{slug(identity.rsplit('/', 1)[-1])}--{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"
    return Repository(
        _without_credentials(identity),
        remote and _without_credentials(remote),
        os.path.join(places.store, "repositories", name),
    )


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:56].rstrip("-") or "discussion"


def _origin_url(places: Places) -> str | None:
    """Read a plainly written config here, which saves a process, and leave every other one to git."""
    if places.repository is None:
        return None
    try:
        config = os.fsdecode(read_bytes(os.path.join(places.repository.git_folder, "config")))
    except OSError:
        return None
    lowered = config.lower()
    if "[include" not in lowered:
        if not re.search(r'\[remote(\s+"origin"|\.origin)', lowered):
            return None
        plain = re.search(r'^\[remote "origin"\]\n\turl = ([^\s"\\#;]+)$', config, re.MULTILINE)
        if plain:
            return plain[1]
    from .. import git

    urls = git.ask(places.repository.top, "config", "--get-all", "remote.origin.url")
    return urls.splitlines()[0] if urls else None


def _without_credentials(url: str) -> str:
    return re.sub(r"^([A-Za-z][A-Za-z0-9+.-]*://)(?:[^/]*@)?([^?#]*).*", r"\1\2", url)
