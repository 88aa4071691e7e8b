import hashlib
import json
import os
import sqlite3
from contextlib import closing

import pytest

from agentchorus.telemetry.events import FIELDS, event, model_label
from support import CLOSE, PACKET
from support.telemetry_files import ON, events, index_of, sql, telemetry_files

MARKER = "zebramarker"


def test_nothing_is_recorded_unless_it_is_turned_on(world, talk):
    talk.close(2, env={"AGENT2AGENT_TELEMETRY": "0"})
    assert world.run("telemetry", "status").value("TELEMETRY").startswith("off")
    assert world.run("telemetry", "aggregate", "--json").json["discussions"] == 0
    assert telemetry_files(world) == []


def test_nothing_is_recorded_for_a_file_in_the_repository(world, talk):
    inside = world.repo / f"relay-system/2026-09-09/{talk.id}-lock.md"
    inside.parent.mkdir(parents=True)
    talk.path.rename(inside)
    talk.run("join", "--agent", 2, env=ON)
    talk.close(2, env=ON)
    assert list(world.folder.rglob("telemetry*")) == []


def test_a_discussion_is_measured_from_start_to_close(world):
    world.env.update(ON)
    talk = world.start()
    talk.run("join", "--agent", 2, "--model", "gpt-5-codex")
    talk.run("watch", "--agent", 1, "--timeout", 0.001, code=3)
    talk.send(2, "## Dissent\né a.py:1 a.py:1 b.py:2", "--idempotency-key", "k")
    talk.send(2, "## Dissent\né a.py:1 a.py:1 b.py:2", "--idempotency-key", "k")
    talk.run("watch", "--agent", 1)
    talk.run("extend", "--agent", 1, "--question", "NFS?", "--done-condition", "Answer.")
    talk.run("invite", "--reason", "Third")
    talk.close(2)

    def values(name):
        return [list(found.values())[3:] for found in events(talk, name)]

    assert values("seat_joined") == [["agent2", "take-turn", "gpt-5-codex"]]
    assert values("watch_transition") == [["agent1", "timeout", 0], ["agent1", "take-turn", 1]]
    assert [turn[0] for turn in values("turn_written")] == [1, 2, 3, 4, 5]
    assert values("turn_written")[1] == [2, "agent2", "agent1", 34, 2, 3, 2, False, True]
    assert values("extension_added") == [[1, 4, 7]]
    assert values("roster_widened") == [[2, 3, "agent3", 5]]
    assert values("close_written") == [["substantive", 10, True, 2, 1, 5, None]]
    assert json.loads((talk.runtime / "close_report.json").read_text())["falsifier_count"] == 2
    [row] = sql(world, "SELECT * FROM discussions")
    assert row["subject_sha256"] == hashlib.sha256(b"Which lock?").hexdigest()[:16]
    assert (row["id"], row["agents"], row["close_type"], row["turn_count"]) == (talk.id, 3, "substantive", 5)
    assert {path.stat().st_mode & 0o777 for path in telemetry_files(world)} == {0o600}
    assert world.run("telemetry", "aggregate", "--json").json["updated"] == 0


def test_a_marker_in_every_free_text_argument_reaches_no_telemetry_file(world):
    world.store = world.folder / f"{MARKER}-store"
    world.env.update(ON, AGENT2AGENT_HOME=str(world.store))
    who = ["--lab", MARKER, "--model", MARKER, "--effort", MARKER]
    marked = {"subject": MARKER, "packet": f"{PACKET} {MARKER}"}
    protocol = world.folder / "marked.protocol"
    protocol.write_text(f'protocol {MARKER}\nroles A, B\nmessage {MARKER}: text "{MARKER}"\nB -> A: {MARKER}\n')

    old = world.start(*who, "--protocol", protocol, **marked)
    old.send(2, MARKER, "--label", MARKER)
    talk = world.start(*who, "--supersedes", old.id, **marked)
    talk.run("join", "--agent", 2, *who, "--expect-subject", MARKER)
    world.run("join", "--invitation", talk.started.out.splitlines()[-1], "--model", f"claude-{MARKER}")
    talk.send(2, f"# {MARKER} {MARKER}.py:1", "--idempotency-key", MARKER)
    talk.run("extend", "--agent", 1, "--question", MARKER, "--done-condition", MARKER, "--idempotency-key", MARKER)
    talk.run("invite", "--reason", MARKER)
    talk.run("steer", "--message", MARKER, "--next-agent", 3)
    talk.run("watch", "--agent", 3)
    talk.close(3, CLOSE.replace(".", f" {MARKER}."), "--idempotency-key", MARKER)
    talk.run("verify-citations", code=1)
    talk.run("outcome", "--result", "partial", "--agent", f"1={MARKER}")
    cancelled = world.start(**marked)
    cancelled.close(2, MARKER, "--trivial")

    assert {found["event"] for found in events(talk)} == set(FIELDS)
    assert len(telemetry_files(world)) == 5
    assert [path for path in telemetry_files(world) if MARKER.encode() in path.read_bytes()] == []
    rows = sql(world, "SELECT close_type, supersedes, superseded_by FROM discussions ORDER BY close_type")
    expected = [["substantive", old.id, None], ["superseded", None, talk.id], ["trivial", None, None]]
    assert [list(row.values()) for row in rows] == expected
    assert world.run("telemetry", "audit", "--id", talk.id).value("STATUS") == "PASS"


@pytest.mark.parametrize("text", [MARKER, f"agent1 {MARKER}", [MARKER], json.dumps({"agent1": MARKER})])
def test_no_field_of_any_event_admits_text(text):
    for name, fields in FIELDS.items():
        stored = event(name, text, dict.fromkeys([*fields, "unlisted"], text))
        assert stored == {"event": name, "ts": None, "schema": 1, **dict.fromkeys(fields)}


def test_only_a_known_models_name_is_kept():
    for name in ("claude-opus-5", "Claude Sonnet 4.5", "claude-3-5-haiku-20241022", "gpt-4o", "o3", "qwen3-coder:30b"):
        assert model_label(name) == name
    for name in ("claude-password", "gpt-4111111111111111", "gpt-5\n", "mine"):
        assert model_label(name) == "other:" + hashlib.sha256(name.encode()).hexdigest()[:16]


@pytest.mark.parametrize("fault", ["corrupt", "locked", "fifo"])
def test_broken_telemetry_never_fails_a_hand_off(world, fault):
    world.env.update(ON)
    talk = world.start()
    with closing(sqlite3.connect(index_of(world), isolation_level=None)) as holder:
        if fault == "locked":
            holder.execute("BEGIN EXCLUSIVE")
        elif fault == "corrupt":
            index_of(world).write_bytes(b"not a database " * 100)
        else:
            for path in telemetry_files(world):
                path.unlink()
                os.mkfifo(path)
        waiter = talk.watch(1)
        closed = talk.close(2, CLOSE, "--json")
        assert (closed.err, closed.json["warnings"], closed.json["status"]) == ("", [], "Closed")
        assert waiter.finish().value("DECISION") == "closed"
        assert world.start().started.err == ""
    if fault == "locked":
        totals = world.run("telemetry", "aggregate", "--json").json
        assert (totals["updated"], totals["open"], totals["close_types"]["substantive"]) == (2, 1, 1)
    else:
        assert "Move it aside" in world.refused("telemetry", "aggregate")
