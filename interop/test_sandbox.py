"""Real projects' tests in the sandbox. Each must pass on a true copy, and fail when only the copy is broken."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentchorus.workspace.checks import run_check
from agentchorus.workspace.copies import open_copies
from agentchorus.workspace.sandbox import no_sandbox, open_sandbox
from agentchorus.workspace.snapshot import open_snapshot

BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}


def install(world, *command):
    """With the user's own settings, which say where packages come from."""
    subprocess.run(command, cwd=world.repo, check=True, capture_output=True)


def assert_only_the_copy_counts(world, gate, source, openers=(open_sandbox, no_sandbox)):
    top, env = str(world.repo), {**os.environ, "XDG_CACHE_HOME": str(world.folder / "cache")}
    with open_snapshot(top, env) as snapshot, open_copies(snapshot, "", env, for_sandbox=True) as copies:
        snapshot.take_work_tree()
        for opener in openers:
            sandbox, copy = opener(top, env), copies.make_exact("gate", snapshot.tree)
            whole = run_check(gate, copy, env, timeout=300, sandbox=sandbox)
            assert whole.passed, whole.output
            Path(copy, source).write_text((world.repo / source).read_text().replace("42", "4100"))
            broken = run_check(gate, copy, env, timeout=300, sandbox=sandbox)
            assert not broken.passed and "4100" in broken.output, broken.output


@pytest.mark.parametrize(("backend", "folder"), [("setuptools", "src/"), ("setuptools", ""), ("hatchling", "src/")])
def test_a_python_project_with_an_editable_install(world, backend, folder):
    build = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
    files = {
        ".gitignore": ".venv\n*.egg-info\n__pycache__\n_version.py\n",
        "pyproject.toml": f'{build}[project]\nname = "thing"\nversion = "1"\n',
        f"{folder}thing/__init__.py": "from ._version import VERSION\nANSWER = 42\n",
        f"{folder}thing/_version.py": "VERSION = 1\n",
        "tests/test_thing.py": "import thing\ndef test_answer():\n    assert thing.ANSWER == 42\n",
    }
    world.commit(files)
    install(world, sys.executable, "-m", "venv", ".venv")
    install(world, ".venv/bin/pip", "install", "pytest", "-e", ".")
    assert_only_the_copy_counts(world, ".venv/bin/pytest -q", f"{folder}thing/__init__.py")


def test_a_node_project_with_a_workspace(world):
    root = {"type": "module", "workspaces": ["packages/*"], "scripts": {"test": "vitest run"}}
    imports = 'import { expect, test } from "vitest";\nimport { answer } from "@ours/thing";\n'
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({**root, "devDependencies": {"vitest": "5.1.2"}}),
        "vitest.config.js": "export default { test: { globals: false } };\n",
        "packages/thing/package.json": json.dumps({"name": "@ours/thing", "type": "module", "main": "index.js"}),
        "packages/thing/index.js": "export const answer = 42;\n",
        "thing.test.js": f'{imports}test("answer", () => expect(answer).toBe(42));\n',
    }
    world.commit(files)
    install(world, "npm", "install", "--no-audit", "--no-fund")
    assert_only_the_copy_counts(world, "npm test", "packages/thing/index.js")
    install(world, "npm", "test")  # which leaves Vite's folders in `node_modules`
    assert_only_the_copy_counts(world, "npm test", "packages/thing/index.js", [open_sandbox])


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
def test_a_rust_project(world):
    source = "pub const ANSWER: u32 = 42;\n#[test]\nfn answer() { assert_eq!(ANSWER, 6 * 7) }\n"
    world.commit({"Cargo.toml": '[package]\nname = "thing"\nversion = "1.0.0"\n', "src/lib.rs": source})
    assert_only_the_copy_counts(world, "cargo test --lib", "src/lib.rs", [open_sandbox])
