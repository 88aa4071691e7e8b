"""A scratch world for tests: its own home, repository and store, and the real script run as a real process."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from .forking import Forker

PROJECT = Path(__file__).resolve().parents[2]
SKILL = PROJECT / "skills" / "agent-chorus"
SCRIPT = SKILL / "scripts" / "agent_chorus.py"
TIMEOUT = 60  # only a failing test waits this long
COMMAND = [sys.executable, "-S", str(SCRIPT)]  # -S: nothing but the standard library
PIPES = [subprocess.PIPE] * 3
_EMPTY_REPOSITORY = {".git": {"objects": {}, "refs": {}, "HEAD": b"ref: refs/heads/main\n"}}
_INJECTORS = [Path(__file__).with_name(name) for name in ("faulty.py", "stepped.py", "killed.py")]
_histories = {}

PACKET = """\
## Goal
Choose a lock for the cache.

## Scope
The cache only.

## Context and current state
Two writers race today.

## Evidence and artifacts
See README.md:1.

## Constraints and safety boundaries
Change no files.

## Questions for participants
Which lock?

## Requested outcome / done condition
One named lock."""

CLOSE = """\
## Final Consensus & Recommendation

### Decision
Use flock.

### Key Invariants & Rationale
The kernel releases it.

### Recorded Dissent / Falsifiers
- agent2 preferred a lock folder, and withdrew that.
- Nobody checked NFS.

### Recommended Next Actions
1. Write it."""


def until(condition, what="the condition"):
    """Wait until `condition()` is true, and give its value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def heed_signals():
    """Under `nohup` or `&` these signals are ignored, and the commands that tests interrupt would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


def snapshot(folder):
    """Every name under a folder, with each file's bytes, to show that a command changed nothing."""
    # Apple's Python keeps its byte-code under ~/Library.
    paths = (path for path in Path(folder).rglob("*") if "Library" not in path.relative_to(folder).parts)
    return {str(path): path.read_bytes() if path.is_file() else None for path in paths}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _contents(folder):
    """By name: a file's bytes, or a folder's own contents."""
    return {path.name: _contents(path) if path.is_dir() else path.read_bytes() for path in folder.iterdir()}


def _fill(folder, contents):
    for name, content in contents.items():
        path = f"{folder}/{name}"
        if isinstance(content, bytes):
            with open(path, "wb", buffering=0) as file:
                file.write(content)
            continue
        with suppress(FileExistsError):
            os.mkdir(path)
        _fill(path, content)


def is_running(pid):
    if os.path.isdir("/proc/self"):  # small Linux images have no ps
        try:
            state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].strip()
        except OSError:
            return False
    else:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def unshared(*namespaces):
    """The words that run a command in new namespaces, as a sandbox would."""
    command = ["unshare", "--map-root-user", *namespaces]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no namespaces")
    return command


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out.decode(errors="replace"), err.decode(errors="replace")
        assert "Traceback" not in self.err, self.err

    @property
    def json(self):
        return json.loads(self.out)

    def value(self, key):
        """What follows `KEY: ` on the one line that starts with it."""
        [found] = self.values(key)
        return found

    def values(self, key):
        return [line[len(key) + 2 :] for line in self.out.splitlines() if line.startswith(f"{key}: ")]

    def expect(self, code):
        assert code is None or self.code == code, f"exit {self.code}, not {code}\n{self.out[-2000:]}\n{self.err}"
        return self


class Running:
    """A process in the background. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, world, command, logs, **options):
        self._out, self._err = logs.with_suffix(".out"), logs.with_suffix(".err")
        with open(os.devnull) as nothing, self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = world.popen(command, [nothing, out, err], **options)

    @property
    def out(self):
        return self._out.read_text(encoding="utf-8", errors="replace")

    @property
    def err(self):
        return self._err.read_text(encoding="utf-8", errors="replace")

    def wait_for(self, text):
        until(lambda: text in self.out or self.process.poll() is not None, repr(text))
        assert text in self.out, f"it ended without {text!r}\n{self.out}\n{self.err}"
        return self

    def finish(self, code=0):
        until(lambda: self.process.poll() is not None, "the process to end")
        return Outcome(self.process.returncode, self._out.read_bytes(), self._err.read_bytes()).expect(code)

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


class World:
    # None under --no-fork, and for a test that needs a command to do its own imports.
    forker = Forker([*SCRIPT.parent.glob("*.py"), *_INJECTORS])

    def __init__(self, folder):
        self.folder = Path(os.path.realpath(folder))
        self.home, self.repo = self.folder / "home", self.folder / "project"
        self.store = self.folder / "Agent2Agent-Transcripts"
        self.home.mkdir()
        self.repo.mkdir()
        _fill(self.repo, _EMPTY_REPOSITORY)
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "TMPDIR": str(self.folder),
            "GIT_CONFIG_SYSTEM": str(Path(__file__).with_name("gitconfig")),
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.invalid",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.invalid",
        }
        if sys.pycache_prefix:  # or each scratch home would have the standard library compiled anew
            self.env["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix
        self.command = list(COMMAND)
        self._running = []

    def popen(self, command, streams=PIPES, *, cwd=None, env=None, **options):
        words, cwd, env = [str(word) for word in command], cwd or self.repo, {**self.env, **(env or {})}
        if self.forker and not options and (forked := self.forker.start(words, cwd, env, streams)):
            return forked
        stdin, stdout, stderr = streams
        return subprocess.Popen(words, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd, env=env, **options)

    def execute(self, command, *, code=0, stdin=b"", **options):
        with self.popen(command, **options) as process:
            try:
                output = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, TIMEOUT)
            finally:
                process.kill()
        return Outcome(process.returncode, *output).expect(code)

    def run(self, *args, **options):
        """Run the real script. It must exit with `code` (0 unless given; None for any) and print no traceback."""
        return self.execute([*self.command, *args], **options)

    def refused(self, *args, **options):
        """Run a command that must be refused with a cause and a next step, and give its stderr."""
        outcome = self.run(*args, code=2, **options)
        assert outcome.err.startswith("agent-chorus: ") and outcome.err.count("\n") >= 2, outcome.err
        return outcome.err

    def spawn(self, *args, command=None, **options):
        logs = self.folder / f"background-{len(self._running)}"
        self._running.append(Running(self, [*(command or self.command), *args], logs, **options))
        return self._running[-1]

    def git(self, *args, cwd=None):
        return self.execute(["git", *args], cwd=cwd).out.strip()

    def commit(self, files=None, cwd=None):
        for name, content in (files or {"README.md": "A project.\n"}).items():
            path = Path(cwd or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-qm", "Change files", cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def begin_history(self, files, **branches):
        """Commit `files`, and then start each branch with a commit of its own files.

        Hundreds of tests begin alike, so a repository that is still untouched gets a copy of the first one's.
        """
        settings = {name: value for name, value in self.env.items() if name.startswith(("GIT_", "XDG_"))}
        key = repr((files, branches, settings))
        is_empty = os.listdir(self.repo) == [".git"] and not os.listdir(self.env["HOME"])
        is_untouched = is_empty and _contents(self.repo) == _EMPTY_REPOSITORY
        if is_untouched and key in _histories:
            _fill(self.repo, _histories[key])
            self.git("update-index", "--refresh")  # the index knows the first one's inodes and times
            return
        self.commit(files)
        for branch, changes in branches.items():
            self.git("checkout", "-qb", branch)
            self.commit(changes)
        if is_untouched:
            _histories[key] = _contents(self.repo)

    def start(self, *args, subject="Which lock?", packet=PACKET, **options):
        started = self.run("start", "--subject", subject, "--packet-file", "-", *args, stdin=packet, **options)
        return Discussion(self, re.search(r"#(\d{6})", started.out)[1], Path(started.value("Relay file")), started)

    def close(self):
        for running in self._running:
            running.stop()


class Discussion:
    def __init__(self, world, discussion_id, path, started=None):
        self.world, self.id, self.path, self.started = world, discussion_id, path, started
        self.runtime = path.parent / "runtime"

    def run(self, command, *args, **options):
        return self.world.run(command, "--id", self.id, *args, **options)

    def refused(self, command, *args, **options):
        return self.world.refused(command, "--id", self.id, *args, **options)

    def spawn(self, name, *args, **options):
        return self.world.spawn(name, "--id", self.id, *args, **options)

    def send(self, seat, message="A turn.", *args, **options):
        return self.run("send", "--agent", seat, "--message-file", "-", *args, stdin=message, **options)

    def close(self, seat, message=CLOSE, *args, **options):
        return self.run("close", "--agent", seat, "--message-file", "-", *args, stdin=message, **options)

    def watch(self, seat, *args, **options):
        """A watcher that is already armed."""
        return self.spawn("watch", "--agent", seat, *args, **options).wait_for("STATE: ")

    def status(self):
        return self.run("status", "--json").json

    def turns(self):
        return self.run("read", "--json").json["turns"]
