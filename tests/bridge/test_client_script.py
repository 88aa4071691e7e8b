"""agent_chorus_client.py. Every call names its bridge, so the default address is never used."""

import json

import pytest

from support import SCRIPT, until


@pytest.fixture
def client(laptop, bridge, talk):
    laptop.command = [*laptop.command[:-1], SCRIPT.with_name("agent_chorus_client.py"), "--url", bridge.url]
    return lambda command, *args, **options: laptop.run(command, "--id", talk.id, *args, **options)


def test_a_whole_discussion(laptop, client, talk):
    one, two = (client("join", "--agent", seat, "--model", "m").json["capability_token"] for seat in (1, 2))
    polls = [
        laptop.spawn("poll", "--id", talk.id, "--agent", 1, "--interval", 600, env={"AGENTCHORUS_TOKEN": one}),
        laptop.spawn("poll", "--id", talk.id, "--agent", 1, "--interval", 0.05),
    ]
    until(lambda: talk.status()["doorbells"]["agent1"]["live"])
    send = ["--agent", 2, "--next-agent", 1, "--message", "Two.", "--expected-turn", 1, "--idempotency-key", "k"]
    sent = [client("send", *send, "--token-file", "-", stdin=f"{two}\n").json for _ in range(2)]
    assert sent[0]["receipt"] == sent[1]["receipt"] and sent[0]["receipt"]["transcript_hash"].startswith("sha256:")
    for poll in polls:
        decision, _, reply = poll.finish().out.partition("\n")
        assert decision == "DECISION: take-turn" and json.loads(reply)["current_turn"] == 2
    assert [turn["body"] for turn in client("turns", "--after", 1).json["turns"]] == ["Two."]
    assert "`ps` shows" in client("heartbeat", "--agent", 1, "--token", one).err
    client("close", "--agent", 1, "--trivial", "--message-file", "-", stdin="Done.", env={"AGENTCHORUS_TOKEN": one})
    assert client("status").json["active"] is False
    assert client("poll", "--agent", 2).value("DECISION") == "closed"


def test_the_file_outranks_the_variable_which_outranks_the_flag(laptop, client, bridge, talk):
    token = bridge.token(talk, 2)
    (laptop.repo / "token").write_text(f"\ufeff{token}\r\n", encoding="utf-16-le")
    client("heartbeat", "--agent", 2, "--token-file", "token", env={"AGENTCHORUS_TOKEN": "wrong"})
    client("heartbeat", "--agent", 2, "--token", "wrong", env={"AGENTCHORUS_TOKEN": token})


def test_an_error_exits_1_with_its_cause(client, bridge, talk):
    early = ["send", "--agent", 1, "--message", "Early."]
    assert "needs the seat's token" in client(*early, code=1).err
    assert "out of turn" in client(*early, env={"AGENTCHORUS_TOKEN": bridge.token(talk, 1)}, code=1).err
    assert "not a token" in client(*early, "--token-file", "-", stdin="two\nlines", code=1).err
    assert "not a seat" in client("poll", "--agent", 3, code=1).err
    assert client("poll", "--agent", 1, "--timeout", 0.01, code=1).value("DECISION") == "timeout"
