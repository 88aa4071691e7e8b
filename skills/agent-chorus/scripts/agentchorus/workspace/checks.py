"""Run a check: a shell script whose exit status says whether the files in a folder are right."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Protocol

from .. import descendants, git, process
from ..errors import Interruption, Refusal
from ..store.files import list_folder
from ..text import one_line
from ..value import Value

KEPT_OUTPUT_BYTES = 16 << 10
MAX_SCRIPT_BYTES = 100_000  # Linux takes 128 KiB in one argument
ENDED = 137  # the status of a check that passed a bound other than time, as a shell reports SIGKILL
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_KEYWORDS = ("!", "then", "do", "done", "fi", "else", "elif", "esac")
# In a script of which only the punctuation and the keywords are left, and an x for each other word.
_FORGETTING = re.compile(
    r"""(&&\n*!? | !)                                     # `set -e` passes over what follows `!`, or precedes `&&`
        (x | \([^()]*\) | \{[^{}]*\} | (?<!\|)\|(?!\|))+  # a pipeline
        ([;\n]* (\} | esac | (el(se|if)[^f]*)?fi))*       # which may end a group or a branch
        [;\n]+ (x | ! | \( | \{ | done)                   # and then the script goes on""",
    re.VERBOSE,
)
_STARTED = "agent-chorus-started"
_LOOK_SECONDS = 0.1
_COUNT_SECONDS = 2.0
_BLOCK_BYTES = 4096  # what even an empty file is taken to cost


class Bounds(Value):
    """Sizes are in bytes. Memory and disk are also bounded by half of what the machine has."""

    memory: int = 16 << 30
    processes: int = 1024
    output: int = 64 << 20
    disk: int = 16 << 30


class Launch(Value):
    """How to start a shell in a sandbox."""

    prefix: Sequence[str]
    env: Mapping[str, str]
    writable: Sequence[str]  # the folders whose growth counts against the bound


class Enclosure(Protocol):
    @property
    def bounds(self) -> Bounds: ...

    def prepare(self, cleanup: ExitStack, folder: str, env: Mapping[str, str]) -> Launch: ...


class CheckRun(Value):
    status: int
    output: str  # the end of stdout and stderr together
    bound: str = ""  # the bound that ended it, if one did: "time", or a field of `Bounds`

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def timed_out(self) -> bool:
        return self.bound == "time"


def run_check(
    script: str,
    folder: str,
    env: Mapping[str, str],
    *,
    timeout: float | None,
    pipefail: bool = False,
    stop: threading.Event | None = None,
    sandbox: Enclosure | None = None,
) -> CheckRun:
    """Run `script` with `sh` in `folder`. With `pipefail`, as for a gate, a failure anywhere in it counts.

    Any thread may call this. Setting `stop` ends the script and raises `Interruption`, since it has shown nothing.
    For the same reason, a sandbox that does not start is a refusal, and never a failed check.
    """
    text = script.encode(errors="replace")
    if b"\0" in text or len(text) > MAX_SCRIPT_BYTES:
        return CheckRun(process.NOT_STARTED, f"[not run: a script has no NUL, and at most {MAX_SCRIPT_BYTES} bytes]\n")
    shell = gate_shell(script) if pipefail else ["/bin/sh"]
    command = [*shell, "-c", f"exec 2>&1\n{os.fsdecode(text)}"]
    env = {name: value for name, value in env.items() if name not in git.REDIRECTING}
    env["PWD"] = folder
    output, errors, meter = _Tail(), _Tail(), None
    started = time.monotonic()
    with ExitStack() as cleanup:
        if sandbox:
            launch = sandbox.prepare(cleanup, folder, env)
            meter = _Meter(sandbox.bounds, launch.writable)
            command, env = [*launch.prefix, "/bin/sh", "-c", meter.prelude(), "sh", *command], launch.env
        child = process.Child(cleanup, command, cwd=folder, env=env, on_output=output.add, on_errors=errors.add)
        child.send(b"", last=True)
        while (status := child.pump()) is None:
            if stop and stop.is_set():
                raise Interruption("The check was stopped.")
            if timeout and time.monotonic() - started > timeout:
                return CheckRun(process.TIMED_OUT, f"{output}\n[ended by the timeout of {timeout:g} s]\n", "time")
            if meter and (bound := meter.exceeded(child.group, output.total + errors.total)):
                return CheckRun(ENDED, f"{output}\n[ended by the bound on {bound}]\n", bound)
    if sandbox and _STARTED not in str(errors):
        cause = f"the sandbox did not start: {one_line(str(errors)) or f'exit {status}'}"
        raise Refusal("command-failed", cause, "Run `doctor`, which tests it.")
    return CheckRun(status, f"{output}{str(errors).replace(_STARTED, '')}")


def gate_shell(script: str) -> list[str]:
    """A shell in which `make test; make lint` and `make test | tail` fail when `make test` does, or a refusal."""
    if _forgets_a_failure(script):
        cause = "the gate goes on after a command with `&&` or `!`, so no shell would notice that one's failure"
        remedy = "Join all of its commands with `&&`, or put `|| exit 1` after that one. Write a condition with `if`."
        raise Refusal("invalid", cause, remedy)
    for shell in (["/bin/sh"], [shutil.which("bash") or "/bin/bash", "--posix"]):
        if process.capture([*shell, "-c", "set -o pipefail"], timeout=30).returncode == 0:
            return [*shell, "-e", "-o", "pipefail"]
    if _PIPE.search(script):
        cause = "the gate has a pipeline, and this machine's sh would miss a failure in any command but the last"
        raise Refusal("invalid", cause, "Install bash, or write the gate without `|`.")
    return ["/bin/sh", "-e"]


def _forgets_a_failure(script: str) -> bool:
    """As in `make && make test; make lint`, where `set -e` passes over a failure of `make`."""
    script = re.sub(r"""("[^"]*"|'[^']*')|(?<!\S)#.*""", r"\1", script)  # comments, which may hold a lone quote
    script = re.sub(r"\\\n|(?<=[<>])&|&(?=>)", "", script)  # a continued line and `2>&1` end no command
    script = re.sub(r"\$\{[^{}\"']*\}|\$\([^();\n\"']*\)", "x", script)
    words = shlex.shlex(script, posix=False, punctuation_chars=";&|(){}\n")
    words.whitespace, words.whitespace_split, words.commenters = " \t", True, ""
    marks = ""
    try:
        for word in words:
            is_keyword = word in _KEYWORDS and not marks.endswith("x")
            marks += word if is_keyword or set(word) <= set(";&|(){}\n") else "x"
    except ValueError:  # a lone quote, as in a here-document
        return False
    marks = re.sub(r"\(\)\n*\{([^{}]*)\}", r"(\1)", marks)  # a function hands on its status, as a subshell does
    return bool(_FORGETTING.search(marks))


class _Tail:
    def __init__(self) -> None:
        self.total, self._kept = 0, b""

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._kept = (self._kept + chunk)[-KEPT_OUTPUT_BYTES:]

    def __str__(self) -> str:
        return self._kept.decode(errors="replace")


class _Meter:
    """Watches what a check uses. Control groups would be exact, but most users may not make one."""

    def __init__(self, bounds: Bounds, folders: Sequence[str]) -> None:
        self._folders, self._began, self._free = folders, time.time(), _free_bytes(folders[0])
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._bounds = bounds.replace(memory=min(bounds.memory, memory // 2), disk=min(bounds.disk, self._free // 2))
        self._next_look = time.monotonic() + _LOOK_SECONDS
        self._next_count = time.monotonic() + _COUNT_SECONDS

    def prelude(self) -> str:
        """The kernel's own limits, which hold between two looks. Threads count as processes there."""
        tasks = max(8 * self._bounds.processes, 8192)
        limits = (
            "ulimit -c 0",
            f"ulimit -f {self._bounds.disk // 256}",  # twice the bound, in blocks of 512 bytes
            f"ulimit -u {tasks} || ulimit -p {tasks}",  # bash, or dash
            "echo 1000 >/proc/self/oom_score_adj",
        )
        return f'{{ {"; ".join(limits)}; }} 2>/dev/null; printf {_STARTED} >&2; exec "$@" 2>&1'

    def exceeded(self, group: process.Group, output_bytes: int) -> str:
        """The name of a bound that has been passed, if one has."""
        if output_bytes > self._bounds.output:
            return "output"
        if time.monotonic() < self._next_look:
            return ""
        members = group.members()
        if len(members) > self._bounds.processes:
            return "processes"
        if descendants.resident_bytes(members) > self._bounds.memory:
            return "memory"
        if self._has_filled(members):
            return "disk"
        self._next_look = time.monotonic() + _LOOK_SECONDS
        return ""

    def _has_filled(self, members: set[int]) -> bool:
        """Free space is quick to ask for, but other programs change it too. So it only hastens the next count."""
        is_suspect, now = self._free - _free_bytes(self._folders[0]) > self._bounds.disk, time.monotonic()
        if not is_suspect and now < self._next_count:
            return False
        counted, total = set(), 0
        try:
            for file in self._files(members):
                if file.st_ctime >= self._began - 1 and file.st_ino not in counted:
                    counted.add(file.st_ino)
                    total += max(file.st_blocks * 512, _BLOCK_BYTES)
                if total > self._bounds.disk:
                    return True
        except OSError:  # a folder that is unreadable, or too deep, could hide any amount
            return is_suspect
        finally:
            self._next_count = now + max(_COUNT_SECONDS, 20 * (time.monotonic() - now))
        return False

    def _files(self, members: set[int]) -> Iterator[os.stat_result]:
        """Those in its folders, and those that it has deleted but holds open."""
        unvisited = list(self._folders)
        while unvisited:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(unvisited.pop()) as entries:
                for entry in entries:
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        unvisited.append(entry.path)
        for member in members:
            for descriptor in list_folder(f"/proc/{member}/fd"):
                with suppress(OSError):
                    if (file := os.stat(f"/proc/{member}/fd/{descriptor}")).st_nlink == 0:
                        yield file


def _free_bytes(folder: str) -> int:
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize
    return min(free, disk.f_favail * _BLOCK_BYTES) if disk.f_files else free
