"""What a snapshot takes, in repositories and configurations as people have them."""

import json

import pytest

from support import snapshot as files_in
from support.world import write

START = [".gitignore", "cache.py", "notes.txt"]
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMADEUP\n-----END RSA PRIVATE KEY-----\n"


def test_an_untracked_credential_is_withheld(world, work):
    names = [".env", ".env.local", ".env.bak", "api/prod.env", "id_rsa", "ID_ED25519.old", "a.pem", ".npmrc"]
    names += ["#.env#", ".env copy 2", "secrets (1).json", "prod - Copy.env", "env.local", ".secrets.yml.swp"]
    names += ["secrets.yaml", "client_secret_1.json"]
    keys = {"deploy": KEY, "account.json": json.dumps({"key": KEY}), "late": "x\n" * 99_999 + KEY}
    write(world.repo, {**dict.fromkeys(names, "MADEUP"), **keys})
    (world.repo / "wide.txt").write_text(KEY.replace("\n", "\r\n"), encoding="utf-16")
    taken = work()
    assert sorted(taken.snapshot.withheld) == sorted([*names, *keys, "wide.txt"])
    assert taken.paths == START and len(taken.snapshot.entries) == len(START)


def test_samples_code_about_keys_and_added_files_are_not_withheld(world, work):
    files = dict.fromkeys([".env.example", ".env.sample", "id_rsa.pub", "secrets.py", "credentials.go", "env.py"], "x")
    write(world.repo, {**files, "parse.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\n', "fixture.pem": KEY})
    world.git("add", "fixture.pem")
    taken = work()
    assert taken.snapshot.withheld == [] and taken.paths == sorted([*START, *files, "parse.py", "fixture.pem"])


def test_what_cannot_be_taken_is_named(world, work):
    for name in ("library", "scratch"):
        world.git("init", "-q", name)
    world.commit(cwd=world.repo / "library")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "./library", "library")
    world.git("config", "-f", ".gitmodules", "submodule.library.ignore", "all")
    (world.repo / "library/README.md").write_text("Edited.\n")
    before = files_in(world.repo)
    assert list(work().snapshot.left_out) == ["scratch", "library"] and files_in(world.repo) == before


def test_a_linked_worktree_with_a_detached_head_and_a_sparse_checkout(world, work):
    world.commit({"far/away.py": "far\n"})
    linked = world.folder / "linked"
    world.git("worktree", "add", "-q", "--detach", linked)
    world.git("sparse-checkout", "init", "--cone", cwd=linked)
    world.git("sparse-checkout", "set", "near", cwd=linked)
    (linked / "cache.py").write_text("only in the linked worktree\n")
    copy = work(linked).copy
    assert (copy / "cache.py").read_text() == "only in the linked worktree\n"
    assert (copy / "far/away.py").exists() and not (linked / "far").exists()


def test_a_cache_inside_the_work_tree_is_no_part_of_the_work(world, work):
    for _ in range(2):
        taken = work(env={"XDG_CACHE_HOME": str(world.repo / "cache")})
        assert (taken.paths, taken.snapshot.left_out) == (START, {})


def test_a_repository_with_sha256_names(world, work):
    other = world.folder / "other"
    world.git("init", "-q", "-b", "master", "--object-format=sha256", other)
    world.commit({".mcp.json": "{}"}, cwd=other)
    (other / "new.py").write_text("new\n")
    assert world.git("status", "--short", cwd=work(other).copy) == "A  new.py"


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_commit_needs_no_checkout(world, work, is_bare):
    clone = world.folder / "clone"
    world.git("clone", "-q", "--bare" if is_bare else "--branch=work", world.repo, clone)
    main = world.git("rev-parse", "main")
    copy = work(clone, commit=main).copy
    assert (copy / "notes.txt").read_text() == "Old notes.\n" and world.git("rev-parse", "HEAD", cwd=copy) == main
