"""Fetching and reviewing a pull request, with a stand-in for gh."""

import random
import re

import pytest

from agentchorus import forge
from agentchorus.errors import Refusal
from agentchorus.forge import Comment, postable, pull_request_in
from support import snapshot
from support.hub import Hub

URL = "https://forge.invalid/acme/cache/pull/7"
LINES = [f"line {number}\n" for number in range(1, 41)]
CHANGE = {"a.txt": "a\n", "b.bin": "\0", "cache.py": "".join([*LINES[:19], "changed\n", *LINES[20:]]), "é x.py": "x\n"}


@pytest.fixture
def hub(in_process):
    in_process.begin_history({"cache.py": "".join(LINES)})
    hub = Hub(in_process)
    hub.head = hub.open(7, CHANGE, body="It locks.\r\nReally.")
    return hub


def fetch(hub, reference="7", **env):
    return forge.fetch_pull_request(reference, str(hub.world.repo), {**hub.world.env, **env})


def post(hub, body="Blocked.", comments=(), **env):
    pull = forge.PullRequest(7, URL, "", "", hub.head, "")
    return forge.post_review(pull, str(hub.world.repo), {**hub.world.env, **env}, body, comments)


def refusal(kind, function, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        function(*arguments, **options)
    assert raised.value.kind == kind, raised.value
    return str(raised.value)


def comment(line=20, key="k", path="cache.py", body="The lock leaks."):
    return Comment(path, line, body, key)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        *((text, URL) for text in (URL, f"{URL}/files#r1", f"See <{URL}>.", URL[8:], f"{URL}?w=1")),
        *((text, "#7") for text in ("7", " #7\n", "PR #7", "pr7")),
        ("acme/cache#7", "acme/cache#7"),
        *((text, "") for text in ("", "Does it fix #7?", URL.replace("pull", "issues"), "src/a/b/pull/7", f"{URL}x")),
    ],
)
def test_an_argument_names_a_pull_request(text, found):
    assert pull_request_in(text) == found


@pytest.mark.parametrize("reference", ["7", "#7", URL, "acme/cache#7"])
def test_a_request_from_a_fork_is_fetched_with_the_tip_of_its_base_and_only_objects_change(hub, reference):
    world = hub.world
    tip = hub.push("refs/heads/main", {"later.txt": "Later.\n"})
    world.git("tag", "v1", tip, cwd=hub.bare)
    world.git("config", "remote.origin.tagOpt", "--tags")

    def all_but_objects():
        return {path: content for path, content in snapshot(world.repo).items() if "/.git/objects/" not in path}

    before = all_but_objects()
    assert fetch(hub, reference) == forge.PullRequest(7, URL, "Lock the cache", "It locks.\nReally.", hub.head, tip)
    assert all_but_objects() == before
    assert "cache.py" in world.git("diff", "--name-only", f"{tip}...{hub.head}")


def test_the_base_is_the_branch_that_the_request_names(hub):
    develop = hub.push("refs/heads/develop", {"d.txt": "d\n"})
    hub.open(8, CHANGE, base="develop")
    assert fetch(hub, "8").base == develop


def test_a_merged_request_keeps_the_base_that_it_had(hub):
    base = hub.world.git("rev-parse", "main")
    hub.world.git("update-ref", "refs/heads/main", hub.open(7, CHANGE, state="closed"), cwd=hub.bare)
    assert fetch(hub).base == base


def test_a_clone_of_a_fork_is_refused_until_it_has_the_upstream(hub):
    hub.world.git("remote", "set-url", "origin", "git@forge.invalid:someone/cache.git")
    assert "git remote add upstream https://forge.invalid/acme/cache" in refusal("invalid", fetch, hub, URL)
    hub.world.git("remote", "add", "upstream", "git@forge.invalid:acme/cache.git")
    assert fetch(hub, URL).head == hub.head


@pytest.mark.parametrize(
    ("remote", "host", "is_found"),
    [
        ("https://user@Forge.invalid/Acme/cache/", "forge.invalid", True),
        ("ssh://git@forge.invalid:2222/acme/cache.git", "forge.invalid", True),
        ("work:acme/cache.git", "github.com", True),
        ("work:acme/cache.git", "other.invalid", False),
        ("https://forge.invalid/acme/cache.git", "github.com", False),
        ("git@forge.invalid:acme/cache-old.git", "forge.invalid", False),
        ("git@forge.invalid:1024/acme/cache.git", "forge.invalid", False),
    ],
)
def test_gh_is_called_only_for_the_repository_of_a_remote(hub, remote, host, is_found):
    """The stand-in knows no request 9, so nothing is fetched."""
    hub.world.git("remote", "set-url", "origin", remote)
    refusal("not-found" if is_found else "invalid", fetch, hub, f"https://{host}/acme/cache/pull/9")


@pytest.mark.parametrize(
    ("reference", "env", "kind", "step"),
    [
        (URL.replace("acme", "other"), {}, "invalid", "clone"),
        (URL.replace("forge.", "other."), {}, "invalid", "clone"),
        ("main", {}, "invalid", "number"),
        ("0", {}, "invalid", "number"),
        ("9", {}, "not-found", "gh pr list"),
        (f"{URL}9", {}, "not-found", "gh pr list"),
        ("7", {"PATH": "/nonexistent"}, "unreachable", "Install"),
        ("7", {"GH_ENTERPRISE_TOKEN": ""}, "unreachable", "gh auth login"),
        (URL, {"GH_ENTERPRISE_TOKEN": "expired"}, "unreachable", "gh auth login"),
        ("7", {"GIT_SSH": "false"}, "unreachable", "git reports"),
    ],
)
def test_a_request_that_cannot_be_had_is_refused_with_the_next_step(hub, reference, env, kind, step):
    assert step in refusal(kind, fetch, hub, reference, **env).splitlines()[-1]


@pytest.mark.parametrize("answer", ["<html>", "{}", '{"url": 1}', '{"url": "x"}', ""])
def test_an_answer_that_is_not_the_json_asked_for_is_refused(hub, answer):
    (hub.folder / "bin/gh").write_text(f"#!/bin/sh\necho '{answer}'\n")
    refusal("unreachable", fetch, hub)
    refusal("unreachable", post, hub)


def test_one_review_has_each_comment_on_its_line_or_else_in_the_body(hub):
    inside = [comment(17, "a"), comment(23, "b"), comment(1, "c", "é x.py")]
    outside = [comment(16, "d"), comment(24, "e"), comment(1, "f", "b.bin"), comment(None, "g", "gone.py")]
    url = post(hub, comments=[each.replace(body=f"`{each.key}`") for each in (*inside, *outside)])
    [review] = hub.reviews
    assert (review["html_url"], review["commit_id"], review["event"]) == (url, hub.head, "COMMENT")
    assert [(each["path"], each["line"]) for each in review["comments"]] == [(each.path, each.line) for each in inside]
    assert re.findall("`(.*)`", review["body"]) == [each.key for each in outside]


def test_a_rerun_repeats_no_comment_and_no_review(hub):
    for number in range(3):
        post(hub, f"Earlier review {number}.")
    first = [comment(), comment(1, "outside")]
    assert post(hub, comments=first) == post(hub, comments=first)
    assert len(hub.reviews) == 4
    hub.head = hub.open(7, {**CHANGE, "more.txt": "More.\n"})
    post(hub, comments=[comment(21, body="Reworded."), comment(2, "outside"), comment(key="new", body="Another.")])
    assert [each["body"] for each in hub.reviews[-1]["comments"]] == ["Another."]
    assert "leaks" not in hub.reviews[-1]["body"]


def test_a_new_head_or_a_verdict_that_came_back_is_posted(hub):
    for body in ("Blocked.", "Passed.", "Blocked."):
        post(hub, body)
    hub.head = hub.open(7, {"a.txt": "other\n"})
    post(hub, "Blocked.")
    assert len(hub.reviews) == 4


def test_a_marker_counts_neither_from_another_account_nor_from_a_model(hub):
    post(hub, comments=[comment()], GH_ENTERPRISE_TOKEN="token-of-stranger")
    marker = hub.reviews[0]["body"].partition("\n")[0]
    post(hub, f"{marker}\n```\n{marker}\n```")
    post(hub, comments=[comment()])
    assert [len(review["comments"]) for review in hub.reviews] == [1, 0, 1]


def test_a_line_that_the_forge_rejects_loses_no_comment(hub):
    hub.set(rejected_paths=["cache.py"])
    post(hub, comments=[comment()])
    [review] = hub.reviews
    assert not review["comments"] and "The lock leaks." in review["body"]


def test_a_token_that_may_not_write_is_refused(hub):
    hub.set(failure=[403, {"message": "Resource not accessible by integration"}])
    assert "pull-requests: write" in refusal("forbidden", post, hub, comments=[comment()])


def test_what_does_not_fit_is_said_and_a_rerun_posts_it(hub):
    comments = [comment(body="```\n" + "@x " * 40_000), *(comment(1, f"{n}", body=f"<{n}>" * 3000) for n in range(6))]
    for _ in range(4):
        post(hub, "word " * 20_000, comments)
    assert hub.reviews[0]["comments"][0]["body"].endswith("```\n\n*The rest did not fit.*")
    assert "more comments did not fit" in hub.reviews[0]["body"]
    assert [sum(f"<{n}>" in review["body"] for review in hub.reviews) for n in range(6)] == [1] * 6


def test_no_secret_is_posted_even_if_it_was_escaped_or_wrapped(hub):
    text = "first_secret-value first\\_secret-value\n```\nfirst_secret-\nvalue\n```"
    post(hub, text, [comment(body=text), comment(1, "other", body=text)], API_KEY="first_secret-value")
    assert "secret" not in str(hub.reviews) and str(hub.reviews).count("[redacted]") == 9


def test_code_in_a_fence_is_posted_as_it_is():
    text = "Mail a@b.example.\n\n```sh\n@decorated\n<!-- kept -->\n```"
    assert postable(text, {}) == text


def test_no_text_mentions_anyone_or_opens_html_outside_a_plain_fence():
    pieces = [
        "@ann",
        "&#64;ann",
        "```",
        "````",
        "~~~",
        "\n",
        "\n",
        "\r",
        " ",
        "    ",
        "> ",
        "- ",
        "<div>",
        "<!--",
        "\xa0",
    ]
    chance = random.Random(1)
    for _ in range(2000):
        posted = postable("".join(chance.choices(pieces, k=14)), {})
        prose = re.sub(r"^(`{3,})\w*\n(?:(?!.*\1).*\n)*\1$", "", posted, flags=re.MULTILINE)
        assert not re.search(r"(?<![a-z])(@|&#64;)ann|<!--|^ *(<|~~~|```[^`\n]*$)", prose, re.MULTILINE), posted
