import os

import pytest

from agentchorus.errors import Refusal
from agentchorus.store.files import remove_tree
from agentchorus.workspace.copies import is_copy, open_copies
from agentchorus.workspace.scratch import scratch_folder


def test_a_new_folder_sweeps_only_those_whose_owner_has_gone(world):
    theirs = world.folder / "theirs"
    (theirs / "file").mkdir(parents=True)
    with scratch_folder(world.env, "123456") as first:
        os.makedirs(f"{first}-dead/locked/deep")
        os.chmod(f"{first}-dead/locked", 0)
        os.symlink(theirs, f"{first}-link")
        with scratch_folder(world.env, "123456") as second:
            assert set(map(str, (world.home / ".cache/agent-chorus").iterdir())) == {first, second, f"{first}-link"}
    assert not os.path.exists(first) and (theirs / "file").exists()


def test_a_name_gives_the_same_private_path_whatever_the_temporary_folder_is(world):
    folders = set()
    for env in (world.env, {**world.env, "TMPDIR": "/tmp"}):
        with open_copies(None, "123456", env) as copies:
            copies.make(["seat"])
            folders.add(folder := copies.folder("seat"))
            assert is_copy(folder, env) and os.stat(f"{folder}/../..").st_mode & 0o77 == 0
    assert len(folders) == 1 and folder.startswith(str(world.home))
    assert not is_copy(str(world.repo), world.env)


def test_a_user_with_no_home_gets_the_temporary_folder(world):
    env = {**world.env, "HOME": "/dev/null"}
    with scratch_folder(env) as folder:
        assert os.path.dirname(folder) == env["TMPDIR"] and is_copy(folder, env)


def test_a_mount_that_maps_owners_is_refused(world, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(Refusal) as refused, scratch_folder(world.env):
        pass
    assert refused.value.kind == "io" and not list((world.home / ".cache/agent-chorus").iterdir())


def test_removing_follows_no_link(tmp_path):
    (tmp_path / "kept/file").mkdir(parents=True)
    (tmp_path / "tree").mkdir()
    for link in ("link", "tree/link"):
        (tmp_path / link).symlink_to(tmp_path / "kept")
    remove_tree(str(tmp_path / "link"))
    remove_tree(str(tmp_path / "tree"))
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]


def test_folders_that_are_nested_without_reason_are_removed(tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    for _ in range(2500):
        os.mkdir("d", dir_fd=descriptor)
        descriptor, outer = os.open("d", os.O_RDONLY, dir_fd=descriptor), descriptor
        os.close(outer)
    os.close(descriptor)
    assert remove_tree(str(tmp_path / "d")) and not list(tmp_path.iterdir())
