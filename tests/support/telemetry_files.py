"""Reading and tampering with the telemetry of a scratch world."""

import json
import sqlite3
from contextlib import closing

ON = {"AGENT2AGENT_TELEMETRY": "1"}


def events(talk, name=None):
    lines = (talk.runtime / "telemetry.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if name in (None, event["event"])]


def index_of(world):
    return world.store / "telemetry_index.db"


def sql(world, statement, *values):
    with closing(sqlite3.connect(index_of(world), isolation_level=None)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


def telemetry_files(world):
    return sorted([*world.store.rglob("telemetry*"), *world.store.rglob("close_report.json")])
