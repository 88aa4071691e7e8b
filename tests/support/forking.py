"""Run the command line in a process that is forked from one that has imported the package already.

Starting Python and importing take most of a short command's time, and the tests run thousands of commands. A forked
one still has its own pid, pipes, folder, environment and exit status.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time

_MAX_REQUEST_BYTES = 1 << 16
_MAX_INPUT_BYTES = 4096  # a pipe takes this much with no reader
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


class Forker:
    def __init__(self, script):
        self._script, self._channel, self._lock = str(script), None, threading.Lock()

    def run(self, words, stdin, cwd, env, timeout):
        """The exit code, stdout and stderr. None if this command needs a Python of its own."""
        request = json.dumps([words, str(cwd), {name: str(value) for name, value in env.items()}]).encode()
        if sys.platform != "linux" or len(request) > _MAX_REQUEST_BYTES or len(stdin) > _MAX_INPUT_BYTES:
            return None
        if any(name.startswith(_READ_AT_START) for name in env) or not self._lock.acquire(blocking=False):
            return None
        try:
            return self._run(request, stdin, timeout)
        finally:
            self._lock.release()

    def _run(self, request, stdin, timeout):
        channel = self._channel or self._start()
        (source, feed), (out, out_end), (err, err_end) = os.pipe(), os.pipe(), os.pipe()
        os.write(feed, stdin)
        os.close(feed)
        socket.send_fds(channel, [request], [source, out_end, err_end])
        for descriptor in (source, out_end, err_end):
            os.close(descriptor)
        pid = int(channel.recv(32))
        try:
            output = _read_to_the_end([out, err], timeout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        finally:
            os.close(out)
            os.close(err)
            code = int(channel.recv(32))
        return code, *output

    def _start(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-S", __file__, self._script, str(theirs.fileno())]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            server = subprocess.Popen(command, env={}, pass_fds=[theirs.fileno()], **pipes)
        atexit.register(server.communicate)
        atexit.register(self._channel.close)
        return self._channel


def _read_to_the_end(descriptors, timeout):
    output, deadline = dict.fromkeys(descriptors, b""), time.monotonic() + timeout
    with selectors.DefaultSelector() as selector:
        for descriptor in descriptors:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            assert time.monotonic() < deadline, f"the command did not end: {output}"
            for ready, _ in selector.select(1):
                chunk = os.read(ready.fd, 1 << 20)
                output[ready.fd] += chunk
                if not chunk:
                    selector.unregister(ready.fd)
    return output.values()


def serve(channel):
    """Fork for each request. It returns in each child, with the command's words."""
    while True:
        request, streams, _, _ = socket.recv_fds(channel, _MAX_REQUEST_BYTES, 3)
        if not request:
            sys.exit()
        pid = os.fork()
        for number, descriptor in enumerate(streams):
            if not pid:
                os.dup2(descriptor, number)
            os.close(descriptor)
        if not pid:
            channel.close()
            words, cwd, env = json.loads(request)
            os.chdir(cwd)
            os.environ.update(env)
            return words
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    script = sys.argv[1]
    sys.path[0] = os.path.dirname(script)
    for module in pkgutil.walk_packages([f"{sys.path[0]}/agentchorus"], "agentchorus."):
        with contextlib.suppress(Exception):  # the commands that need a broken module will report it
            importlib.import_module(module.name)
    gc.freeze()  # or each child's collector would copy every page
    sys.argv = [script, *serve(socket.socket(fileno=int(sys.argv[2])))]
    sys.modules["agentchorus.cli.main"].run()
