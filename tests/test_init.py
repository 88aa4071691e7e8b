"""`init`: the project file, the pre-push hook and the workflow."""

import re
import shutil
import textwrap

import pytest

from agentchorus.install.scaffold import WORKFLOW_FILE, find_test_command
from agentchorus.project import PROJECT_FILE, Project, parse_project
from support import snapshot
from support.panel import fault
from support.world import write

HOOK = ".git/hooks/pre-push"
NODE = '{"scripts": {"test": "node --test"}}'


def program(world, name, line):
    write(world.folder, {f"bin/{name}": f"#!/bin/sh\n{line}\n"})
    (world.folder / "bin" / name).chmod(0o755)
    world.env["PATH"] = f"{world.folder / 'bin'}:{world.env['PATH']}"


def push(world, cwd=None):
    world.git("init", "-q", "--bare", world.folder / "remote.git")
    return world.execute(["git", "push", world.folder / "remote.git", "HEAD"], cwd=cwd, code=None)


@pytest.fixture
def blocker(world):
    """A stand-in for the command on PATH, which says how it was called and blocks."""
    world.commit()
    program(world, "agent-chorus", 'echo "called $* on $(cat)" >&2; exit 1')


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "all:\ntest: all\n", "go.mod": ""}, "make test"),
        ({"Makefile": "test := 1\n.PHONY: test\n", "go.mod": ""}, "go test ./..."),
        ({"package.json": "\ufeff" + NODE}, "npm test"),
        ({"package.json": NODE, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": NODE.replace("node --test", "echo Error: no test specified")}, ""),
        ({"package.json": "[1]"}, ""),
        ({"tests/unit/test_a.py": "", ".venv/bin/python": ""}, ".venv/bin/python -m pytest -q"),
        ({"pyproject.toml": "[tool.pytest.ini_options]", "Cargo.toml": ""}, "python3 -m pytest -q && cargo test"),
        ({"pyproject.toml": "[project]"}, ""),
    ],
)
def test_the_test_command_is_found(tmp_path, files, command):
    write(tmp_path / "a[1]", files)
    assert find_test_command(str(tmp_path / "a[1]")) == command


def test_the_project_file_sets_only_the_test_and_each_example_in_it_is_valid(world):
    write(world.repo, {"go.mod": "", "src/a.go": ""})
    done = world.run("init", cwd=world.repo / "src")
    assert (done.values("WROTE"), done.value("TEST")) == ([PROJECT_FILE], "go test ./...")
    assert PROJECT_FILE in done.value("NEXT")
    text = (world.repo / PROJECT_FILE).read_text()
    assert parse_project(text, "") == Project(test="go test ./...")
    assert parse_project(re.sub(r"# (\w+ = )", r"\1", text), "").protect
    world.commit()
    assert world.run("init", "--json").json == {
        "written": [],
        "kept": [PROJECT_FILE],
        "test": "go test ./...",
        "next": [],
    }


def test_nothing_is_overwritten_and_another_hook_is_no_success(world):
    files = {PROJECT_FILE: "test = 'mine'", WORKFLOW_FILE: "mine", HOOK: "#!/bin/sh\n# agent-chorus review --help\n"}
    write(world.repo, files)
    (world.repo / HOOK).chmod(0o755)
    before = snapshot(world.repo)
    done = world.run("init", "--hook", "--ci", "github", "--json", code=1).json
    assert snapshot(world.repo) == before
    assert (done["kept"], done["test"]) == (list(files), "mine")
    assert "--pre-push" in done["next"][0]


def test_a_hook_that_git_would_skip_is_no_success(world):
    world.run("init", "--hook")
    world.run("init", "--hook")
    (world.repo / HOOK).chmod(0o644)
    assert "chmod" in world.run("init", "--hook", code=1).out


@pytest.mark.parametrize("fault", ["no repository", "bad file", "link", "/dev/null", ""])
def test_a_refusal_writes_nothing(world, fault):
    if fault == "bad file":
        write(world.repo, {PROJECT_FILE: "tests = 'make'"})
    elif fault == "link":
        (world.repo / ".github").symlink_to(world.home)
    elif fault == "no repository":
        shutil.rmtree(world.repo / ".git")
    else:
        world.git("config", "core.hooksPath", fault)
    before = snapshot(world.folder)
    world.refused("init", "--hook", "--ci", "github")
    assert snapshot(world.folder) == before


@pytest.mark.parametrize("hooks_path", [None, "my hooks", "~/hooks"])
def test_the_hook_hands_a_push_to_the_review_which_can_stop_it(world, blocker, hooks_path):
    if hooks_path:
        world.git("config", "core.hooksPath", hooks_path)
    world.git("worktree", "add", "-q", linked := world.folder / "linked")
    world.run("init", "--hook", cwd=linked)
    pushed = push(world, linked).expect(1)
    remote, commit = world.folder / "remote.git", world.git("rev-parse", "HEAD")
    assert f"called review --pre-push {remote} {remote} on HEAD {commit} refs/heads/linked" in pushed.err


def test_the_real_review_stops_a_push_until_it_passes(panel):
    world = panel.world
    world.git("init", "-q", "--bare", world.folder / "remote.git")
    world.git("remote", "add", "origin", world.folder / "remote.git")
    world.git("push", "-q", "origin", "main")
    world.run("seats", "--default", panel.seat)
    world.run("init", "--hook")
    panel.script({"find": {"findings": [fault()]}})
    assert world.execute(["git", "push", "origin", "work"], code=1).value("VERDICT") == "block"
    world.run("review", "--dismiss", "F1", "--reason", "Callers release it.")
    assert world.execute(["git", "push", "origin", "work"]).value("VERDICT") == "pass"


def test_a_shared_hook_reviews_only_the_repositories_that_asked(world, blocker):
    world.git("config", "--global", "core.hooksPath", "~/hooks")
    world.run("init", "--hook")
    world.git("clone", "-q", world.repo, other := world.folder / "other")
    push(world, other).expect(0)
    world.run("init", "--hook", cwd=other)
    world.commit({"a": ""}, cwd=other)
    push(world, other).expect(1)


def test_the_hook_finds_the_program_off_the_path_and_fails_once_it_has_gone(world):
    copy = world.folder / "it's a $copy"
    shutil.copytree(world.command[-1].rpartition("/")[0], copy)
    world.command[-1] = copy / "agent_chorus.py"
    world.run("init", "--hook")
    hook = [world.repo / HOOK, "origin", "url"]
    (copy / "agent_chorus.py").write_text("import sys; print(*sys.argv[1:], input())")
    assert (
        world.execute(hook, stdin="line\n", env={"PATH": "/nonexistent"}).out == "review --pre-push origin url line\n"
    )
    shutil.rmtree(copy)
    assert "--no-verify" in world.execute(hook, env={"PATH": "/nonexistent"}, code=2).err


@pytest.mark.parametrize(
    ("source", "agents", "code"),
    [
        ("git+https://forge.invalid/a/b@1", " one  two", 0),
        ("", "one", 1),
        ("agent-chorus", "one", 1),
        ("git+https://x", "  ", 1),
    ],
)
def test_the_workflow_installs_from_a_git_url_or_not_at_all(world, source, agents, code):
    world.run("init", "--ci", "github")
    script = textwrap.dedent(re.search(r"run: \|\n((?: {10}.*\n)+)", (world.repo / WORKFLOW_FILE).read_text())[1])
    for name in ("pipx", "npm"):
        program(world, name, f'echo "RAN: {name} $*"')
    ran = world.execute(["bash", "-ec", script], env={"SOURCE": source, "AGENTS": agents}, code=code).values("RAN")
    assert ran == ([] if code else [f"pipx install {source}", "npm install --global one two"])
