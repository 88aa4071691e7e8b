import signal
import subprocess
from contextlib import ExitStack

import pytest

from agentchorus import process


def test_an_interrupt_just_after_the_fork_leaves_no_child_behind(monkeypatch):
    children = []

    def fork_and_be_interrupted(*command, real=subprocess.Popen, **options):
        children.append(real(*command, **options))
        signal.raise_signal(signal.SIGTERM)
        return children[0]

    monkeypatch.setattr(subprocess, "Popen", fork_and_be_interrupted)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), ExitStack() as cleanup:
            process.start_group(cleanup, ["sleep", "600"])
        assert children[0].returncode == -signal.SIGTERM
    finally:
        signal.signal(signal.SIGTERM, before)
        children[0].kill()
