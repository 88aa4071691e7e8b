"""A file size limit of a few bytes stands in for a full disk, except where a real small one can be mounted."""

import os
import resource
import shlex

import pytest

from support import snapshot, unshared


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.mark.parametrize("name", ["earlier.html", "new.html", "link.html"])
def test_an_export_that_fails_leaves_the_folder_as_it_was(world, talk, name):
    (folder := world.folder / "exports").mkdir()
    (folder / "earlier.html").write_text("The earlier export.")
    (folder / "link.html").symlink_to("earlier.html")
    before = snapshot(folder)
    options = {"preexec_fn": no_room, "env": {"PYTHONDONTWRITEBYTECODE": "1"}}
    assert "whose disk has room" in talk.refused("export", "--output", folder / name, **options)
    assert snapshot(folder) == before


def test_an_export_keeps_a_link_and_a_mode_and_can_go_to_a_stream(world, talk):
    kept, link, new = (world.folder / name for name in ("kept.md", "link.md", "new.md"))
    kept.touch(0o640)
    link.symlink_to(kept)
    for path in (link, new):
        talk.run("export", "--output", path, umask=0o022)
    assert link.is_symlink() and "Which lock?" in kept.read_text() == new.read_text()
    assert [os.stat(path).st_mode & 0o777 for path in (kept, new)] == [0o640, 0o644]
    assert new.read_text() in talk.run("export", "--output", "/dev/stdout").out


def test_doctor_finds_a_full_disk(world):
    world.store.mkdir()
    fill = f"mount -t tmpfs -o size=64k,mode=700 none {shlex.quote(str(world.store))} && cat /dev/zero >$0/fill"
    command = [*unshared("--mount"), "sh", "-c", f'{fill}; exec "$@"', world.store, *world.command, "doctor", "--json"]
    [check] = [it for it in world.execute(command, code=1).json["checks"] if it["subject"] == "store writable"]
    assert not check["ok"] and "No space left" in check["detail"] and check["fix"].startswith("df ")
