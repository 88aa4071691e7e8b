"""The rig itself: what the other tests take for granted."""

import pytest

from programs import HARNESSES
from scripted_model import Shell

MAY_RUN_COMMANDS = {"claude": ["--allowedTools=Bash"], "codex": [], "gemini": ["--allowed-tools=run_shell_command"]}


def test_commands_run_without_root_a_network_or_sight_of_other_processes(rig):
    assert rig.execute(["id", "-u"]).out.strip() != "0"
    assert [line.split()[0] for line in rig.execute(["ip", "-brief", "address", "show", "up"]).out.splitlines()] == [
        "lo"
    ]
    assert "namespace_init.py" in rig.execute(["cat", "/proc/1/cmdline"]).out


@pytest.mark.parametrize("harness", HARNESSES)
def test_the_pinned_harness_runs_a_scripted_command_and_prints_the_answer(rig, harness):
    def agent(request):
        assert "What is six times seven?" in request.prompt
        request = yield Shell("expr 6 '*' 7000")
        assert "42000" in request.output
        yield "Forty-two."

    rig.model.play(harness, agent)
    assert "Forty-two." in rig.headless(harness, "What is six times seven?", *MAY_RUN_COMMANDS[harness]).out
    assert HARNESSES[harness][1] in rig.execute([harness, "--version"]).out
