"""Lanes and merges in repositories as people have them: hooks, filters, sparse checkouts, submodules, odd layouts."""

import os
import shutil
from pathlib import Path

import pytest

from agentchorus import git
from agentchorus.errors import Refusal
from agentchorus.store.files import remove_tree
from agentchorus.store.places import DEFAULT_STORE_NAME
from agentchorus.team import health, mail, worktrees
from agentchorus.team.issues.claims import claim
from agentchorus.team.lanes import ensure_worktree, join, restore, retire
from agentchorus.team.merging.gate import set_gate, show_gate
from agentchorus.team.merging.merges import merge, preview_lane
from agentchorus.workspace import scratch
from support.team import commands_in, refusal, script


@pytest.fixture
def library(crew):
    """A submodule `lib`, which has a submodule `deep` of its own."""
    crew.sh(
        "operator",
        """git config --global protocol.file.allow always
        for n in deep lib; do git init -q ../$n; (cd ../$n; echo $n > $n.txt; git add .; git commit -qm 1); done
        (cd ../lib; git submodule -q add ../deep; git commit -qm 2)
        git submodule -q add ../lib; git commit -qm Library""",
    )
    return crew


def test_hooks_find_their_ignored_helpers_and_the_gate_does_not(crew):
    repo, log = crew.world.repo, crew.world.folder / "log"
    script(repo / "tools/lint", 'head -1 "$1" | grep -q "^Merge branch "')
    script(repo / ".hooks/commit-msg", '. "$(dirname "$0")/helper.log"; tools/lint "$1"')
    script(repo / ".hooks/helper.log", "echo edited > README.md")
    script(repo / ".hooks/post-checkout", "touch set-up.log; exit 1")
    script(repo / ".hooks/post-merge", f"pwd -P >> {log}")
    crew.commit("operator", {".gitignore": "*.log\n/tools\n"})
    crew.commit("ann", {"a": "a"})
    crew.sh("operator", "git switch -qc next; git config core.hooksPath .hooks")
    crew.sh("operator", "git config branch.next.mergeOptions '--signoff --ff-only'; git config merge.log true")
    set_gate(crew.operator, command="test ! -e tools && test -e set-up.log && grep -q project README.md")
    crew.merge("ann")
    message = crew.world.git("log", "-1", "--format=%B")
    assert message.startswith("Merge branch 'lane/ann' into next\n") and "Signed-off-by" in message
    assert message.count("Change files") == 1 and log.read_text() == f"{repo}\n" and (repo / "tools/lint").exists()


def test_no_merge_option_drops_the_lanes_side(crew):
    crew.commit("ann", {"README.md": "the lane's"})
    crew.commit("operator", {"README.md": "the base's"})
    crew.world.git("config", "branch.main.mergeOptions", "-X ours")
    refusal("conflict", crew.merge, "ann")


def test_a_hook_that_rejects_the_merge_is_obeyed(crew):
    crew.commit("ann", {"a": "a"})
    script(crew.world.repo / ".git/hooks/pre-merge-commit", "echo 'not on Fridays' >&2; exit 1")
    assert "not on Fridays" in refusal("command-failed", crew.merge, "ann")


def test_a_filter_whose_key_is_in_the_git_folder_comes_with_a_remedy_that_works(crew):
    cipher = crew.world.folder / "cipher"
    script(cipher, 'key=$(cat "$(git rev-parse --git-dir)/key") && tr a-z "$key"')
    (crew.world.repo / ".git/key").write_text("n-za-m")
    crew.sh("operator", f"for way in smudge clean; do git config filter.vault.$way {cipher}; done")
    crew.world.git("config", "filter.vault.required", "true")
    crew.commit("operator", {".gitattributes": "secret filter=vault\n", "secret": "plain\n"})
    crew.sh("operator", refusal("command-failed", ensure_worktree, crew.operator, "ann").splitlines()[-1])
    crew.commit("ann", {"secret": "changed\n"})
    set_gate(crew.operator, command="grep -qx changed secret")
    crew.merge("ann")
    assert ((crew.world.repo / "secret").read_text(), crew.world.git("show", "HEAD:secret")) == ("changed\n", "punatrq")


def test_the_gate_sees_what_a_sparse_checkout_leaves_out(crew):
    crew.commit("operator", {"docs/a": "a"})
    crew.commit("ann", {"src/cache.py": "changed", "src/new": "new"})
    crew.sh("operator", "git init -q; git sparse-checkout init --cone; git sparse-checkout set docs")
    set_gate(crew.operator, command="git checkout -q . && git reset -q --hard && cat src/cache.py src/new docs/a")
    assert crew.merge("ann")["gate"]["output"] == "changednewa" and not (crew.world.repo / "src").exists()


def test_the_gate_is_bounded_by_its_timeout(crew):
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command="exec sleep 600")
    assert crew.run("operator", "verify", "set", "--timeout", "0.05").value("TIMEOUT") == "0.05 s"
    assert "timed out after 0.05 s" in refusal("command-failed", crew.merge, "ann")
    assert show_gate(crew.operator)["last_run"]["status"] == 124 and "timed out" in crew.bodies("ann")[-1]
    assert set_gate(crew.operator, command="true")["timeout"] == 0.05
    assert set_gate(crew.operator, timeout="0")["timeout"] is None and crew.merge("ann")["merged"]


def remove_all_but_a(path):
    return not [*Path(path).glob("a"), *Path(path).glob("*/a")] and remove_tree(path)


def test_what_a_gate_leaves_never_blocks_the_next_merge(crew, monkeypatch):
    outside = crew.world.folder / "outside"
    outside.mkdir(0o555)
    mess = f"mkdir -p a/b; touch a/b/c; ln -s {outside} a/link; chmod 0 a/b; chmod 500 a; git worktree lock ."
    set_gate(crew.operator, command=f"test ! -e a || exit 1; {mess}")
    for name in ("ann", "bob", "cy"):
        crew.commit(name, {name: name})
    assert crew.merge("ann")["merged"] and health.faults(crew.operator) == []
    assert outside.stat().st_mode & 0o777 == 0o555
    with monkeypatch.context() as patch:  # as for files that a container made as root
        for module in (worktrees, scratch):
            patch.setattr(module, "remove_tree", remove_all_but_a)
        assert crew.merge("bob")["merged"] and crew.merge("cy")["merged"]
    assert [fault.command[:11] for fault in health.faults(crew.operator)] == ["sudo rm -rf"] * 2


def test_a_submodule_commit_that_only_a_lane_has_is_gated_named_and_kept(library):
    crew = library
    crew.sh(
        "ann",
        "git submodule -q update --init; cd lib; echo new > lib.txt; git commit -qam 3; cd ..; git commit -qam Bump",
    )
    crew.commit("bob", {"b": "b"})
    set_gate(
        crew.operator, command="git submodule -q update --init && grep -x new lib/lib.txt && cat lib/deep/deep.txt"
    )
    notes = crew.run("operator", "participant", "merge", "ann").values("NOTE")
    assert notes[0].endswith(f"on no remote: push it from {crew.folder('ann')}/lib")
    assert "1 submodule (lib)" in retire(crew.operator, name="ann")["kept_because"]
    shutil.rmtree(crew.folder("ann"))
    assert "a submodule's commits" in refusal("not-clean", restore, crew.operator, name="ann")
    assert crew.merge("bob")["unpublished"] == []
    crew.sh("operator", commands_in(notes[1])[0])
    assert (crew.world.repo / "lib/lib.txt").read_text() == "new\n" and not crew.world.git("status", "--porcelain")


def test_a_nested_submodules_commit_is_named_until_it_is_pushed(library):
    commit = "git commit -qa --allow-empty -m Bump"
    library.sh(
        "ann", f"git submodule -q update --init --recursive; cd lib/deep; {commit}; cd ..; {commit}; cd ..; {commit}"
    )
    library.sh("ann", "git -C lib push -q origin HEAD:refs/heads/bump")
    assert [one["path"] for one in preview_lane(library.operator, name="ann")["unpublished"]] == ["lib/deep"]


def test_a_submodule_that_cannot_be_fetched_stops_the_gate_until_it_is_left_out(library):
    crew = library
    crew.sh("operator", "git submodule -q deinit lib; rm -r ../lib")
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command="true")
    crew.sh("operator", commands_in(refusal("unreachable", crew.merge, "ann"))[-1])
    assert crew.merge("ann")["merged"]


def test_an_agent_in_a_submodule_of_its_lane_is_that_lane(library):
    head = library.sh("ann", "git submodule -q update --init --recursive; git rev-parse HEAD")
    library.folders["inside"] = library.folder("ann") / "lib/deep"
    assert claim(library["inside"], number=1)["owner"] == "ann" and library.ready("inside")["head"] == head


def test_a_detached_commit_outlasts_the_absence_of_its_folder(crew):
    folder, away = crew.folder("ann"), crew.world.folder / "away"
    head = crew.sh("ann", "git checkout -q --detach; git commit -q --allow-empty -m Work; git rev-parse HEAD")
    folder.rename(away)
    assert "on no branch" in refusal("not-clean", restore, crew.operator, name="ann")
    [reason] = retire(crew.operator, name="ann")["kept_because"]
    away.rename(folder)
    assert crew.sh("ann", "git rev-parse HEAD") == head
    refusal("closed", retire, crew.operator, name="ann")
    crew.sh("operator", commands_in(reason)[0])
    assert retire(crew.operator, name="ann")["worktree_removed"] and crew.world.git("rev-parse", "NAME") == head


def test_a_worktree_that_is_locked_or_away_stays_registered_and_a_deleted_one_does_not(crew):
    for name in ("ann", "bob", "cy"):
        join(crew.at(ensure_worktree(crew.operator, name)[0]), name=name)
    lanes = crew.world.folder / "project.lanes"
    crew.world.git("worktree", "lock", lanes / "ann")
    shutil.rmtree(lanes / "bob")
    assert [retire(crew.operator, name=name)["worktree_removed"] for name in ("ann", "bob")] == [False, True]
    lanes.rename(crew.world.folder / "away")
    assert "is away" in retire(crew.operator, name="cy")["kept_because"][0]
    assert len(crew.world.git("worktree", "list").splitlines()) == 3


def test_the_operator_hears_what_a_retired_lane_left(crew):
    claim(crew["ann"], number=1)
    crew.commit("ann", {"a": "a"})
    (crew.folder("ann") / "draft").touch()
    retire(crew["ann"])
    for part in ("#1", "lane/ann has 1 unmerged commit", "1 uncommitted change (draft)"):
        assert part in crew.bodies("operator")[-1]


LAYOUTS = {
    "submodule": (
        "git init -q .; git -c protocol.file.allow=always submodule -q add $0 in/app; git commit -qm 1",
        "in/app",
    ),
    "separate": ("mkdir git; git clone -q --separate-git-dir git/app $0 app", "app"),
    "bare": ("git clone -q --bare $0 .bare; echo 'gitdir: ./.bare' > .git; git worktree add -q main main", "."),
}


def laid_out(crew, layout):
    top = crew.world.folder / "outer/top"
    top.mkdir(parents=True)
    crew.world.execute(["sh", "-ec", LAYOUTS[layout][0], crew.world.repo], cwd=top)
    crew.folders["operator"] = (top / LAYOUTS[layout][1]).resolve()
    return top


@pytest.mark.parametrize("layout", LAYOUTS)
def test_launched_and_joined_lanes_find_their_operator_in_any_layout(crew, layout):
    top = laid_out(crew, layout)
    work = 'touch a; git add a; git commit -qm A; "$@" team mail send operator Launched.'
    crew.run("operator", "run", "ann", "--", "sh", "-ec", work, "sh", *crew.world.command)
    bob = crew.world.folder / "bob"
    crew.sh("operator", f"git worktree add -q {bob}")
    for warning in join(crew.at(bob), name="bob")["warnings"]:
        crew.sh("operator", commands_in(warning)[0])
        assert layout == "separate" and not join(crew.at(bob), name="bob")["warnings"]
    mail.send(crew.at(bob), to="operator", text="Joined.")
    assert crew.bodies("operator") == ["Launched.", "Joined."]
    assert merge(crew.operator, name="ann")["merged"]
    assert (crew.folder("operator") / ("main/a" if layout == "bare" else "a")).exists()
    assert retire(crew.operator, name="ann")["worktree_removed"] and health.faults(crew.operator) == []
    if layout == "submodule":
        assert crew.world.git("status", "--porcelain", cwd=top) == "M in/app"


@pytest.mark.parametrize(("layout", "where"), [("submodule", "in/app"), ("bare", "main")])
def test_a_store_that_the_release_made_in_such_a_layout_stays_in_use(crew, released, layout, where):
    top = laid_out(crew, layout)
    words = ("team", "issue", "add", 1, "--title", "Kept") if layout == "submodule" else ("team", "join", "ann")
    crew.world.execute([*released, *words], cwd=top / where)
    team = crew.at(top / where)
    assert team.places.store == str((top / where).parent / DEFAULT_STORE_NAME) and os.path.exists(team.database)


def test_another_users_repository_is_refused_with_gits_own_reason(crew, monkeypatch):
    crew.commit("ann", {"a": "a"})
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    if not git.attempt(str(crew.world.repo), "status").returncode:
        pytest.skip("this git does not check a repository's owner")
    assert "safe.directory" in refusal("command-failed", preview_lane, crew.operator, name="ann")
    said = refusal("command-failed", ensure_worktree, crew.operator, "bob").splitlines()[0]
    crew.sh("operator", said[said.index("git config") :])
    assert crew.world.git("config", "--global", "safe.directory") == str(crew.world.repo)


def test_an_option_that_git_lacks_is_blamed_on_its_version_only_if_that_is_too_old(crew, monkeypatch):
    assert "too old" not in refusal("command-failed", git.run, str(crew.world.repo), "status", "--no-such-option")
    monkeypatch.setattr(git, "OLDEST", (99, 0))
    with pytest.raises(Refusal, match=r"too old\nInstall git 99\.0"):
        git.run(str(crew.world.repo), "status", "--no-such-option")


def test_retiring_keeps_a_commit_that_was_made_on_a_detached_head_and_left_behind(crew):
    crew.sh("bob", "for n in 1 2; do git commit -q --allow-empty -m $n; done; git commit -q --amend --allow-empty -m 3")
    lost = crew.sh("ann", "git switch -q --detach lane/bob; git commit -q --allow-empty -m Mine; git rev-parse HEAD")
    crew.sh("ann", "git switch -q -")
    [reason] = retire(crew["ann"])["kept_because"]
    crew.sh("operator", commands_in(reason)[0])
    assert retire(crew.operator, name="ann")["worktree_removed"] and crew.world.git("rev-parse", "NAME") == lost
    assert retire(crew["bob"])["worktree_removed"]
