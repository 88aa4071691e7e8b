"""Call the forge (GitHub) through `gh`: list issues, and open, fetch or review a pull request.

No other module runs `gh`. In every function, `top` is a checkout and `env` is the environment that holds the login.
"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from . import git
from .errors import Refusal
from .fences import find_fences
from .harnesses.tokens import redact, secret_values
from .process import capture
from .text import count, fence_for, normal_lines, one_line
from .value import Value

Env = Mapping[str, str]

MAX_BODY_CHARS = 65_536  # GitHub's limit, for a review and for each comment
_MAX_LINE_COMMENTS = 50  # GitHub throttles a request that creates much content
_MAX_COMMENTS = 500  # so that the marker, which lists their keys, stays small
_TIMEOUT_SECONDS = 600
_NEEDS_LOGIN = 4  # an exit status of gh
_PLAIN_OUTPUT = {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": "", "GH_DEBUG": "0"}

_URL = re.compile(
    r"(?<![\w./-])(?:https?://)?(?:www\.)?(?P<host>[\w-]+(?:\.[\w-]+)+)"
    r"/(?P<repository>[\w.-]+/[\w.-]+)/pull/(?P<number>[0-9]{1,10})\b",
    re.ASCII | re.IGNORECASE,
)
_NUMBER = re.compile(r"(?:(?P<repository>\w[\w.-]*/[\w.-]+)#|(?:PR ?)?#?)(?P<number>[0-9]{1,10})", re.IGNORECASE)
_REMOTE = re.compile(r"(\w[\w+]*://)?(?:[^/]*@)?(?P<host>[^/:]+)(?(1)(?::\d+)?)[:/]/?(?P<repository>.+?)(?:\.git)?/*")
_HUNK = re.compile(r"^@@ -\S+ \+([0-9]+)(?:,([0-9]+))? @@", re.MULTILINE)
# A marker counts only at the very start of a review, where no text of a model's can be.
_MARKER = re.compile(r"<!-- agent-chorus (?P<digest>\w+)(?P<keys>[\w ]*) -->")
_MENTION = re.compile(r"(?<![a-z0-9])(@|&#0*64;|&#x0*40;|&commat;)", re.ASCII | re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"
# The token of a workflow may not ask who it is, but it may ask which reviews it wrote.
_REVIEWS_QUERY = """query($owner: String!, $name: String!, $number: Int!, $endCursor: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(first: 100, after: $endCursor) { nodes { viewerDidAuthor body url } pageInfo { hasNextPage endCursor } }
  } }
}"""


class PullRequest(Value):
    number: int
    url: str
    title: str
    description: str
    head: str  # a commit's ID
    base: str  # the tip of its base branch; for a request that is no longer open, the base that it had


class Comment(Value):
    path: str
    line: int | None
    body: str  # Markdown that names its place, since it may not be posted on its line
    key: str  # the same for the same finding, in every run and on every machine


class Head(Value):
    """A branch of `origin`."""

    owner: str | None  # if `origin` may be a fork of the repository that gets the pull request
    branch: str


class _Address(Value):
    host: str
    repository: str  # OWNER/NAME
    number: int

    @property
    def endpoint(self) -> str:
        return f"repos/{self.repository}/pulls/{self.number}"


# Calling gh


def require_gh(env: Env) -> None:
    if not shutil.which("gh", path=env.get("PATH")):
        raise Refusal("unreachable", "gh is not on PATH", "Install the GitHub CLI, and run `gh auth login`.")


def _gh(top: str, env: Env, *arguments: str, stdin: str = "") -> str:
    require_gh(env)
    done = capture(
        ["gh", *arguments], timeout=_TIMEOUT_SECONDS, stdin=stdin, cwd=top, env={**_undirected(env), **_PLAIN_OUTPUT}
    )
    if not done.returncode:
        return done.stdout
    # `gh api` prints the status on stderr, and the forge's reasons on stdout.
    said = one_line(redact(f"{done.stderr} {done.stdout}", env))[:600]
    cause = f"gh {' '.join(arguments[:2])} failed: {said}"
    if done.returncode == _NEEDS_LOGIN or "HTTP 401" in said:
        raise Refusal("unreachable", cause, "Log in with `gh auth login`, or set GH_TOKEN.")
    if "git remote" in said:
        raise Refusal("not-found", cause, "Add the GitHub repository with `git remote add`, or check `gh auth status`.")
    if "HTTP 404" in said or "Could not resolve to a" in said:
        remedy = "Check the number with `gh pr list`, and the repository with `gh repo set-default --view`."
        raise Refusal("not-found", cause, remedy)
    if "HTTP 403" in said and "not accessible" in said:
        remedy = "Give the token `pull-requests: write`. A workflow that a fork starts never has that right."
        raise Refusal("forbidden", cause, remedy)
    if "HTTP 422" in said:
        raise Refusal("invalid", cause, "Fix what the forge reports, then repeat.")
    raise Refusal("unreachable", cause, "Check `gh auth status`, then repeat.")


def _undirected(env: Env) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in git.REDIRECTING}


def _api(top: str, env: Env, host: str, endpoint: str, *options: str, stdin: str = "") -> list[Any]:
    """The pages of the answer. Without `--hostname`, gh would ask github.com, whatever the repository's host."""
    rest = _gh(top, env, "api", endpoint, f"--hostname={host}", *options, stdin=stdin).strip()
    pages = []
    while rest:
        page, end = json.JSONDecoder().raw_decode(rest)
        pages.append(page)
        rest = rest[end:].lstrip()
    return pages


@contextmanager
def _expecting_json() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        cause = "gh failed: its answer is not the JSON that was asked for"
        raise Refusal("unreachable", cause, "Check `gh auth status`, then repeat.") from None


def _list(top: str, env: Env, *arguments: str) -> list[dict[str, Any]]:
    """The answer of a command with `--json`: numbered issues or pull requests."""
    with _expecting_json():
        items = json.loads(_gh(top, env, *arguments))
        if not isinstance(items, list) or not all(isinstance(item["number"], int) for item in items):
            raise TypeError
        return items


def list_issues(top: str, env: Env, limit: int) -> list[dict[str, Any]]:
    fields = "number,title,state,labels,milestone"
    return _list(top, env, "issue", "list", "--state", "all", "--limit", str(limit), "--json", fields)


# Opening a pull request


def fork_owner(top: str, env: Env) -> str | None:
    """The owner of the repository that `origin` pushes to, if gh could choose another owner's as the base."""
    listed = git.ask(top, "config", "--get-regexp", r"^remote\..*\.(url|pushurl|gh-resolved)$") or ""
    owners = {}
    for key, _, address in (line.partition(" ") for line in listed.splitlines()):
        # An address with a host, or the OWNER/NAME that `gh repo set-default` stores. A folder has no owner.
        if ":" in address.removeprefix("file:") or key.endswith("gh-resolved"):
            owners[key] = _owner(address)
    ours = owners.get("remote.origin.pushurl") or owners.get("remote.origin.url")
    everyone = {owner.lower() for owner in (*owners.values(), _owner(env.get("GH_REPO", ""))) if owner}
    return ours if len(everyone) > 1 else None


def open_pull_request(top: str, env: Env, head: Head) -> str | None:
    """The address of the one that is open. Anyone's fork may have a branch of the same name."""
    fields = "number,url,isCrossRepository"
    if head.owner:
        fields += ",headRepositoryOwner"
    for pull in _list(top, env, "pr", "list", f"--head={head.branch}", "--state", "open", "--json", fields):
        owner = (pull.get("headRepositoryOwner") or {}).get("login", "")
        is_ours = owner.lower() == head.owner.lower() if head.owner else not pull.get("isCrossRepository")
        if is_ours:
            return one_line(pull.get("url", ""))
    return None


def create_pull_request(
    top: str,
    env: Env,
    head: Head,
    base: str,
    title: str,
    body: str,
    labels: Sequence[str] = (),
    milestone: str | None = None,
) -> tuple[str, list[str]]:
    """Its address, and a warning for the labels and the milestone that the forge would not take."""
    branch = ":".join(filter(None, (head.owner, head.branch)))
    fixed = (f"--base={base}", f"--head={branch}", f"--title={_redacted(title, env)}")
    body = _redacted(body, env)
    extras = [("label", label) for label in labels]
    if milestone:
        extras.append(("milestone", milestone))
    warnings: list[str] = []
    while True:
        options = (f"--{kind}={_csv(name) if kind == 'label' else name}" for kind, name in extras)
        try:
            printed = _gh(top, env, "pr", "create", *fixed, *options, "--body-file", "-", stdin=body)
            return one_line(printed.strip().rpartition("\n")[2]), warnings
        except Refusal as refusal:
            if not extras:
                raise
            # gh names a label or milestone that the forge lacks. Without the right to set any, it names none.
            refused = [(kind, name) for kind, name in extras if f"'{name}'" in refusal.cause] or extras
            names = ", ".join(f"the {kind} {one_line(name)!r}" for kind, name in refused)
            warnings.append(f"the pull request lacks {names}: {refusal.cause}")
            extras = [extra for extra in extras if extra not in refused]
        if url := open_pull_request(top, env, head):  # gh sets them after it has opened it
            return url, warnings


def rewrite_body(top: str, env: Env, url: str, body: str) -> None:
    """Not with `gh pr edit`, which fails in the gh of Debian and Ubuntu: it asks for a discontinued kind of project."""
    _, _, host, *_, number = url.split("/")
    endpoint = f"repos/{{owner}}/{{repo}}/pulls/{number}"
    change = json.dumps({"body": _redacted(body, env)})
    _gh(top, env, "api", endpoint, "-X", "PATCH", f"--hostname={host}", "--input", "-", stdin=change)


def _owner(address: str) -> str | None:
    found = re.search(r"([^/:]+)/[^/]+/*$", address)
    return found[1] if found else None


def _csv(field: str) -> str:
    """gh splits a label at its commas, unless it is quoted."""
    return '"' + field.replace('"', '""') + '"' if re.search('[,"]', field) else field


# Fetching a pull request


def pull_request_in(text: str) -> str:
    """The URL that a text holds, or the `#12` or `OWNER/NAME#12` that it is. In a sentence, `#12` may be an issue."""
    if url := _URL.search(text):
        return f"https://{url['host']}/{url['repository']}/pull/{url['number']}"
    if short := _NUMBER.fullmatch(text.strip()):
        return f"{short['repository'] or ''}#{short['number']}"
    return ""


def fetch_pull_request(reference: str, top: str, env: Env) -> PullRequest:
    """The request, from a fork too, with its two commits in the object store. No ref changes."""
    with _expecting_json():
        address = _locate(reference, top, env)
        remote = _remote_of(address, top)  # This comes first, so that gh sends no token to a host that a URL names.
        [pull] = _api(top, env, address.host, address.endpoint)
        head, base, branch = pull["head"]["sha"], pull["base"]["sha"], pull["base"]["ref"]
        # The forge's `base.sha` lags behind the branch. But once a request is merged, the tip holds all of its work.
        if pull["state"] == "open":
            listed = _git_remote(top, env, "ls-remote", "--", remote, f"refs/heads/{branch}")
            tips = {name: commit for commit, name in (line.split("\t") for line in listed.splitlines())}
            base = tips.get(f"refs/heads/{branch}", base)
        alone = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        _git_remote(top, env, "fetch", "--quiet", *alone, "--refmap=", "--", remote, head, base)
        description = normal_lines(pull["body"] or "")
        return PullRequest(address.number, pull["html_url"], one_line(pull["title"]), description, head, base)


def _locate(reference: str, top: str, env: Env) -> _Address:
    if _URL.search(reference):
        return _address(reference)
    short = _NUMBER.fullmatch(reference.strip())
    if not short or not 0 < int(short["number"]) < 2**31:
        raise Refusal("invalid", f"{reference[:80]!r} names no pull request", "Give its number or its URL.")
    options = [f"--repo={short['repository']}"] if short["repository"] else []
    return _address(json.loads(_gh(top, env, "pr", "view", short["number"], *options, "--json", "url"))["url"])


def _address(url: str) -> _Address:
    [(host, repository, number), *_] = _URL.findall(url)
    return _Address(host.lower(), repository, int(number))


def _remote_of(address: _Address, top: str) -> str:
    """The name of the remote that is the request's repository."""
    aliased = ""
    for name, url in re.findall(r"^(\S+)\t(.+) \(fetch\)", git.run(top, "remote", "-v"), re.MULTILINE):
        remote = _REMOTE.fullmatch(url.lower())
        if not remote or remote["repository"] != address.repository.lower():
            continue
        if remote["host"] == address.host:
            return str(name)
        if address.host == "github.com" and not url.startswith("http"):  # An ssh host may be an alias.
            aliased = name
    if aliased:
        return aliased
    url = f"https://{address.host}/{address.repository}"
    raise Refusal(
        "invalid",
        f"pull request {address.number} belongs to {url}, which is no remote of this checkout",
        f"Run this in a clone of that repository. If this one is its fork, run `git remote add upstream {url}`.",
    )


def _git_remote(top: str, env: Env, *arguments: str) -> str:
    """Git logs in as gh does, since a workflow's checkout keeps no credential. No other helper gets to store it."""
    login = ("-c", "credential.helper=", "-c", "credential.helper=!gh auth git-credential")
    done = git.attempt(top, *login, *arguments, extra_env=_undirected(env))
    if done.returncode:
        cause = f"git cannot fetch the pull request: {redact(git.reason(done), env)}"
        raise Refusal("unreachable", cause, "Fix what git reports, then repeat.")
    return done.stdout


# Reviewing a pull request


def post_review(pull_request: PullRequest, top: str, env: Env, body: str, comments: Sequence[Comment]) -> str:
    """Post one review of the request's head, and give its URL. What this account has posted already is left out.

    A comment goes on its line if the diff has that line, and otherwise under `body`. If no comment is new, and this
    account's last review has the same head and body, nothing is posted and the URL is that review's.
    """
    digest = _hash(f"{pull_request.head}\n{_redacted(body, env)}")
    with _expecting_json():
        address = _address(pull_request.url)
        earlier = list(_own_reviews(address, top, env))
        posted = {key for marker, _ in earlier for key in marker["keys"].split()}
        new = [comment for comment in comments if _hash(comment.key) not in posted]
        if not new and earlier and earlier[-1][0]["digest"] == digest:
            return earlier[-1][1]

        def post(on_lines: list[Comment]) -> str:
            others = [comment for comment in new if comment not in on_lines]
            review = {
                "commit_id": pull_request.head,
                "event": "COMMENT",  # Nobody may approve or reject a request of their own.
                "body": _review_body(digest, body, on_lines, others, env),
                "comments": [
                    {"path": each.path, "line": each.line, "side": "RIGHT", "body": postable(each.body, env)}
                    for each in on_lines
                ],
            }
            endpoint = f"{address.endpoint}/reviews"
            [answer] = _api(top, env, address.host, endpoint, "-X", "POST", "--input", "-", stdin=json.dumps(review))
            return one_line(answer["html_url"])

        if on_lines := _in_diff(new, address, top, env)[:_MAX_LINE_COMMENTS]:
            try:
                return post(on_lines)
            except Refusal as refusal:
                # One line that the forge will not take, as after a new push, fails the whole review.
                if refusal.kind != "invalid":
                    raise
        return post([])


def _own_reviews(address: _Address, top: str, env: Env) -> Iterator[tuple[re.Match[str], str]]:
    """The marker and the URL of each review that this account posted through us, oldest first."""
    owner, name = address.repository.split("/")
    fields = ("-f", f"query={_REVIEWS_QUERY}", "-f", f"owner={owner}", "-f", f"name={name}")
    for page in _api(top, env, address.host, "graphql", "--paginate", *fields, "-F", f"number={address.number}"):
        for review in page["data"]["repository"]["pullRequest"]["reviews"]["nodes"]:
            if review["viewerDidAuthor"] and (marker := _MARKER.match(review["body"])):
                yield marker, one_line(review["url"])


def _in_diff(comments: list[Comment], address: _Address, top: str, env: Env) -> list[Comment]:
    if not comments:
        return []
    hunks = {}
    for page in _api(top, env, address.host, f"{address.endpoint}/files?per_page=100", "--paginate"):
        for file in page:
            found = _HUNK.findall(file.get("patch", ""))  # A binary or very large file has no patch.
            hunks[file["filename"]] = [range(int(start), int(start) + int(size or 1)) for start, size in found]
    return [each for each in comments if any(each.line in hunk for hunk in hunks.get(each.path, ()))]


def _review_body(digest: str, body: str, on_lines: list[Comment], others: list[Comment], env: Env) -> str:
    """The marker names only the comments that are posted, so a rerun posts those that did not fit."""
    room = MAX_BODY_CHARS - 200 - len(f" {digest}") * min(len(on_lines) + len(others), _MAX_COMMENTS)
    sections = [postable(body, env, room // 2 if others else room)]
    room -= len(sections[0])
    shown = list(on_lines)
    for comment in others[: _MAX_COMMENTS - len(shown)]:
        section = "---\n\n" + postable(comment.body, env, MAX_BODY_CHARS // 4)
        if len(section) + 2 <= room:
            room -= len(section) + 2
            sections.append(section)
            shown.append(comment)
    if left_out := len(on_lines) + len(others) - len(shown):
        sections.append(f"*{count(left_out, 'more comment')} did not fit. Post the review again for the rest.*")
    marker = " ".join(["<!-- agent-chorus", digest, *(_hash(comment.key) for comment in shown), "-->"])
    return "\n\n".join([marker, *sections])


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def postable(markdown: str, env: Env, limit: int = MAX_BODY_CHARS) -> str:
    """The text with no secret, mention or block of HTML, and with every fence closed. If it is cut, it says so."""
    text = _redacted(normal_lines(markdown), env)
    result = _defused(text)
    while len(result) > limit:
        text = text[: max(0, len(text) * limit // len(result) - 100)]
        result = f"{_defused(text)}\n\n*The rest did not fit.*"
    return result


def _redacted(text: str, env: Env) -> str:
    """A secret is found even after Markdown has escaped it, or after it was wrapped."""
    for value in secret_values(env):
        text = re.sub(r"[\\\n]?".join(map(re.escape, value)), "[redacted]", text)
    return text


def _defused(markdown: str) -> str:
    """Code is kept as it is. Each fence is written anew, so that the forge cannot take any of that code for prose."""
    lines = markdown.split("\n")
    # A block of HTML could hide what follows it, or swallow a fence.
    result = [re.sub(r"^(?=\s*<)|(?<=<)(?=!)", _ZERO_WIDTH_SPACE, line) for line in lines]
    result = [_MENTION.sub(rf"\1{_ZERO_WIDTH_SPACE}", line) for line in result]
    for fence in reversed(list(find_fences(lines))):
        marks = fence_for("\n".join(fence.code), 3)
        language = fence.info if fence.info.isalnum() else "text"
        result[fence.start : fence.end] = [marks + language, *fence.code, marks]
    return "\n".join(result)
