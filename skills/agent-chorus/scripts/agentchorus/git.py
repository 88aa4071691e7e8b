"""Run git. Finding the repository needs no process: see `store.places`."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping

from .errors import Refusal
from .text import one_line

# Git sets these inside its hooks, and they would turn a command away from the folder that it was given.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def attempt(
    folder: str, *arguments: str, stdin: str = "", extra_env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run git in `folder`, whatever its exit status."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    env.update(GIT_TERMINAL_PROMPT="0", GIT_OPTIONAL_LOCKS="0", **(extra_env or {}))
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env=env,
        )
    except OSError as error:
        raise Refusal("command-failed", f"cannot run git: {error.strerror}", "Install git, on PATH.") from None


def ask(folder: str, *arguments: str) -> str | None:
    """Git's answer, or None where it has none."""
    done = attempt(folder, *arguments)
    return done.stdout.rstrip("\n") if done.returncode == 0 else None


def run(folder: str, *arguments: str, stdin: str = "") -> str:
    """Git's answer; a failure is a refusal."""
    done = attempt(folder, *arguments, stdin=stdin)
    if done.returncode:
        raise Refusal(
            "command-failed",
            f"git {arguments[0]} failed in {folder}: {one_line(done.stderr or done.stdout)[:600]}",
            "Mend what git reports, then try again.",
        )
    return done.stdout.rstrip("\n")


def verify_pushed(work_tree: str) -> dict[str, str]:
    """The `head` and `upstream` of a work tree that is clean and level with its upstream; otherwise a refusal."""
    status = attempt(work_tree, "status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--ahead-behind")
    if status.returncode:
        raise _not_clean(f"git cannot read {work_tree}: {one_line(status.stderr)}", "Run it in your Git work tree")
    lines = status.stdout.splitlines()
    branch = dict(line.removeprefix("# branch.").split(" ", 1) for line in lines if line.startswith("# branch."))
    if changes := sum(not line.startswith("#") for line in lines):
        raise _not_clean(f"{work_tree} is not clean: {changes} changed or untracked", "Commit and push your work")
    if branch["head"] == "(detached)":
        raise _not_clean(f"HEAD is detached in {work_tree}", "Check out a branch and push it")
    if "ab" not in branch:
        raise _not_clean(f"branch {branch['head']} has no upstream", "Push it with `git push -u`")
    if ask(work_tree, "config", f"branch.{branch['head']}.remote") == ".":
        raise _not_clean(f"the upstream {branch['upstream']} is only a local branch", "Push with `git push -u`")
    ahead, behind = (abs(int(number)) for number in branch["ab"].split())
    if ahead or behind:
        cause = f"HEAD does not match {branch['upstream']}: {ahead} ahead, {behind} behind"
        raise _not_clean(cause, "Push or pull until they match")
    return {"head": branch["oid"], "upstream": branch["upstream"]}


def _not_clean(cause: str, remedy: str) -> Refusal:
    return Refusal("not-clean", f"--check-clean: {cause}", f"{remedy}, then repeat the command. Nothing was written.")
