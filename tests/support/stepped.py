"""The real command, with a fault at one of its steps.

    stepped.py TALLY N FAULT ARGUMENTS...

A step is a call that starts a program, opens the database, or adds, renames or removes a file. Each adds a byte to the
file TALLY. The Nth gets FAULT: `ENOSPC`, or the name of a signal.
"""

import errno
import itertools
import os
import signal
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../skills/agent-chorus/scripts"))

from agentchorus.cli.main import run

STEPS = {"subprocess.Popen", "sqlite3.connect", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink"}


def install(tally, target, fault):
    counter, counts = os.open(tally, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), itertools.count(1)

    def audit(event, _arguments):
        if event in STEPS and os.write(counter, b".") and next(counts) == target:
            if fault == "ENOSPC":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.kill(os.getpid(), getattr(signal, fault))

    sys.dont_write_bytecode = True  # which would be steps too
    sys.addaudithook(audit)


if __name__ == "__main__":
    install(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    del sys.argv[1:4]
    run()
