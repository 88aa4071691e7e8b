"""`init`: write a repository's project file, pre-push hook and workflow. A file that exists is never changed."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator

from .. import git
from ..errors import Refusal
from ..project import PROJECT_FILE, read_project
from ..store.files import read_bytes
from ..store.places import SCRIPT, WorkTree, is_within
from ..value import Value

WORKFLOW_FILE = ".github/workflows/agent-chorus.yml"
_HOOK_LINE = 'agent-chorus review --pre-push "$@"'
_OPT_IN = "agent-chorus.prePush"

_PROJECT = """\
# Settings for AgentChorus. A review reads them from its base, so a branch cannot relax its own review.

# The gate of `build`. With it, reviewers may also run code, in a sandbox that has no network.
{test}

# seats = ["claude", "codex"]
# base = "develop"

[review]
# fail_on = "major"   # the least severity that blocks: blocker, major or minor
# exclude = ["vendor/**"]

[build]
# author = "claude"
# protect = ["golden/**"]   # besides the tests, which the author cannot weaken
"""

_HOOK = """\
#!/bin/sh
# Review what is pushed. `git push --no-verify` skips this.
{guard}if command -v agent-chorus >/dev/null; then
  exec {line}
fi
# An editor may run git with a short PATH.
python={python}
script={script}
if [ -x "$python" ] && [ -f "$script" ]; then
  exec "$python" "$script" review --pre-push "$@"
fi
echo "agent-chorus is not on PATH, so nothing was reviewed. Install it, or push with --no-verify." >&2
exit 2
"""

_SHARED_HOOK_GUARD = f"""\
# Other repositories may share this folder. `agent-chorus init --hook` turns the review on in each.
[ "$(git config --bool {_OPT_IN})" = true ] || exit 0
"""

_WORKFLOW = """\
name: AgentChorus

# Not pull_request_target, which would hand the secrets to a job that a fork starts.
on:
  pull_request:
    types: [opened, reopened, synchronize, ready_for_review]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: agent-chorus-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    # Forks and Dependabot get no secret. Review those yourself, with `agent-chorus review --pr N --post`.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.actor != 'dependabot[bot]' && !github.event.pull_request.draft
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.base_ref }} # the request's own code is read, and is never checked out here or run
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false
      - name: Install AgentChorus, and each agent that has a key
        env:
          SOURCE: ${{ vars.AGENT_CHORUS_SOURCE }}
          AGENTS: >-
            ${{ secrets.ANTHROPIC_API_KEY && '@anthropic-ai/claude-code' }}
            ${{ secrets.OPENAI_API_KEY && '@openai/codex' }}
            ${{ secrets.GEMINI_API_KEY && '@google/gemini-cli' }}
        run: |
          # AgentChorus is not on PyPI, so a package of that name would be a stranger's.
          if [[ $SOURCE != git+https://* ]]; then
            echo "::error::Set the variable AGENT_CHORUS_SOURCE to git+https://HOST/OWNER/REPOSITORY@COMMIT."
            exit 1
          fi
          read -ra agents <<< "$AGENTS"
          if [[ ${#agents[@]} == 0 ]]; then
            echo "::error::Set one or more of the secrets ANTHROPIC_API_KEY, OPENAI_API_KEY and GEMINI_API_KEY."
            exit 1
          fi
          pipx install "$SOURCE"
          npm install --global "${agents[@]}"
          # Codex reads files inside bubblewrap, which Ubuntu's runners forbid by default.
          if [[ $AGENTS == *codex* ]]; then sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0; fi
      - name: Review
        env:
          GH_TOKEN: ${{ github.token }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: agent-chorus review --pr "$NUMBER" --post
"""

_CI_STEPS = (
    "Say where the workflow gets AgentChorus: "
    "gh variable set AGENT_CHORUS_SOURCE --body git+https://HOST/OWNER/REPOSITORY@COMMIT",
    "Give it a key for each agent: gh secret set ANTHROPIC_API_KEY, and likewise OPENAI_API_KEY or GEMINI_API_KEY",
)
_TESTS_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "pom.xml": "mvn --offline test",
    "gradlew": "./gradlew --offline test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun run"}
_PYTHON_TESTS = ("pytest.ini", "conftest.py", "test_*.py", "test/**/test_*.py", "tests/**/test_*.py", "tests/*_test.py")


class Scaffold(Value):
    test: str  # the project file's test command, if it has one
    written: list[str]  # each path is from the top of the work tree, if it is inside
    kept: list[str]
    next_steps: list[str]
    is_complete: bool  # false if another hook has the place of ours


def initialize(tree: WorkTree, *, hook: bool, workflow: bool) -> Scaffold:
    top, test = tree.top, find_test_command(tree.top)
    if os.path.lexists(f"{top}/{PROJECT_FILE}"):
        test = read_project(top, "", config=f"{top}/{PROJECT_FILE}").test
    setting = f"test = {json.dumps(test)}" if test else '# test = "make test"'
    files = {PROJECT_FILE: _PROJECT.format(test=setting)}
    if workflow:
        if not is_within(os.path.realpath(f"{top}/{WORKFLOW_FILE}"), top):
            raise Refusal("invalid", f"{WORKFLOW_FILE} leads out of the repository", "Replace the link with a folder.")
        files[WORKFLOW_FILE] = _WORKFLOW
    to_commit = list(files)
    hook_file = _hook_file(top) if hook else ""
    is_shared = os.path.isabs(hook_file) and not is_within(hook_file, tree.git_folder)
    if hook:
        guard = _SHARED_HOOK_GUARD if is_shared else ""
        python, script = shlex.quote(sys.executable), shlex.quote(SCRIPT)
        files[hook_file] = _HOOK.format(guard=guard, line=_HOOK_LINE, python=python, script=script)

    written = [name for name, text in files.items() if _create(os.path.join(top, name), text, name == hook_file)]
    if is_shared:
        git.run(top, "config", "--local", _OPT_IN, "true")

    obstacle = _hook_obstacle(top, hook_file) if hook else ""
    steps = [obstacle] if obstacle else []
    if not test:
        steps.append(f"Set `test` in {PROJECT_FILE} to the command that runs your tests")
    if WORKFLOW_FILE in written:
        steps += _CI_STEPS
    if uncommitted := [name for name in to_commit if git.run(top, "status", "--porcelain", "--ignored", name)]:
        steps.append(f"Commit {' and '.join(uncommitted)}. Settings count once they are on the base branch")
    return Scaffold(test, written, [name for name in files if name not in written], steps, not obstacle)


def find_test_command(top: str) -> str:
    """The Makefile's target, or else the usual command of each language, so that a gate leaves out none."""
    makefile = _text(top, "GNUmakefile") or _text(top, "makefile") or _text(top, "Makefile")
    if re.search(r"^test[ \t]*::?(?![:=])", makefile, re.MULTILINE):
        return "make test"
    return " && ".join(_language_commands(top))


def _language_commands(top: str) -> Iterator[str]:
    def has(pattern: str) -> bool:
        return any(glob.iglob(f"{glob.escape(top)}/{pattern}", recursive=True))

    if any(map(has, _PYTHON_TESTS)) or "[tool.pytest" in _text(top, "pyproject.toml"):
        python = next((f"{name}/bin/python" for name in (".venv", "venv") if has(f"{name}/bin/python")), "python3")
        yield f"{python} -m pytest -q"
    try:
        script = json.loads(_text(top, "package.json"))["scripts"]["test"]
    except (ValueError, LookupError, TypeError, RecursionError):
        script = ""
    if script and "no test specified" not in str(script):  # `npm init` writes that
        runner = next((runner for lock, runner in _NODE_RUNNERS.items() if has(lock)), "npm")
        yield f"{runner} test"
    yield from (command for name, command in _TESTS_BY_FILE.items() if has(name))


def _text(top: str, name: str) -> str:
    path = os.path.join(top, name)
    return read_bytes(path, 1 << 20).decode("utf-8-sig", "replace") if os.path.isfile(path) else ""


def _hook_file(top: str) -> str:
    """Where git looks for the hook, which `core.hooksPath` may change. Inside the work tree, the path is relative."""
    folder = os.path.realpath(os.path.join(top, git.run(top, "rev-parse", "--git-path", "hooks")))
    if git.ask(top, "config", "core.hooksPath") == "" or (os.path.exists(folder) and not os.path.isdir(folder)):
        remedy = "Unset it, or leave --hook out. `git config --show-origin core.hooksPath` says where it is set."
        raise Refusal("invalid", "git runs no hook here, since core.hooksPath names no folder", remedy)
    return f"{folder}/pre-push".removeprefix(f"{top}/")


def _hook_obstacle(top: str, hook_file: str) -> str:
    """What the user must do before a push is reviewed; empty if nothing."""
    if not re.search(r"^[^#\n]*agent.chorus.* review\b", _text(top, hook_file), re.MULTILINE):
        return f"{hook_file} does not review. Add this to it, or to the tool that made it: {_HOOK_LINE} || exit"
    if not os.access(os.path.join(top, hook_file), os.X_OK):
        return f"Git skips the hook until you run: chmod +x {shlex.quote(hook_file)}"
    return ""


def _create(path: str, text: str, is_program: bool) -> bool:
    """False if something has that name already."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if is_program else 0o666)
    except FileExistsError:
        return False
    try:
        with open(descriptor, "wb") as file:
            file.write(git.to_bytes(text))
    except BaseException:
        os.unlink(path)  # A second run would keep half a file.
        raise
    return True
