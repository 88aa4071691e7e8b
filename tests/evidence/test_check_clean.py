import os

import pytest

from support import CLOSE, snapshot
from support.mcp_client import Client

WRITES = {
    "send": ["--message", "Pushed."],
    "extend": ["--question", "And NFS?", "--done-condition", "An answer."],
    "close": ["--message", CLOSE],
}


@pytest.fixture
def head(world):
    """A clean work tree, level with its upstream."""
    pushed = world.commit()
    world.git("init", "-q", "--bare", world.folder / "origin.git")
    world.git("remote", "add", "origin", world.folder / "origin.git")
    world.git("push", "-qu", "origin", "main")
    return pushed


def test_a_pushed_head_is_verified_recorded_and_shown_with_the_turn(head, talk):
    verified = f"clean; HEAD {head} matches origin/main"
    for seat, (command, text) in zip((2, 1, 2), WRITES.items()):
        assert talk.run(command, "--agent", seat, *text, "--check-clean").value("VERIFIED-GIT") == verified
    assert talk.path.read_text().count(f'"git":{{"head":"{head}","upstream":"origin/main"}}') == 3
    assert talk.run("read").out.count(verified) == 3


def test_a_hand_off_that_was_not_made_is_refused_and_nothing_is_written(world, head, talk):
    before = snapshot(world.store)

    def refused(cause, *commands):
        for command in commands:
            assert cause in talk.refused(command, "--agent", 2, *WRITES[command], "--check-clean")
        assert snapshot(world.store) == before

    (world.repo / "README.md").write_text("Changed.\n")
    refused("is not clean", *WRITES)
    world.commit({"README.md": "Changed.\n"})
    refused("1 ahead, 0 behind", *WRITES)
    world.git("push", "-q")
    world.git("reset", "-q", "--hard", head)
    refused("0 ahead, 1 behind", "send")
    world.git("switch", "-q", "--detach", "origin/main")
    refused("HEAD is detached", "close")
    world.git("switch", "-qc", "unpushed")
    refused("branch unpushed has no upstream", "extend")
    world.git("branch", "-qu", "main")
    refused("only a local branch", "send")


def test_a_seat_in_another_repository_is_recorded_as_such(world, head):
    (elsewhere := world.folder / "elsewhere").mkdir()
    talk = world.start(cwd=elsewhere)
    assert talk.send(2, "Pushed.", "--check-clean").value("VERIFIED-GIT").endswith("origin/main in repository origin")


def test_it_is_the_callers_own_worktree_that_counts(world, head, talk):
    lane = world.folder / "lane"
    world.git("worktree", "add", "-q", "--track", "-b", "lane", lane, "origin/main")
    world.git("config", "status.showUntrackedFiles", "no")
    (lane / "forgotten.py").touch()
    send = ["--agent", 2, "--message", "Pushed.", "--check-clean"]
    for root in ([], ["--root", world.repo]):
        assert f"{lane} is not clean" in talk.refused("send", *send, *root, cwd=lane)
    (lane / "forgotten.py").rename(world.repo / "forgotten.py")
    assert talk.run("send", *send, "--json", cwd=lane).json["turn"] == 2


def test_a_keyed_retry_gets_its_receipt_after_the_tree_got_dirty(world, head, talk):
    keyed = ["--check-clean", "--idempotency-key", "k1", "--json"]
    first = talk.send(2, "Pushed.", *keyed).json
    (world.repo / "later.py").touch()
    again = talk.send(2, "Pushed.", *keyed).json
    assert (again["replayed"], again["turn"], again["git"]) == (True, 2, first["git"])
    assert first["git"]["head"] == head
    assert talk.send(1, "Pushed.", *keyed, code=2).json["error"] == "not-clean"
    assert talk.status()["turn"] == 2


@pytest.fixture
def submodule(world, head):
    (inner := world.repo / "inner").mkdir()
    (inner / "README.md").write_text("Inner.\n")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        world.git("-C", inner, *command)
    world.git("add", "inner")
    world.git("commit", "-qm", "Add a submodule")
    world.git("push", "-q")
    return inner


def filter_the_readme(top, name):
    """With another time, git has to read the file to tell whether it has changed."""
    (top / ".git/info").mkdir(exist_ok=True)
    (top / ".git/info/attributes").write_text(f"README.md filter={name}\n")
    os.utime(top / "README.md", (1, 1))


def send_through_mcp(world, talk):
    with Client(world) as client:
        arguments = {"id": talk.id, "agent": 2, "message": "Pushed.", "check_clean": True}
        return client.request("tools/call", name="send", arguments=arguments)["result"]["content"][0]["text"]


@pytest.mark.parametrize("folder", [".", "inner"])
@pytest.mark.parametrize("key", ["core.fsmonitor", "filter.own.clean", "filter.own.process"])
def test_the_server_starts_no_program_that_the_repository_names(world, submodule, talk, folder, key):
    top, mark = world.repo / folder, world.folder / "started"
    world.git("-C", top, "config", key, f"touch '{mark}' #")
    world.git("-C", top, "config", "filter.own.required", "true")
    filter_the_readme(top, "own")
    said = send_through_mcp(world, talk)
    assert not mark.exists()
    assert "VERIFIED-GIT:" in said


def test_a_filter_that_cannot_be_turned_off_is_refused(world, head, talk):
    mark = world.folder / "started"
    world.git("config", "filter.a=b.clean", f"touch '{mark}'")
    filter_the_readme(world.repo, "a=b")
    assert send_through_mcp(world, talk).endswith("ERROR: invalid")
    assert not mark.exists()


def test_the_users_own_filter_runs_in_place_of_the_repositorys(world, head, talk):
    for scope in ("global", "local"):
        world.git("config", f"--{scope}", "filter.own.clean", f"touch '{world.folder / scope}'; cat")
    filter_the_readme(world.repo, "own")
    assert "VERIFIED-GIT:" in send_through_mcp(world, talk)
    assert (world.folder / "global").exists()
    assert not (world.folder / "local").exists()


def test_a_change_in_a_submodule_is_not_clean(world, submodule, talk):
    (submodule / "README.md").write_text("Changed.\n")
    assert send_through_mcp(world, talk).endswith("ERROR: not-clean")


def test_a_missing_object_is_not_fetched_through_the_remotes_program(world, head, talk):
    mark, tree = world.folder / "started", world.git("rev-parse", "HEAD^{tree}").strip()
    world.git("config", "remote.origin.promisor", "true")
    world.git("config", "remote.origin.uploadpack", f"touch '{mark}' #")
    (world.repo / ".git/objects" / tree[:2] / tree[2:]).unlink()
    assert send_through_mcp(world, talk).endswith("ERROR: not-clean")
    assert not mark.exists()
