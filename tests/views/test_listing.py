"""`list`, `status` without an ID, and `search`."""

import re
import shutil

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
    assert re.fullmatch(rf"{fresh.id}  1 +Open, with agent1 for \d+[sm] +Which lock\?", rows[0])
    assert re.fullmatch(rf"{silent.id}  1 +Open, with agent2 for \d+d, needs a nudge  Silent", rows[1])
    assert re.fullmatch(rf"{closed.id}  2 +Closed \d+-\d+-\d+ +Which lock\?", rows[2])
    assert advice.startswith("NUDGE: ")

    listed = world.run("status", "--json").json["discussions"]
    assert [item["id"] for item in listed] == [fresh.id, silent.id, closed.id]
    assert listed[0]["protocol"]["name"] == "review" and listed[1]["doorbells"]["agent2"]["needs_nudge"]
    assert listed[2] == closed.status()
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
