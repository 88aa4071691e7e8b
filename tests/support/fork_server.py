"""The process that commands are forked from: `fork_server.py SOCKET SCRIPT...`.

A request is a command's words, folder and environment, with four descriptors: its three streams, and a pipe for two
reports, which are its pid and then its exit status.
"""

import contextlib
import gc
import importlib
import marshal
import os
import pkgutil
import select
import signal
import socket
import sys

MAX_REQUEST_BYTES = 1 << 16
REPORT_BYTES = 12


def load_package(folder):
    sys.path[0] = folder
    for module in pkgutil.walk_packages([f"{folder}/agentchorus"], "agentchorus."):
        with contextlib.suppress(Exception):  # the commands that need a broken module will report it
            importlib.import_module(module.name)


def report(pipe, number):
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, b"%*d" % (REPORT_BYTES, number))
    os.close(pipe)


def reap(pipes):
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            report(pipes.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))


def serve(channel):
    """Fork for each request. It returns in each child, with the command's words."""
    pipes = {}
    wakeups, waker = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if wakeups in select.select([channel, wakeups], [], [])[0]:
            os.read(wakeups, 4096)
            reap(pipes)
            continue
        request, descriptors, _, _ = socket.recv_fds(channel, MAX_REQUEST_BYTES, 4)
        if not request:
            os._exit(0)
        *streams, pipe = descriptors
        if not (pid := os.fork()):
            break
        pipes[pid] = pipe
        for descriptor in streams:
            os.close(descriptor)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in (channel.detach(), wakeups, waker, *streams, *pipes.values()):
        os.close(descriptor)
    words, cwd, env = marshal.loads(request)
    os.chdir(cwd)
    os.environ.update(env)
    report(pipe, os.getpid())  # only now, as Python forgets a signal that arrives during the fork
    return words


def main(descriptor, *scripts):
    gc.disable()
    load_package(os.path.dirname(scripts[0]))
    compiled = {}
    for script in scripts:
        with open(script, "rb") as file:
            compiled[script] = compile(file.read(), script, "exec")
    gc.freeze()  # or each child's collector would copy every page
    gc.enable()
    sys.argv = serve(socket.socket(fileno=int(descriptor)))
    exec(compiled[sys.argv[0]], {"__name__": "__main__", "__file__": sys.argv[0]})


if __name__ == "__main__":
    main(*sys.argv[1:])
