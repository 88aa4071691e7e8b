"""Races, crashes, retries, and stores that cannot be written."""

import itertools
import json
import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from agentchorus.hook.stop import find_lane
from agentchorus.team import health, issues, mail, status
from agentchorus.team.issues.claims import accept, claim, offer, release
from agentchorus.team.lanes import join, retire
from agentchorus.team.reservations import reserve
from support import SCRIPT, snapshot
from support.team import killed_at, refusal


def test_of_eight_lanes_exactly_one_wins_an_issue_and_one_a_path(crew):
    names = [f"lane{number}" for number in range(8)]
    for name in names:
        crew.folder(name)
    for words, field in ((["issue", "claim", 1], "issues"), (["reserve", "src/cache.py"], "reservations")):
        racers = {name: crew.spawn(name, *words) for name in names}
        outcomes = {name: racer.finish(None) for name, racer in racers.items()}
        [winner] = [name for name, outcome in outcomes.items() if outcome.code == 0]
        assert all(outcome.code == 2 and winner in outcome.err for name, outcome in outcomes.items() if name != winner)
        assert [lane["name"] for lane in status.status(crew.operator)["lanes"] if lane[field]] == [winner]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("command", ["accept", "retire"])
def test_a_kill_at_any_step_moves_everything_or_nothing_and_a_keyed_retry_gives_the_first_result(crew, command):
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src", "port:1"], issue=1)
    reserve(crew["cy"], keys=["port:1"], queue=True)
    crew.folder("bob")
    offer_id = offer(crew["ann"], number=1, to="bob", summary="Yours.")["offer_id"]
    (crew.folder("ann") / "draft").write_text("kept")
    attempt = {
        "accept": lambda: accept(crew["bob"].replace(key="k"), number=1, offer_id=offer_id),
        "retire": lambda: retire(crew["ann"].replace(key="k")),
    }[command]

    def state():
        now = status.status(crew.operator)
        return [(lane["name"], lane["issues"], lane["reservations"], lane["unread"]) for lane in now["lanes"]], now[
            "offers"
        ]

    def first_result():
        result = attempt()
        return result, state()

    saved = shutil.copy(crew.operator.database, crew.world.folder)
    before, (result, after), seen = state(), first_result(), []
    for step in itertools.count():
        shutil.copy(saved, crew.operator.database)
        if not killed_at(step, attempt):
            break
        seen.append([before, after].index(state()))
        assert first_result() == (result, after)
    assert seen == sorted(seen) and seen.count(0) > 5 and seen.count(1) > 1


def test_a_key_gives_the_first_result_or_refusal_and_is_refused_with_other_arguments(crew):
    crew.folder("bob")
    send = ("mail", "send", "bob", "Once.", "--idempotency-key", "k")
    assert crew.run("ann", *send).out == crew.run("ann", *send).out
    assert mail.send(crew["ann"].replace(key="k"), to="bob", text="Once.")["id"] == 1
    assert crew.bodies("bob") == ["Once."]
    refusal("key-conflict", mail.send, crew["ann"].replace(key="k"), to="bob", text="Twice.")
    refusal("key-conflict", claim, crew["ann"].replace(key="k"), number=1)
    claim(crew["ann"], number=1)
    first = refusal("conflict", claim, crew["bob"].replace(key="k"), number=1)  # each caller has its own keys
    release(crew.operator, number=1)
    assert refusal("conflict", claim, crew["bob"].replace(key="k"), number=1) == first


def test_looking_at_a_team_that_does_not_exist_creates_nothing(crew):
    assert "No lanes" in crew.run("operator", "status").out
    assert issues.listing(crew.operator)["issues"] == mail.inbox(crew.operator)["messages"] == []
    assert not crew.world.store.exists()
    assert "not in a Git repository" in crew.world.refused("team", "status", cwd=crew.world.home)


def test_in_a_read_only_store_reads_work_and_writes_name_the_folder(crew):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and setpriv is not here to take that away")
    mail.send(crew["ann"], to="operator", text="Overdue.", ack_within=0.001)
    paths = [crew.world.store, *crew.world.store.rglob("*")]
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in paths)
    for path in paths:
        path.chmod(0o500 if path.is_dir() else 0o400)
    before, command = snapshot(crew.world.store), crew.world.command
    if os.geteuid() == 0:
        command[:0] = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    try:
        assert "ann: joined" in crew.run("ann", "status").out
        assert "> Overdue." in crew.run("operator", "mail", "wait").out
        assert f"cannot write to {crew.world.store}" in crew.refused("ann", "issue", "claim", 1)
        assert snapshot(crew.world.store) == before
    finally:
        for path in paths:
            path.chmod(0o700)


def test_a_newer_or_damaged_database_is_refused_and_left_alone(crew):
    claim(crew["ann"], number=1)
    with closing(sqlite3.connect(crew.operator.database)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "schema version 99" in crew.refused("ann", "issue", "claim", 2)
    assert "newer copy" in health.faults(crew.operator)[0].cause
    with open(crew.operator.database, "wb") as file:
        file.write(b"not a database" * 100)
    assert f"{crew.operator.database} is damaged" in crew.refused("ann", "status")
    crew.world.execute(["sh", "-c", health.faults(crew.operator)[0].command])
    assert status.status(crew.operator)["lanes"] == []


def test_each_clone_has_its_own_team_which_outlasts_a_change_of_origin(crew):
    claim(crew["ann"], number=1)
    twin = crew.world.folder / "twin"
    crew.world.git("clone", "-q", crew.world.repo, twin)
    crew.world.git("remote", "add", "origin", "https://forge.invalid/one.git")
    crew.world.git("remote", "set-url", "origin", "https://forge.invalid/one.git", cwd=twin)
    crew.world.git("worktree", "add", "-q", twin / "../twin-ann", cwd=twin)
    other = crew.at(crew.world.folder / "twin-ann")
    join(other, name="ann")
    claim(other, number=2)
    assert (crew.lane("ann")["issues"], status.status(other)["lanes"][0]["issues"]) == ([1], [2])


def test_status_and_mail_send_start_no_process_and_import_little(crew):
    crew.folder("bob")
    for words in (["status"], ["mail", "send", "bob", "Hi."]):
        command = [sys.executable, "-S", "-X", "importtime", SCRIPT, "team", *words]
        timings = crew.world.execute(command, cwd=crew.folder("ann"), env={"PATH": ""}).err
        loaded = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
        assert "agentchorus.team.ledger" in loaded
        assert not loaded & {"subprocess", "typing", "pathlib", "tempfile"}
        assert not loaded & {"agentchorus.discussion.transcript", "agentchorus.harnesses"}


def test_the_event_log_is_exported_as_json_lines_and_shown_by_top(crew):
    crew.skipped = -2 * 86400
    join(crew["ann"], name="ann", provider="codex")
    crew.skipped = 0
    crew.folder("bob")
    live = crew.spawn("operator", "top").wait_for("bob lane_joined")
    claim(crew["ann"], number=1)
    live.wait_for("ann issue_claimed #1")
    only = crew.run("operator", "top", "--once", "--provider", "codex", "--since", "1d").out
    assert "issue_claimed" in only and "lane_joined" not in only and "bob" not in only
    crew.run("ann", "events", "export", "--since", "1d", "--output", "log")
    logged = map(json.loads, (crew.folder("ann") / "log").read_text().splitlines())
    assert [(event["actor"], event["event"]) for event in logged] == [("bob", "lane_joined"), ("ann", "issue_claimed")]
    assert len(crew.run("ann", "events", "export").out.splitlines()) == 4


def test_a_team_outlasts_a_move_of_the_store(crew):
    crew.world.env.pop("AGENT2AGENT_HOME", None)
    claim(crew["ann"], number=1)
    before = crew.operator.places.store
    crew.world.run("configure-store", "--path", crew.world.folder / "new-store")
    assert crew.operator.places.store != before and crew.lane("ann")["issues"] == [1]
    assert find_lane(crew.world.env, str(crew.folder("ann")))[1].name == "ann"
