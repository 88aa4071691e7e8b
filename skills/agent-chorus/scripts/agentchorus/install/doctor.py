"""What `doctor` checks. No check changes anything, and each fault comes with one command that fixes it.

To add a check, write a function from a `Setup` to findings, and name it in `CHECKS`.
"""

from __future__ import annotations

import errno
import os
import platform
import shlex
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count as numbers

from .. import git
from ..discussion.header import Damage
from ..discussion.signatures import contradiction, misrouting
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..relay.context import context_for
from ..relay.listing import Unreadable, gather, locations
from ..relay.results import status_of
from ..store.catalog import Location
from ..store.places import (
    DEFAULT_STORE_NAME,
    SCRIPT,
    Places,
    absolute,
    default_store,
    find_work_tree,
    is_within,
    resolve,
)
from ..team import health as team_health
from ..team.place import locate
from ..text import count
from ..value import Value
from . import health
from .health import Finding
from .layouts import found_harnesses, lasting_python

_INSTALLERS = {
    "xcode-select": "xcode-select --install",
    "apt-get": "sudo apt-get install {}",
    "dnf": "sudo dnf install {}",
    "pacman": "sudo pacman -S {}",
    "apk": "sudo apk add {}",
    "zypper": "sudo zypper install {}",
}
_TRIAL_BYTES = 1 << 16  # about the size of a transcript, which every turn writes anew
_VARIABLES = ("AGENT2AGENT_ROOT", "AGENT2AGENT_HOME", "AGENT2AGENT_CONFIG", "AGENT2AGENT_STALE_AFTER")


class Setup(Value):
    env: Mapping[str, str]
    cwd: str
    places: Places | None  # None if the settings lead nowhere
    refusal: Refusal | None = None  # why they do not


Check = Callable[[Setup], Iterable[Finding]]


def examine(env: Mapping[str, str], cwd: str, root: str | None, store: str | None, *more: Check) -> list[Finding]:
    """`more` are the checks of packages that this one may not import."""
    try:
        setup = Setup(env, cwd, context_for(resolve(env, cwd, root, store), env).places)
    except Refusal as refusal:
        if root is not None or store is not None:  # as likely a slip in this command as a fault of the set-up
            raise
        setup = Setup(env, cwd, None, refusal)
    return [finding for check in (*CHECKS, *more) for finding in check(setup)]


def _python(setup: Setup) -> Iterator[Finding]:
    yield Finding("python", True, f"{platform.python_version()} at {sys.executable}")


def _skill_python(setup: Setup) -> Iterator[Finding]:
    """The skills have an agent run `python3`, which is not the Python that pipx or uv chose for this program."""
    if not found_harnesses(setup.env):
        return
    # An agent's login shell has the system's folders, even if this PATH lacks them.
    python = shutil.which("python3", path=os.pathsep.join([setup.env.get("PATH", ""), os.defpath]))
    with suppress(OSError, subprocess.SubprocessError):
        trial = [python or "python3", "-ISBc", "import sys; sys.exit(sys.version_info < (3, 9))"]
        subprocess.run(trial, env=setup.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
        return
    problem = f"{python} is not a working Python 3.9 or later" if python else "there is none on PATH"
    fix = f'export PATH={shlex.quote(os.path.dirname(lasting_python()))}:"$PATH"'
    yield Finding("python3", False, f"agents run `python3`, and {problem}; put the fix in your shell's profile", fix)


def _git(setup: Setup) -> Iterator[Finding]:
    try:
        yield Finding("git", True, git.require_version())
    except Refusal as refusal:
        yield Finding("git", False, refusal.cause, _install_command("git", setup))


def _store_place(setup: Setup) -> Iterator[Finding]:
    if setup.places:
        store = setup.places.store
        yield Finding("store", True, store if os.path.isdir(store) else f"{store}, which the first `start` will create")
        return
    named = [name for name in _VARIABLES if name in setup.env and name in str(setup.refusal)]
    tree = find_work_tree(setup.cwd)
    fix = f"unset {named[0]}" if named else _move_store(setup, default_store(tree.checkout if tree else setup.cwd))
    yield Finding("store", False, setup.refusal.cause if setup.refusal else "", fix)


def _store_privacy(setup: Setup) -> Iterator[Finding]:
    if not setup.places or not os.path.isdir(store := setup.places.store):
        return
    mode = stat.S_IMODE(os.stat(store).st_mode)
    if mode & 0o077:
        detail = f"mode {mode:o} lets other users into {store}"
        yield Finding("store permissions", False, detail, shlex.join(["chmod", "go-rwx", store]))
    else:
        yield Finding("store permissions", True, f"mode {mode:o}: its owner alone")


def _store_writing(setup: Setup) -> Iterator[Finding]:
    if not setup.places:
        return
    top = store = setup.places.store
    while not os.path.exists(top):
        top = os.path.dirname(top)
    inside = filter(os.path.exists, (f"{store}/runtime", f"{store}/repositories"))
    for folder in (top, *inside):
        if obstacle := _obstacle_to_writing(folder):
            break
    else:
        yield Finding("store writable", True, "yes, from here")
        return
    status, detail = os.stat(folder), f"cannot write to {folder}: {os.strerror(obstacle)}"
    is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    if obstacle in (errno.ENOSPC, errno.EDQUOT):
        detail, fix = f"{detail}; free some space on the disk that the fix shows", shlex.join(["df", "-h", folder])
    elif is_own and status.st_mode & 0o700 == 0o700:  # the permissions allow it, so something else does not
        detail, fix = f"{detail}; if this is a sandbox, run the fix outside it", own_command("install")
    elif is_own and is_within(folder, store):
        fix = shlex.join(["chmod", "u+rwx", folder])
    elif folder != top and os.path.isdir(folder):  # as a command that was run with sudo leaves it
        fix = shlex.join(["sudo", "chown", "-R", str(os.geteuid()), folder])
    else:
        fix = _move_store(setup, absolute(f"~/{DEFAULT_STORE_NAME}", setup.env, setup.cwd))
    yield Finding("store writable", False, detail, fix)


def _harnesses(setup: Setup) -> Iterable[Finding]:
    tree = find_work_tree(setup.cwd)
    return list(health.faults(setup.env, tree.top if tree else setup.cwd)) or [
        Finding("harnesses", True, "none found, so none to check")
    ]


def _transcripts(setup: Setup) -> Iterator[Finding]:
    if not setup.places:
        return
    context = context_for(setup.places, setup.env)

    def review(location: Location, transcript: Transcript) -> Finding | None:
        header, route = transcript.header, misrouting(transcript)
        if fault := contradiction(transcript) or (header.protocol and route):
            raise Damage(fault, location.path)
        status_of(context, location, transcript)  # which replays a declared protocol
        if not route:
            return None
        where = ("--root", context.places.root, "--store", location.store)
        fix = own_command(*where, "steer", "--id", header.id, "--next-agent", header.next)
        return Finding(
            f"transcript #{header.id}", False, f"{location.path}: {route}; the fix gives {header.next} the turn", fix
        )

    findings, unreadable = gather(setup.places, True, review)
    faults = [*filter(None, findings), *map(_unreadable, unreadable), *_namesakes(setup.places)]
    yield from faults or [
        Finding("transcripts", True, f"{count(len(findings), 'discussion')} read; headers and turns agree")
    ]


def _namesakes(places: Places) -> Iterator[Finding]:
    """A store's second discussion with one ID, which makes that ID ambiguous."""
    first: dict[tuple[str, str], str] = {}
    for location in locations(places, True):
        if (other := first.setdefault((location.store, location.id), location.path)) != location.path:
            detail = f"{location.path} has the same ID as {other}; the fix sets the former aside, whole"
            yield Finding(f"transcript #{location.id}", False, detail, _setting_aside(location.path, "duplicate"))


def _team(setup: Setup) -> Iterator[Finding]:
    places = setup.places
    if not places or not places.repository:
        return
    team = locate(setup.env, setup.cwd, places.root, places.store)
    if not os.path.isdir(team.folder):
        return
    faults = team_health.faults(team)
    for fault in faults:
        name, *words = shlex.split(fault.command)
        fix = fault.command
        if name == "agent-chorus":  # as the operator, who is known by the folder
            store = ("--store", places.store) if places.store_is_pinned else ()
            fix = f"(cd {shlex.quote(team.checkout)} && {own_command(*store, *words)})"
        yield Finding("team", False, fault.cause, fix)
    if not faults:
        yield Finding("team", True, "its database and its lanes are sound")


CHECKS: tuple[Check, ...] = (
    _python,
    _skill_python,
    _git,
    _store_place,
    _store_privacy,
    _store_writing,
    _harnesses,
    _transcripts,
    _team,
)


def _obstacle_to_writing(folder: str) -> int | None:
    """An error number. A file without a name is a real write, which a sandbox sees, and leaves not even a new mtime."""
    if (nameless := getattr(os, "O_TMPFILE", None)) is not None:
        try:
            with open(os.open(folder, nameless | os.O_WRONLY, 0o600), "wb") as file:
                file.write(bytes(_TRIAL_BYTES))
            return None
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):  # not on this file system
                return error.errno
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        return errno.EACCES
    disk = shutil.disk_usage(folder)
    return errno.ENOSPC if disk.total and disk.free < _TRIAL_BYTES else None


def _unreadable(item: Unreadable) -> Finding:
    subject = f"transcript #{item.id}" if item.id else "transcripts"
    if os.path.exists(item.path) and (item.id is None or not os.access(item.path, os.R_OK)):
        return Finding(subject, False, item.cause, shlex.join(["chmod", "u+rw" if item.id else "u+rwx", item.path]))
    # Which part of a damaged file is the true one is for a person to say.
    detail = f"{item.cause}; unless you restore or correct it, the fix sets it aside, whole"
    return Finding(subject, False, detail, _setting_aside(item.path, "damaged"))


def _setting_aside(path: str, ending: str) -> str:
    names = (f"{path}.{ending}{number or ''}" for number in numbers())
    return shlex.join(["mv", path, next(name for name in names if not os.path.lexists(name))])


def _move_store(setup: Setup, folder: str) -> str:
    if "AGENT2AGENT_HOME" in setup.env:
        return "unset AGENT2AGENT_HOME"
    return own_command("configure-store", "--path", folder)


def _install_command(package: str, setup: Setup) -> str:
    present = (command for tool, command in _INSTALLERS.items() if shutil.which(tool, path=setup.env.get("PATH")))
    return next(present, _INSTALLERS["xcode-select" if sys.platform == "darwin" else "apt-get"]).format(package)


def own_command(*words: str) -> str:
    return shlex.join([sys.executable, SCRIPT, *words])
