"""What a release stored still opens, replays, goes on and uninstalls. See stored.py for how it is kept."""

import json
import shutil

import pytest

from contract import stored
from contract.commands import stop_event
from contract.one_line import SEATS
from contract.release import RELEASES, Product
from support import CLOSE

HOOKS = {".claude/settings.json": "Stop", ".codex/hooks.json": "Stop", ".gemini/settings.json": "AfterAgent"}


@pytest.fixture
def product(world):
    return Product(world)


@pytest.fixture(params=RELEASES, ids=lambda release: release.name, autouse=True)
def answers(product, request):
    return stored.restore(product, request.param)


@pytest.fixture
def with_reviews(answers):
    if not any(answer["in"] == "shop" for answer in answers):
        pytest.skip("this release had no `ask` or `review`")


since_reviews = pytest.mark.usefixtures("with_reviews")


def in_shop(world, *words, **options):
    return world.run(*words, *SEATS.split(), "--json", cwd=world.folder / "shop", **options).json


def without_additions(now, released):
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: without_additions(value, released[key]) for key, value in now.items() if key in released}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(without_additions, now, released))
    return now


def copy_in_the_new_code(product):
    for folder in stored.SKILL_FOLDERS:
        shutil.copytree(product.skill, product.world.home / folder / "agent-chorus", dirs_exist_ok=True)


def hook_commands(world, file):
    text = (world.home / file).read_text().replace("// My settings.", "")
    return [hook["command"] for group in json.loads(text)["hooks"][HOOKS[file]] for hook in group["hooks"]]


def assert_uninstalls(world):
    world.run("install", "--uninstall")
    assert {name: (world.home / name).read_text() for name in stored.SETTINGS} == stored.SETTINGS
    for name in (".codex/hooks.json", ".config/xyz/agent-chorus-install.json", *stored.SKILL_FOLDERS):
        assert not (world.home / name).exists()


def test_retries_replay_and_everything_reads_as_it_did(world, answers):
    """The reads come last, and include each transcript and the team's log, so a second write would show in them."""
    for released in answers:
        assert without_additions(stored.answer(world, released["in"], released["command"]), released) == released


def test_a_protocol_goes_on(world):
    one, two = (("--id", "100003", "--agent", seat, "--json") for seat in (1, 2))
    assert world.run("send", *one, "--label", "Ship", code=2).json["error"] == "illegal-move"
    world.run("send", *one, "--label", "Patch", "--message", "With a test.")
    assert world.run("send", *two, "--label", "Ship").json["turn"] == 5
    assert world.run("close", *one, "--message", CLOSE).json["status"] == "Closed"


def test_a_seat_resumes_its_harness_conversation(world):
    world.run("send", "--id", "100001", "--agent", 1, "--message", "Sure?")
    world.run("drive", "--id", "100001", "--agent", 2, "--max-turns", 1, "--harness", "claude")
    assert world.run("read", "--id", "100001", "--json").json["turns"][-1]["body"] == "Resumed."


def test_the_team_goes_on(world):
    ann, bob = world.folder / "ann", world.folder / "bob"
    world.run("team", "issue", "claim", 2, cwd=bob)
    assert world.run("team", "issue", "claim", 2, "--json", cwd=ann, code=2).json["error"] == "conflict"
    event = json.dumps({"session_id": "three", "cwd": str(bob), "hook_event_name": "Stop"})
    assert "unread" in world.run("hook", stdin=event, cwd=bob).json["reason"]


def test_the_installed_git_hook_still_runs(world):
    commit = ["git", "commit", "--allow-empty", "-m"]
    world.execute([*commit, "Change nothing"])
    credited = world.execute([*commit, "Change\n\nCo-Authored-By: Claude <noreply@example.invalid>"], code=None)
    assert credited.code and "agent-chorus: " in credited.err


@pytest.mark.parametrize("file", HOOKS)
def test_the_installed_hook_commands_still_run(world, product, file):
    copy_in_the_new_code(product)
    commands = hook_commands(world, file)
    [stop] = [command for command in commands if "--wake" not in command]
    assert "#100001: it is your turn" in world.execute(["sh", "-c", stop], stdin=stop_event(world)).json["reason"]
    # The release had already sent session two back for its turn, and the last session has no seat to wait for.
    for command, session in ((stop, "two"), *((command, "seatless") for command in commands)):
        outcome = world.execute(["sh", "-c", command], stdin=stop_event(world, session))
        assert (outcome.json, outcome.err) == ({}, "")


def test_the_registered_mcp_server_still_starts(world, product):
    copy_in_the_new_code(product)
    server = json.loads((world.home / ".claude.json").read_text())["mcpServers"]["agent-chorus"]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + "\n"
    assert world.execute([server["command"], *server["args"]], stdin=request).json["result"]["tools"]


def test_uninstall_restores_the_settings(world):
    assert_uninstalls(world)
    assert world.run("status", "--id", "100001", "--json").json["turn"] == 4


def test_an_upgrade_doubles_no_hook_and_still_uninstalls(world):
    before = hook_commands(world, ".claude/settings.json")
    world.run("install", "--harness", "claude")
    assert len(hook_commands(world, ".claude/settings.json")) == len(before)
    assert_uninstalls(world)


@since_reviews
def test_a_stored_review_still_blocks_with_no_call_and_keeps_its_dismissal(world):
    review = in_shop(world, "review", code=1)
    assert [(it["id"], it["status"], it["reason"]) for it in review["findings"]] == [
        ("F2", "confirmed", None),
        ("F1", "dismissed", "One writer."),
    ]
    assert (review["id"], review["unchanged"], review["usage"]["calls"]) == ("100011", True, 0)


@since_reviews
def test_the_pages_of_stored_runs_lead_with_their_results(world):
    for run, words in {"100011": "Block", "100012": "No answer from", "100014": "It hangs"}.items():
        page = world.run("export", "--id", run, "--format", "html", cwd=world.folder / "shop").out
        assert words in page.partition("<main>")[2].partition('<div id="turns">')[0]


@since_reviews
def test_stored_runs_have_their_kind_result_and_calls(world):
    def run(*words):
        return world.run(*words, "--json", cwd=world.folder / "shop").json

    listed = {it["id"]: it for it in run("list")["discussions"]}
    standing = [(listed[it]["kind"], listed[it]["result"]) for it in ("100011", "100012", "100015")]
    assert standing == [("review", "block"), ("ask", "stopped"), ("decide", "decided")]
    assert [answer["text"] for answer in run("show", "100012")["answers"]] == ["Use flock."]
    assert run("usage")["total"]["calls"] == sum(it["usage"]["calls"] for it in listed.values()) > 0


@since_reviews
def test_a_stored_finding_is_checked_after_a_fix(world):
    (world.folder / "shop/cache.py").write_text("def get():\n    lock()\n    return 1\n")
    refuted = json.dumps({"checks": [{"id": "F2", "verdict": "refute", "evidence": "Line 3 returns 1."}]})
    review = in_shop(world, "review", env={"ANSWER_check": refuted})
    assert {it["id"]: it["status"] for it in review["findings"]} == {"F1": "dismissed", "F2": "fixed"}
    assert review["previous"] == "100011"


@since_reviews
def test_a_stopped_review_goes_on_from_its_stored_answers(world):
    review = in_shop(world, "review", "--id", "100014", "--head", "other", code=1)
    assert ("It hangs", "confirmed") in [(it["title"], it["status"]) for it in review["findings"]]
    assert review["usage"]["calls"] <= 2


@since_reviews
def test_a_stopped_question_is_put_only_to_the_seat_that_missed_it(world):
    asked = in_shop(world, "ask", "--id", "100012")
    assert (len(asked["answers"]), asked["usage"]["calls"]) == (2, 1)
