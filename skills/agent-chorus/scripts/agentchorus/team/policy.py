"""The operator's policies, which any lane may read, and the enforcement of `attribution refuse`.

At commit it is Git's `reference-transaction` hook that denies credit to an assistant. Unlike `commit-msg`, that hook
also sees merges and tags, and `--no-verify` does not skip it. Merging and publishing check again in any case.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator

from .. import git
from ..errors import Refusal
from ..store.files import make_folders, read_bytes, remove, replace_file
from ..store.places import SCRIPT
from ..text import one_line, parse_span
from .ledger import Result, Transaction, read
from .ledger.place import Team
from .ledger.schema import POLICIES
from .operations import Option, acts, prints, reads, writes

_CHOICES = {"self-service": ("off", "on"), "attribution": ("allow", "refuse"), "require-review": ("off", "on")}


@reads()
def show(ledger: Transaction) -> Result:
    return {"policy": _all(ledger), "warnings": []}


@writes("policy")
def change(ledger: Transaction, *, name: str, value: str) -> Result:
    ledger.actor.as_operator("policy KEY VALUE")
    value, warnings = _checked(name, value), []
    hook = os.path.join(ledger.team.git_folder, "hooks", "reference-transaction")
    if (name, value) == ("attribution", "refuse"):
        _install_hook(ledger.team, hook)
        if fault := hook_fault(ledger.team):
            warnings.append(f"{fault[0]}. To add the check, run: {fault[1]}")
    ledger.choose(**{name: value})  # after what can fail, since no rollback undoes this
    if (name, value) == ("attribution", "allow") and _MARK in _text(hook):
        remove(hook)
    ledger.log("policy_set", name=name, value=value)
    return {"policy": _all(ledger), "warnings": warnings}


@acts(
    name=Option("text", ", ".join(POLICIES), word="KEY", choices=tuple(POLICIES)),
    value=Option("text", "on or off; seconds, or such as 15m; allow or refuse", word="VALUE"),
)
def show_or_change(team: Team, *, name: str | None = None, value: str | None = None) -> Result:
    if name is None:
        return show(team)
    if value is None:
        raise Refusal("usage", f"{name} needs a value", "Run `team policy` alone to see them all.")
    return change(team, name=name, value=value)


@prints(show, show_or_change)
def _lines(result: Result) -> Iterator[str]:
    yield from (f"{name}: {value}" for name, value in result["policy"].items())


def _all(ledger: Transaction) -> dict[str, str]:
    return {name: ledger.policy(name) for name in POLICIES}


def _checked(name: str, value: str) -> str:
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise Refusal("invalid", f"{name} cannot be {value[:40]!r}", f"Choose {' or '.join(_CHOICES[name])}.")
        return value
    return re.sub(r"\.0$", "", str(parse_span(value)))


_MARK = "# Written by `agent-chorus team policy attribution refuse`; `allow` removes it."
_PRODUCT = (
    r"(?:claude|codex|gemini|chatgpt|gpt-?\d[\w.-]*|(?:github )?copilot|aider|openai|anthropic|an? (?:ai|llm)|ai"
    r"|(?:cursor|devin)(?! \w))(?!\.?[\w/-])"
)
_MODEL = (
    r"(?:[ -](?:code|cli|ai|agent|assistant|assist|opus|sonnet|haiku|pro|flash|codex|v?\d[\w.]*)|\[bot\]| \(.*?\))*"
)
_CREDIT = re.compile(
    # A trailer or an identity. A person who is called Claude has a surname, or an address of their own.
    rf"^[\w -]*(?:-by|-with|author|committer):\s*(?:(?:openai|google|github|anthropic)[ -])?"
    rf"(?:claude|codex|gemini|chatgpt|gpt|copilot|cursor|aider|devin|ai){_MODEL}\s*(?:<.*)?$"
    r"|\b(?:noreply|claude|codex)@(?:anthropic|openai)\.com\b"
    r"|\b(?:generated|written|created|authored|co-?authored|assisted|made|produced) (?:with|by|using):?\s+"
    rf"(?:(?:the )?(?:help|assistance) (?:of|from) )?[\[*_]*{_PRODUCT}"
    r"|\b(?:ai|llm)-(?:generated|assisted|authored) (?:commit|change|patch|code)\b",
    re.IGNORECASE,
)
_COMMIT_FORMAT = "--format=%h%n%ce%nauthor: %an <%ae>%ncommitter: %cn <%ce>%n%B"


def refuses_credit(team: Team) -> bool:
    return read(team, lambda ledger: ledger.policy("attribution")) == "refuse"


def refuse_credit(text: str, what: str, remedy: str) -> None:
    for line in text.splitlines():
        if _CREDIT.search(line.strip()[:1000]):
            cause = f"{what} credits an assistant, which the attribution policy refuses: {one_line(line)[:120]!r}"
            raise Refusal("forbidden", cause, remedy)


def check_attribution(team: Team, base: str, head: str) -> None:
    """The commits that a merge or a pull request would bring, and the tags on them."""
    if not refuses_credit(team):
        return
    for commit, _committer, text in _commits(team.checkout, f"{base}..{head}"):
        remedy = "The lane must reword it, with `git commit --amend`, or outside its sandbox with `git rebase -i`."
        refuse_credit(text, f"commit {commit}", remedy)
    for tag in git.run(team.checkout, "tag", "--no-column", "--merged", head, "--no-merged", base).splitlines():
        text = git.ask(team.checkout, "cat-file", "tag", f"refs/tags/{tag}") or ""
        refuse_credit(text, f"tag {one_line(tag)}", "Delete it with `git tag -d`, and make it again without that line.")


def check_updates(folder: str, updates: str) -> None:
    """The hook's work, on its lines of `OLD NEW REF`. What others made, and a fetch only brings, is let through."""
    moved = [words[1:] for words in map(str.split, updates.splitlines()) if len(words) == 3]
    moved = [[new, ref] for new, ref in moved if re.fullmatch(r"[0-9a-f]+", new) and new.strip("0")]
    me = (git.ask(folder, "var", "GIT_COMMITTER_IDENT") or "").partition("<")[2].partition(">")[0]
    for new, ref in moved:
        if ref.startswith("refs/tags/"):
            text = git.ask(folder, "cat-file", "tag", new) or ""
            # `git gc` moves tags that exist already through the same hook.
            if f"<{me}>" in text.partition("\n\n")[0] and git.ask(folder, "rev-parse", "-q", "--verify", ref) != new:
                refuse_credit(text, "the tag", "Tag again without that line.")
        elif ref == "HEAD" or ref.startswith("refs/heads/"):
            for _commit, committer, text in _commits(folder, new, "--not", "--branches", "--tags", "--remotes"):
                if committer == me:
                    refuse_credit(text, "the commit", "Your changes are still there: commit again without that line.")


def _install_hook(team: Team, path: str) -> None:
    """Unless the hook's place is someone else's, which `hook_fault` then reports."""
    if not git.ask(team.checkout, "config", "core.hooksPath") and (not os.path.lexists(path) or _MARK in _text(path)):
        make_folders(os.path.dirname(path))
        replace_file(path, [os.fsencode(f"#!/bin/sh\n{_MARK}\n{_hook_line()}\n")])
        os.chmod(path, 0o755)


def hook_fault(team: Team) -> tuple[str, str] | None:
    """Why commits are not being checked, and the command that fixes it."""
    path = os.path.join(team.checkout, git.run(team.checkout, "rev-parse", "--git-path", "hooks/reference-transaction"))
    script = _text(path)
    if shlex.quote(SCRIPT) in script and "team check-refs" in script and os.access(path, os.X_OK):
        return None
    cause = "attribution is checked at integration but not at commit"
    if _MARK in script or not (script or git.ask(team.checkout, "config", "core.hooksPath")):
        return f"{cause}: the hook is missing or out of date", "agent-chorus team policy attribution refuse"
    append = f"printf '%s\\n' {'' if script else repr('#!/bin/sh')} {shlex.quote(_hook_line())} >> {shlex.quote(path)}"
    return f"{cause}: {path} is not ours to write", f"{append} && chmod +x {shlex.quote(path)}"


def _hook_line() -> str:
    # If AgentChorus is moved or removed, Git must go on working.
    python, script = shlex.quote(sys.executable), shlex.quote(SCRIPT)
    return f'[ "$1" != prepared ] || [ ! -x {python} ] || [ ! -f {script} ] || {python} {script} team check-refs'


def _text(path: str) -> str:
    return os.fsdecode(read_bytes(path, 1 << 16)) if os.path.isfile(path) else ""


def _commits(folder: str, *revisions: str) -> list[list[str]]:
    """Each one's short hash, its committer's address, and its identities and message."""
    log = git.entries(folder, "log", "-z", "--no-show-signature", _COMMIT_FORMAT, *revisions, "--")
    return [entry.split("\n", 2) for entry in log]
