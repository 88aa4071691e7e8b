"""Every field in the table of a turn's fields survives the command line, MCP and the bridge, in both directions."""

import os

import pytest

from agentchorus.bridge.http_client import Link
from agentchorus.bridge.remote import RemoteRelay
from agentchorus.cli.main import main
from agentchorus.discussion.fields import COMMANDS, FIELDS, Draft, given_fields
from agentchorus.discussion.transcript import Record
from agentchorus.errors import Refusal
from agentchorus.mcp import ToolCall
from agentchorus.mcp.discussions import Discussions
from agentchorus.relay import context_for
from agentchorus.relay.local import LocalRelay
from agentchorus.store import transcripts
from agentchorus.store.places import resolve
from agentchorus.usage import Usage
from support import PACKET

PRIVATE_TO_THE_FILE = {"lines", "tail", "fence", "key", "digest"}


def sample(field):
    """A value that is not the field's default."""
    words = f"the {field.name}"
    return {"text": words, "line": words, "seat": "agent7", "count": 7, "flag": True, "object": Usage(7).as_json()}[
        field.type
    ]


@pytest.fixture
def context(world):
    return context_for(resolve(world.env, str(world.repo)), world.env)


@pytest.fixture
def arrived(monkeypatch):
    """The drafts that reach the store's relay, which refuses them: no rule would take all of the samples at once."""
    drafts = []

    def post(_relay, draft):
        drafts.append(draft)
        raise Refusal("stale", "it has arrived", "Nothing.")

    monkeypatch.setattr(LocalRelay, "post", post)
    return drafts


def by_command_line(talk, kind, fields, **_):
    words = [COMMANDS[kind], "--root", str(talk.world.repo), "--id", talk.id, "--agent", "2"]
    for field in fields:
        words += [f"--{field.name.replace('_', '-')}", *([] if field.type == "flag" else [str(sample(field))])]
    assert main(words, talk.world.env) == 2


def by_mcp(talk, kind, fields, context, **_):
    [tool] = [tool for tool in Discussions(lambda: context, {}).tools() if tool.name == COMMANDS[kind]]
    arguments = tool.read_arguments({"id": talk.id, "agent": 2, **{field.name: sample(field) for field in fields}})
    with pytest.raises(Refusal, match="it has arrived"):
        tool.run(ToolCall(arguments, {}, os.devnull, None))


def by_route(talk, kind, fields, bridge, **_):
    body = {"agent": 2, **{field.name: sample(field) for field in fields}}
    assert bridge.call("POST", f"/sessions/{talk.id}/{COMMANDS[kind]}", body, bridge.token(talk, 2))[0] == 409


def by_url(talk, kind, fields, context, bridge):
    fields[:] = [field for field in fields if field.name != "check_clean"]  # that is done where the seat works
    with pytest.raises(Refusal, match="it has arrived"):
        relay = RemoteRelay(Link(bridge.url, None, {}), context.places, talk.id)
        relay.post(Draft(kind, "agent2", **{field.draft: sample(field) for field in fields}))


def test_the_table_lists_every_attribute_of_a_draft_and_of_a_record():
    assert {field.draft for field in FIELDS} - {""} == set(Draft._fields) - {"kind", "seat"}
    assert {field.record for field in FIELDS} - {""} == set(Record._fields) - PRIVATE_TO_THE_FILE


@pytest.mark.parametrize("front", [by_command_line, by_mcp, by_route, by_url], ids=lambda front: front.__name__)
def test_every_field_that_a_seat_gives_reaches_the_store(talk, context, serve, arrived, front):
    for kind in COMMANDS:
        fields = given_fields(kind, options_only=front in (by_command_line, by_mcp))
        front(talk, kind, fields, context=context, bridge=serve())
        draft = arrived.pop()
        assert (draft.kind, draft.seat) == (kind, "agent2")
        assert {field.name: getattr(draft, field.draft) for field in fields} == {f.name: sample(f) for f in fields}


def test_every_text_that_a_seat_sets_is_cleaned():
    for kind in COMMANDS:
        texts = {field.draft: sample(field) for field in given_fields(kind) if field.type in ("text", "line")}
        for name in texts:
            with pytest.raises(Refusal, match="NUL"):
                Draft(kind, "agent2", **{**texts, name: "a\0b"}).cleaned()


def test_every_stored_field_is_shown_here_and_through_the_bridge(talk, context, remote):
    stored = [field for field in FIELDS if field.record]
    record = Record(**{field.record: sample(field) for field in stored}).replace(next="agent1")
    location = LocalRelay.find(context, talk.id).location
    transcripts.update(location, lambda transcript: transcript.with_turn("agent2", context.now(), "s", record, "Text."))
    transcripts.update(
        location, lambda old: old.with_turn("agent1", context.now(), "s", Record("message", "agent2"), ".")
    )
    expected = {**{field.name: sample(field) for field in stored}, "next": "agent1"}
    for reader in (talk, remote):
        shown = reader.turns()[1]
        assert {name: shown[name] for name in expected} == expected


@pytest.mark.parametrize("names", [{"expect_turn": 9}, {"expected_turn": 9}, {"expect_turn": 1, "expected_turn": 9}])
def test_a_stale_turn_is_refused_under_either_name_of_the_guard(talk, bridge, names):
    body = {"agent": 2, "message": "Late.", **names}
    status, reply = bridge.call("POST", f"/sessions/{talk.id}/send", body, bridge.token(talk, 2))
    assert (status, reply["code"]) == ((409, "stale") if len(names) == 1 else (400, "invalid"))
    assert talk.status()["turn"] == 1


def test_a_mistyped_protocol_name_is_answered_with_the_names(bridge):
    status, reply = bridge.call("POST", "/sessions", {"subject": "S", "packet": PACKET, "protocol": "reveiw"})
    assert status == 400 and "not a built-in protocol" in reply["error"] and "review, debate" in reply["remedy"]
