"""Run a script in a process that is forked from one that has imported the package already.

Starting Python and importing take most of a short command's time, and the tests run thousands of commands. A forked
one still has its own pid, pipes, folder, environment and exit status. `fork_server.py` is the other end.
"""

import atexit
import contextlib
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from subprocess import PIPE

from . import fork_server

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


class Forker:
    def __init__(self, scripts):
        """The package lies beside the first of the scripts."""
        self._scripts, self._channel, self._lock = [str(script) for script in scripts], None, threading.Lock()

    def start(self, words, cwd, env, streams):
        """The process, or None if this command needs a Python of its own."""
        if sys.platform != "linux" or words[:2] != [sys.executable, "-S"] or words[2] not in self._scripts:
            return None
        request = marshal.dumps([words[2:], str(cwd), {name: str(value) for name, value in env.items()}])
        if len(request) > fork_server.MAX_REQUEST_BYTES or any(name.startswith(_READ_AT_START) for name in env):
            return None
        with self._lock:
            self._channel = self._channel or self._connect()
        return Forked(self._channel, request, streams)

    def _connect(self):
        channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-S", fork_server.__file__, str(theirs.fileno()), *self._scripts]
            pipes = dict.fromkeys(("stdin", "stdout"), PIPE)
            server = subprocess.Popen(command, env={}, pass_fds=[theirs.fileno()], **pipes)
        atexit.register(server.communicate)
        atexit.register(channel.close)
        return channel


class Forked:
    """As much of `subprocess.Popen` as the tests use. Each of the three streams is an open file or `PIPE`."""

    def __init__(self, channel, request, streams):
        self.returncode = None
        with contextlib.ExitStack() as theirs:
            ends = [_ends(stream, theirs, is_input=not number) for number, stream in enumerate([*streams, PIPE])]
            socket.send_fds(channel, [request], [descriptor for _, descriptor in ends])
        self.stdin, self.stdout, self.stderr, self._reports = (ours for ours, _ in ends)
        self.pid = self._read_report()

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            with self._reports:
                self.returncode = self._read_report()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, stdin, timeout):
        output, deadline = {self.stdout: b"", self.stderr: b""}, time.monotonic() + timeout
        readers, writers, unsent = list(output), [self.stdin], memoryview(stdin)
        os.set_blocking(self.stdin.fileno(), False)
        while readers:
            assert time.monotonic() < deadline, f"the command did not end: {output}"
            readable, writable, _ = select.select(readers, writers, [], 1)
            if writable:
                try:
                    unsent = unsent[os.write(self.stdin.fileno(), unsent) :]
                except BrokenPipeError:
                    unsent = b""
                if not unsent:
                    writers.pop().close()
            for pipe in readable:
                output[pipe] += (chunk := os.read(pipe.fileno(), 1 << 16))
                if not chunk:
                    readers.remove(pipe)
        self.wait(timeout)
        return output.values()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        for pipe in filter(None, (self.stdout, self.stderr, self.stdin)):
            pipe.close()
        self.wait()

    def _read_report(self):
        return int(os.read(self._reports.fileno(), fork_server.REPORT_BYTES))


def _ends(stream, theirs, is_input):
    """Our file, if the stream is a pipe, and the descriptor for the process."""
    if stream != PIPE:
        return None, stream.fileno()
    ours, other = os.pipe()[:: -1 if is_input else 1]
    theirs.callback(os.close, other)
    return open(ours, "wb" if is_input else "rb"), other
