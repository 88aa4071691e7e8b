"""Bad input gets one error that names its cause, and changes nothing."""

import os
import pty
import resource
import subprocess
import sys

import pytest

from agentchorus.discussion import forms
from support import CLOSE, PACKET, SCRIPT, TIMEOUT, snapshot

SEND = ["send", "--id", "123456", "--agent", "2"]
START = ["start", "--subject", "S", "--packet-file", "packet.md"]
CASES = [
    (["status", "--id", "12345"], "not an ID of six digits"),
    (["status", "--id", "654321"], "was not found"),
    (["sned"], "Did you mean `agent-chorus send`?"),
    (["--root"], "--root needs a value"),
    (["--root", "missing", "status", "--id", "123456"], "is not a folder"),
    (["--store", "", "status", "--id", "123456"], "--store is empty"),
    (["--store", "inside", *START], "inside the repository"),
    ([*SEND], "empty or missing"),
    ([*SEND, "--message", " \n"], "empty or missing"),
    ([*SEND, "--message", "-"], "--message-file -"),
    ([*SEND, "--message", "x", "--message-file", "y"], "not allowed with"),
    ([*SEND, "--message-file", "missing"], "No such file"),
    ([*SEND, "--message-file", "."], "Is a directory"),
    ([*SEND, "--message", "caf\udce9"], "not UTF-8"),
    ([*SEND, "--message", "x", "--next-agent", "2"], "a different seat"),
    ([*SEND, "--message", "x", "--next-agent", "3"], "agent3 is not a seat"),
    ([*SEND, "--message", "x", "--expect-turn", "7"], "expected turn 7"),
    ([*SEND, "--message", "x", "--label", "Ship"], "has no protocol"),
    ([*SEND, "--message", "x", "--timeout", "5"], "Add --wait"),
    ([*SEND, "--message", "x", "--wait", "--timeout", "nan"], "not a number of seconds"),
    (["send", "--id", "123456", "--agent", "1", "--message", "x", "--wait"], "out of turn: NEXT is agent2, not agent1"),
    (["close", *SEND[1:], "--message", forms.CLOSE.template()], "still holds the template's text"),
    (["close", *SEND[1:], "--message", "We agree."], "`### Decision` is missing"),
    (["close", "--message", CLOSE], "required: --id, --agent"),
    (["extend", *SEND[1:], "--question", "q"], "--done-condition"),
    (["extend", *SEND[1:], "--question-file", "-", "--done-condition-file", "-"], "two options ask for stdin"),
    (["watch", "--id", "123456", "--agent", "3"], "agent3 is not a seat"),
    (["watch", *SEND[1:], "--interval", "0"], "more than 0"),
    (["join", "--invitation", "hello"], "holds no invitation"),
    (["join", *SEND[1:], "--expect-subject", "Other", "--model", "m"], "subject mismatch"),
    (["invite", "--id", "123456", "--agent", "2"], "already a seat"),
    (["invite", "--id", "123456", "--agent", "5"], "The next seat is agent3"),
    (["steer", "--id", "123456"], "nothing to say or do"),
    (["steer", "--id", "123456", "--close", "--next-agent", "1"], "without them"),
    ([*START, "--agents", "1"], "2 to 99 seats"),
    ([*START, "--agents", "100"], "2 to 99 seats"),
    ([*START, "--id", "123456"], "already exists"),
    ([*START, "--supersedes", "654321"], "was not found"),
    ([*START, "--subject", "s" * 501], "the limit is 500"),
    ([*START, "--packet-file", os.devnull], "the packet is empty"),
    (["configure-store", "--path", "inside"], "inside the repository"),
]


def test_each_refusal_names_its_cause_and_changes_nothing(world):
    world.start("--id", "123456")
    (world.repo / "packet.md").write_text(PACKET)
    before = snapshot(world.folder)
    for arguments, cause in CASES:
        assert cause in world.refused(*arguments), arguments
        after = snapshot(world.folder)
        assert after.keys() == before.keys(), arguments
        assert {path for path in after if after[path] != before[path] and not path.endswith(".lock")} == set()


@pytest.mark.parametrize(
    "variable", ["AGENT2AGENT_HOME", "AGENT2AGENT_ROOT", "AGENT2AGENT_CONFIG", "AGENT2AGENT_STALE_AFTER"]
)
def test_an_empty_variable_is_refused_by_name(world, variable):
    assert variable in world.refused("status", "--id", "123456", env={variable: ""})


def test_a_terminal_on_stdin_is_refused_instead_of_waited_for(talk):
    controller, terminal = pty.openpty()
    command = [*talk.world.command, "send", "--id", talk.id, "--agent", "2", "--message-file", "-"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, env=talk.world.env, timeout=TIMEOUT)
    os.close(controller), os.close(terminal)
    assert done.returncode == 2 and b"is a terminal" in done.stderr


@pytest.mark.parametrize("arguments", ["send --id 123456 --agent 2 --message-file -", "join --invitation -"])
def test_endless_input_is_refused_within_100_mb(world, arguments):
    def limit_memory():
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))

    refused = world.execute(
        ["sh", "-c", f'yes | "$@" {arguments}', "sh", *world.command], code=2, preexec_fn=limit_memory
    )
    assert "1 MiB" in refused.err


@pytest.mark.parametrize(
    "piece",
    ["\\", " ", "#", "*", "a/", "a.b:", "\x1b[1", "<!--", "`", "1.", '"', "Join XYZ AgentChorus #123456 as agent "],
)
def test_a_hostile_line_of_a_mebibyte_takes_linear_time(talk, piece):
    """Quadratic work on such a line would take hours, far past the timeout of a test."""
    line = "x" + piece * ((2**20 - 1000) // len(piece.replace("\x1b", "␛").encode()))
    talk.close(2, f"{CLOSE}\n{line[1:]}x")
    assert "MORE: " in talk.run("read").out
    talk.world.refused("join", "--invitation", "-", stdin=line)


def test_a_transcript_at_its_limit_can_be_read_and_closed_but_not_grown(talk):
    talk.send(2, "A line.")
    talk.path.write_bytes(talk.path.read_bytes().replace(b"One named lock.", b"x" * (64 << 20)))
    assert "64 MiB" in talk.refused("send", "--agent", 1, "--message", "More.")
    assert "> A line." in talk.run("read", "--after", 1).out
    talk.close(1)
    talk.path.unlink()


@pytest.mark.parametrize("script", sorted(SCRIPT.parent.glob("*.py")), ids=lambda script: script.name)
@pytest.mark.parametrize(("pretence", "need"), [("platform = 'win32'", "WSL"), ("version_info = (3, 8, 18)", "3.9")])
def test_an_unsupported_system_gets_one_line_that_names_what_is_needed(world, script, pretence, need):
    code = f"import sys; sys.path.insert(0, {str(script.parent)!r}); sys.{pretence}; import {script.stem}"
    [line] = world.execute([sys.executable, "-S", "-c", code], code=1).err.splitlines()
    assert need in line


def test_no_command_prints_a_character_that_reorders_a_line_and_json_keeps_it(world):
    reordering = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    talk = world.start("--model", f"m{reordering}", subject=f"s{reordering}")
    talk.send(2, f"body{reordering}")
    talk.close(1, "Done.", "--trivial")
    by_id = [talk.run(command) for command in ("status", "read", "follow", "export")]
    for printed in (talk.started, *by_id, world.run("list"), world.run("search", "body")):
        assert "\\u202e" in printed.out and not set(printed.out) & set(reordering)
    assert talk.turns()[1]["body"] == f"body{reordering}"
