"""The real command, with a fault at one call to the operating system.

    faulty.py FUNCTION N FAULT ARGUMENTS...

The calls are counted while FUNCTION runs. The Nth gets FAULT: `kill`, or the name of an errno. With N of 0, nothing
fails and the calls are listed on stderr.
"""

import errno
import io
import os
import signal
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../skills/agent-chorus/scripts"))

from agentchorus.cli.main import run

NO_SYSTEM_CALL = {"fspath", "getpid", "urandom", "fileno", "strerror", "_path_normpath", "_path_splitroot_ex"}


def is_system_call(function):
    is_file_method = isinstance(getattr(function, "__self__", None), io.IOBase)
    in_module = function.__module__ in ("posix", "fcntl", "io", "_io")
    return (is_file_method or in_module) and function.__name__ not in NO_SYSTEM_CALL


def install(scope, target, fault):
    depth = importing = calls = 0

    def observe(frame, event, function):
        nonlocal depth, importing, calls
        step = {"call": 1, "return": -1}.get(event, 0)
        depth += step * (frame.f_code.co_name == scope and "agentchorus" in frame.f_code.co_filename)
        importing += step * (frame.f_code.co_name == "_find_and_load")
        if event != "c_call" or not depth or importing or not is_system_call(function):
            return
        calls += 1
        if not target:
            os.write(2, f"{function.__name__}\n".encode())
        elif calls == target and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif calls == target:
            raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))

    sys.setprofile(observe)


if __name__ == "__main__":
    install(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    del sys.argv[1:4]
    run()
