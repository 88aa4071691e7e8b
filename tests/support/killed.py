"""The real command, killed after one of the steps by which it stores a file or a review's facts, or writes with git.

    killed.py N ARGUMENTS...

The steps are counted from the first save of a build. With N of 0 nothing is killed, and their number goes to stderr.
"""

import os
import signal
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../skills/agent-chorus/scripts"))

from agentchorus import git
from agentchorus.cli.main import main
from agentchorus.review.history import History

READS = {"rev-parse", "cat-file", "ls-tree", "for-each-ref", "diff-tree", "var", "merge-base", "rev-list", "log"}
steps = 0


def counted(function):
    def step(*args, **options):
        global steps
        result = function(*args, **options)
        words = [word for word in args if isinstance(word, str)]
        if (steps or any(word.endswith("/build.json") for word in words)) and READS.isdisjoint(words):
            steps += 1
            if steps == int(sys.argv[1]):
                os.kill(os.getpid(), signal.SIGKILL)
        return result

    return step


os.replace, History.extend, git.attempt = map(counted, (os.replace, History.extend, git.attempt))
status = main(sys.argv[2:], os.environ)
print(f"STEPS: {steps}", file=sys.stderr)
sys.exit(status)
