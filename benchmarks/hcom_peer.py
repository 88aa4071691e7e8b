"""hcom, the fastest peer, timed from launching `send` to the waiting `listen` having exited.

hcom checks for updates, so it runs in a network namespace with only loopback. This file is also the program that
runs in there: it does one hand-off for each line on its stdin, and prints the seconds.
"""

from __future__ import annotations

import fcntl
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from measure import SETTLE_SECONDS, Bench, new_network

NAME = "hcom: `send` launched to `listen` exited"


@contextmanager
def hcom_trial(bench: Bench) -> Iterator[dict[str, Callable[[], float]]]:
    """The trial by its name, or nothing where hcom or namespaces are missing."""
    program, isolate = shutil.which("hcom"), new_network()
    if not program or not isolate:
        print("hcom is not compared: that needs `hcom` on PATH, and network namespaces.")
        yield {}
        return
    command = [*isolate, sys.executable, __file__, program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=bench.folder, env=bench.env, **pipes) as inside:

        def trial() -> float:
            print(file=inside.stdin, flush=True)
            return float(inside.stdout.readline())

        yield {NAME: trial}


def serve(hcom: str) -> None:
    set_interface_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sH22x", b"lo", up_and_running))
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    for name in ("sender", "waiter"):
        subprocess.run([hcom, "start", "--as", name], check=True, **quiet)
    for _request in sys.stdin:
        with subprocess.Popen([hcom, "listen", "60", "--name", "waiter"], stderr=subprocess.PIPE, **quiet) as waiter:
            waiter.stderr.readline()
            time.sleep(SETTLE_SECONDS)
            began = time.perf_counter()
            with subprocess.Popen([hcom, "send", "@waiter", "--name", "sender", "--", "A turn."], **quiet):
                waiter.wait()
                seconds = time.perf_counter() - began
        print(seconds, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
