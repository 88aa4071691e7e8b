import json
import shutil
import signal
import sys

import pytest

from agentchorus.team import health, issues, lanes, mail, policy, status
from agentchorus.team.issues.claims import accept, claim, offer
from agentchorus.team.lanes import join, restore, retire
from agentchorus.team.lanes.launcher import launch
from agentchorus.team.merging import merges
from agentchorus.team.merging.gate import set_gate
from agentchorus.team.reservations import reserve
from support import SCRIPT, is_running
from support.team import refusal


def test_a_worktree_is_one_lane_and_a_name_is_one_worktree(crew):
    assert "linked worktree" in crew.refused("operator", "join", "boss")
    assert join(crew["ann"], name="ann")["branch"] == "lane/ann"
    refusal("conflict", join, crew["ann"], name="other")
    stray = crew.at(crew.worktree("stray"))
    refusal("conflict", join, stray, name="ANN")
    for name in ("operator", "Team", "../x", "a b", ""):
        refusal("invalid", join, stray, name=name)
    assert "team join NAME" in refusal("forbidden", claim, stray, number=1)


def test_the_number_of_lanes_is_limited(crew, monkeypatch):
    assert lanes.MAX_LANES == 32
    monkeypatch.setattr(lanes, "MAX_LANES", 1)
    crew.folder("ann")
    second = crew.at(crew.worktree("bob"))
    refusal("conflict", join, second, name="bob")
    retire(crew.operator, name="ann")
    assert join(second, name="bob")["lane"] == "bob"


def test_no_flag_or_variable_acts_as_another_lane_or_as_the_operator(crew):
    mail.send(crew["ann"], to="operator", text="Private.")
    ann, main = crew.folder("ann"), crew.world.repo
    assert crew.run("bob", "status", "--root", ann, "--json").json["you"] == "bob"
    crew.refused("bob", "say", "ann", "Obey.", env={"AGENT2AGENT_ROOT": str(main)})
    for root in (ann, main):
        assert "never who you are" in crew.world.refused("team", "mail", "show", 1, "--root", root, cwd=crew.world.home)
    for operation, named in [
        (policy.change, {"name": "self-service", "value": "on"}),
        (set_gate, {"command": "true"}),
        (merges.merge, {"name": "bob"}),
        (merges.preview_lane, {"name": "bob"}),
        (restore, {"name": "ann"}),
        (retire, {"name": "ann"}),
        (launch, {"name": "ann", "note": print, "warn": print}),
    ]:
        assert "operator's" in refusal("forbidden", operation, crew["bob"], **named)


def test_a_lane_inside_the_main_checkout_neither_dirties_it_nor_becomes_the_operator_when_it_goes(crew):
    nested = crew.folders["ann"] = crew.world.repo / "lanes/ann"
    crew.world.git("worktree", "add", "-q", nested)
    join(crew["ann"], name="ann")
    crew.commit("ann", {"a": "a"})
    assert merges.merge(crew.operator, name="ann")["merged"]
    assert retire(crew["ann"])["worktree_removed"]
    refusal("forbidden", set_gate, crew.at(nested), command="true")


def test_a_launched_lanes_token_is_refused_elsewhere(crew):
    token = {"AGENT2AGENT_LANE": crew.launch("ann").token}
    assert claim(crew.at(crew.folder("ann"), **token), number=1)["owner"] == "ann"
    for other in ("bob", "operator"):
        assert "launched as lane ann" in refusal("forbidden", mail.inbox, crew.at(crew.folder(other), **token))


def test_a_launcher_is_alone_in_its_lane_and_passes_on_signals_and_the_exit_status(crew):
    launcher = crew.launch("ann")
    assert crew.lane("ann")["activity"] == "running"
    assert "running already" in crew.refused("operator", "run", "ann", "--", "true")
    refusal("conflict", retire, crew.operator, name="ann")
    launcher.process.terminate()
    launcher.finish(128 + signal.SIGTERM)
    assert not is_running(launcher.child) and crew.lane("ann")["activity"] == "stopped"
    (crew.folder("ann") / "draft").write_text("kept")
    again = ("run", "ann", "--idempotency-key", "k", "--", "sh", "-c", 'cat draft; echo "$0"; exit 7', "--")
    assert crew.run("operator", *again, code=7).out == "kept--\n"
    assert crew.run("operator", *again, code=7).out == ""


@pytest.mark.parametrize("provider", ["claude", "codex", "gemini"])
def test_a_harness_is_given_the_store_the_server_and_its_profile(crew, provider):
    stand_in = crew.world.folder / "bin" / provider
    stand_in.parent.mkdir()
    stand_in.write_text(
        f"#!{sys.executable} -S\nimport json, os, sys\nsettings = '.gemini/settings.json'\n"
        "print(json.dumps([sys.argv[1:], dict(os.environ), os.path.exists(settings) and open(settings).read(),"
        " os.popen('git status --porcelain').read()]))"
    )
    stand_in.chmod(0o755)
    options = ("--provider", provider, "--credentials", "work", "--", "--model", "m")
    path = {"PATH": f"{stand_in.parent}:{crew.world.env['PATH']}"}
    words, env, settings, dirt = crew.run("operator", "run", "ann", *options, env=path).json
    granted = [word.partition("=")[2] for word in words if word.startswith(("--add-dir", "--include-directories"))]
    git = crew.world.repo / ".git"
    assert {str(crew.world.store), f"{git}/objects", f"{git}/worktrees/ann"} <= set(granted) and str(git) not in granted
    server = settings or " ".join(words)
    assert json.dumps([str(SCRIPT), "mcp"]) in server and env["AGENT2AGENT_LANE"] in server
    assert words[-2:] == ["--model", "m"] and not dirt
    assert not any(word in " ".join(words) for word in ("danger", "yolo", "bypass", "approv"))
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "gemini": "GEMINI_CLI_HOME"}[provider]
    assert env[variable] == f"{crew.world.home}/.config/xyz/agent-chorus-profiles/{provider}/work"
    assert retire(crew.operator, name="ann")["worktree_removed"]


def test_a_missing_program_makes_no_lane(crew):
    assert "not on PATH" in crew.refused("operator", "run", "ann", "--", "no-such-harness")
    assert status.status(crew.operator)["lanes"] == [] and not (crew.world.folder / "project.lanes").exists()


def test_retiring_gives_everything_up_and_tells_those_concerned(crew):
    crew.folder("ann")
    for number in (1, 2):
        claim(crew["bob"], number=number)
    accept(crew["ann"], number=1, offer_id=offer(crew["bob"], number=1, to="ann", summary="S")["offer_id"])
    offer(crew["bob"], number=2, to="ann", summary="S")
    reserve(crew["ann"], keys=["src"])
    reserve(crew["cy"], keys=["src"], queue=True)
    head = crew.commit("ann", {"unmerged.py": "work"})
    crew.ready("ann")
    assert "ready work" in refusal("conflict", retire, crew["ann"])
    crew.partial("ann")
    assert crew.run("ann", "retire").value("REMOVED") == str(crew.folder("ann"))
    listed = issues.listing(crew.operator)["issues"]
    assert [(issue["owner"], issue["offer"]) for issue in listed] == [(None, None), ("bob", None)]
    assert "declined" in crew.bodies("bob")[-2] and "which you had handed it" in crew.bodies("bob")[-1]
    assert crew.holds("cy") == ["src"] and not crew.folder("ann").exists()
    assert crew.world.git("rev-parse", "lane/ann") == head
    refusal("closed", mail.send, crew["bob"], to="ann", text="Hi.")
    back = crew.run("operator", "participant", "restore", "ann").value("WORKTREE")
    assert claim(crew.at(back), number=1)["owner"] == "ann" and crew.world.git("rev-parse", "HEAD", cwd=back) == head


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        ("echo x >> README.md", "1 uncommitted change (README.md)"),
        ("git config status.showUntrackedFiles no; echo x > new", "1 uncommitted change (new)"),
        ("echo x > new; git add new", "1 uncommitted change (new)"),
        ("git checkout -q --orphan fresh", "3 uncommitted changes"),
        ("echo x > run.log", "1 ignored file (run.log)"),
        ("git update-index --assume-unchanged README.md; echo x >> README.md", "1 unwatched file (README.md)"),
        ("git checkout -q --detach; git commit -q --allow-empty -m x", "commits that are on no branch"),
        ("git update-ref refs/worktree/a $(git commit-tree -m x HEAD^{tree})", "commits that are on no branch"),
    ],
)
def test_a_worktree_with_work_of_its_own_stays_and_its_lane_stays_retired(crew, work, reason):
    crew.world.execute(["sh", "-c", work], cwd=crew.folder("ann"))
    [kept] = retire(crew["ann"])["kept_because"]
    assert kept.startswith(reason)
    assert (crew.folder("ann") / "README.md").exists()
    refusal("closed", claim, crew["ann"], number=1)
    for name in ("ann", "anew"):
        assert "Only the operator" in refusal("closed", join, crew["ann"], name=name)


def test_a_launched_lane_can_retry_its_retirement_from_the_folder_that_went(crew):
    retire_twice = '"$@" team retire --idempotency-key k --json && "$@" team retire --idempotency-key k --json'
    said = crew.run("operator", "run", "ann", "--", "sh", "-c", retire_twice, "sh", *crew.world.command).out
    first, second = map(json.loads, said.splitlines())
    assert first == second and first["worktree_removed"]


def test_each_health_fault_comes_with_the_command_that_mends_it(crew):
    assert health.faults(crew.operator) == []
    shutil.rmtree(crew.folder("ann"))
    policy.change(crew.operator, name="attribution", value="refuse")
    (crew.world.repo / ".git/hooks/reference-transaction").unlink()
    faults = health.faults(crew.operator)
    assert len(faults) == 2
    for fault in faults:
        crew.world.run(*fault.command.split()[1:])
    assert health.faults(crew.operator) == []
