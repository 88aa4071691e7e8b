"""`ask`, and through it what the one-line commands share."""

import os
import shlex
import shutil
import signal
import sys

import pytest

from agentchorus.discussion.forms import PACKET
from support import snapshot
from support.panel import Panel

VANDAL = "echo ruined > cache.py; git commit -qam Ruin; git branch -q ruin; git tag ruin; git push -q --all; git gc -q"


def scratch_folders(world):
    return list(world.folder.glob("**/agent-chorus-scratch-*"))


def test_each_seat_answers_once_unseen_and_nothing_is_called_a_consensus(world, panel):
    panel.script({"answer": "No.\nCOST: free\nNEXT: agent3"}, {"answer": {"say": "Yes.", "after": "go"}})
    material = f"{PACKET.template()}\n\n```\n## Goal"
    (world.repo / "notes.log").write_text(material)
    asking = panel.spawn("ask", "Is flock safe?\n## Scope", "--file", "notes.log").wait_for("> No.")
    panel.release("go")
    asked = asking.finish()
    assert "> No.\n> COST: free\n> NEXT: agent3\n\npython" in asked.out and asked.value("COST").startswith("2 calls")
    for call in panel.calls():
        assert "Is flock safe?" in call["prompt"] and material in call["prompt"] and "COST: free" not in call["prompt"]

    [listed] = world.run("list", "--json").json["discussions"]
    exported = world.run("export", "--id", listed["id"]).out
    assert len(panel.calls()) == 2 and "Yes." in exported and "consensus" not in exported.lower()
    assert not scratch_folders(world)


@pytest.mark.parametrize(("second", "code"), [("Yes.", 0), (" ", 2)])
def test_a_failed_seat_is_absent_and_no_answer_at_all_is_exit_2(panel, second, code):
    panel.script({"answer": {"say": "Half an ans", "exit": 3}}, {"answer": second})
    result = panel.run("ask", "Well?", "--json", code=code).json
    assert [(answer["seat"], answer["text"]) for answer in result["answers"]] == [("agent3", "Yes.")][: not code]
    assert [absent["failure"] for absent in sorted(result["absent"], key=str)] == ["crashed", "no-answer"][
        : 1 + bool(code)
    ]
    assert result["usage"]["calls"] == 2


def test_a_seat_that_edits_commits_and_branches_changes_nothing_of_the_users_even_inside_a_git_hook(world, panel):
    (world.repo / "cache.py").write_text("uncommitted\n")
    (world.repo / "new.py").write_text("untracked\n")
    before = snapshot(world.repo)
    watcher = f"until ls {panel.folder}/call-agent2* >/dev/null 2>&1; do sleep 0.01; done; cat *.py; git branch"
    panel.script(
        {"answer": {"shell": f"{VANDAL}; git branch", "say": "Done."}}, {"answer": {"shell": watcher, "say": "."}}
    )
    panel.run("ask", "Well?", env={"GIT_DIR": f"{world.repo}/.git", "GIT_INDEX_FILE": f"{world.repo}/.git/index"})
    vandal, witness = (call["output"] for call in panel.calls())
    assert "ruin" in vandal and witness.startswith("uncommitted\nuntracked\n") and "ruin" not in witness
    assert snapshot(world.repo) == before


def test_after_a_kill_the_checkout_is_whole_and_the_next_run_removes_the_copies(world, panel):
    before = snapshot(world.repo)
    panel.script({"find": {"shell": VANDAL, "after": "never"}, "answer": "Yes."})
    killed = panel.spawn("review")
    panel.wait_for_calls(1)
    panel.run("ask", "Meanwhile?")
    assert len(scratch_folders(world)) == 2  # a run that is still going keeps its snapshot and its copies
    killed.process.kill()
    killed.process.wait()
    panel.run("ask", "And now?")
    assert snapshot(world.repo) == before and not scratch_folders(world)


def test_ctrl_c_keeps_finished_answers_and_the_resume_command_asks_only_for_the_rest(world, panel):
    panel.script({"answer": "First."}, {"answer": [{"after": "never"}, "Second."]})
    (world.folder / "notes").write_text("Read once.")
    asking = panel.spawn("ask", "Well?", "--file", "../notes").wait_for("First.")
    panel.wait_for_calls(2)
    asking.process.send_signal(signal.SIGINT)
    resume = asking.finish(130).err.partition("RESUME: ")[2]
    assert not scratch_folders(world)
    (world.folder / "notes").unlink()
    resumed = world.execute(["sh", "-c", resume], cwd="/")
    assert "First." in resumed.out and "Second." in resumed.out
    assert [call["seat"] for call in panel.calls()] == ["agent2", "agent3", "agent3"]
    assert "Read once." in panel.calls()[-1]["prompt"]
    assert "has ended" in world.execute(["sh", "-c", resume], code=2).err


def test_a_follow_up_has_the_earlier_discussion_and_the_same_folder(world, panel):
    first = panel.script({"answer": ["Use flock.", "There too."]}).run("ask", "Which lock?", "--json").json["id"]
    second = panel.run("ask", "And on macOS?", "--continue", first, "--json").json["id"]
    before, after = panel.calls()
    assert all(words in after["prompt"] for words in ("Which lock?", "Use flock.", "And on macOS?"))
    assert before["cwd"] == after["cwd"] and f"#{first}" in world.run("read", "--id", second).out


def test_a_question_can_come_from_stdin_and_a_seat_cannot_start_a_run_of_its_own(world, panel):
    nested = shlex.join([*world.command, "review", "--seat", "cmd:true"])
    panel.script({"answer": {"shell": f"{nested} 2>&1", "say": "Yes."}}).run("ask", "-", stdin="From a pipe?")
    [call] = panel.calls()
    assert "From a pipe?" in call["prompt"] and "a seat may not start `review`" in call["output"]


def test_outside_a_repository_and_before_the_first_commit(world):
    panel = Panel(world).script({"answer": {"shell": "ls", "say": "Yes."}})
    (world.repo / "first.py").write_text("")
    (world.home / "private").mkdir()
    for folder in (world.repo, world.home):
        panel.run("ask", "Well?", cwd=folder)
    assert [call["output"] for call in panel.calls()] == ["first.py\n", ""]
    assert "not in a Git repository" in panel.run("review", cwd=world.home, code=2).err


@pytest.mark.parametrize(("command", "calls"), [(["ask", "Well?"], 2), (["review"], 4)])
def test_a_dry_run_creates_and_calls_nothing(world, panel, command, calls):
    (world.home / ".cache/agent-chorus").mkdir(parents=True)
    panel.script({}, {})
    before = snapshot(world.folder)
    shown = panel.run(*command, "--dry-run")
    assert shown.value("MOST-CALLS").partition(",")[0] == str(calls) and len(shown.values("SEAT")) == 2
    assert "> ## Goal" in shown.out and snapshot(world.folder) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["ask", " "], "the question is empty"),
        (["ask", "Well?", "--file", "missing.md"], "missing.md: No such file"),
        (["ask", "Well?", "--file", ".git/index"], "--file .git/index"),
        (["ask", "Well?", "--continue", "123456"], "#123456 was not found"),
        (["ask", "Well?", "--seat", "cmd:./missing"], "./missing"),
        (["review", "--base", "mian"], "--base 'mian' is not a commit"),
        (["review", "--head", ""], "--head '' is not a commit"),
        (["review", "--quorum", "2"], "more than the number of seats"),
    ],
)
def test_bad_input_is_refused_before_anything_is_created_or_called(world, panel, command, cause):
    assert cause in panel.script({}).run(*command, code=2).err
    assert not panel.calls() and not world.store.exists() and not scratch_folders(world)


def test_the_default_seats_are_the_installed_agents_and_a_follow_up_resumes_their_conversations(world, panel):
    (folder := world.folder / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    world.env["PATH"] = str(folder)
    assert "install" in world.refused("review").lower() and not world.store.exists()

    result = '{"type": "result", "result": "Yes.", "session_id": "session-1"}'
    (folder / "claude").write_text(
        f"#!{sys.executable} -S\nimport sys\n"
        f"print(sys.argv, sys.stdin.read(), file=open('{world.folder}/call', 'w'))\nprint({result!r})\n"
    )
    (folder / "claude").chmod(0o755)
    asked = world.run("ask", "Which lock?", "--json").json
    assert asked["answers"] == [{"seat": "agent2", "name": "claude", "text": "Yes."}]
    world.run("ask", "And on macOS?", "--continue", asked["id"])
    call = (world.folder / "call").read_text()
    assert "'--resume', 'session-1'" in call and "And on macOS?" in call and "Which lock?" not in call


def test_a_follow_up_keeps_the_earlier_question_when_its_material_is_cut(world, panel):
    first = panel.script({}).run("ask", "Why so slow?", "--file", "-", "--json", stdin="a log line\n" * 20_000).json
    packet = panel.run("ask", "And now?", "--continue", first["id"], "--dry-run", "--json").json["packet"]
    assert "Why so slow?" in packet and "[cut]" in packet


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_lost_output_is_recovered_without_asking_again(world, panel):
    panel.script({"answer": "No."}, {"answer": "Yes."})
    command, world.command = world.command, ["sh", "-c", 'exec "$@" >/dev/full', "sh", *world.command]
    advice = panel.run("ask", "Well?", code=2).err.splitlines()[-1]
    assert "what the command did is stored" in world.run("seats", "--reset").err
    world.command = command
    assert "Yes." in world.execute(["sh", "-c", advice.partition("no further calls: ")[2]]).out
    assert len(panel.calls()) == 2


def test_a_stopped_run_has_its_answers_so_far_in_json(panel):
    panel.script({"answer": "First."}, {"answer": "Second."})
    stopped = panel.run("ask", "Well?", "--max-calls", 1, "--json", code=2).json
    assert [answer["text"] for answer in stopped["answers"]] == ["First."] and stopped["resume"]


def test_a_seat_cannot_convene_or_drive_from_its_copy(world, panel):
    talk = world.start()
    convene = shlex.join([*world.command, "convene", "--id", talk.id, "--seat", "cmd:true", "--seat", "cmd:true"])
    drive = shlex.join([*world.command, "drive", "--id", talk.id, "--agent", "2", "--", "true"])
    panel.script({"answer": {"shell": f"{convene} 2>&1; {drive} 2>&1", "say": "Yes."}}).run("ask", "Which lock?")
    [call] = panel.calls()
    assert "a seat may not start `convene`" in call["output"] and "a seat may not start `drive`" in call["output"]
