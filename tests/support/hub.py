"""A model of GitHub's pull requests, with a stand-in for the `gh` calls that read and review one.

The repository is a real one, which git reaches through a stand-in for ssh. The rest is a JSON file. `respond` answers
as the API does, for the stand-in (`hub.py FOLDER ARGUMENTS...`) and for the server in front of which the real gh runs.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

HOST = "forge.invalid"
PAGE = 2  # so that a few items need several pages


class Hub:
    """`acme/cache` is the world's `origin`, and has its `main`. `contributor` is the clone of a fork's author."""

    def __init__(self, world, stand_in=True):
        self.world, self.folder = world, world.folder / "hub"
        self.bare, self.contributor = self.folder / "acme/cache.git", self.folder / "contributor"
        (self.folder / "bin").mkdir(parents=True)
        self._save({"pulls": {}, "reviews": [], "failure": None, "rejected_paths": []})
        world.git("clone", "-q", "--bare", world.repo, self.bare)
        world.git("clone", "-q", self.bare, self.contributor)
        self._program("transport", f'for command; do :; done; cd {shlex.quote(str(self.folder))} && eval "$command"')
        if stand_in:
            self._program("gh", f'exec {shlex.join([sys.executable, "-S", __file__, str(self.folder)])} "$@"')
        world.env["PATH"] = f"{self.folder / 'bin'}:{world.env['PATH']}"
        world.env.update(GIT_SSH=str(self.folder / "bin/transport"), GIT_SSH_VARIANT="ssh")
        world.env.update(GH_HOST=HOST, GH_ENTERPRISE_TOKEN="token-of-reviewer")
        world.git("remote", "add", "origin", f"git@{HOST}:acme/cache.git")

    def push(self, ref, files, start="main"):
        """Commit on top of the hub's `start`, where the world's checkout cannot see it."""
        self.world.git("fetch", "-q", "origin", start, cwd=self.contributor)
        self.world.git("checkout", "-q", "--detach", "FETCH_HEAD", cwd=self.contributor)
        commit = self.world.commit(files, cwd=self.contributor)
        self.world.git("push", "-qf", "origin", f"HEAD:{ref}", cwd=self.contributor)
        return commit

    def open(self, number, files, base="main", **fields):
        """Open a request from a fork, or force-push to it. Gives its head."""
        head = self.push(f"refs/pull/{number}/head", files, base)
        pull = {
            "html_url": f"https://{HOST}/acme/cache/pull/{number}",
            "state": "open",
            "title": "Lock the cache",
            "body": None,
            "head": {"sha": head},
            "base": {"ref": base, "sha": self.world.git("rev-parse", base, cwd=self.bare)},
        }
        self.set(pulls={**self.state["pulls"], str(number): {**pull, **fields}})
        return head

    @property
    def state(self):
        return json.loads((self.folder / "state.json").read_text())

    @property
    def reviews(self):
        return self.state["reviews"]

    def set(self, **changes):
        self._save({**self.state, **changes})

    def _save(self, state):
        (self.folder / "state.json").write_text(json.dumps(state))

    def _program(self, name, line):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (self.folder / "bin" / name).chmod(0o755)


def respond(folder, token, url, payload):
    """The status, the answer, and the URL of the next page if there is one."""
    state = json.loads((folder / "state.json").read_text())
    if not token.startswith("token-of-"):
        return 401, {"message": "Bad credentials"}, None
    if url.endswith("graphql"):
        return 200, _graphql(state, token, payload), None
    route = re.search(r"repos/acme/cache/pulls/(\d+)(/\w+)?", url)
    if not route or route[1] not in state["pulls"]:
        return 404, {"message": "Not Found"}, None
    pull = state["pulls"][route[1]]
    if route[2] == "/files":
        page = int(parse_qs(urlsplit(url).query).get("page", ["1"])[0])
        files = _files(folder, pull, pull["head"]["sha"])
        following = f"{url.partition('?')[0]}?page={page + 1}" if len(files) > page * PAGE else None
        return 200, files[(page - 1) * PAGE : page * PAGE], following
    if route[2] != "/reviews":
        return 200, pull, None
    if state["failure"]:
        return *state["failure"], None
    if errors := list(_errors(state, payload, _files(folder, pull, payload["commit_id"]))):
        return 422, {"message": "Unprocessable Entity", "errors": errors}, None
    address = f"{pull['html_url']}#pullrequestreview-{len(state['reviews']) + 1}"
    state["reviews"].append({**payload, "number": int(route[1]), "token": token, "html_url": address})
    (folder / "state.json").write_text(json.dumps(state))
    return 200, {"html_url": address}, None


def _graphql(state, token, payload):
    variables = payload["variables"]
    number = variables.get("number") or variables["pr_number"]
    if str(number) not in state["pulls"]:
        message = f"Could not resolve to a PullRequest with the number of {number}."
        return {"errors": [{"type": "NOT_FOUND", "path": ["repository", "pullRequest"], "message": message}]}
    pull = {"number": number, "url": state["pulls"][str(number)]["html_url"]}
    if "reviews(" in payload["query"]:
        start = int(variables.get("endCursor", 0))
        nodes = [
            {"viewerDidAuthor": review["token"] == token, "body": review["body"], "url": review["html_url"]}
            for review in state["reviews"]
            if review["number"] == number
        ]
        more = {"hasNextPage": len(nodes) > start + PAGE, "endCursor": str(start + PAGE)}
        pull = {"reviews": {"nodes": nodes[start : start + PAGE], "pageInfo": more}}
    return {"data": {"repository": {"pullRequest": pull}}}


def _files(folder, pull, head):
    command = ["git", "-C", folder / "acme/cache.git", "-c", "core.quotePath=false", "diff"]
    diff = subprocess.check_output([*command, f"{pull['base']['sha']}...{head}"], encoding="utf-8")
    files = []
    for section in re.split(r"^diff --git a/.* b/", diff, flags=re.MULTILINE)[1:]:
        files.append({"filename": section.partition("\n")[0]})
        if "\n@@" in section:
            files[-1]["patch"] = section[section.index("\n@@") + 1 :]
    return files


def _errors(state, review, files):
    lines = set()
    for file in files:
        for row in file.get("patch", "").splitlines():
            if row.startswith("@@"):
                line = int(re.search(r"\+(\d+)", row)[1])
            elif row[0] in " +":
                lines.add((file["filename"], line))
                line += 1
    for comment in review["comments"]:
        if (comment["path"], comment["line"]) not in lines or comment["path"] in state["rejected_paths"]:
            yield "Line could not be resolved"
    if any(len(each["body"]) > 65_536 for each in (review, *review["comments"])):
        yield "Body is too long (maximum is 65536 characters)"


def _gh(folder, token, words):
    if not token:
        print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
        sys.exit(4)
    if words[:2] == ["pr", "view"]:
        url, payload = "graphql", {"query": "", "variables": {"pr_number": int(words[2])}}
    elif words[1] == "graphql":
        fields = dict(value.split("=", 1) for flag, value in zip(words, words[1:]) if flag in ("-f", "-F"))
        url, payload = "graphql", {"query": fields["query"], "variables": {"number": int(fields["number"])}}
    else:
        url, payload = words[1], json.load(sys.stdin) if "--input" in words else None
    while url:
        status, answer, following = respond(folder, token, url, payload)
        if status != 200:
            print(json.dumps(answer))
            sys.exit(f"gh: {answer['message']} (HTTP {status})")
        if url == "graphql":
            if "errors" in answer:
                sys.exit(f"GraphQL: {answer['errors'][0]['message']} (repository.pullRequest)")
            pull = answer["data"]["repository"]["pullRequest"]
            if words[0] == "pr":
                answer = pull
            elif pull["reviews"]["pageInfo"]["hasNextPage"]:
                following, payload["variables"]["endCursor"] = url, pull["reviews"]["pageInfo"]["endCursor"]
        print(json.dumps(answer), end="")
        url = following if "--paginate" in words else None


if __name__ == "__main__":
    _gh(Path(sys.argv[1]), os.environ.get("GH_ENTERPRISE_TOKEN"), sys.argv[2:])
