"""A stand-in for the GitHub CLI, whose forge is a JSON file: `gh.py STATE ARGUMENTS...`.

Its flags and fields are among those of the real gh, which test_forge.py checks where that is installed.
"""

import csv
import json
import sys

FLAGS = {
    "issue list": ["--state", "--limit", "--json"],
    "pr list": ["--head", "--state", "--json"],
    "pr create": ["--base", "--head", "--title", "--body-file", "--label", "--milestone"],
    "pr comment": ["--body-file"],
    "api": ["-X", "--hostname", "--input"],
}
FIELDS = {
    "issue list": ["number", "title", "state", "labels", "milestone"],
    "pr list": ["number", "url", "isCrossRepository", "headRepositoryOwner"],
}
EMPTY = {"issues": [], "pulls": [], "labels": [], "milestones": [], "owner": "acme", "triage": True, "failure": None}


def parse(command, words):
    options = {"--label": []}
    for word in words:
        flag, given, value = word.partition("=")
        if flag not in FLAGS[command]:
            sys.exit(f"unknown flag: {flag}")
        value = value if given else next(words)
        options[flag] = options[flag] + next(csv.reader([value])) if flag == "--label" else value
    return options


def listing(state, command, options):
    fields = options["--json"].split(",")
    assert set(fields) <= set(FIELDS[command])
    pulls = [pull for pull in state["pulls"] if pull["--head"].rpartition(":")[2] == options.get("--head")]
    items = state["issues"] if command == "issue list" else pulls
    return json.dumps([{field: item.get(field) for field in fields} for item in items])


def create(state, options):
    for label in options["--label"]:
        if label not in state["labels"]:
            sys.exit(f"could not add label: '{label}' not found")
    if (milestone := options.get("--milestone")) not in (None, *state["milestones"]):
        sys.exit(f"could not add to milestone '{milestone}': '{milestone}' not found")
    number, owner = len(state["pulls"]) + 1, options["--head"].rpartition(":")[0] or state["owner"]
    pull = {
        **options,
        "number": number,
        "url": f"https://forge.invalid/pull/{number}",
        "body": sys.stdin.read(),
        "isCrossRepository": owner != state["owner"],
        "headRepositoryOwner": {"login": owner},
    }
    state["pulls"].append(pull)
    if (options["--label"] or milestone) and not state["triage"]:
        pull.update({"--label": [], "--milestone": None})
        sys.exit("pull request update failed: GraphQL: does not have the correct permissions")
    return pull["url"]


def answer(state, words):
    if state["failure"]:
        sys.exit(state["failure"])
    command = "api" if words[0] == "api" else " ".join(words[:2])
    if command == "pr comment":
        assert parse(command, iter(words[3:]))["--body-file"] == "-"
        state["pulls"][int(words[2]) - 1].setdefault("comments", []).append(sys.stdin.read())
        return f"https://forge.invalid/pull/{words[2]}#comment"
    options = parse(command, iter(words[2:]))
    if command == "api":
        assert (options["-X"], options["--hostname"]) == ("PATCH", "forge.invalid")
        state["pulls"][int(words[1].removeprefix("repos/{owner}/{repo}/pulls/")) - 1].update(json.load(sys.stdin))
        return "{}"
    return create(state, options) if command == "pr create" else listing(state, command, options)


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        forge = json.load(file)
    try:
        print(answer(forge, sys.argv[2:]))
    finally:
        with open(sys.argv[1], "w") as file:
            json.dump(forge, file)
