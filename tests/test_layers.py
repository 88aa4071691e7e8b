"""Imports follow the allowed edges and form no cycle, the core touches nothing, and a command loads only what it uses.

Every import counts: those inside functions, and those made only for the type checker.
"""

import ast
import functools
import graphlib
import re
import sys

import pytest

from support import PROJECT, SCRIPT, SKILL

PACKAGE = SKILL / "scripts" / "agentchorus"
# Small modules at the package's top, which any part may use.
BASICS = {"__init__", "errors", "value", "text", "fences", "usage"}
CORE = BASICS | {"protocol", "discussion"}
FRONTS = {"cli", "mcp", "bridge", "web"}
_TABLE = re.findall(
    r"^\| \w+ \| `(\w+)` \| .*\|(.*)\|$", (PROJECT / "docs/development.md").read_text(encoding="utf-8"), re.MULTILINE
)
# Each part, and the others that the manual's table allows it to import.
EDGES = {**{part: set() for part in BASICS}, **{part: set(re.findall(r"`(\w+)`", cell)) for part, cell in _TABLE}}
EDGES["cli"] = set(EDGES) - {"cli"}
PURE_MODULES = {
    *("__future__", "collections", "collections.abc", "typing", "typing_extensions", "re", "json", "hashlib"),
    *("math", "itertools", "functools", "bisect", "difflib", "unicodedata", "urllib.parse"),
}
# `text` may convert times with these modules, but not ask them what time it is.
CALENDARS = {"time", "datetime"}
CLOCKS = {"time", "time_ns", "monotonic", "perf_counter", "sleep", "now", "utcnow", "today", "localtime"}
IO_BUILTINS = {"open", "print", "input", "exec", "eval", "__import__", "breakpoint"}


@pytest.fixture(scope="module")
def sources():
    """Each module's syntax tree, by its path in the package: ("relay", "local"), or ("relay", "__init__")."""
    paths = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    assert len(paths) > 50
    return {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in paths.items()}


@functools.cache
def imports_in(tree):
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]


def own_imports(name, sources):
    """The modules of ours that this one imports."""
    for node in imports_in(sources[name]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*name[: -node.level], *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                candidates = [(*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")]
                yield next(candidate for candidate in candidates if candidate in sources)


def outside_imports(tree):
    for node in imports_in(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def names_used(tree):
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def test_every_import_follows_an_allowed_edge(sources):
    forbidden = {
        f"{'/'.join(name)} imports {'/'.join(imported)}"
        for name in sources
        for imported in own_imports(name, sources)
        if imported[0] not in {name[0], *BASICS, *EDGES[name[0]]}
    }
    assert not forbidden
    assert not [name for name, tree in sources.items() if "agentchorus" in " ".join(outside_imports(tree))]


def test_the_table_allows_no_edge_that_is_not_used(sources):
    used = {(name[0], imported[0]) for name in sources for imported in own_imports(name, sources)}
    assert not {(part, other) for part, others in EDGES.items() if part != "cli" for other in others} - used


def test_the_allowed_edges_are_layers_and_only_the_command_line_imports_a_front():
    graphlib.TopologicalSorter(EDGES).prepare()
    assert [part for part, imported in EDGES.items() if imported & FRONTS] == ["cli"]


def test_no_modules_import_each_other(sources):
    imports = {"/".join(name): {"/".join(each) for each in own_imports(name, sources)} for name in sources}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"an import cycle: {' -> '.join(reversed(error.args[1]))}", pytrace=False)


def test_no_two_public_classes_share_a_name(sources):
    classes = [node.name for tree in sources.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert not {name for name in classes if not name.startswith("_") and classes.count(name) > 1}


def test_the_core_has_no_files_clock_or_environment(sources):
    for name, tree in sources.items():
        if name[0] in CORE - {"__init__"}:  # which asks `sys` whether the product can run at all
            allowed = PURE_MODULES | (CALENDARS if name == ("text",) else set())
            assert not set(outside_imports(tree)) - allowed, name
            assert not names_used(tree) & IO_BUILTINS, name
    attributes = {node.attr for node in ast.walk(sources["text",]) if isinstance(node, ast.Attribute)}
    assert not attributes & CLOCKS


def test_only_fronts_print_and_only_the_command_line_parses_arguments(sources):
    for name, tree in sources.items():
        assert name[0] in FRONTS or "print" not in names_used(tree), name
        assert name[0] == "cli" or "argparse" not in set(outside_imports(tree)), name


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
        "_colorize",
    }
    assert not loaded & {"agentchorus.discussion.steering", "agentchorus.discussion.forms"}
    ours = {name.split(".")[1] for name in loaded if name.startswith("agentchorus.")}
    assert not ours & {"protocol", "team", "bridge", "mcp", "telemetry", "runs", "agents"}


def test_a_review_loads_nothing_for_the_agents_and_settings_that_it_lacks(world, panel):
    seats = panel.script({}, {}).flags
    trace = world.execute([sys.executable, "-S", "-X", "importtime", SCRIPT, "review", *seats]).err
    ours = set(re.findall(r"\| +agentchorus\.(\S+)", trace))
    assert "review.review" in ours
    assert not ours & {"agents.acp", "agents.harness_agent", "config", "workspace.checks", "protocol", "team", "forge"}
