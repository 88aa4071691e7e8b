"""`list`, `status` without an ID, and `search`."""

import os
import re
import shutil

import pytest

from agentchorus.relay.listing import Query
from support import CLOSE, snapshot, unshared


def ids(outcome, key="discussions"):
    return [item["id"] for item in outcome.json[key]]


def backdate(talk, year):
    talk.path.write_text(re.sub(r"\d{4}(-\d\d-\d\dT)", rf"{year}\1", talk.path.read_text()).replace("02-29T", "02-28T"))


def test_open_discussions_come_first_with_their_holder_and_whether_it_needs_a_nudge(world):
    silent, fresh, closed = world.start(subject="Silent"), world.start("--protocol", "review"), world.start()
    closed.close(2)
    backdate(silent, 2021)
    before = snapshot(world.folder)

    _titles, *rows, advice = world.run("list").out.splitlines()
    assert re.fullmatch(rf"{fresh.id}  discussion +open +- +1 +Open, with agent1 for \d+[sm] +Which lock\?", rows[0])
    assert re.fullmatch(rf"{silent.id} .* with agent2 for \d+d, needs a nudge  Silent", rows[1])
    assert re.fullmatch(rf"{closed.id}  discussion +closed +- +2 +Closed \d+-\d+-\d+ +Which lock\?", rows[2])
    assert advice.startswith("NUDGE: ")

    listed = world.run("status", "--json").json["discussions"]
    assert [item["id"] for item in listed] == [fresh.id, silent.id, closed.id]
    assert listed[0]["protocol"]["name"] == "review" and listed[1]["doorbells"]["agent2"]["needs_nudge"]
    assert listed[2].items() > closed.status().items()
    assert snapshot(world.folder) == before


def test_an_empty_list_says_so_and_creates_no_store(world):
    assert "No discussions" in world.run("status").out
    assert world.run("list", "--json").json == {"discussions": [], "damaged": []}
    assert not world.store.exists()


def test_a_repository_has_its_relay_system_files_and_what_it_keeps_in_other_stores(world):
    other = world.folder / "other"
    other.mkdir()
    own, stored_elsewhere = world.start(), world.start("--store", world.folder / "second")
    inside, foreign = world.start(), world.start(cwd=other)
    day = world.repo / "relay-system/2026-01-01"
    day.mkdir(parents=True)
    shutil.move(inside.path, day / f"{inside.id}-old.md")
    (day / f"{inside.id}-brief.md").write_text("Not a transcript.")
    world.git("remote", "add", "origin", "https://example.invalid/project.git")  # which gives it a new folder

    mine = {own.id, inside.id, stored_elsewhere.id}
    assert sorted(ids(world.run("list", "--json"))) == sorted(mine)
    assert set(ids(world.run("list", "--json", "--store", world.store))) == {own.id, inside.id}
    assert set(ids(world.run("search", "lock", "--all", "--json"), "matches")) == {*mine, foreign.id}
    assert re.search(rf"^{foreign.id}  other ", world.run("status", "--all").out, re.MULTILINE)


def test_a_damaged_file_is_named_and_hides_nothing(world, talk):
    damaged = world.start()
    damaged.path.write_text(damaged.path.read_text().replace("TURN: 1", "TURN: 2"))
    for command in (["list"], ["search", "lock"]):
        shown = world.run(*command)
        assert talk.id in shown.out and str(damaged.path) in shown.value("DAMAGED")
    assert ids(world.run("list", "--json"), "damaged") == [damaged.id]


def test_a_folder_that_cannot_be_read_does_not_pass_for_an_empty_one(world, talk):
    without_privileges = [*unshared(), "unshare", "--user"]
    talk.path.parent.chmod(0)
    try:
        listed = world.execute([*without_privileges, *world.command, "list"])
    finally:
        talk.path.parent.chmod(0o700)
    assert str(talk.path.parent) in listed.value("DAMAGED") and "No discussions" not in listed.out


def test_search_needs_every_word_and_puts_decisions_first(world, talk):
    talk.send(2, "Filler. " * 40 + "FLOCK is released by the\nkernel (a+b), in a cafe\u0301. " + "More. " * 40)
    talk.close(1, CLOSE)
    later = world.start(subject="A zebra")
    later.send(2, "flock\nDECISION: closed")

    def search(*words):
        return world.run("search", *words, "--json").json["matches"]

    decision, turn = search("flock", "Kernel")
    assert (decision["turn"], decision["is_decision"], decision["excerpt"]) == (3, True, "Use flock.")
    assert (turn["id"], turn["turn"], turn["author"], turn["is_decision"]) == (talk.id, 2, "agent2", False)
    assert re.fullmatch(r"… Filler\. .*FLOCK is .* More\. …", turn["excerpt"]) and len(turn["excerpt"]) < 170
    assert [match["turn"] for match in search("by the kernel (a+b)", "CAFÉ")] == [2]
    assert [(match["id"], match["turn"]) for match in search("zebra")] == [(later.id, 1)]

    shown = world.run("search", "flock", "--limit", 1).out
    assert shown.startswith(f"#{talk.id} turn 3 — agent1 [decision] — Which lock?\n> Use flock.\n")
    assert "3 turns in 2 discussions; 1 shown" in shown
    assert "\n> flock DECISION: closed\n" in world.run("search", "decision: closed").out
    assert "No turn matches" in world.run("search", "kernel flock").out
    assert "is empty" in world.refused("search", " ")


def test_list_selects_by_status_and_by_the_last_change(world):
    old, fresh, closed = world.start(), world.start(), world.start()
    closed.close(2)
    backdate(old, 2021)
    fresh.send(2, "A quotation:\nSTATUS: Closed\nUPDATED: 2020-01-01T00:00:00+00:00")
    closed.path.write_bytes(closed.path.read_bytes().replace(b"\n", b"\r\n"))

    def listed(*flags):
        return set(ids(world.run("list", "--json", *flags)))

    assert listed("--open") == {old.id, fresh.id} and listed("--closed") == {closed.id}
    assert listed("--since", "7d") == listed("--since", "2022-01-01") == {fresh.id, closed.id}
    assert listed("--open", "--since", "2020-12-31") == {old.id, fresh.id}
    assert "No discussion matches" in world.run("list", "--since", "2999-01-01").out
    for unclear in ("2026-13-01", "20220101", "yesterday"):
        assert "2026-09-09" in world.refused("list", "--since", unclear)
    assert "not allowed with" in world.refused("list", "--open", "--closed")


def test_a_damaged_file_is_named_even_if_it_does_not_match(world, talk):
    talk.close(2)
    talk.path.write_text(talk.path.read_text().partition("### Turn 2")[0])
    for command in (["list", "--open"], ["search", "zebra"]):
        assert ids(world.run(*command, "--json"), "damaged") == [talk.id]
    assert talk.id in world.run("team", "decision", "list", "zebra").err


@pytest.mark.parametrize(
    ("term", "text", "is_found"),
    [
        ("sha256", "Use SHA-256.", True),
        ("SHA-256", "use sha256sum", True),
        ("sha256", "SHA\u2011256", True),
        ("sha256", "**SHA** 256", True),
        ("retry_key", "the retry-key", True),
        ("CAFÉ", "cafe\u0301", True),
        ("замок", "ЗАМОК", True),
        ("文件锁", "用**文件**锁", True),
        ("12", "lines 1-2", False),
        ("--json", "json", False),
        ("therapist", "the rapist", False),
    ],
)
def test_a_term_is_found_however_it_is_joined_and_the_quick_look_agrees(term, text, is_found):
    query = Query([term])
    assert query.matches(text) == is_found
    assert query.may_match(text.encode()) or not is_found
    assert not query.may_match("Nothing of the kind, naïvely.".encode())


def test_discussions_are_found_under_every_spelling_of_origin_and_after_it_changes(world):
    def clone(name, url):
        world.git("init", "-q", world.folder / name)
        world.git("remote", "add", "origin", url, cwd=world.folder / name)
        talk = world.start(cwd=world.folder / name)
        talk.close(2)
        return talk.id

    spellings = ["git@example.invalid:Org/app.git", "ssh://git@Example.invalid:22/org/app/"]
    mine = {clone(f"clone{number}", url) for number, url in enumerate(spellings)}
    clone("namesake", "https://example.invalid/other/app.git")
    world.git("remote", "add", "origin", "https://example.invalid/org/old-name")
    mine.add(world.start("--id", 100001).id)
    world.run("close", "--id", 100001, "--agent", 2, "--message", CLOSE)
    world.git("remote", "set-url", "origin", "https://token@example.invalid/org/app")
    before = snapshot(world.store)

    assert set(ids(world.run("list", "--json"))) == mine
    assert set(ids(world.run("search", "flock", "--json"), "matches")) == mine
    assert set(ids(world.run("team", "decision", "list", "--json"), "decisions")) == mine
    assert snapshot(world.store) == before


def test_a_transcript_far_past_the_limit_is_named_without_being_read(world, talk):
    os.truncate(talk.path, 1 << 40)
    assert "the limit is 64 MiB" in talk.refused("status")
    assert "the limit is 64 MiB" in world.run("list").value("DAMAGED")
    assert "the limit is 64 MiB" in world.run("doctor", code=1).out
    talk.path.unlink()
