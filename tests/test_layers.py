"""Imports point down the layers, the core touches nothing, and a command loads only what it uses."""

import ast
import sys

import pytest

from support import SCRIPT, SKILL

PACKAGE = SKILL / "scripts" / "agentchorus"
LAYERS = [
    {"discussion", "protocol", "text", "errors", "value", "timestamps", "__init__", "__version__"},
    {"store", "telemetry", "git", "process", "harnesses"},
    {"relay", "team", "evidence"},
    {"runners", "install", "hook"},
    {"cli", "mcp", "bridge", "views", "web"},
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
PURE_MODULES = {
    *("__future__", "collections", "typing", "typing_extensions", "re", "json", "hashlib"),
    *("math", "itertools", "functools", "bisect", "difflib", "unicodedata", "urllib"),  # of urllib, only parse
}


def modules():
    found = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    assert len(found) > 50
    return [(name, ast.parse(path.read_text(encoding="utf-8"))) for name, path in found.items()]


def imports(name, tree):
    """Each import as (is ours, its top-level part or module)."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield False, node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = [*name[: -node.level], *(node.module or "").split(".")]
            yield from ((True, base[0] or alias.name) for alias in node.names)


def test_imports_point_down():
    upward = [
        f"{'.'.join(name)} imports {part}"
        for name, tree in modules()
        for ours, part in imports(name, tree)
        if ours and HEIGHT[part] > HEIGHT[name[0]]
    ]
    assert not upward


def test_the_core_has_no_files_clock_or_environment():
    for name, tree in modules():
        if HEIGHT[name[0]] == 0:
            allowed = PURE_MODULES | ({"time", "datetime"} if name == ("timestamps",) else set())
            assert {module for ours, module in imports(name, tree) if not ours} <= allowed, name


def test_only_fronts_print_or_parse_arguments():
    for name, tree in modules():
        if HEIGHT[name[0]] < len(LAYERS) - 1:
            assert "print" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}, name
            assert (False, "argparse") not in set(imports(name, tree)), name


@pytest.mark.parametrize(
    "command",
    [["status"], ["read"], ["join", "--agent", 2], ["watch", "--agent", 2], ["send", "--agent", 2, "--message", "x"]],
    ids=lambda command: command[0],
)
def test_the_usual_commands_load_nothing_heavy_and_need_no_git(talk, command):
    python = [sys.executable, "-S", "-X", "importtime", SCRIPT]
    trace = talk.world.execute([*python, *command, "--id", talk.id], env={"PATH": ""}).err
    loaded = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "agentchorus.relay.local" in loaded
    assert not loaded & {
        "subprocess",
        "pathlib",
        "dataclasses",
        "typing",
        "shutil",
        "sqlite3",
        "hashlib",
        "socket",
        "http",
    }
    ours = {name.split(".")[1] for name in loaded if name.startswith("agentchorus.")}
    assert not ours & {"protocol", "team", "bridge", "mcp", "telemetry", "runners"}
