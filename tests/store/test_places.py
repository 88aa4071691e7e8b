"""One discussion is one file, wherever it is asked for."""

import hashlib
import json
import os
import shutil

import pytest

from agentchorus.errors import Refusal
from agentchorus.store import places
from support import PACKET


def test_every_way_into_a_repository_and_every_other_folder_reach_one_file(talk):
    world = talk.world
    world.commit({"sub/file": "x"})
    far = world.folder / "far/away"
    world.git("worktree", "add", "-q", far / "linked")
    (far / "link").symlink_to(world.repo)
    world.git("init", "-q", far / "other")
    for folder in (world.repo / "sub", far / "linked/sub", far / "link", far / "other", far, "/"):
        assert talk.run("join", "--agent", 2, cwd=folder).value("Relay file") == str(talk.path), folder
    assert world.start(cwd=far / "linked").path.parents[2] == talk.path.parents[2]


def test_a_pinned_store_is_the_only_one_searched(talk):
    other = talk.world.folder / "other"
    for refusal in (
        talk.refused("status", "--store", other),
        talk.refused("status", env={"AGENT2AGENT_HOME": str(other)}),
    ):
        assert "was not found" in refusal and str(other) in refusal and str(talk.world.store) not in refusal
    assert not other.exists()


def test_a_flag_beats_the_variable_which_beats_the_config_file(world):
    def store_of(talk):
        return talk.path.parents[4].name

    world.run("configure-store", "--path", "~/configured")
    assert (world.home / ".config/xyz/agent2agent-home").read_text() == f"{world.home}/configured\n"
    variable = {"AGENT2AGENT_HOME": str(world.folder / "variable")}
    assert store_of(world.start()) == "configured"
    assert store_of(world.start(env=variable)) == "variable"
    assert store_of(world.start("--store", "../flag", env=variable)) == "flag"


def test_a_config_file_saved_on_windows_is_read_and_an_empty_one_can_be_mended(world):
    config = world.folder / "config"
    env = {"AGENT2AGENT_CONFIG": str(config)}
    config.write_bytes(f"{world.folder}/chosen\r\n".encode("utf-16"))
    assert world.start(env=env).path.parents[4] == world.folder / "chosen"
    config.write_text("\n")
    assert "is empty" in world.refused("status", "--id", "123456", env=env)
    world.run("configure-store", "--path", world.folder / "fixed", env=env)
    assert world.start(env=env).path.parents[4] == world.folder / "fixed"


def test_a_store_inside_the_repository_is_refused_through_a_link_too(world):
    (world.folder / "link").symlink_to(world.repo)
    start = ["start", "--subject", "S", "--packet-file", "-", "--store", world.folder / "link/store"]
    assert "inside the repository" in world.refused(*start, stdin=PACKET)


@pytest.mark.parametrize(
    ("origin", "identity", "recorded"),
    [
        ("https://example.com/Org/My_Repo.git/", "https://example.com/Org/My_Repo", None),
        ("git@example.com:org/my-repo.git", "git@example.com:org/my-repo", None),
        (
            "https://me:secret@example.com/my.repo",
            "https://me:secret@example.com/my.repo",
            "https://example.com/my.repo",
        ),
        ("/srv/with space;/my repo", "/srv/with space;/my repo", None),
    ],
)
def test_the_layout_follows_the_origin_and_keeps_no_credentials(world, origin, identity, recorded):
    world.git("remote", "add", "origin", origin)
    talk = world.start("--id", "123456", subject="Ça va? " + "Long " * 20)
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    assert talk.path.parents[2] == world.store / f"repositories/my-repo--{digest}"
    assert talk.path.parent.name == "123456--" + ("a-va" + "-long" * 20)[:56]
    metadata = talk.path.with_name("metadata.json").read_text()
    assert json.loads(metadata)["repository_identity"] == (recorded or identity) and "secret" not in metadata


def test_what_is_created_is_private(talk):
    talk.send(2)
    talk.watch(2)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in [talk.world.store, *talk.world.store.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_two_matches_are_refused_with_both_paths(talk):
    copy = shutil.copytree(talk.path.parent, talk.path.parents[2] / "2020-01-01" / talk.path.parent.name)
    refusal = talk.refused("status")
    assert str(talk.path) in refusal and str(copy) in refusal


def test_the_id_sequence_is_used_first_and_skips_what_is_taken(world):
    env = {"AGENT2AGENT_ID_SEQUENCE": "111111,222222"}
    first, second, third = (world.start(env=env).id for _ in range(3))
    assert (first, second) == ("111111", "222222") and third not in (first, second)


def test_starts_that_race_get_different_ids(world):
    (world.folder / "packet.md").write_text(PACKET)
    start = ["start", "--subject", "S", "--packet-file", world.folder / "packet.md", "--json"]
    env = {"AGENT2AGENT_ID_SEQUENCE": "111111,222222,333333,444444"}
    racers = [world.spawn(*start, env=env) for _ in range(4)]
    assert len({racer.finish().json["id"] for racer in racers}) == 4


def test_a_path_typed_in_another_letter_case_is_the_same_place(world, monkeypatch):
    if not (world.folder / "PROJECT").exists():  # a stand-in for a Mac's file system, which ignores case
        stored = {str(path).lower() for path in world.folder.rglob("*")}
        monkeypatch.setattr(os, "access", lambda path, _mode: path.lower() in stored)
    assert places.resolve(world.env, str(world.folder), root="Project").root == str(world.repo)
    with pytest.raises(Refusal, match="inside the repository"):
        places.resolve(world.env, str(world.repo), store="../PROJECT/New")


def test_folders_that_differ_only_in_letter_case_stay_apart(world):
    if (world.folder / "PROJECT").exists():
        pytest.skip("this file system ignores letter case")
    assert places.resolve(world.env, str(world.repo), store="../PROJECT").store == str(world.folder / "PROJECT")


def test_a_store_that_was_replaced_is_still_searched(world):
    first, second = (str(world.folder / name) for name in ("first", "second"))
    for store in (first, second):
        places.configure_store(store, world.env, str(world.repo))
    stores = places.resolve(world.env, str(world.repo)).stores()
    assert stores[0] == second and {first, str(world.store)} <= set(stores)
    assert places.resolve(world.env, str(world.repo), store=second).stores() == [second]
