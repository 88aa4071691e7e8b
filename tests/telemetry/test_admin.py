import json

import pytest

from support import PACKET, snapshot
from support.telemetry_files import ON, events, index_of, sql, telemetry_files

SENTENCE = "The kernel releases the lock when its holder dies, so no writer is stranded."
OLDER_COLUMNS = (
    "id TEXT PRIMARY KEY, subject_sha256 TEXT, agents INTEGER, opened_at TEXT, closed_at TEXT, close_type TEXT,"
    " turn_count INTEGER, outcome TEXT, outcome_note TEXT, outcome_agents TEXT"
)


@pytest.fixture
def closed(world):
    """Its text uses the words that telemetry does, as a discussion about this program would."""
    world.env.update(ON)
    words = f"agent1 agent2 substantive not_implemented discussion_started take-turn claude-opus-5 {world.store}"
    talk = world.start("--model", "my-own-local-model", packet=f"{PACKET}\n{SENTENCE}\n{words} my-own-local-model")
    talk.close(2)
    return talk


def audit(talk, code):
    return talk.world.run("telemetry", "audit", "--id", talk.id, "--json", code=code).json


def append(talk, *lines):
    with (talk.runtime / "telemetry.jsonl").open("a") as log:
        log.write("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))


def test_audit_does_not_take_shared_words_or_older_fields_for_leaks(world, closed):
    note = "The kernel releases it; we use flock."
    closed.run("outcome", "--result", "not_implemented", "--note", note, "--agent", "1=claude-opus-5")
    append(
        closed,
        {"event": "discussion_started", "store": str(world.store), "agents": "agent1 agent2"},
        {"event": "seat_joined", "model": "my-own-local-model"},
        '{"event": "discussion_started", "ts": "20',
    )
    assert audit(closed, 0)["leaks"] == []


def test_audit_finds_a_leak_anywhere_in_the_json(closed):
    planted = [
        {"event": "turn_written", "message": SENTENCE},
        {"event": "seat_joined", "model": SENTENCE[5:30].upper()},
        {"event": "discussion_started", "subject_sha256": "Which lock?"},
        {"extra": [{"deep": SENTENCE}]},
        {SENTENCE: 1},
        SENTENCE,
    ]
    append(closed, *planted)
    (closed.runtime / "close_report.json").write_text(json.dumps({"decision": "Use flock."}))
    fields = ["message", "model", "subject_sha256", "extra", "an unlisted field", "not JSON", "decision"]
    assert [leak["field"] for leak in audit(closed, 1)["leaks"]] == fields
    text = closed.world.run("telemetry", "audit", "--id", closed.id, code=1)
    assert text.value("STATUS") == "FAIL"
    assert "kernel" not in text.out


def test_audit_finds_a_leak_in_every_column_of_the_index(world, closed):
    closed.run("outcome", "--result", "partial")
    sql(world, "CREATE TABLE extra AS SELECT ? AS body", SENTENCE.encode())
    columns = []
    for table in ("discussions", "outcomes_log"):
        for column in sql(world, f"SELECT * FROM {table}")[0]:
            sql(world, f"UPDATE {table} SET {column} = ?", SENTENCE)
            columns.append(column)
    assert [leak["field"] for leak in audit(closed, 1)["leaks"]] == [*columns, "body"]
    assert len(columns) == 17


def test_aggregate_rebuilds_the_index_from_the_json_lines(world, closed):
    with (closed.runtime / "telemetry.jsonl").open("a") as log:
        log.write('{"event": "turn_wr')
    closed.run("outcome", "--result", "implemented", "--agent", "2=gpt-5-codex")
    append(closed, {"event": "close_written", "superseded_by": SENTENCE, "turn_count": 10**30}, "[]", {"event": []})
    before = sql(world, "SELECT * FROM discussions")
    index_of(world).unlink()
    totals = world.run("telemetry", "aggregate")
    assert sql(world, "SELECT * FROM discussions") == before
    assert totals.value("DISCUSSIONS") == "1 (0 open, 1 closed)"
    assert totals.value("MODEL") == "gpt-5-codex — 1 implemented"
    status = world.run("telemetry", "status", "--json").json
    assert (status["enabled"], status["logs"], status["indexed"]) == (True, 1, 1)


@pytest.mark.parametrize("last_two", ["", ", supersedes TEXT, superseded_by TEXT"])
def test_an_older_index_keeps_its_rows(world, last_two):
    world.store.mkdir()
    sql(world, f"CREATE TABLE discussions ({OLDER_COLUMNS}{last_two})")
    old = ["111111", "0123456789abcdef", 2, "2026-08-25", "2026-08-26", "trivial", 4, "partial", "Half.", "{}"]
    sql(world, f"INSERT INTO discussions VALUES ({', '.join('?' * 10)}{', NULL, NULL' if last_two else ''})", *old)
    assert world.run("telemetry", "aggregate", "--json").json["outcomes"]["partial"] == 1
    talk = world.start("--id", "222222", env=ON)
    first, second = sql(world, "SELECT * FROM discussions ORDER BY id")
    assert (list(first.values()), second["id"]) == ([*old, None, None], talk.id)


def test_purge_removes_all_telemetry_and_nothing_else(world, closed):
    for side in ("journal", "wal", "shm"):
        (world.store / f"telemetry_index.db-{side}").touch()
    orphan = closed.path.parent.with_name("999999--gone") / "runtime/telemetry.jsonl"
    orphan.parent.mkdir(parents=True)
    orphan.symlink_to(closed.path)
    doomed = set(map(str, telemetry_files(world)))
    (world.store / "telemetry_index.db.notes").write_text("mine")
    (closed.path.parent / "telemetry.jsonl").write_text("mine")
    before = snapshot(world.folder)
    assert set(world.run("telemetry", "purge", "--json").json["removed"]) == doomed
    assert len(doomed) == 7
    assert snapshot(world.folder) == {path: data for path, data in before.items() if path not in doomed}


def test_an_outcome_is_kept_outside_the_transcript_with_telemetry_off(world, talk):
    assert "still open" in talk.refused("outcome", "--result", "partial")
    talk.close(2)
    transcript = talk.path.read_bytes()
    assert "the limit is 200" in talk.refused("outcome", "--result", "partial", "--note", "x" * 201)
    assert "not a seat" in talk.refused("outcome", "--result", "partial", "--agent", "3=o3")
    assert "SEAT=MODEL" in talk.refused("outcome", "--result", "partial", "--agent", "o3")
    assert telemetry_files(world) == []

    talk.run("outcome", "--result", "partial", "--note", "Half\nof it.", "--agent", "agent2=o3")
    assert telemetry_files(world) == [index_of(world)]
    talk.run("outcome", "--result", "implemented", "--note", "All é.", env=ON)
    assert sql(world, "SELECT outcome, outcome_note FROM discussions") == [
        {"outcome": "implemented", "outcome_note": "All é."}
    ]
    first, _second = sql(world, "SELECT result, note, agents FROM outcomes_log")
    assert first == {"result": "partial", "note": "Half of it.", "agents": '{"agent2": "o3"}'}
    assert [(found["result"], found["note_bytes"]) for found in events(talk)] == [("implemented", 7)]
    assert talk.path.read_bytes() == transcript


def test_telemetry_left_in_an_earlier_store_is_named(world, closed):
    world.run("configure-store", "--path", world.folder / "new store")
    for command in ("status", "aggregate", "purge"):
        assert str(world.store) in world.run("telemetry", command).value("ELSEWHERE")
    world.run("telemetry", "purge", "--store", world.store)
    assert world.run("telemetry", "status", "--json").json["elsewhere"] == []


def test_an_outcome_can_be_read_back(closed):
    assert "no outcome is recorded" in closed.refused("outcome", "--show")
    recorded = closed.run("outcome", "--result", "partial", "--note", "Half.", "--agent", "2=gpt-5", "--json").json
    assert closed.run("outcome", "--show", "--json").json == recorded
