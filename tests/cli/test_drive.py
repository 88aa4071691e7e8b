"""Every way in which `drive` stops, with shell scripts as the turn commands."""

import re
import shlex
import signal
from pathlib import Path

import pytest

from support import CLOSE, PACKET, is_running, until


def drive(talk, script, *flags, seat=2, background=False, **options):
    helper = f'chorus() {{ {shlex.join(talk.world.command)} "$@" --id "$AGENT2AGENT_ID"; }}'
    start = talk.spawn if background else talk.run
    return start("drive", "--agent", seat, *flags, "--", "sh", "-c", f"{helper}\n{script}", **options)


def pid_in(path):
    return int(until(lambda: path.exists() and path.read_text().strip()))


SEND = 'chorus send --agent "$AGENT2AGENT_AGENT" --message "from $AGENT2AGENT_MEMBER"'


def test_the_command_gets_its_prompt_folder_and_variables(talk):
    (talk.world.repo / "sub").mkdir()
    script = f"cat > prompt; env > env; echo DECISION: closed; {SEND}"
    done = drive(talk, script, "--max-turns", 1, cwd=talk.world.repo / "sub")
    assert (done.value("DRIVE"), done.value("DECISION")) == ("completed turn 2 (1/1)", "max-turns")
    assert (talk.world.repo / "prompt").read_text(encoding="utf-8").startswith(talk.started.out.splitlines()[-1])
    variables = dict(re.findall(r"^AGENT2AGENT_(\w+)=(.*)", (talk.world.repo / "env").read_text(), re.MULTILINE))
    assert variables == {
        "ID": talk.id,
        "AGENT": "2",
        "MEMBER": "agent2",
        "RELAY_FILE": str(talk.path),
        "ROOT": str(talk.world.repo),
        "HOME": str(talk.world.store),
        "SUBJECT": "Which lock?",
    }


def test_a_peer_that_answers_at_once_is_no_fault(talk):
    done = drive(talk, f"{SEND}; chorus send --agent 1 --message back", "--max-turns", 2, "--json").json
    assert (done["decision"], done["completed"]) == ("max-turns", [2, 4])


def test_it_stops_when_a_peer_closes(talk):
    driver = drive(talk, SEND, background=True).wait_for("DRIVE: completed turn 2 (1/6)")
    assert talk.status()["doorbells"]["agent2"]["live"]
    assert "drive is already active" in drive(talk, "true", code=2).err
    talk.close(1)
    assert driver.finish().value("DECISION") == "closed"


def test_it_times_out_while_waiting(talk):
    assert drive(talk, "false", "--timeout", 0.05, seat=1, code=3).value("DECISION") == "timeout"


def test_a_timeout_ends_the_whole_process_group(talk):
    done = drive(talk, "sleep 600 & echo $! > child; wait", "--timeout", 1.5, code=3)
    assert done.value("DECISION") == "timeout"
    child = talk.world.repo / "child"
    until(lambda: not child.exists() or not is_running(child.read_text().strip()))


def test_a_signal_ends_the_whole_process_group(talk):
    driver = drive(talk, "(trap '' TERM; exec sleep 600) & echo $! > child; wait", background=True)
    child = pid_in(talk.world.repo / "child")
    driver.process.send_signal(signal.SIGTERM)
    assert "DECISION" not in driver.finish(130).out
    until(lambda: not is_running(child))


def test_a_child_left_behind_is_ended(talk):
    drive(talk, f"sleep 600 & echo $! > child; {SEND}", "--max-turns", 1)
    until(lambda: not is_running(pid_in(talk.world.repo / "child")))


@pytest.mark.parametrize(
    ("script", "cause"),
    [("true", "without writing a turn"), ("exit 7", "status 7"), (f"{SEND}; exit 1", "had written turn 2")],
)
def test_an_exit_is_not_taken_for_work(talk, script, cause):
    failed = drive(talk, script, code=2)
    assert cause in failed.err and "DECISION" not in failed.out


def test_a_failure_after_the_close_offers_no_way_to_resume(talk):
    failed = drive(talk, f"chorus close --agent 2 --message {shlex.quote(CLOSE)}; exit 1", code=2)
    assert "had written turn 2" in failed.err and "RESUME" not in failed.err and "still open" not in failed.err


def test_a_missing_command_is_refused(talk):
    assert "cannot run 'no-such-program'" in talk.refused("drive", "--agent", 2, "--", "no-such-program")
    assert "needs a turn command" in talk.refused("drive", "--agent", 2)


@pytest.mark.parametrize("command", ["steer --message mine", "invite"])
def test_a_turn_command_cannot_act_as_the_operator(talk, command):
    assert "is the operator's" in drive(talk, f"chorus {command}", code=2).err
    assert talk.status()["turn"] == 1


def test_posted_output_routes_round_the_ring_by_name_or_closes(world):
    talk = world.start("--agents", 3)
    once = ["--post-output", "--max-turns", 1]
    drive(talk, "cat > prompt; echo Ring.", *once)
    assert f"> {PACKET.splitlines()[1]}" in (world.repo / "prompt").read_text(encoding="utf-8")
    drive(talk, "printf 'Named.\\n\\n**NEXT: agent2**\\n'", *once, seat=3)
    assert drive(talk, f"echo {shlex.quote(CLOSE)}", *once).value("DECISION") == "closed"
    posted = [(turn["body"], turn["next"]) for turn in talk.turns()[1:]]
    assert posted == [("Ring.", "agent3"), ("Named.", "agent2"), (CLOSE, "none")]


@pytest.mark.parametrize(("lead", "kind"), [("Do you agree with this draft?\n", "message"), ("", "close")])
def test_a_consensus_that_is_introduced_and_routed_on_is_a_draft(talk, lead, kind):
    answer = shlex.quote(f"{lead}{CLOSE}\nNEXT: agent1")
    drive(talk, f"echo {answer}", "--post-output", "--max-turns", 1)
    assert talk.turns()[-1]["kind"] == kind


def test_an_answer_that_cannot_be_posted_is_saved(talk):
    failure = drive(talk, "printf 'caf\\351'", "--post-output", code=2).err
    assert Path(re.search(r"saved in (\S+\.md)", failure)[1]).read_bytes() == b"caf\xe9"


def test_endless_output_is_stopped(talk):
    assert "1 MiB" in drive(talk, "yes", "--post-output", code=2).err
