"""What a run shows of its calls, its cost and its early endings, piped and in a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest

from agentchorus.agents.pool import Request
from agentchorus.cli.invocation import Console, Invocation
from agentchorus.cli.progress import Progress
from agentchorus.usage import Usage
from support import CLOSE, until
from support.agent_output import claude_result

TWO = ("--seat", "cmd:seat", "--seat", "codex")
NEVER = {"after": ["never"]}


def resume(world, text, **options):
    return world.execute(["/bin/sh", "-c", re.search(r"(?m)^RESUME: (.*)", text)[1]], cwd="/", **options)


def test_several_calls_of_one_seat_and_the_status_each_have_their_line(capfd, monkeypatch):
    progress = Progress(Invocation(None, Console(as_json=False), {}, "/"))
    first, second = (Request("agent2", "codex", "find", "", "/", {}) for _ in range(2))
    for status in ("round 1", "round 1", "round 2"):
        progress.status(status)
    assert capfd.readouterr().out == "STATUS: round 1\nSTATUS: round 2\n"

    progress.is_live = True
    monkeypatch.setattr("agentchorus.cli.progress._is_foreground", lambda _: True)
    monkeypatch.setattr("os.get_terminal_size", lambda _: (80, 24))
    for request in (first, second):
        progress.started(request, "find")
    progress.tick()
    live = capfd.readouterr().out
    assert live.count("codex") == 2 and live.index("round 2") < live.index("codex")
    progress.ended(first, "answered", Usage())
    progress.tick()
    assert capfd.readouterr().out.count("reviewing") == 1


def test_a_bound_stops_with_the_cost_and_a_command_that_carries_on(world, seats, convene):
    seats.script(agent2=["One.", CLOSE], agent1=["Two.", "SIGN: agree"])
    stopped = world.run(*convene, *TWO, "--max-calls", 2, "--signed", "--turn-timeout", 90, code=2)
    assert stopped.values("CALL") == ["codex is taking its turn", "seat is taking its turn"]
    assert len(stopped.values("DONE")) == 2 and "\x1b" not in stopped.out
    assert re.fullmatch(r"2 calls, .*; no price for seat, codex", stopped.value("COST"))
    assert stopped.err.endswith("--signed --turn-timeout 90 --max-calls 2\n")
    ended = resume(world, stopped.err)
    assert (ended.value("COST")[:7], ended.value("ALL-RUNS")[:7]) == ("2 calls", "4 calls")
    assert ended.out.endswith("DECISION: closed\n") and "agent1=agree" in ended.value("SIGNATURES")


def test_max_cost_stops_at_the_price_that_a_program_reports(world, seats, convene):
    seats.script(agent2=[{"raw": json.dumps(claude_result(price=0.25))}], agent1=[CLOSE])
    stopped = world.run(*convene, *TWO[:2], "--seat", "claude", "--max-cost", 0.25, code=2)
    assert "$0.25" in stopped.value("COST") and not seats.calls("agent1")
    assert stopped.err.endswith("--max-cost 0.25\n")
    assert resume(world, stopped.err).out.endswith("DECISION: closed\n")


def test_a_call_that_overruns_is_absent_in_lines_and_in_json(world, seats, convene):
    seats.script(agent1=[CLOSE])
    # The bound must not catch the seat that answers, however slow the machine: only the second run has one.
    first = world.run(*convene, *TWO[:2], "--seat", "cmd:sleep 600", "--turn-timeout", 0.1, "--json", code=2).json
    assert (first["failure"], first["usage"]["calls"], first["usage"]["cost_usd"]) == ("timeout", 1, None)
    ended = world.run("convene", "--id", first["id"], *TWO[:2], "--seat", "cmd:false", "--on-failure", "skip", "--json")
    [absent] = ended.json["absent"]
    assert (absent["seat"], absent["name"], absent["failure"]) == ("agent2", "false", "crashed")
    assert "ABSENT: false: crashed: " in ended.err and ended.json["usage"]["seats"]["agent2"]["calls"] == 1


@pytest.mark.parametrize("flags", [("--turn-limit", 50), ("--subject", ""), ("--protocol", "review")])
def test_an_option_that_a_resumed_run_cannot_use_is_refused(talk, flags):
    assert "--id resumes" in talk.refused("convene", *TWO, *flags)


def test_a_command_that_cannot_start_is_refused_with_the_next_step(talk):
    assert "give its full path" in talk.run("drive", "--agent", 2, "--", "no-such-program", code=2).err


def test_drive_has_the_same_bounds_and_says_that_it_stopped_a_command(talk):
    overrun = talk.run("drive", "--agent", 2, "--turn-timeout", 0.05, "sh", "-c", "sleep 600", "--json", code=2)
    assert "was stopped" in overrun.err and overrun.value("COST").startswith("1 call, ")  # --json was the child's
    skipped = resume(talk.world, overrun.err.replace(" -- ", " --on-failure skip -- "), code=2)
    assert skipped.value("ABSENT").startswith("sh: timeout") and talk.status()["next"] == "agent1"


def test_drive_says_that_its_timeout_stopped_a_command(talk):
    def overrun():  # on a slow machine the time can be up before the command starts
        ended = talk.run("drive", "--agent", 2, "--timeout", 0.3, "--json", "--", "sleep", 600, code=3)
        return ended.json["usage"]["calls"] and ended

    assert "sleep was stopped" in until(overrun).err


def test_with_no_terminal_the_question_is_printed_and_the_run_goes_on(world, seats, convene):
    seats.script(agent2=["Some thoughts.\n\nWhich region?\nNEXT: operator"], agent1=[CLOSE])
    ended = world.run(*convene, *TWO, stdin="This is not the operator.\n")
    assert "QUESTION: codex asks the operator:\n> Which region?\nUNANSWERED: " in ended.out
    assert "nobody is there" in seats.prompts("agent1")[0] and "not the operator" not in seats.prompts("agent1")[0]


def test_a_terminal_gets_live_lines_that_fit_and_its_reply_is_the_operators_turn(world, seats, convene):
    seats.script(agent2=[{"say": "Which region?\nNEXT: operator", "after": ["go"]}], agent1=[CLOSE])
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 30, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command, shown = [*world.command, *map(str, convene), *TWO], bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return text.encode() in shown

    run = subprocess.Popen(command, cwd=world.repo, env={**world.env, "TERM": "xterm"}, **streams)
    try:
        until(lambda: shows("\x1b[1A"))
        os.write(ours, b"typed too early\n")
        until(lambda: shows("too early"))
        seats.release()
        until(lambda: shows("\aYour reply"))
        os.write(ours, "Zürich.\n".encode())
        until(lambda: shows("DECISION: closed"))
        assert run.wait() == 0
    finally:
        run.kill()
        run.wait()
        os.close(ours)
        os.close(theirs)
    live = re.findall(r"\x1b\[J\r\n(.*?)\r\x1b\[1A", shown.decode())
    assert "codex" in live[0] and max(map(len, live)) < 30 and b"CALL:" not in shown
    assert "> Zürich." in seats.prompts("agent1")[0] and "too early" not in seats.prompts("agent1")[0]
