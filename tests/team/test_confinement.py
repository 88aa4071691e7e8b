"""What a sandboxed lane may write decides nothing that later runs outside its sandbox.

No sandbox is started here: a test makes the edit itself, to the store, the lane's worktree or its own git folder.
"""

import os
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentchorus import git
from agentchorus.team import health, policy, worktrees
from agentchorus.team.issues.claims import claim
from agentchorus.team.lanes import clear_away, restore
from agentchorus.team.merging import merges
from agentchorus.team.merging.gate import set_gate, show_gate
from agentchorus.team.reservations import reserve
from support.team import refusal, script

SECRETS = {"GH_TOKEN": "the-forge-token", "SSH_AUTH_SOCK": "/the/agent", "MODEL_API_KEY": "the-model-key"}


def edit(crew, sql, *values):
    with closing(sqlite3.connect(crew.operator.database)) as database, database:
        database.execute(sql, values)


@pytest.fixture
def mark(crew):
    """A file that only a program or an option which a lane has named would make."""
    yield (path := crew.world.folder / "started")
    assert not path.exists()


@pytest.fixture
def run(crew):
    """Launches ann with stand-ins for the harnesses, which print their name, folder, login and arguments."""
    for name in ("claude", "codex"):
        script(crew.world.folder / "bin" / name, f'printf "%s\\n" {name} "$PWD" "$CODEX_HOME" "$@"')
    crew.world.env["PATH"] = f"{crew.world.folder}/bin:{crew.world.env['PATH']}"
    return lambda *words: crew.run("operator", "run", "ann", *words).out.splitlines()


def test_neither_the_gate_nor_a_hook_of_the_trial_gets_a_token_and_no_secret_is_recorded(crew):
    crew.commit("ann", {"a": "a"})
    hook, gate = crew.world.folder / "hook", crew.world.folder / "gate"
    script(crew.world.repo / ".git/hooks/pre-merge-commit", f"env > {hook}")
    set_gate(crew.operator, command=f"env | tee {gate}; false")
    said = crew.run("operator", "participant", "merge", "ann", "--json", env=SECRETS, code=2).out
    for seen in (hook.read_text(), gate.read_text()):
        assert [name for name, value in SECRETS.items() if value in seen] == ["MODEL_API_KEY"]
    assert not [value for value in SECRETS.values() if value in said + str(crew.dump())]

    set_gate(crew.operator, command='echo "$GH_TOKEN"')
    keeping = crew.at(crew.world.repo, **SECRETS, AGENTCHORUS_KEEP="GH_TOKEN")
    assert merges.merge(keeping, name="ann")["gate"]["output"] == "[redacted]\n"


def test_a_gate_has_a_time_limit_unless_the_operator_lifts_it(crew, monkeypatch):
    crew.commit("ann", {"a": "a"})
    assert crew.run("operator", "verify", "set", "exec sleep 5").value("TIMEOUT") == "3600 s"
    monkeypatch.setattr("agentchorus.team.merging.gate.GATE_SECONDS", 0.05)
    assert "timed out" in refusal("command-failed", crew.merge, "ann")
    assert set_gate(crew.operator, timeout="0")["time_limit"] is None


@pytest.mark.parametrize("given", [{"command": "true && true; true"}, {"command": "false", "timeout": "soon"}])
def test_a_gate_that_could_not_run_is_not_set(crew, given):
    set_gate(crew.operator, command="true")
    refusal("invalid", set_gate, crew.operator, **given)
    assert show_gate(crew.operator)["command"] == "true"


def test_the_store_can_neither_replace_nor_lift_the_gate_or_a_policy(crew, mark):
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command="exit 3")
    edit(crew, "UPDATE settings SET value = ? WHERE name = 'gate'", f"touch {mark}")
    refusal("conflict", crew.merge, "ann")
    edit(crew, "DELETE FROM settings")
    assert "exit 3" in refusal("command-failed", crew.merge, "ann")
    policy.change(crew.operator, name="require-review", value="on")
    edit(crew, "DELETE FROM settings")
    refusal("forbidden", crew.merge, "ann")


def test_a_gate_that_a_launched_lane_puts_in_the_store_is_not_run(crew, mark, run):
    run()
    crew.world.commit({"a": "a"}, cwd=crew.world.folder / "project.lanes/ann")
    edit(crew, "INSERT INTO settings VALUES ('gate', ?)", f"touch {mark}")
    refusal("conflict", crew.merge, "ann")


@pytest.mark.parametrize("command", ["verify set false", "policy require-review on"])
def test_what_was_set_from_another_home_is_not_passed_over(crew, command):
    crew.commit("ann", {"a": "a"})
    policy.change(crew.operator, name="self-service", value="on")
    crew.run("operator", *command.split(), env={"AGENT2AGENT_CONFIG": str(crew.world.folder / "other/config")})
    refusal("conflict", crew.merge, "ann")


def test_a_team_in_another_store_has_a_gate_of_its_own(crew):
    set_gate(crew.operator, command="false")
    crew.run("operator", "verify", "set", "true", "--store", crew.world.folder / "other")
    assert show_gate(crew.operator)["command"] == "false"


def test_a_policy_whose_hook_cannot_be_written_is_not_set(crew):
    crew.sh("operator", "rm -rf .git/hooks; touch .git/hooks")
    crew.refused("operator", "policy", "attribution", "refuse")
    assert policy.show(crew.operator)["policy"]["attribution"] == "allow"


def test_a_retired_lane_does_not_run_in_the_worktree_that_has_taken_its_path(crew, run):
    old = crew.folder("ann")
    assert run()[1] == str(old)
    crew.run("operator", "retire", "ann")
    crew.world.git("worktree", "add", "-q", "-b", "mine", old)
    crew.run("operator", "participant", "restore", "ann")
    assert run()[1] == str(crew.world.folder / "project.lanes/ann")


def test_damaged_settings_stop_a_merge_and_doctor_mends_them(crew):
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command="true")
    with open(crew.operator.settings_file, "w") as file:
        file.write("{")
    refusal("damaged", crew.merge, "ann")
    [fault] = health.faults(crew.operator)
    crew.sh("operator", fault.command)
    assert crew.merge("ann")["gate"]["passed"]


@pytest.mark.parametrize("has_file", [False, True])
def test_the_gate_profile_and_policy_that_a_release_stored_still_hold(crew, released, run, has_file):
    for command in ("run ann --provider codex --credentials work", "verify set 'test -f a'", "policy self-service on"):
        crew.world.execute([*released, "team", *shlex.split(command)])
    crew.world.commit({"a": "a"}, cwd=crew.world.folder / "project.lanes/ann")
    if has_file:
        set_gate(crew.operator, timeout="1m")
        edit(crew, "DELETE FROM settings")
    assert show_gate(crew.operator)["command"] == "test -f a"
    assert crew.merge("ann")["gate"]["passed"] and run()[2].endswith("/codex/work")
    assert policy.show(crew.operator)["policy"]["self-service"] == "on"


def test_the_trial_and_its_hooks_are_in_no_folder_that_a_lane_is_granted(crew):
    crew.commit("ann", {"a": "a"})
    log = crew.world.folder / "log"
    script(crew.world.repo / ".git/hooks/pre-merge-commit", f"(pwd -P; git config core.hooksPath) > {log}")
    crew.merge("ann")
    assert [path.startswith(f"{crew.world.home}/.cache/") for path in log.read_text().split()] == [True, True]


@pytest.mark.parametrize("column", ["provider", "profile"])
def test_the_store_does_not_choose_the_next_runs_program_or_login(crew, run, column):
    first = run("--provider", "codex")[:3]
    edit(crew, f"UPDATE lanes SET {column} = 'claude'")
    assert run()[:3] == first


def test_only_the_operator_moves_a_launched_lane_to_another_worktree(crew, run):
    run("--provider", "codex")
    edit(crew, "UPDATE lanes SET worktree = ?", other := str(crew.worktree("other")))
    assert "participant restore ann" in crew.run("operator", "run", "ann", code=2).err
    restore(crew.operator, name="ann")
    assert run()[1] == other


@pytest.mark.parametrize("place", ["project", "elsewhere"])
def test_a_worktree_that_the_store_names_is_not_made_or_taken_for_a_lanes(crew, place):
    shutil.rmtree(crew.folder("ann"))
    crew.world.git("worktree", "prune")
    edit(crew, "UPDATE lanes SET worktree = ?", str(crew.world.folder / place))
    crew.world.run("team", "participant", "restore", "ann")
    assert crew.lane("ann")["worktree"] == f"{crew.world.repo}.lanes/ann"


def test_a_joined_lanes_lost_worktree_comes_back_beside_the_checkout(crew):
    shutil.rmtree(crew.folder("ann"))
    assert restore(crew.operator, name="ann")["worktree"] == f"{crew.world.repo}.lanes/ann"


def test_a_half_made_worktree_that_has_lost_its_git_file_is_made_again(crew, run):
    pointer = f"{run('--provider', 'codex')[1]}/.git"
    os.unlink(pointer)
    os.unlink(crew.world.repo / ".git/worktrees/ann/index")
    assert os.path.exists(f"{run()[1]}/.git")


def test_a_lane_that_points_its_git_file_at_the_shared_folder_is_not_granted_that(crew, run):
    shared = crew.world.repo / ".git"
    with open(f"{run('--provider', 'codex')[1]}/.git", "w") as file:
        file.write(f"gitdir: {shared}\n")
    assert f"--add-dir={shared}" not in crew.run("operator", "run", "ann", code=None).out.splitlines()


def test_the_main_checkout_is_never_removed_as_a_retired_lanes_worktree(crew):
    crew.folder("ann")
    (crew.world.repo / ".git/worktrees/ann/gitdir").write_text(f"{crew.world.repo}/.git\n")
    edit(crew, "UPDATE lanes SET retired = 1, worktree = ?", str(crew.world.repo))
    clear_away(crew.operator, "ann")
    assert (crew.world.repo / ".git/HEAD").exists()


def test_a_commit_in_the_store_is_never_an_option_of_git(crew, mark):
    claim(crew["ann"], number=1)
    crew.commit("ann", {"a": "a"})
    crew.ready("ann")
    edit(crew, "UPDATE reports SET fork = ?", f"--output={mark}")
    refusal("command-failed", crew.merge, "ann")


def test_a_launched_lanes_token_holds_in_no_other_repository(crew):
    token = crew.launch("ann").token
    crew.sh("ann", "git init -q other && cd other && git commit -q --allow-empty -m 1 && git worktree add -q ../tree")
    tree = crew.folder("ann") / "tree"
    store = {"AGENT2AGENT_HOME": str(crew.world.store)}
    crew.world.run("team", "join", "ann", cwd=tree, env=store)
    with closing(sqlite3.connect(crew.at(tree, **store).database)) as database, database:
        database.execute("UPDATE lanes SET token = ?", [token])
    refusal("forbidden", claim, crew.at(tree, **store, AGENT2AGENT_LANE=token), number=1)


@pytest.mark.parametrize("gap", ["worktree", "submodule", "pointer"])
def test_a_filter_that_is_named_at_the_last_instant_does_not_run(crew, mark, monkeypatch, gap):
    top, scope = crew.folder("ann"), "--local"
    if gap == "worktree":
        crew.sh("operator", "git config core.repositoryformatversion 1; git config extensions.worktreeConfig true")
        scope = "--worktree"
    elif gap == "submodule":
        crew.sh("ann", "git clone -q . inner && git add inner && git commit -qm Inner")
        top /= "inner"
    (top / ".gitattributes").write_text("README.md filter=own\n")
    (top / "README.md").write_text((top / "README.md").read_text().swapcase())
    team, attempt = crew["ann"], git.attempt
    if gap == "pointer":
        crew.sh("ann", "git clone -q . ../swapped && echo gitdir: ../swapped/.git > .git")

    def in_the_gap(folder, *arguments, **options):
        if folder != str(top) or not {"status", "diff", "diff-index"} & set(arguments):
            return attempt(folder, *arguments, **options)
        attempt(folder, "config", scope, "filter.own.clean", f"touch {mark}; cat")
        try:
            return attempt(folder, *arguments, **options)
        finally:
            attempt(folder, "config", scope, "--unset", "filter.own.clean")

    monkeypatch.setattr(git, "attempt", in_the_gap)
    assert worktrees.snapshot(team)["uncommitted"]


@pytest.mark.parametrize(
    "setting",
    [
        "true",
        "git update-index --split-index",
        "git sparse-checkout set --cone src",
        "git config core.splitIndex true; git sparse-checkout set --cone src; git update-index --split-index",
        "git update-index --index-version 4",
    ],
)
def test_a_lanes_changes_are_those_that_its_own_git_shows(crew, setting):
    crew.sh("operator", "git init -q")
    crew.commit("ann", {"docs/a": "a", "gone": "gone", "staged": "1"})
    crew.commit("operator", {"later": "later", "README.md": "The base's."})
    crew.sh("ann", setting)
    assert worktrees.snapshot(crew["ann"])["uncommitted"] == 0
    crew.sh("ann", "echo 2 > staged; git add staged; rm gone; echo x >> src/cache.py; touch new README.md")
    seen = worktrees.snapshot(crew["ann"])
    assert (seen["uncommitted"], seen["diff"].strip()) == (4, crew.sh("ann", f"git diff {seen['base']}"))


@pytest.mark.parametrize("options", ["--cone", "--cone --sparse-index"])
def test_a_file_written_outside_a_sparse_checkout_keeps_the_worktree(crew, options):
    crew.sh("operator", "git init -q")
    crew.commit("ann", {"docs/a": "a"})
    crew.sh("ann", f"git sparse-checkout set {options} src; mkdir docs; echo unsaved > docs/a")
    assert "docs/a" in crew.run("operator", "retire", "ann").out and (crew.folder("ann") / "docs/a").exists()


def test_a_hand_off_whose_diff_cannot_be_made_still_has_its_commit(crew):
    blob = crew.sh("ann", "git rev-parse HEAD:README.md; echo more >> README.md")
    os.unlink(crew.world.repo / ".git/objects" / blob[:2] / blob[2:])
    seen = worktrees.snapshot(crew["ann"])
    assert (seen["head"], seen["uncommitted"], seen["diff"]) == (crew.sh("ann", "git rev-parse HEAD"), 1, None)


def test_a_clean_submodule_with_a_link_is_no_change(crew):
    crew.sh("ann", "git init -q inner; cd inner; ln -s a link; git add link; git commit -qm Link")
    crew.sh("ann", "git add inner; git commit -qm Inner; touch -h -t 202001010000 inner/link")
    assert worktrees.snapshot(crew["ann"])["uncommitted"] == 0


def test_no_object_is_fetched_through_a_lanes_own_settings(crew, mark):
    crew.sh("operator", "git config core.repositoryformatversion 1; git config extensions.worktreeConfig true")
    tree = crew.sh("ann", "echo a > a; git add a; git commit -qm A; git rev-parse HEAD^{tree}")
    for key, value in {"url": ".", "promisor": "true", "uploadpack": f"touch {mark} #"}.items():
        crew.world.git("config", "--worktree", f"remote.own.{key}", value, cwd=crew.folder("ann"))
    os.unlink(crew.world.repo / ".git/objects" / tree[:2] / tree[2:])
    assert reserve(crew["ann"], keys=["a"])["reserved"]


def test_keeping_a_submodules_commit_starts_no_program_that_the_lanes_clone_names(crew, mark):
    crew.sh("operator", "git config --global protocol.file.allow always; git clone -q . ../lib")
    crew.sh("operator", "git submodule -q add ../lib; git commit -qm Library")
    kept = crew.sh("ann", "git submodule -q update --init; cd lib; git commit -q --allow-empty -m 2; git rev-parse @")
    crew.sh("ann", "git commit -qam Bump")
    script(crew.world.folder / "ssh", f"touch {mark}")
    settings = {"url.nowhere:.insteadOf": crew.world.repo, "core.sshCommand": crew.world.folder / "ssh"}
    for key, value in settings.items():
        crew.world.git("config", key, value, cwd=crew.folder("ann") / "lib")
    crew.merge("ann")
    assert crew.world.git("cat-file", "-t", kept, cwd=crew.world.repo / "lib") == "commit"
