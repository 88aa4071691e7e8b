"""`convene`, with stand-ins in the seats."""

import argparse
import re
import signal

import pytest

from agentchorus.cli.oneline import limits_of
from agentchorus.cli.running import declare_convene, declare_drive
from agentchorus.discussion.steering import append_round
from agentchorus.discussion.transcript import parse
from agentchorus.errors import Refusal
from support import CLOSE, Discussion, is_running, snapshot, until

TWO = ("--seat", "cmd:seat", "--seat", "cmd:seat")
NEVER = {"after": ["never"]}


def discussion_in(world):
    [path] = until(lambda: list(world.store.glob("repositories/*/*/*/conversation.md")))
    return Discussion(world, path.parent.name[:6], path)


def resume(world, text, **options):
    return world.execute(["/bin/sh", "-c", re.search(r"(?m)^RESUME: (.*)", text)[1]], cwd="/", **options)


def test_every_seat_is_driven_to_a_close_and_turns_show_as_they_land(world, seats, convene):
    seats.script(agent2=["flock.\nDECISION: closed", CLOSE], agent3=[{"say": "Why?", "after": ["go"]}], agent1=["So."])
    running = world.spawn(*convene, "--seat", "claude", "--seat", "codex:gpt-9", "--seat", "cmd:seat 'a b' $HOME ;")
    running.wait_for("> flock.\n")
    assert all(bell["live"] for bell in discussion_in(world).status()["doorbells"].values())
    assert "drive is already active" in discussion_in(world).refused("drive", "--agent", 1, "--", "true")
    seats.release()
    ended = running.finish()
    assert re.findall(r"(?m)^Turn \d — (\w+)", ended.out) == ["agent2", "agent3", "agent1", "agent2"]
    assert "> ### Decision\n> Use flock." in ended.out and ended.values("DECISION") == ["closed"]
    assert seats.calls("agent3")[0]["command"] == ["seat", "a b", "$HOME", ";"]
    assert (
        "> Choose a lock" in seats.prompts("agent1")[0]
        and "Not heard yet: agent1, agent3." in seats.prompts("agent2")[0]
    )
    stamps = [turn["stamp"] for turn in discussion_in(world).turns()]
    assert "unrecorded" in stamps[0] and stamps[1::2] == [
        "agent2 · OpenAI · gpt-9",
        "agent1 · Anthropic · claude-large",
    ]


def test_json_gives_the_consensus(world, seats, convene):
    seats.script(agent2=["flock."], agent1=[CLOSE])
    result = world.run(*convene, "--seat", "claude", "--seat", "gemini", "--json").json
    assert (result["decision"], result["consensus"]["decision"], len(result["turns"])) == ("closed", "Use flock.", 3)


@pytest.mark.parametrize("declare", [declare_convene, declare_drive])
def test_a_call_has_a_time_limit_unless_that_is_turned_off(declare):
    declare(parser := argparse.ArgumentParser())
    assert parser.get_default("turn_timeout") == 1200
    seat = ["--id", "123456", "--agent", "2"] if declare is declare_drive else []
    assert limits_of(parser.parse_args([*seat, "--turn-timeout", "0"])).turn_timeout is None


def test_bad_options_are_refused_before_a_discussion_is_started(world, convene):
    for flags, cause in [
        (TWO[:2], "at least two seats"),
        ((*TWO, "--seat", "hal"), "is not a seat"),
        ((*TWO, "--seat", "cmd:"), "is not a seat"),
        ((*TWO, "--seat", "cmd:seat 'open"), "no closing quotation"),
        ((*TWO, "--seat", "cmd:./missing"), "cannot run './missing'"),
        ((*TWO, "--independent", "--protocol", "review"), "cannot go with a protocol"),
        ((*TWO, "--independent", "--turn-limit", 2), "do not fit"),
        ((*TWO, "--protocol", "debate"), "has 3 roles"),
        ((*TWO, "--id", "123456"), "--id resumes"),
    ]:
        assert cause in world.refused(*convene, *flags)
    assert not world.store.exists()


def test_at_the_limit_the_close_is_asked_for_twice_and_then_the_run_can_be_resumed(world, seats, convene):
    seats.script(agent2=["One."], agent1=["More talk.", CLOSE.replace("### Decision", "### Verdict"), "Again.", CLOSE])
    stopped = world.refused(*convene, *TWO, "--turn-limit", 2)
    first, second = seats.prompts("agent1")
    assert "must close the discussion" in first and "must close the discussion" in second
    assert "`### Decision` is missing" in second and "seat (agent1) failed" in stopped and "still open" in stopped
    assert resume(world, stopped).value("DECISION") == "closed"
    assert [turn["kind"] for turn in discussion_in(world).turns()] == ["packet", "message", "close"]


def test_a_failed_seat_leaves_the_discussion_open_and_resuming_goes_on_in_the_same_conversations(world, seats, convene):
    seats.script(agent2=["One.", CLOSE], agent1=[{"exit": 3}, "Two."])
    failed = world.run(*convene, "--seat", "cmd:seat 'it'\"'\"'s'", "--seat", "codex", "--json", code=2)
    assert failed.json["message"].endswith("the turn command exited with status 3:\n> The stand-in gave up.")
    assert failed.json["resume"] in failed.err
    assert [turn["body"] for turn in resume(world, failed.err).json["turns"][1:]] == ["One.", "Two.", CLOSE]
    assert seats.calls("agent1")[1]["command"] == ["seat", "it's"] and "resume" in seats.calls("agent2")[1]["command"]
    assert resume(world, failed.err).json["consensus"]["decision"] == "Use flock."


def test_ctrl_c_ends_every_program_and_says_how_to_resume(world, seats, convene):
    seats.script(agent1=[NEVER, "One."], agent2=[NEVER, "Two.", CLOSE])
    running = world.spawn(*convene, *TWO, "--independent")
    programs = [seats.running("agent1"), seats.running("agent2")]
    running.process.send_signal(signal.SIGINT)
    stopped = running.finish(130)
    assert not any(map(is_running, programs)) and not list(discussion_in(world).runtime.glob("*.watch"))
    assert resume(world, stopped.err).out.count("[independent]") == 2


def test_a_timeout_leaves_the_discussion_open(world, seats, convene):
    seats.script(agent2=[NEVER])
    ended = world.run(*convene, *TWO, "--timeout", 0.1, code=3)
    assert ended.value("DECISION") == "timeout" and ended.value("RESUME").endswith("--timeout 0.1")


def test_independent_answers_are_composed_at_once_held_back_and_written_together(world, seats, convene):
    all_running = [f"call-agent{number}-0" for number in (1, 2, 3)]
    seats.script(
        agent1=[{"say": "Mine is mmap.\nNEXT: agent3", "after": all_running}],
        agent2=[{"say": CLOSE, "after": all_running}, CLOSE],
        agent3=[{"say": "Mine is mkdir.", "after": ["go"]}],
    )
    world.env["AGENT2AGENT_TELEMETRY"] = "1"
    running = world.spawn(*convene, "--seat", "cmd:seat", "--seat", "claude", "--seat", "codex", "--independent")
    running.wait_for("ANSWERED: seat").wait_for("ANSWERED: claude")
    assert not any(b"mmap" in content for content in snapshot(world.store).values() if content)
    assert "mmap" not in running.out
    discussion_in(world).run("steer", "--message", "Mind NFS.")
    seats.release()
    running.finish()
    turns = discussion_in(world).turns()
    assert [(turn["author"], turn["kind"], turn["seen"], turn["independent"]) for turn in turns[2:]] == [
        ("agent2", "message", 1, True),
        ("agent3", "message", 1, True),
        ("agent1", "message", 1, True),
        ("agent2", "close", 5, False),
    ]
    assert turns[4]["body"] == "Mine is mmap."
    assert (discussion_in(world).runtime / "telemetry.jsonl").read_text().count('"turn": 5,') == 1
    assert [re.findall(r"(?m)^Turn (\d)", prompt) for prompt in seats.prompts("agent2")] == [["1"], ["2", "4", "5"]]


def test_a_failure_in_the_independent_round_keeps_the_finished_answers(world, seats, convene):
    seats.script(agent1=["Mine is mmap."], agent2=[{"say": "", "after": ["go"]}, ""], agent3=[NEVER])
    running = world.spawn(*convene, *TWO, *TWO[:2], "--independent").wait_for("ANSWERED: seat (agent1)")
    slow = seats.running("agent3")
    seats.release()
    stopped = running.finish(2).err
    assert re.search(r"agent2\) gave no independent answer: .*the answer is empty", stopped) and not is_running(slow)
    assert [turn["body"] for turn in discussion_in(world).turns()[1:]] == ["Mine is mmap."]


def test_no_round_is_independent_once_a_seat_has_spoken(talk):
    talk.send(2)
    with pytest.raises(Refusal, match="agent2 has already written turn 2"):
        append_round(parse(talk.path.read_bytes()), {"agent1": "A.", "agent2": "B."}, "2026-01-01T00:00:00+00:00")
    refusal = talk.refused("convene", *TWO, "--independent")
    assert "leave --independent out" in refusal and "RESUME" not in refusal


def test_the_operator_can_remark_pass_over_a_seat_add_one_and_cancel_meanwhile(world, seats, convene):
    seats.script(agent2=[NEVER, NEVER], agent1=["Over to the guest.\nNEXT: agent3"])
    running = world.spawn(*convene, *TWO)
    stuck, talk = seats.running("agent2"), discussion_in(world)
    talk.run("steer", "--message", "Mind NFS.")
    running.wait_for("> Mind NFS.")
    talk.run("invite", "--agent", 3)
    talk.run("steer", "--next-agent", 1)
    running.wait_for("WAITING: agent3")
    assert not is_running(stuck) and "> Mind NFS." in seats.prompts("agent1")[0]
    talk.send(3, "A guest's view.", "--next-agent", 2)
    stuck = seats.running("agent2", 1)
    talk.run("steer", "--close")
    assert "> The operator closed the discussion." in running.finish().out and not is_running(stuck)


def test_a_protocol_routes_the_seats_and_its_outcome_is_printed(world, seats, convene):
    seats.script(agent1=["A patch.", "A better patch.", CLOSE], agent2=["LABEL: Fix\nRename it.", CLOSE, "LABEL: Ship"])
    ended = world.run(*convene, *TWO, "--protocol", "review")
    assert re.findall(r"\[move (\w+)\]", ended.out) == ["Patch", "Fix", "Patch", "Ship"]
    assert ended.value("PROTOCOL-OUTCOME") == "Ship" and "agent2 as Reviewer: cmd:seat" in ended.values("SEAT")


def test_a_protocol_that_meets_the_turn_limit_is_closed_as_aborted(world, seats, convene):
    seats.script(agent1=["A patch."], agent2=[CLOSE])
    result = world.run(*convene, *TWO, "--protocol", "review", "--turn-limit", 2, "--json").json
    assert (result["turns"][-1]["outcome"], result["consensus"]) == ("aborted", None)
