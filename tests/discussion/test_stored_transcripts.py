"""Files that another helper wrote, or that an editor saved."""

import re
import shutil
from pathlib import Path

import pytest

from agentchorus.discussion.header import Damage
from agentchorus.discussion.transcript import STORED_KEYS, Record, parse
from support import PROJECT, Discussion

OLDEST = (Path(__file__).parent / "stored/oldest.md").read_text(encoding="utf-8")
PUBLIC = PROJECT.parent / "shared" / "transcripts"


def in_relay_system(world, data, discussion_id="400001"):
    path = world.repo / "relay-system/2026-08-01" / f"{discussion_id}-agent2agent-topic.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return Discussion(world, discussion_id, path)


def turns_of(data):
    return data[data.index(b"## Discussion") :]


def test_the_oldest_form_reads_with_its_quotations_and_backslashes():
    turns = list(parse(OLDEST.encode()).turns())
    assert [turn.author for turn in turns] == ["agent1", "agent2", "agent1"]
    assert turns[0].timestamp == "2026-08-01T09:00:00+00:00"
    assert turns[1].body.startswith("### A heading of my own")
    assert turns[1].body.endswith("\\### Turn 9, with the backslash that I typed")
    assert (turns[2].stamp, turns[2].body) == ("agent1 · Some Lab · some-model", "Spaces, then.")


def test_a_file_under_relay_system_advances_in_place(world):
    talk = in_relay_system(world, OLDEST.encode())
    talk.path.chmod(0o644)
    talk.path.with_name("400001-brief.md").write_text("# A brief about #400001\n")
    watcher = talk.watch(1, "--show")
    talk.run("join", "--agent", 2, "--model", "m")
    talk.run("extend", "--agent", 2, "--question", "Width?", "--done-condition", "A number")
    assert "> Width?" in watcher.finish().out
    after = talk.path.read_bytes()
    assert turns_of(after).startswith(turns_of(OLDEST.encode()))
    assert b"TURN: 4\nEXTENSIONS: 1\nREVIEWED-BY: nobody yet\n" in after
    assert b"Rules in the words of an earlier helper" in after
    assert talk.path.stat().st_mode & 0o777 == 0o644
    beside = {path.name for path in talk.path.parent.iterdir()}
    assert beside == {talk.path.name, f".{talk.path.name}.lock", "400001-brief.md"}


def test_another_helper_may_append_between_our_turns(talk):
    talk.send(2, "\\### Turn 7 — agent1 — ours")
    stored = talk.path.read_text(encoding="utf-8").replace("TURN: 2", "TURN: 3").replace("NEXT: agent1", "NEXT: agent2")
    theirs = "\\### Turn 7 — agent1 — theirs\n\n### Turn 2 — agent2 — quoted"
    heading = "### Turn 3 — agent1 — 2026-09-01T00:00:00+00:00\n\n**Seat:** agent1 · Lab · model"
    talk.path.write_text(f"{stored}\n{heading}\n\n{theirs}\n", encoding="utf-8")
    assert [turn["turn"] for turn in talk.run("read", "--agent", 2, "--json").json["turns"]] == [3]
    talk.send(2, "Four.")
    assert [turn["body"] for turn in talk.turns()[1:]] == ["\\### Turn 7 — agent1 — ours", theirs, "Four."]


def test_the_other_helpers_turn_may_quote_the_next_heading(talk):
    theirs = "I expect:\n\n### Turn 3 — agent2 — 2026-09-01T00:00:00+00:00\n\nWe agree."
    stored = talk.path.read_text(encoding="utf-8").replace("TURN: 1", "TURN: 2").replace("NEXT: agent2", "NEXT: agent1")
    heading = "### Turn 2 — agent2 — 2026-09-01T00:00:00+00:00\n\n**Seat:** agent2 · Lab · model"
    talk.path.write_text(f"{stored}\n{heading}\n\n{theirs}\n", encoding="utf-8")
    assert talk.turns()[-1]["body"] == theirs
    talk.send(1, "We do not.")
    assert [(turn["author"], turn["body"]) for turn in talk.turns()[1:]] == [
        ("agent2", theirs),
        ("agent1", "We do not."),
    ]


SAVES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines at the end": lambda text: f"{text}\n\n".encode(),
}


@pytest.mark.parametrize("save", SAVES)
def test_a_transcript_saved_by_an_editor_reads_the_same_and_advances(talk, save):
    talk.send(2, "One.\n\n**Seat:** not a stamp\nTwo.")
    turns = talk.turns()
    talk.path.write_bytes(SAVES[save](talk.path.read_text(encoding="utf-8")))
    talk.send(1, "Three.")
    *earlier, last = talk.turns()
    assert (earlier, last["body"]) == (turns, "Three.")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("TURN: 3", "TURN: 4", "add up to 3"),
        ("TURN: 3", "TURN: 2", "add up to 3"),
        ("TURN: 3", "TURN: three", "not a number"),
        ("NEXT: agent2", "NEXT: agent7", "not one of its seats"),
        ("STATUS: Open\n", "", "no STATUS: line"),
        ("## Discussion", "## Chat", "no `## Discussion` line"),
        ("\nSpaces, then.\n", "", "cut short"),
        ("some-model\n", 'some-model\n<!-- chorus {"kind":7} -->\n', "record line of turn 3"),
    ],
)
def test_damage_is_named(old, new, fault):
    with pytest.raises(Damage, match=fault):
        parse(OLDEST.replace(old, new).encode())


def test_a_file_cut_within_its_last_line_is_damaged_but_one_edited_there_is_not(talk):
    talk.send(2, "Ship it only if the race is fixed first.")
    whole = talk.path.read_bytes()
    with pytest.raises(Damage, match="within its last line"):
        parse(whole[:-34])
    assert parse(whole[:-1]).turn(2).body.endswith("first.")
    assert parse(whole[:-34] + b"\n").turn(2).body == "Ship it"


def test_a_file_saved_in_a_windows_code_page_is_named_as_such():
    with pytest.raises(Damage, match="not UTF-8: byte 0x97"):
        parse(OLDEST.encode("cp1252"))


def test_unknown_record_fields_are_ignored():
    record = 'some-model\n<!-- chorus {"kind":"message","from_the_future":[1]} -->\n'
    assert parse(OLDEST.replace("some-model\n", record).encode()).turn(3).body == "Spaces, then."


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the original helper's transcripts are not part of the project")
@pytest.mark.parametrize(("discussion_id", "turns"), [("987467", 1), ("861532", 3), ("709506", 5)])
def test_the_original_helpers_own_transcripts(world, discussion_id, turns):
    [source] = PUBLIC.glob(f"{discussion_id}-*.md")
    folder = world.store / "repositories/project--000000000000/2026-08-12" / f"{discussion_id}--topic"
    folder.mkdir(parents=True)
    talk = Discussion(world, discussion_id, Path(shutil.copyfile(source, folder / "conversation.md")))
    assert [turn["author"] for turn in talk.turns()] == [f"agent{1 + index % 2}" for index in range(turns)]
    if talk.status()["status"] == "Open":
        talk.send(2)
        assert turns_of(talk.path.read_bytes()).startswith(turns_of(source.read_bytes()))
        assert talk.status()["turn"] == 2


def test_the_manual_lists_each_stored_key_of_a_record():
    page = (PROJECT / "docs/store.md").read_text(encoding="utf-8")
    table = page.partition("### The record line")[2].partition("\n#")[0]
    listed = {key for row in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for key in re.findall(r"\w+", row)}
    assert listed == set(STORED_KEYS) == set(Record._fields)
