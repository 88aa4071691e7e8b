"""A team.db that the release wrote, in format 1."""

import itertools
import json
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentchorus.team import issues, status
from agentchorus.team.issues.claims import claim
from agentchorus.team.ledger import schema
from support.team import killed_at

KEYED = [
    ("ann", "issue add 1 --title 'Lock the cache' --path src/"),
    ("ann", "issue claim 1"),
    ("ann", "issue claim 21"),
    ("ann", "report --state ready --summary Done. --evidence Tested."),
    ("ann", "report --issue 21 --state partial --summary Half. --remaining Tests"),
    ("bob", "report review 1 --verdict fail --evidence Crashed."),
    ("bob", "report --state blocked --summary Idle. --remaining Everything"),
    ("ann", "issue offer 21 --to bob --summary Yours."),
    ("bob", "mail send ann Hello."),
]


@pytest.fixture
def old(crew, released):
    """Runs a command of the release, in a team that the release began."""

    def run(name, command, **options):
        return crew.world.execute([*released, "team", *shlex.split(command)], cwd=crew.folders[name], **options)

    for name in ("ann", "bob"):
        crew.folders[name] = crew.worktree(name)
        run(name, f"join {name}")
    return run


def version(crew):
    with closing(sqlite3.connect(crew.operator.database)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def reported(crew):
    return {
        issue["number"]: issue["report"] and issue["report"]["id"] for issue in issues.listing(crew.operator)["issues"]
    }


def test_reading_leaves_format_1_and_the_first_write_migrates_it_with_every_key_replaying(crew, old):
    keyed = [(name, f"{command} --idempotency-key {number}") for number, (name, command) in enumerate(KEYED)]
    first = [old(*each).out for each in keyed]
    offer = json.loads(old("bob", "issue show 21 --json").out)["offer"]["offer_id"]
    keyed.append(("bob", f"issue accept 21 --offer-id {offer} --idempotency-key last"))
    first.append(old(*keyed[-1]).out)
    before = crew.dump()
    assert reported(crew) == {1: 1, 21: 2}
    assert "#1 ready (report 1; bob: fail)" in crew.run("bob", "status").out
    assert crew.run("bob", "issue", "show", 21).values("HAND-OFF")
    assert (version(crew), crew.dump()) == (1, before)

    assert [crew.run(name, *shlex.split(command)).out for name, command in keyed] == first
    assert version(crew) == schema.VERSION and reported(crew) == {1: 1, 21: 2}
    rows = [line for line in crew.dump() if line.startswith("INSERT") and '"issue_reports"' not in line]
    rows = [row.replace(",NULL,NULL,NULL);", ");") if '"reports"' in row[:22] else row for row in rows]
    assert {row.replace(",NULL,NULL,NULL);", ");") if '"issues"' in row[:21] else row for row in rows} == {
        line for line in before if line.startswith("INSERT")
    }
    assert "Update AgentChorus" in old("ann", "issue claim 5", code=2).err


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_at_any_statement_leaves_one_whole_format_and_a_repeat_finishes(crew, old):
    for name, command in KEYED[1:4]:
        old(name, command)
    saved, seen = shutil.copy(crew.operator.database, crew.world.folder), set()
    for step in itertools.count():
        shutil.copy(saved, crew.operator.database)
        if not killed_at(step, lambda: claim(crew["bob"], number=2), statements=("",)):
            break
        owned = status.status(crew.operator)["lanes"][1]["issues"]
        seen.add((version(crew), *owned))
        claim(crew["bob"], number=2)
        assert reported(crew) == {1: 1, 2: None, 21: 1}
    assert seen == {(1,), (schema.VERSION, 2)}


def test_many_openers_of_both_versions_lose_nothing(crew, old, released):
    old("ann", "issue claim 1")
    elder = crew.world.spawn("team", "issue", "claim", 2, command=released, cwd=crew.folder("bob"))
    writers = [crew.spawn("ann", "issue", "claim", number) for number in (3, 4, 5)]
    readers = [crew.spawn("bob", "issue", "list") for _ in range(3)]
    assert all("#1 owned by ann" in reader.finish().out for reader in readers)
    assert all(writer.finish() for writer in writers)
    outcome = elder.finish(None)
    assert outcome.code == 0 or "Update AgentChorus" in outcome.err
    assert (crew.lane("ann")["issues"], crew.lane("bob")["issues"]) == ([1, 3, 4, 5], [] if outcome.code else [2])
