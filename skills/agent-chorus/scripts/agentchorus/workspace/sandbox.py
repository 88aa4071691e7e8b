"""Confine a check to its copy: with bubblewrap on Linux, and with `sandbox-exec` on macOS.

Both begin from nothing and add what may be read, so a folder that nobody thought of is hidden. Where paths nest, the
deeper one decides. Linux mounts the copy at the checkout's own path, so whatever was installed from the checkout finds
the copy's code. Elsewhere the copy stays in place, and is lent its dependencies through links.
"""

from __future__ import annotations

import json
import os
import shutil
import socket
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from shlex import join

from .. import git, process
from ..errors import Refusal
from ..store.files import list_folder, remove_tree
from ..store.places import SCRIPT, find_work_tree, is_within, resolve
from ..text import one_line
from ..value import Value
from . import lending
from .checks import Bounds, Launch, run_check
from .copies import lent_objects
from .scratch import scratch_folder, scratch_parents

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_LINUX_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/gnu/store", "/snap"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup"),
)
_MACOS_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Applications"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Preferences"),
    *("/private/etc", "/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select", "/nix/store"),
)
_MACOS_RULES = """(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata ipc-posix-sem pseudo-tty sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd"))
"""
_KEPT_VARIABLES = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "DEVELOPER_DIR", "SDKROOT"),
    *("PYENV_ROOT", "PYENV_VERSION", "RUSTUP_TOOLCHAIN", *lending.TOOLCHAIN_VARIABLES),
    *("CC", "CXX", "CGO_ENABLED", "GOFLAGS", "GOEXPERIMENT", "GOTOOLCHAIN", "RUSTFLAGS"),  # they choose what is built
)
# With these, package managers use what is installed, and do not wait for a network.
_OFFLINE = {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off", "MAVEN_ARGS": "--offline", "UV_NO_SYNC": "1"}
_OBJECTS = "/run/agent-chorus/objects"
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_ALLOW_IN_APPARMOR = (
    "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }'"
    " | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)
_PROBE = """
import _socket, os, sys
outside, home, port, *private = sys.argv[1:]
def works(attempt, *arguments):
    try:
        return attempt(*arguments) is not False
    except OSError:
        return False
works(open, outside, "w")
if works(lambda: not set(private).isdisjoint(os.listdir(home))):
    sys.exit("a command could read the home folder")
if works(lambda: _socket.socket().connect(("127.0.0.1", int(port)))):
    sys.exit("a command could reach a server on this machine")
open("probed", "w")
"""
_SERVE = "import sys; sys.path.insert(0, sys.argv[1]); from agentchorus.mcp.run_tool import serve; serve(*sys.argv[2:])"


class Sandbox(Value):
    """Plain data, so that it can be handed to the `run` tool as an argument."""

    program: str  # bubblewrap or `sandbox-exec`; empty for `--no-sandbox`
    checkout: str
    dependencies: Sequence[str]  # from the checkout's top
    import_roots: Sequence[str]  # the same, for `PYTHONPATH` where the copy is not mounted
    scratch_env: Mapping[str, str]  # what decides where a scratch folder is
    variables: Mapping[str, str] = {}
    readable: Sequence[str] = ()
    links: Mapping[str, str] = {}
    hidden: Sequence[str] = ()  # the private paths that are inside readable ones
    caches: Mapping[str, str] = {}  # see `lending.caches`
    cargo_sources: str = ""
    bounds: Bounds = Bounds()

    def tool_command(self, folder: str) -> list[str]:
        """A stdio MCP server whose one tool, `run`, runs a command on a copy. With no sandbox there is no tool."""
        if not self.program:
            return []
        described = json.dumps({**vars(self), "bounds": vars(self.bounds)})
        # With -I, nothing is imported from the copy, in which a harness starts its servers.
        return [sys.executable, "-I", "-S", "-c", _SERVE, os.path.dirname(SCRIPT), folder, described]

    @staticmethod
    def from_json(described: str) -> Sandbox:
        fields = json.loads(described)
        return Sandbox(**{**fields, "bounds": Bounds(**fields["bounds"])})

    def prepare(self, cleanup: ExitStack, folder: str, env: Mapping[str, str]) -> Launch:
        """Each command has a new private folder: bubblewrap would follow a link that an earlier one had left there."""
        folder, private = os.path.realpath(folder), cleanup.enter_context(scratch_folder(self.scratch_env))
        for name in ("home", "tmp", "shm"):
            os.mkdir(f"{private}/{name}")
        lent = [path for path in self.dependencies if self._make_room(cleanup, folder, path)]
        if self.program not in ("", SANDBOX_EXEC):
            env = {**self.variables, **self._link_caches(private, "/tmp")}
            return Launch(self._bubblewrap(folder, private, lent), env, (folder, private))
        for path in lent:
            self._link(folder, path, f"{self.checkout}/{path}")
        env = dict(self.variables or env)
        if self.import_roots:
            roots = [os.path.normpath(f"{folder}/{root}") for root in self.import_roots]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, env.get("PYTHONPATH")]))
        env["PATH"] = os.pathsep.join(self._in_copy(path, folder) for path in env.get("PATH", "").split(os.pathsep))
        if not self.program:
            return Launch((), env, (folder,))
        env.update(self._link_caches(private, f"{private}/tmp"), HOME=f"{private}/home", TMPDIR=f"{private}/tmp")
        return Launch([self.program, "-p", self._profile(folder, private, lent)], env, (folder, private))

    def _link_caches(self, private: str, temporary: str) -> dict[str, str]:
        """Give each tool a folder that it can write, with links to its cache. Return the variables that lead there."""
        variables = {name: f"{temporary}/.caches/{name}" for name in lending.CACHES}
        os.makedirs(cargo := f"{private}/tmp/.caches/CARGO_HOME")
        with open(f"{cargo}/config.toml", "wb") as file:
            file.write(os.fsencode(self.cargo_sources))
        for name, cache in self.caches.items():
            os.makedirs(os.path.dirname(link := f"{private}/tmp/.caches/{name}"), exist_ok=True)
            os.symlink(cache, link)
        # Maven would refuse what came from a mirror that its settings, which are hidden, no longer name.
        untracked = "-Daether.enhancedLocalRepository.trackingFilename=untracked"
        return {**variables, "MAVEN_OPTS": f"-Dmaven.repo.local={variables['MAVEN_REPOSITORY']} {untracked}"}

    def _make_room(self, cleanup: ExitStack, folder: str, path: str) -> bool:
        """Whether a dependency can be put in a copy. What is put there is removed after the command."""
        place, is_folder = f"{folder}/{path}", os.path.isdir(f"{self.checkout}/{path}")
        if os.path.lexists(place) and not is_folder:  # the copy has its own
            return False
        if not _is_real(parent := os.path.dirname(place)) or os.path.isfile(parent):
            return False
        if not os.path.lexists(place):
            os.makedirs(parent, exist_ok=True)
            cleanup.callback(_take_back, place)
        elif not _is_real(place) or not os.path.isdir(place):
            raise _in_the_way(path)
        return True

    def _link(self, folder: str, path: str, lender: str) -> None:
        if os.path.lexists(f"{folder}/{path}"):
            raise _in_the_way(path)
        lending.link_into(folder, self.checkout, path, lender)

    def _in_copy(self, path: str, folder: str) -> str:
        return folder + path[len(self.checkout) :] if is_within(path, self.checkout) else path

    def _bubblewrap(self, folder: str, private: str, lent: Sequence[str]) -> list[str]:
        top = self.checkout
        mounts = {path: ["--ro-bind", path] for path in self.readable}  # by the place inside
        mounts.update((path, ["--symlink", target]) for path, target in self.links.items())
        for path in filter(os.path.exists, self.hidden):
            mounts[path] = ["--tmpfs"] if os.path.isdir(path) else ["--ro-bind", "/dev/null"]
        mounts.update({"/proc": ["--proc"], "/dev": ["--dev"], "/dev/shm": ["--bind", f"{private}/shm"]})
        mounts["/tmp"] = mounts["/var/tmp"] = ["--bind", f"{private}/tmp"]
        mounts[self.variables["HOME"]] = ["--bind", f"{private}/home"]
        mounts[top] = ["--bind", folder]
        mounts.update(self._dependency_mounts(folder, private, lent))
        mounts.update(self._git_mounts(folder, private))
        words = [self.program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        for place in sorted(mounts, key=lambda place: place.count("/")):
            words += [*mounts[place], place]
        # These are in memory, where the bound on disk would not see them grow.
        for place in ("/", "/dev", *(place for place, how in mounts.items() if how == ["--tmpfs"])):
            words += ["--remount-ro", place]
        return [*words, "--chdir", top]

    def _dependency_mounts(self, folder: str, private: str, lent: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Each is read-only, but for the caches in a `node_modules`, which are new."""
        uses_vite = any(os.path.exists(f"{self.checkout}/{path}/{it}") for path in lent for it in ("vite", "vitest"))
        for number, path in enumerate(lent):
            source, is_node = f"{self.checkout}/{path}", os.path.basename(path) == "node_modules"
            if is_node and uses_vite and not os.path.isdir(f"{source}/.vite-temp"):
                # Vite must make that folder, and a read-only mount has no place for it. This is the layout of pnpm.
                self._link(folder, path, lender := f"{source}/.installed/node_modules")
                yield lender, ["--ro-bind", source]
                continue
            yield source, ["--ro-bind", source]
            for name in lending.NODE_CACHES if is_node else ():
                if os.path.isdir(cache := f"{source}/{name}") and not os.path.islink(cache):
                    os.mkdir(f"{private}/{number}{name}")
                    yield cache, ["--bind", f"{private}/{number}{name}"]

    def _git_mounts(self, folder: str, private: str) -> Iterator[tuple[str, list[str]]]:
        """A copy's `.git` is read-only. The objects that it borrows are at a new path, since theirs is hidden."""
        if os.path.exists(f"{folder}/.git") and _is_real(f"{folder}/.git"):
            yield f"{self.checkout}/.git", ["--ro-bind", f"{folder}/.git"]
        listing = ".git/objects/info/alternates"
        if (objects := lent_objects(folder)) and os.path.isfile(own := f"{folder}/{listing}") and _is_real(own):
            with open(f"{private}/alternates", "w") as file:
                file.write(f"{_OBJECTS}\n")
            yield f"{self.checkout}/{listing}", ["--ro-bind", f"{private}/alternates"]
            yield _OBJECTS, ["--ro-bind", objects]

    def _profile(self, folder: str, private: str, lent: Sequence[str]) -> str:
        """The last rule that matches decides. macOS has one loopback, the user's own, so there is no network at all."""
        readable = filter(None, (*self.readable, lent_objects(folder), *(f"{self.checkout}/{path}" for path in lent)))
        rules = dict.fromkeys(self.hidden, "deny file-read-data")
        rules.update(dict.fromkeys(map(os.path.realpath, readable), "allow file-read-data file-read-xattr"))
        rules.update(dict.fromkeys((folder, private), "allow file-read-data file-read-xattr file-write*"))
        rules[f"{folder}/.git"] = "deny file-write*"
        paths = sorted(rules, key=lambda path: path.count("/"))
        return _MACOS_RULES + "".join(f"({rules[it]} (subpath {json.dumps(it, ensure_ascii=False)}))\n" for it in paths)


def open_sandbox(top: str, env: Mapping[str, str], *, read: Sequence[str] = (), hide: Sequence[str] = ()) -> Sandbox:
    """A sandbox for the copies of the work tree at `top`, which has passed its probe; otherwise a refusal.

    `read` is the project file's list. `hide` names more private folders, such as a store that was given by a flag.
    """
    program = _find_program(env)
    listed = git.run(top, "worktree", "list", "--porcelain").splitlines()
    checkouts = [os.path.realpath(line.partition(" ")[2]) for line in listed if line.startswith("worktree ")]
    private = [top, *checkouts, *resolve(env, top).stores(), *map(os.path.realpath, hide)]
    return _confined(_lender(program, top, env, read), env, private)


def no_sandbox(top: str, env: Mapping[str, str], *, read: Sequence[str] = ()) -> Sandbox:
    """For `--no-sandbox`: a check runs as the user, but still within bounds, and still on the copy's code."""
    return _lender("", top, env, read)


def probe(env: Mapping[str, str]) -> str:
    """For `doctor`: the program with which this machine confines a command; otherwise a refusal."""
    with scratch_folder(env) as folder:
        return _confined(Sandbox(_find_program(env), folder, (), (), _scratch_env(env)), env, [folder]).program


def _find_program(env: Mapping[str, str]) -> str:
    if sys.platform == "darwin":
        return SANDBOX_EXEC
    if found := shutil.which("bwrap", path=env.get("PATH", "")):
        return os.path.realpath(found)
    raise _unavailable("bubblewrap is not installed", process.install_command("bubblewrap", env))


def _lender(program: str, top: str, env: Mapping[str, str], read: Sequence[str]) -> Sandbox:
    """A linked worktree with no dependencies of its own is lent those of the main checkout."""
    checkout, lent = os.path.realpath(top), lending.dependencies(os.path.realpath(top), read)
    tree = find_work_tree(top)
    is_linked = tree and tree.checkout not in (tree.top, tree.git_folder)
    if tree and is_linked and not lent and not lending.is_installed(checkout, env):
        with suppress(Refusal):  # the main checkout may be a folder that holds only a bare repository
            borrowed = lending.dependencies(tree.checkout, read)
            if borrowed or lending.is_installed(tree.checkout, env):
                checkout, lent = tree.checkout, borrowed
    venvs = [f"{checkout}/{path}" for path in lent if lending.is_venv(f"{checkout}/{path}")]
    lending.refuse_stale_install(checkout, venvs, env)
    roots = lending.editable_roots(checkout, venvs, env) if program in ("", SANDBOX_EXEC) else []
    return Sandbox(program, checkout, lent, roots, _scratch_env(env))


def _confined(sandbox: Sandbox, env: Mapping[str, str], private: Sequence[str]) -> Sandbox:
    system = [path for path in (_MACOS_SYSTEM if sys.platform == "darwin" else _LINUX_SYSTEM) if os.path.exists(path)]
    home = os.path.realpath(env.get("HOME") or "/")
    if not os.path.isdir(home) or any(is_within(path, home) for path in system):
        home = "/home/nobody"
    cache, temporary = scratch_parents(env)
    private, env = [*private, cache], lending.with_settings(env, home)

    def may_lend(path: str) -> bool:
        if any(is_within(folder, path) for folder in (*private, home, temporary, "/tmp", "/proc", "/dev")):
            return False
        return not any(is_within(path, folder) for folder in private)

    # The Python that runs the probe, and those of the checkout's venvs, need not be on PATH.
    python = os.path.realpath(sys.executable)
    programs = [os.path.dirname(python), *(f"{sandbox.checkout}/{path}/bin" for path in sandbox.dependencies)]
    paths, links = lending.toolchains(
        {**env, "PATH": os.pathsep.join([env.get("PATH", ""), *programs])}, home, may_lend
    )
    for path in (*system, *([env["HOME"]] if os.path.realpath(env.get("HOME", "")) == home else [])):
        links.update(lending.links_on_the_way(os.path.abspath(path)))
    paths.update(map(os.path.realpath, system))
    private += [home, temporary, *_private_settings()]

    def is_shown(path: str) -> bool:
        """Whether the nearest folder above it that is either readable or private is a readable one."""
        while (path := os.path.dirname(path)) != "/" and path not in private:
            if path in paths:
                return True
        return False

    variables = {name: env[name] for name in _KEPT_VARIABLES if name in env}
    variables.update(_OFFLINE, HOME=home, TMPDIR="/tmp", TERM="dumb", PYTHONDONTWRITEBYTECODE="1")
    sandbox = sandbox.replace(
        variables=variables,
        readable=sorted(path for path in paths if not is_shown(path)),
        links={at: to for at, to in links.items() if not is_shown(at) and not is_within(at, sandbox.checkout)},
        hidden=sorted(set(filter(is_shown, private))),
        caches=lending.caches(env, home),
        cargo_sources=lending.cargo_sources(env, home),
    )
    _try_to_escape(sandbox, python, env)
    return sandbox


def _private_settings() -> Iterator[str]:
    """What in `/etc` this user may read and others may not. For root, as in a container, that is every secret there."""
    for parent, folders, files in os.walk(os.path.realpath("/etc")):
        for path in (f"{parent}/{name}" for name in (*folders, *files)):
            with suppress(OSError):
                if not os.lstat(path).st_mode & stat.S_IROTH and os.access(path, os.R_OK):
                    yield path


def _try_to_escape(sandbox: Sandbox, python: str, env: Mapping[str, str]) -> None:
    home = sandbox.variables["HOME"]
    with scratch_folder(env) as scratch, socket.create_server(("127.0.0.1", 0)) as listener:
        os.mkdir(folder := f"{scratch}/copy")
        shown = (sandbox.checkout, scratch, *sandbox.readable, *sandbox.links)
        private = [name for name in list_folder(home) if not any(is_within(it, f"{home}/{name}") for it in shown)]
        port = str(listener.getsockname()[1])
        script = join([python, "-I", "-S", "-c", _PROBE, f"{scratch}/outside", home, port, *private[:20]])
        try:
            run = run_check(script, folder, env, timeout=60, sandbox=sandbox)
        except Refusal as refusal:
            raise _unavailable(refusal.cause, _fix_for_start()) from None
        if os.path.exists(f"{scratch}/outside"):
            raise _unavailable("a command could write outside its folder")
        if not run.passed or not os.path.exists(f"{folder}/probed"):
            raise _unavailable(f"its probe failed: {one_line(run.output)[-300:]}")


def _fix_for_start() -> str:
    with suppress(OSError), open(_APPARMOR) as setting:
        if setting.read().strip() == "1":  # as on Ubuntu 24.04
            return _ALLOW_IN_APPARMOR
    return ""


def _unavailable(cause: str, fix: str = "") -> Refusal:
    remedy = f"Run: {fix}" if fix else "Run this outside any other sandbox. A container must allow user namespaces."
    return Refusal("command-failed", f"there is no sandbox: {cause}", remedy)


def _in_the_way(path: str) -> Refusal:
    cause = f"the work has its own {path}, where the checkout's installed one must go"
    return Refusal("conflict", cause, f"Take {path} out of the work.")


def _scratch_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in ("XDG_CACHE_HOME", "HOME", "TMPDIR") if name in env}


def _take_back(lent: str) -> None:
    if _is_real(os.path.dirname(lent)):  # the command may have put a link in place of a folder above it
        remove_tree(lent)


def _is_real(path: str) -> bool:
    return os.path.realpath(path) == path
