"""Every attempt here is on the test's own files and servers, and is small enough to do no harm if a guard fails."""

import fcntl
import json
import os
import shlex
import socket
import sys
from contextlib import ExitStack
from functools import reduce
from pathlib import Path

import pytest

from agentchorus.errors import Refusal
from agentchorus.workspace import checks, copies
from agentchorus.workspace import sandbox as sandboxes
from agentchorus.workspace.checks import Bounds, run_check
from agentchorus.workspace.lending import cargo_sources
from agentchorus.workspace.sandbox import SANDBOX_EXEC, no_sandbox, open_sandbox
from agentchorus.workspace.twin import Twin
from support import snapshot as files_in
from support.mcp_client import Client
from support.sandbox import require_sandbox
from support.world import until, write

PYTHON = f"{shlex.quote(os.path.realpath(sys.executable))} -S"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is particular to bubblewrap")


@pytest.fixture(autouse=True)
def _has_sandbox():
    require_sandbox()


class Boxed:
    def __init__(self, world, taken, opener=open_sandbox, top=None, **options):
        self.env, self.taken = world.env, taken
        self.sandbox = opener(str(top or world.repo), world.env, **options)
        self.folder = Path(taken.copies.make_exact("check", taken.snapshot.tree))

    def run(self, script, timeout=60, **bounds):
        sandbox = self.sandbox.replace(bounds=Bounds(**bounds))
        return run_check(script, str(self.folder), self.env, timeout=timeout, sandbox=sandbox)


@pytest.fixture
def box(world, work):
    return lambda *args, **options: Boxed(world, work(), *args, **options)


def program(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)


def test_a_command_writes_its_copy_and_a_private_folder_and_nothing_else(world, box):
    boxed = box()
    outside = [world.home / "new", world.folder / "new", boxed.taken.copy / "new", boxed.folder / ".git/new"]
    attempts = "".join(f"touch {path}; " for path in (*outside, world.repo / "other", ".git/new"))
    assert boxed.run(f'{attempts} touch new "$TMPDIR/new" ~/new').passed
    assert (boxed.folder / "new").exists() and not any(map(Path.exists, outside))
    assert world.git("status", "--short") == "" and not boxed.run('test -e "$TMPDIR/new"').passed


def test_a_command_reads_nothing_private(world, box):
    private = [world.home / ".ssh/key", world.store / "turn.md", world.repo / ".env", world.repo / "data.log"]
    private += [world.folder / "elsewhere/file", world.home / ".cargo/credentials.toml", world.home / ".local/share/x"]
    for path in private:
        write(path.parent, {path.name: "PRIVATE\n"})
    for folder in (".cargo/bin", ".local/bin"):
        program(world.home / folder / "tool", "")
    more = [world.home, world.folder, world.home / ".cargo/bin", world.home / ".local/bin"]
    world.env.update(GH_TOKEN="PRIVATE", PATH=":".join([world.env["PATH"], *map(str, more)]))
    boxed = box()
    write(boxed.taken.copy, {"other": "PRIVATE\n"})
    run = boxed.run(f"cat {shlex.join(map(str, private))} {boxed.taken.copy}/other /proc/1/environ notes.txt; env")
    assert "New notes." in run.output and "PRIVATE" not in run.output


@linux_only
def test_a_store_inside_a_folder_of_the_system_stays_hidden(world, box, monkeypatch):
    write(world.folder / "usr", {"lib/x": "LENT\n", "store/x": "PRIVATE\n"})
    monkeypatch.setattr(sandboxes, "_LINUX_SYSTEM", (*sandboxes._LINUX_SYSTEM, str(world.folder / "usr")))
    run = box(hide=[str(world.folder / "usr/store")]).run(f"cat {world.folder}/usr/*/x")
    assert "LENT" in run.output and "PRIVATE" not in run.output


def test_a_command_reaches_no_server_outside(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f'{PYTHON} -c "import socket; socket.create_connection({server.getsockname()})"'
        run = box().run(script)
    assert "in create_connection" in run.output and not run.passed


@linux_only
def test_a_command_has_a_loopback_of_its_own(box):
    code = "from socket import *; s = create_server(('localhost', 0)); create_connection(s.getsockname())"
    assert box().run(f'{PYTHON} -c "{code}"').passed


@linux_only
def test_nothing_outlives_its_run(box):
    boxed = box()
    assert boxed.run("(env -i setsid flock held sh -c ': >ready; sleep 100' &); until [ -e ready ]; do :; done").passed

    def is_free():
        with open(boxed.folder / "held") as held:
            try:
                return fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    until(is_free, "the process to end")


FILL = "for n in $(seq 40); do head -c 1000000 /dev/zero >{}$n; done; sleep 50"


@pytest.mark.parametrize(
    ("script", "bound", "limit"),
    [
        ("seq 2000000; sleep 50", "output", 100_000),
        ("for n in $(seq 40); do sleep 50 & done; wait", "processes", 20),
        (f"{PYTHON} -c \"import time; held = b'x' * (90 << 20); time.sleep(50)\"", "memory", 60 << 20),
        (FILL.format("file"), "disk", 2 << 20),
        (FILL.format('"$TMPDIR"/'), "disk", 2 << 20),
    ],
)
def test_a_command_that_passes_a_bound_is_ended(box, script, bound, limit):
    run = box().run(script, **{bound: limit})
    assert (run.passed, run.bound) == (False, bound)


def test_the_bound_on_disk_holds_while_another_program_frees_space(box, monkeypatch):
    monkeypatch.setattr(checks, "_free_bytes", lambda _: 1 << 40)
    monkeypatch.setattr(checks, "_COUNT_SECONDS", 0)
    assert box().run(FILL.format("file"), disk=2 << 20).bound == "disk"


def test_a_script_that_cannot_be_an_argument_fails(box):
    boxed = box()
    assert not boxed.run("true \0").passed and not boxed.run("true" + " " * 200_000).passed


def test_a_command_that_hangs_is_ended_though_it_ignores_signals(box):
    assert box().run("trap '' TERM; sleep 50", timeout=0.3).timed_out


@linux_only
def test_no_folder_in_memory_can_be_written(box):
    assert not box().run("touch /new || touch /dev/new || touch /run/new").passed


def test_git_reads_the_history_in_a_copy(box):
    run = box().run("git diff --name-only main && git status --short && git log --format=%s")
    assert run.output.splitlines() == ["cache.py", "notes.txt", "Change files", "Change files"]


@pytest.mark.parametrize("is_packed", [False, True])
def test_what_was_stashed_or_once_staged_cannot_be_read_through_git(world, box, is_packed):
    write(world.repo, {".env": "the stashed secret\n"})
    world.git("stash", "--include-untracked")
    write(world.repo, {"id_rsa": "the staged secret\n"})
    world.git("add", "id_rsa")
    world.git("reset", "id_rsa")
    if is_packed:
        world.git("gc", "-q")
    everything = box().run("git cat-file --batch-all-objects --batch")
    assert everything.passed and "Change files" in everything.output and "secret" not in everything.output


def test_a_long_history_is_lent_as_a_sound_shallow_clone(world, box, monkeypatch):
    monkeypatch.setattr(copies, "LENT_COMMITS", 1)
    world.git("tag", "-am", "Too old", "old")
    for number in range(3):
        world.commit({"notes.txt": f"{number}\n"})
    world.git("tag", "-am", "Recent", "new", "HEAD~")
    run = box().run("git fsck --no-dangling --no-progress && git rev-list --count HEAD && git tag")
    assert (run.status, run.output.split()) == (0, ["2", "new"])


def test_neither_newer_branches_nor_the_merge_of_an_old_one_cut_the_heads_history(world, box, monkeypatch):
    def commit(year, *parents):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{year}-01-01T00:00:00Z")
        words = ["git", "commit-tree", "-m", str(year), "HEAD^{tree}", *(f"-p{parent}" for parent in parents)]
        return world.execute(words, env=dates).out.strip()

    monkeypatch.setattr(copies, "LENT_COMMITS", 4)
    first = commit(2001)
    line = reduce(lambda parent, year: commit(year, parent), range(2010, 2015), first)
    world.git("reset", "--soft", commit(2021, commit(2020, line, commit(2002, first))))
    world.git("branch", "-f", "main", commit(2031, commit(2030, commit(2029, first))))
    assert box().run("git log -1 --format=%s HEAD~3").output == "2013\n"


@pytest.mark.parametrize("lost", [0, 1], ids=["parent", "tip"])
def test_a_ref_whose_history_is_missing_is_not_lent(world, box, lost):
    commits = [world.git("commit-tree", "-m", "Parent", "HEAD^{tree}")]
    commits.append(world.git("commit-tree", "-m", "Tip", "-p", commits[0], "HEAD^{tree}"))
    world.git("update-ref", "refs/remotes/old/gone", commits[1])
    (world.repo / ".git/objects" / commits[lost][:2] / commits[lost][2:]).unlink()
    run = box().run("git fsck --no-dangling --no-progress && git branch -r")
    assert (run.status, run.output) == (0, "")


def test_cargo_is_given_no_source_that_has_lost_its_place(world):
    write(world.home, {".cargo/config.toml": '[source.crates-io]\nreplace-with = "a"\n[source.a]\ndirectory = "/a"\n'})
    assert cargo_sources({}, str(world.home)) == ""


@pytest.mark.parametrize("opener", [open_sandbox, no_sandbox])
def test_a_copy_is_lent_dependencies_and_no_other_ignored_file(world, box, opener):
    world.commit({".gitignore": "node_modules\n_version.py\ndist\n*.db\n", "data/kept.txt": "tracked\n"})
    lent = ["node_modules/a/index.js", "_version.py", "data/seed.db", "dist/named.js", "env/lib/a.py"]
    write(world.repo, {**dict.fromkeys([*lent, "dist/stale.js", "app.db"], ""), "env/.gitignore": "*\n"})
    write(world.repo, {"env/pyvenv.cfg": ""})
    boxed = box(opener, read=["data", "dist/named.js", "absent"])
    write(world.repo, {"data/kept.txt": "the checkout's\n"})
    for _ in range(2):
        run = boxed.run(f"cat {' '.join(lent)} data/kept.txt && test ! -e dist/stale.js && test ! -e app.db")
        assert (run.status, run.output) == (0, "tracked\n")
    assert not any((boxed.folder / path).exists() for path in lent)


def test_a_dependency_cannot_be_changed_or_replaced(world, box):
    world.commit({".gitignore": "node_modules\n"})
    write(world.repo, {"node_modules/a/index.js": "installed\n"})
    boxed = box()
    assert not boxed.run("echo changed >node_modules/a/index.js").passed
    (boxed.folder / "node_modules").symlink_to(world.home)
    with pytest.raises(Refusal) as refused:
        boxed.run("true")
    assert refused.value.kind == "conflict"


@pytest.mark.parametrize("opener", [open_sandbox, no_sandbox])
@pytest.mark.parametrize("more", [{}, {"node_modules/.vite-temp/stale": ""}])
def test_node_modules_has_room_for_a_cache_and_leads_to_the_copys_packages(world, box, opener, more):
    world.commit({".gitignore": "node_modules\n", "packages/ours/index.js": "checkout\n"})
    write(world.repo, {"node_modules/vite/index.js": "installed\n", **more})
    (world.repo / "node_modules/ours").symlink_to("../packages/ours")
    boxed, before = box(opener), files_in(world.repo)
    write(boxed.folder, {"packages/ours/index.js": "copy\n"})
    run = boxed.run("cd node_modules && mkdir -p .vite-temp/new && ls .vite-temp && cat ours/index.js vite/index.js")
    assert run.output == "new\ncopy\ninstalled\n" and files_in(world.repo) == before


def test_toolchains_are_found_through_links(world, box):
    tool = world.home / ".local/share/tools/1.0"
    program(tool / "bin/greet", f"cat {tool}/lib/words {world.home}/.m2/repository/jar")
    write(world.home, {".m2/repository/jar": "cached\n", tool / "lib/words": "hello\n", ".local/bin/other": ""})
    (tool.parent / "current").symlink_to("1.0")
    (world.home / ".local/bin/greet").symlink_to(tool.parent / "current/bin/greet")
    world.env["PATH"] += f":{world.home}/.local/bin"
    assert box().run("greet").output == "hello\ncached\n"


def test_caches_are_found_where_the_tools_settings_put_them_and_no_login_is(world, box):
    sources = (
        '[source.crates-io]\nreplace-with = "ours"\n[registries.ours]\nindex = "sparse+https://example.invalid/"\n'
    )
    logins = 'token = "PRIVATE"\n[source.b]\nregistry = "https://a:PRIVATE@example.invalid"\n[env]\nindex = "PRIVATE"\n'
    maven = (
        "<!-- <localRepository>/a</localRepository> -->\n<localRepository>${user.home}/jars</localRepository>PRIVATE"
    )
    go = f"GOPATH={world.home}/code\nGOFLAGS=-tags=slow\nGOPROXY=https://a:PRIVATE@example.invalid\n"
    write(world.home, {".cargo/config.toml": sources + logins, ".m2/settings.xml": maven, ".config/go/env": go})
    write(world.home, {"code/pkg/mod/a": "module\n", "jars/a": "jar\n", ".cargo/registry/cache/a": "crate\n"})
    run = box().run(
        'set -e; jars=${MAVEN_OPTS#*=}; cat "$GOMODCACHE/a" "${jars%% *}/a"; cd "$CARGO_HOME"; cat registry/cache/a;'
        'echo "$GOFLAGS"; cat config.toml; mkdir registry/src; env; ! touch registry/cache/a'
    )
    assert run.passed and run.output.startswith(f"module\njar\ncrate\n-tags=slow\n{sources}")
    assert "PRIVATE" not in run.output


def install(world, *, editable, pth=True):
    """What pip leaves in a venv. `make interop` has the real one."""
    world.commit({".gitignore": ".venv\n", "src/thing.py": "print('checkout')\n"})
    world.execute([sys.executable, "-m", "venv", "--without-pip", ".venv"])
    [site] = world.repo.glob(".venv/lib/python*/site-packages")
    origin = {"url": world.repo.as_uri(), "dir_info": {"editable": editable}}
    write(site, {"thing-1.dist-info/direct_url.json": json.dumps(origin), "thing.pth": f"{world.repo}/src\n" * pth})


@pytest.mark.parametrize("opener", [open_sandbox, no_sandbox])
@pytest.mark.parametrize("is_linked", [False, True])
def test_an_editable_install_imports_the_copys_code(world, box, opener, is_linked):
    install(world, editable=True)
    if is_linked:
        world.git("worktree", "add", "-q", "--detach", world.folder / "linked")
    boxed = box(opener, world.folder / "linked" if is_linked else None)
    write(boxed.folder, {"src/thing.py": "print('copy')\n"})
    assert boxed.run(".venv/bin/python -c 'import thing'").output == "copy\n"


@pytest.mark.parametrize(("opener", "editable"), [(open_sandbox, False), (no_sandbox, False), (no_sandbox, True)])
def test_an_install_that_would_hide_the_copys_code_is_refused(world, box, opener, editable):
    install(world, editable=editable, pth=False)
    with pytest.raises(Refusal) as refused:
        box(opener)
    assert refused.value.kind == "invalid"


@linux_only
@pytest.mark.parametrize(
    ("wrapper", "cause"),
    [
        ('while [ "$1" != /bin/sh ]; do shift; done; exec "$@"', "write outside"),
        ('for it; do shift; [ "$it" = --chdir ] && set -- "$@" --share-net; set -- "$@" "$it"; done', "reach a server"),
        ('for it; do shift; [ "$it" = --chdir ] && set -- "$@" --ro-bind ~ ~; set -- "$@" "$it"; done', "home folder"),
        ("echo 'bwrap: No permissions' >&2; exit 1", "No permissions"),
        ("exit 0", "did not start"),
    ],
)
def test_a_sandbox_that_fails_its_probe_is_none(world, box, wrapper, cause):
    write(world.home, {"private": ""})
    program(world.folder / "bin/bwrap", f'{wrapper}\nexec {box().sandbox.program} "$@"')
    with pytest.raises(Refusal, match=cause):
        open_sandbox(str(world.repo), {**world.env, "PATH": f"{world.folder}/bin:{world.env['PATH']}"})


@linux_only
def test_without_bubblewrap_the_refusal_and_doctor_name_the_install_command(world):
    program(world.folder / "bin/dnf", "")
    env = {**world.env, "PATH": f"{world.folder}/bin"}
    with pytest.raises(Refusal, match="sudo dnf install bubblewrap"):
        open_sandbox(str(world.repo), env)
    for path, words in ((env["PATH"], "sudo dnf install bubblewrap"), (world.env["PATH"], "passed its probe")):
        found = world.run("doctor", "--json", env={"PATH": path}, code=None).json["checks"]
        assert [it["ok"] for it in found if it["subject"] == "sandbox" and words in it["detail"]] == [True]


def test_in_the_profile_for_macos_the_deeper_path_comes_later(world, box):
    boxed = box()
    sandbox = boxed.sandbox.replace(program=SANDBOX_EXEC, readable=["/usr/src/a/b", "/usr"], hidden=["/usr/src"])
    with ExitStack() as cleanup:
        launch = sandbox.prepare(cleanup, str(boxed.folder), world.env)
    rules = launch.prefix[-1].splitlines()
    assert [rule.split()[0] for rule in rules if '(subpath "/usr' in rule] == ["(allow", "(deny", "(allow"]
    assert f'(deny file-write* (subpath "{boxed.folder}/.git"))' in rules and "network" not in launch.prefix[-1]
    assert launch.env["HOME"].startswith(launch.writable[1])


@pytest.fixture
def tool(world, box):
    boxed = box()
    write(boxed.taken.copy, {"json.py": "raise SystemExit('the server imported the branch')\n"})
    with Client(world, command=boxed.sandbox.tool_command(str(boxed.taken.copy)), cwd=boxed.taken.copy) as client:
        yield client, boxed.taken.copy


def test_the_tool_sees_the_agents_edits_and_the_agent_the_tools(tool):
    client, copy = tool
    assert [it["name"] for it in client.request("tools/list")["result"]["tools"]] == ["run"]
    assert client.call("run", command="git diff --name-only main; exit 3").out == "EXIT: 3\ncache.py\nnotes.txt\n"
    write(copy, {"notes.txt": "Edited.\n"})
    client.call("run", command="mkdir new; mv notes.txt new/moved; chmod +x cache.py")
    assert (copy / "new/moved").read_text() == "Edited.\n" and not (copy / "notes.txt").exists()
    assert os.access(copy / "cache.py", os.X_OK)
    (copy / "new/moved").unlink()
    assert client.call("run", command="ls new").out == "EXIT: 0\n"


def test_the_tool_leaves_the_agent_no_link_setting_or_instruction(world, tool):
    client, copy = tool
    write(copy, {"folder/file": ""})
    before = sorted(copy.rglob("*"))
    planted = f"ln -s {world.home} out; mkfifo pipe; mkdir .claude; touch .claude/settings.json AGENTS.md"
    assert "NOT KEPT" in client.call("run", command=f"{planted}; rm -r folder; ln -s {world.home} folder").out
    assert sorted(copy.rglob("*")) == before
    write(copy, {"folder/file": "Edited.\n", "out/file": ""})
    client.call("run", command="true")
    assert not (world.home / "file").exists()


def test_the_tool_does_not_fill_the_disk_by_copying_a_sparse_file(tool):
    client, copy = tool
    assert "NOT KEPT" in client.call("run", command="dd if=/dev/null of=hole bs=1048576 seek=300; touch small").out
    assert (copy / "small").exists() and not (copy / "hole").exists()


def test_the_tool_drops_what_a_command_wrote_past_its_bound(world, box):
    boxed = box()
    command = boxed.sandbox.replace(bounds=Bounds(disk=2 << 20)).tool_command(str(boxed.taken.copy))
    with Client(world, command=command) as client:
        assert client.call("run", command=FILL.format("file")).value("EXIT") == "137"
        assert client.call("run", command="ls").out == "EXIT: 0\ncache.py\nnotes.txt\n"


def test_the_tool_ends_a_command_that_is_cancelled_or_late(tool):
    client, _ = tool
    client.cancel(client.begin("run", command="sleep 100"))
    assert client.call("run", command="sleep 100", timeout=0.2).value("EXIT") == "124"


def test_with_no_sandbox_there_is_no_tool(box):
    boxed = box(no_sandbox)
    assert boxed.sandbox.tool_command(str(boxed.folder)) == []


@pytest.mark.parametrize("opener", [open_sandbox, no_sandbox])
def test_a_venv_in_a_tracked_folder_does_not_bring_the_checkouts_code(world, box, opener):
    world.commit({"backend/app.py": "old\n", ".gitignore": "bin\npyvenv.cfg\n.env\n"})
    write(world.repo, {"backend/pyvenv.cfg": "", "backend/bin/tool": "", "backend/.env": "private"})
    boxed = box(opener)
    (boxed.folder / "backend/app.py").write_text("new\n")
    assert boxed.run("grep new backend/app.py && test -e backend/bin/tool && test ! -e backend/.env").passed


def test_a_linked_local_folder_lends_its_programs_and_not_its_logins(world, box):
    write(world.folder / "disk", {"share/auth.json": "private"})
    program(world.folder / "disk/bin/tool", "true")
    (world.home / ".local").symlink_to(world.folder / "disk")
    world.env["PATH"] = f"{world.home}/.local/bin:{world.env['PATH']}"
    assert box().run(f"tool && test ! -e {world.folder}/disk/share/auth.json").passed


def test_composers_vendor_folder_is_no_link_back_to_the_checkout(world, box):
    world.commit({".gitignore": "vendor\n"})
    write(world.repo, {"vendor/composer/autoload_real.php": ""})
    assert (
        box(no_sandbox)
        .run('test "$(cd vendor/composer/../.. && pwd -P)" = "$(cd -P vendor/composer/../.. && pwd)"')
        .passed
    )


def test_a_worktree_that_is_installed_from_outside_imports_the_copys_code(world, work):
    linked, venv = world.folder / "linked", world.folder / "venv"
    world.git("worktree", "add", "-q", "--detach", linked)
    origin = json.dumps({"url": f"file://{linked}", "dir_info": {"editable": True}})
    write(venv / "lib/python3/site-packages", {"app.pth": f"{linked}\n", "app-1.dist-info/direct_url.json": origin})
    write(world.repo, {"node_modules/x": "", ".git/info/exclude": "node_modules\n"})
    world.env["PATH"] = f"{venv}/bin:{world.env['PATH']}"
    boxed = Boxed(world, work(linked), no_sandbox, linked)
    assert boxed.run('echo "$PYTHONPATH"').output.strip() == str(boxed.folder)


def test_a_twin_keeps_instruction_files_times_and_the_agents_edits(tmp_path):
    copy = Path(os.path.realpath(tmp_path)) / "copy"
    write(copy, {"pkg/AGENTS.md": "Rules.", "src/a.py": "old"})
    os.utime(copy / "src/a.py", (5, 5))
    twin = Twin(str(copy), str(copy.parent))
    twin.update()
    folder = Path(twin.folder)
    assert (folder / "src/a.py").stat().st_mtime == 5
    (folder / "pkg").rename(folder / "moved")
    (folder / "src").rename(folder / "lib")
    (folder / "src").symlink_to("lib")
    twin.give_back()
    (copy / "src/a.py").write_text("new")
    twin.update()
    assert (copy / "pkg/AGENTS.md").exists() and (folder / "src/a.py").read_text() == "new"
