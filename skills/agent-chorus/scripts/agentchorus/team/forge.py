"""Call the forge (GitHub) through `gh`. Only `issue sync` and `participant pr` do so."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

from .. import git
from ..errors import Refusal
from ..text import one_line
from ..value import Value
from . import claims, issues, notices
from .delivery import notify
from .ledger import read
from .operations import prepares

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

MAX_ISSUES = 10_000
_TIMEOUT_SECONDS = 600


class Head(Value):
    """A branch of `origin`."""

    owner: str | None  # if `origin` may be a fork of the repository that gets the pull request
    branch: str


def require_gh() -> None:
    if not shutil.which("gh"):
        remedy = "Install the GitHub CLI and run `gh auth login`. `issue add` and `participant merge` work without it."
        raise Refusal("unreachable", "gh is not on PATH", remedy)


def gh(team: Team, *arguments: str, stdin: str = "") -> str:
    require_gh()
    env = {**os.environ, "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}
    try:
        done = subprocess.run(
            ["gh", *arguments],
            cwd=team.checkout,
            env=env,
            input=stdin.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _failed(arguments, f"no answer in {_TIMEOUT_SECONDS} seconds") from None
    if done.returncode:
        raise _failed(arguments, one_line(done.stderr.decode(errors="replace"))[:600])
    return done.stdout.decode(errors="replace")


def gh_list(team: Team, *arguments: str) -> list[dict[str, Any]]:
    """The answer of a command with `--json`: numbered issues or pull requests."""
    try:
        items = json.loads(gh(team, *arguments))
    except ValueError:
        items = None
    if not isinstance(items, list) or not all(isinstance(i, dict) and isinstance(i.get("number"), int) for i in items):
        raise _failed(arguments, "its answer is not the JSON that was asked for")
    return items


def fork_owner(team: Team) -> str | None:
    """The owner of the repository that `origin` pushes to, if gh could choose another owner's as the base."""
    listed = git.ask(team.checkout, "config", "--get-regexp", r"^remote\..*\.(url|pushurl|gh-resolved)$") or ""
    owners = {}
    for key, _, address in (line.partition(" ") for line in listed.splitlines()):
        # An address with a host, or the OWNER/NAME that `gh repo set-default` stores. A folder has no owner.
        if ":" in address.removeprefix("file:") or key.endswith("gh-resolved"):
            owners[key] = _owner(address)
    ours = owners.get("remote.origin.pushurl") or owners.get("remote.origin.url")
    everyone = {owner.lower() for owner in (*owners.values(), _owner(os.environ.get("GH_REPO", ""))) if owner}
    return ours if len(everyone) > 1 else None


def open_pull_request(team: Team, head: Head) -> str | None:
    """The address of the one that is open. Anyone's fork may have a branch of the same name."""
    fields = "number,url,isCrossRepository" + ",headRepositoryOwner" * bool(head.owner)
    for pull in gh_list(team, "pr", "list", f"--head={head.branch}", "--state", "open", "--json", fields):
        owner = (pull.get("headRepositoryOwner") or {}).get("login", "")
        if owner.lower() == head.owner.lower() if head.owner else not pull.get("isCrossRepository"):
            return one_line(pull.get("url", ""))
    return None


def create_pull_request(
    team: Team, head: Head, base: str, title: str, body: str, labels: list[str], milestone: str | None
) -> tuple[str, list[str]]:
    """Its address, and a warning for the labels and the milestone that the forge would not take."""
    fixed = (f"--base={base}", f"--head={':'.join(filter(None, (head.owner, head.branch)))}", f"--title={title}")
    extras = [*(("label", label) for label in labels), *([("milestone", milestone)] if milestone else [])]
    warnings: list[str] = []
    while True:
        options = (f"--{kind}={_csv(name) if kind == 'label' else name}" for kind, name in extras)
        try:
            printed = gh(team, "pr", "create", *fixed, *options, "--body-file", "-", stdin=body)
            return one_line(printed.strip().rpartition("\n")[2]), warnings
        except Refusal as refusal:
            if not extras:
                raise
            # gh names a label or milestone that the forge lacks. Without the right to set any, it names none.
            refused = [(kind, name) for kind, name in extras if f"'{name}'" in refusal.cause] or extras
            names = ", ".join(f"the {kind} {one_line(name)!r}" for kind, name in refused)
            warnings.append(f"the pull request lacks {names}: {refusal.cause}")
            extras = [extra for extra in extras if extra not in refused]
        if url := open_pull_request(team, head):  # gh sets them after it has opened it
            return url, warnings


def rewrite_body(team: Team, url: str, body: str) -> None:
    """Not with `gh pr edit`, which fails in the gh of Debian and Ubuntu: it asks for a discontinued kind of project."""
    endpoint = f"repos/{{owner}}/{{repo}}/pulls/{url.rpartition('/')[2]}"
    host = f"--hostname={urlsplit(url).hostname}"  # `gh api` would ask github.com, whatever the repository's host
    gh(team, "api", endpoint, "-X", "PATCH", host, "--input", "-", stdin=json.dumps({"body": body}))


def _owner(address: str) -> str | None:
    found = re.search(r"([^/:]+)/[^/]+/*$", address)
    return found[1] if found else None


def _csv(field: str) -> str:
    """gh splits a label at its commas, unless it is quoted."""
    return '"' + field.replace('"', '""') + '"' if re.search('[,"]', field) else field


@prepares("issue sync")
def sync(team: Team) -> Change[results.Synced]:
    """Record the forge's open issues, and end the known ones that it has closed."""
    read(team, lambda ledger: ledger.caller.member())
    fields = "number,title,state,labels,milestone"
    found = gh_list(team, "issue", "list", "--state", "all", "--limit", str(MAX_ISSUES), "--json", fields)

    def change(ledger: Transaction) -> results.Synced:
        added, closed = [], []
        for item in sorted(found, key=lambda item: item["number"]):
            is_open = item.get("state") != "CLOSED"
            if is_open and issues.record(ledger, item["number"]):
                added.append(item["number"])
            _update(ledger, item, is_open)
            if not is_open and _close(ledger, item["number"]):
                closed.append(item["number"])
        ledger.log("issues_synced", added=added, closed=closed)
        return {"seen": len(found), "added": added, "closed": closed, "complete": len(found) < MAX_ISSUES}

    return change


def _update(ledger: Transaction, item: dict[str, Any], is_open: bool) -> None:
    """An issue that was merged here stays so: the forge has yet to hear of it."""
    ledger.execute(
        """UPDATE issues SET title = ?, labels = ?, "group" = coalesce("group", ?),
        state = CASE WHEN ? AND state = 'closed' THEN 'open' ELSE state END WHERE number = ?""",
        one_line(item.get("title") or ""),
        json.dumps([one_line(label["name"]) for label in item.get("labels") or ()]),
        one_line((item.get("milestone") or {}).get("title", "")) or None,
        is_open,
        item["number"],
    )


def _close(ledger: Transaction, number: int) -> bool:
    """Ready work has arrived where it was going. Any other claim stays its owner's to release."""
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue and issue["outcome"] == "ready":
        claims.disown(ledger, issue, "closed")
    elif not ledger.execute("UPDATE issues SET state = 'closed' WHERE number = ? AND state = 'open'", number):
        return False
    else:
        notices.issue_ended(ledger, number, "closed")
    if issue and issue["owner"]:
        notify(ledger, issue["owner"], f"Issue {number} was closed on the forge.")
    return True


def _failed(arguments: tuple[str, ...], why: str) -> Refusal:
    return Refusal("unreachable", f"gh {' '.join(arguments[:2])} failed: {why}", "Check `gh auth status`, then repeat.")
