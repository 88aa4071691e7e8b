"""The gate, and the files that decide what it says.

An author may change those files, since a task may call for it. But it cannot pass by doing so: the gate runs again
with them as the base has them, and if that fails, the reviewers get a blocker that only they can clear.
"""

from __future__ import annotations

import glob
import os
import posixpath
import re
import shlex
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from ..agents.pool import Budget
from ..harnesses.tokens import redact
from ..project import PROJECT_FILE, RULES_FILE, path_matcher
from ..review.change import read_blobs
from ..review.findings import Claim
from ..text import one_line, visible
from ..value import Value
from ..workspace.checks import run_check
from ..workspace.copies import Copies
from ..workspace.sandbox import Sandbox
from ..workspace.snapshot import SUBMODULE, Files, Snapshot, shown
from . import Build, GateRun
from .branch import changes

_TESTS = """
    test tests spec specs e2e t __tests__ __mocks__ __snapshots__ testdata fixtures *.snap *.feature *.bats
    test.* tests.* test_* test-* *_test.* *_tests.* *.test.* *.spec.* *_spec.* *-test.* run_tests* run-tests* runtests*
    *Test.* *Tests.* *Spec.* *IT.java *.Tests
"""
_RUNNERS = "makefile gnumakefile *.mk justfile taskfile.y*ml rakefile package.json tox.ini noxfile.py"
_SETTINGS = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg setup.py .coveragerc
    mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 uv.toml
    sitecustomize* usercustomize* *.pth *.pyc *.so *.dist-info *.egg-info .venv venv
    node_modules .npmrc .yarnrc* .mocharc* .babelrc* .eslintrc* .nycrc* tsconfig*.json deno.json* bunfig.toml
    *.config.js *.config.cjs *.config.mjs *.config.ts *.config.mts *.config.json *.setup.js *.setup.ts vitest.* karma.*
    cargo.toml build.rs .cargo nextest.toml go.mod go.work pom.xml .mvn mvnw *.gradle *.gradle.kts gradle gradlew
    gradle.properties cmakelists.txt *.cmake meson.build build.bazel .bazelrc *.csproj directory.build.* package.swift
    gemfile .rspec composer.json phpunit.xml* mix.exs .gitattributes .github/workflows .gitlab-ci.yml
"""
# With `python -m`, a new module at the top is imported in place of the runner, or of anything that the runner imports.
_RUNNER_MODULES = "pytest _pytest py pluggy iniconfig packaging pygments exceptiongroup tomli xdist coverage"
_SCRIPTS = (".sh", ".bash")
_INTERPRETER = r"(\b(sh|bash|node|tsx|ts-node|bun|deno run|python[\d.]*|ruby|perl|php)|\$[({](PY|NODE|SHELL)\w*[)}])"
# In Rust: a comment, a raw string, a string and a character. A brace in one of these closes nothing.
_RUST_TEXT = re.compile(
    rb"""(?sx) //[^\n]* | /\*.*?(?:\*/|\Z) | \b[bc]?r(\#*)".*?(?:"\1|\Z) | "(?:\\.|[^"\\])*"?
    | '(?:\\.[^']{0,8}|[^'\\][\x80-\xbf]*)'"""
)
_RUST_MODULE = re.compile(rb"(?:#\[[^\[\]]*\]\s*)+(?:pub\S*\s+)?mod\s+(\w+)\s*(?=[;{])")
_KEPT_OUTPUT_CHARS = 6000
_MAX_NAMED = 10


class GateOptions(Value):
    command: str
    sandbox: Sandbox
    protect: tuple[str, ...] = ()  # the project's own globs


class Gate:
    def __init__(self, options: GateOptions, snapshot: Snapshot, copies: Copies, env: Mapping[str, str]) -> None:
        self._command, self._sandbox, self._is_chosen = options.command, options.sandbox, path_matcher(options.protect)
        self._snapshot, self._copies, self._env = snapshot, copies, env
        self._words = set(re.findall(r"[\w./*+@-]+", options.command))
        with suppress(ValueError):  # a quoted name may have spaces
            self._words.update(shlex.split(options.command))

    def run(self, tree: str, budget: Budget) -> GateRun:
        """On a new copy of a commit or a tree. It has as long as one call has."""
        budget.check_time()
        timeout = min(filter(None, (budget.limits.turn_timeout, budget.remaining())), default=None)
        try:
            folder, began = self._copies.make_exact("gate", tree), time.monotonic()
            run = run_check(self._command, folder, self._env, timeout=timeout, pipefail=True, sandbox=self._sandbox)
            seconds = round(time.monotonic() - began, 3)
        finally:
            self._copies.remove("gate")
        if run.timed_out:
            budget.check_time()  # the end of the build's time is no fault of the work
        output = visible(redact(run.output, self._env).replace("\r\n", "\n"))
        return GateRun(run.status, output[-_KEPT_OUTPUT_CHARS:].strip("\n"), seconds)

    def protected(self, base: str, tip: str) -> list[bytes]:
        """Those of the changed paths that may decide what the gate says."""
        files, changed = self._snapshot.files_of(base), list(changes(self._snapshot, base, tip))
        known = {shown(path): blob.decode() for path, (mode, blob) in files.items() if mode != SUBMODULE}

        blobs = [blob for path, blob in known.items() if _is_runner(path.lower()) or self._is_named(path)]
        callers = b"\n".join(read_blobs(self._snapshot, blobs)).decode(errors="replace")

        def is_protected(path: str) -> bool:
            if _is_usual(path) or self._is_chosen(path) or self._is_named(path):
                return True
            return self._is_called(path, callers) or self._shadows(path, known)

        inline = self._with_base_tests(changed, base, tip)
        return [path for path in changed if path in inline or is_protected(shown(path))]

    def run_restored(self, paths: Sequence[bytes], base: str, tip: str, budget: Budget) -> GateRun | None:
        """With these paths as the base has them, and so without those that were added.

        A gate may name the code that it tests, as `cc main.c && sh test.sh` does. With that put back too, a weakened
        test would go unnoticed. So if any path may be such code, the others are also put back alone.
        """
        if not paths:
            return None
        run, inline = None, self._with_base_tests(paths, base, tip)
        files = {**self._snapshot.files_of(base), **inline}
        others = tuple(path for path in paths if path in inline or not self._may_be_code(shown(path)))
        for restored in filter(None, dict.fromkeys((tuple(paths), others))):
            run = self.run(self._copies.mixed(tip, files, restored), budget)
            if not run.passed:
                break
        return run

    def _with_base_tests(self, paths: Iterable[bytes], base: str, tip: str) -> Files:
        """Each of these Rust files whose own tests have changed, with the tip's code and the base's tests."""
        snapshot, files = self._snapshot, {}
        rust = [path for path in paths if path.endswith(b".rs") and b"\n" not in path]
        versions = (snapshot.blobs([b"%s:%s" % (commit.encode(), path) for path in rust]) for commit in (base, tip))
        for path, old, new in zip(rust, *versions):
            (_, tests), (code, new_tests) = _split_rust(old or b""), _split_rust(new or b"")
            if new and tests and tests != new_tests and self._may_be_code(shown(path)):
                added = [name for name in new_tests if name not in tests]
                renamed = dict(zip(added, (name for name in tests if name not in new_tests)))
                in_place = [before + tests.pop(renamed.get(it, it), b"") for before, it in zip(code, new_tests)]
                files[path] = snapshot.plain_file(b"\n".join((*in_place, code[-1], *tests.values())))
        return files

    def _may_be_code(self, path: str) -> bool:
        is_script = posixpath.splitext(path)[1] in ("", *_SCRIPTS)
        return not (is_script or _is_usual(path) or self._is_chosen(path))

    def _is_named(self, path: str) -> bool:
        """As a file or a Python module, and by any end of its path, since the command may change folder first."""
        for word in (re.sub(r"^(\.\./)+", "", posixpath.normpath(it)) for it in self._words):
            if f"/{path}".endswith((f"/{word}", f"/{word.replace('.', '/')}.py")):
                return True
            if ("/" in word or word.endswith(_SCRIPTS)) and fnmatchcase(path, word):
                return True
        return False

    def _is_called(self, path: str, callers: str) -> bool:
        """Whether this is a script that is mentioned in a file which the gate names, or in a Makefile or the like."""
        name = re.escape(posixpath.basename(path))
        if not path.endswith(_SCRIPTS):  # other files are mentioned for many reasons, so they must be seen to be run
            start = r"(?m)(^|[;&|])\s*@?" if "." in posixpath.basename(path) else r"(?m)"
            name = rf"{start}\S*/{name}(?![\w./-])|{_INTERPRETER}( +-\S+)* +(\S*/)?{name}(?!\w)"
        return bool(re.search(name, callers))

    def _shadows(self, path: str, known: Mapping[str, str]) -> bool:
        """Whether this is a new Python module that is named as an installed one, a runner or a word of the gate."""
        roots = {"src", "lib", *re.findall(r"\bcd +([\w./-]+)", self._command)}
        roots.update(posixpath.dirname(word) for word in self._words if word.endswith(".py"))
        folders = "|".join(re.escape(f"{posixpath.normpath(root)}/") for root in sorted(roots))
        found = re.fullmatch(rf"((?:{folders})?(\w+))(\.py|/__init__\.py|/__main__\.py)", path, re.ASCII)
        if not found or known.keys() & {f"{found[1]}.py", f"{found[1]}/__init__.py"}:
            return False
        library, name = os.path.dirname(os.__file__), found[2]
        lent = (glob.escape(f"{self._sandbox.checkout}/{path}") for path in self._sandbox.dependencies)
        places = (library, f"{library}/lib-dynload", *(f"{path}/lib/python*/site-packages" for path in lent))
        is_installed = any(glob.glob(f"{folder}/{name}{ending}") for folder in places for ending in ("", ".*"))
        standard = getattr(sys, "stdlib_module_names", ())  # those of another build of Python too
        return is_installed or name in (*standard, *_RUNNER_MODULES.split(), *self._words)


def blockers(build: Build) -> tuple[Claim, ...]:
    """Our own finding, if the gate passes only with the author's changes to protected files."""
    run, paths, tip = build.round.restored_gate, build.round.protected, build.tip
    if not run or run.passed:
        return ()
    listed = ", ".join(map(one_line, paths[:_MAX_NAMED])) + (", and more" if len(paths) > _MAX_NAMED else "")
    # The title names the commit, since a dismissal would cover every later finding with the same title.
    title = f"The gate passes on {tip[:7]} only with the author's changes to tests or their settings"
    evidence = (
        f"The author changed {listed}. With those as they are in the base, the gate fails. This is no fault only if "
        "the task calls for each such change, and the tests still check all that the task leaves alone. "
        f"The gate's output ends:\n{run.output[-2000:]}"
    )
    if earlier := build.tasks[: build.round.item]:
        evidence += "\nThese earlier tasks of the same plan count too:\n" + "\n".join(earlier)
    return (Claim("blocker", paths[0], None, title, evidence.strip()),)


def _split_rust(source: bytes) -> tuple[list[bytes], dict[bytes, bytes]]:
    """The code around a Rust file's test modules, and those modules with all their attributes, by their paths."""
    bare = _RUST_TEXT.sub(lambda text: b" " * len(text[0]), source)
    code, tests, end = [], dict[bytes, bytes](), 0
    for module in _RUST_MODULE.finditer(bare):
        start, name = module.start(), module[1]
        if start < end or not re.search(rb"#\[cfg\((all\()?test\b", module[0]):
            continue
        code.append(source[end:start])
        end = _item_end(bare, start)
        for outer in re.finditer(rb"\bmod\s+(\w+)\s*(?=\{)", bare[:end]):
            if outer.start() < start < _item_end(bare, outer.start()):
                name += b" in " + outer[1]
        while name in tests:  # as with one module for each platform
            name += b"'"
        tests[name] = source[start:end]
    return [*code, source[end:]], tests


def _item_end(code: bytes, start: int) -> int:
    depth = 0
    for mark in re.compile(rb"[{};]").finditer(code, start):
        depth += mark[0].count(b"{") - mark[0].count(b"}")
        if not depth:
            return mark.end()
    return len(code)


_is_runner = path_matcher(_RUNNERS.split())
_matches_usual = path_matcher([*f"{_TESTS} {_RUNNERS} {_SETTINGS}".split(), f"/{PROJECT_FILE}", f"/{RULES_FILE}"])


def _is_usual(path: str) -> bool:
    return _matches_usual(path) or _matches_usual(path.lower())
