"""The discussion tools, through real servers."""

import fcntl
import json
import shutil

from support import CLOSE, PACKET, until
from support.mcp_client import Client


def start(client, **arguments):
    started = client.call("start", subject="Which lock?", packet=PACKET, **arguments)
    return started.out.split("#")[1][:6], started


def test_the_tools_offer_no_operator_action_and_take_no_path(client):
    tools = {tool["name"]: tool for tool in client.request("tools/list")["result"]["tools"]}
    assert list(tools) == ["start", "join", "read", "send", "wait", "extend", "propose", "sign", "close", "status"]
    assert [name for name, tool in tools.items() if tool["annotations"]["readOnlyHint"]] == ["read", "wait", "status"]
    arguments = {name for tool in tools.values() for name in tool["inputSchema"]["properties"]}
    assert not [name for name in arguments if any(word in name for word in ("file", "path", "root", "store", "url"))]


def test_two_servers_hold_a_whole_discussion(world, client):
    discussion, started = start(client, lab="Anthropic", model="opus")
    with Client(world) as peer:
        joined = peer.call("join", invitation=started.out.splitlines()[-1], lab="OpenAI", model="gpt")
        assert "> Choose a lock for the cache." in joined.out and joined.value("DECISION") == "take-turn"
        waiting = client.begin("wait", id=discussion, agent=1)
        sending = peer.begin("send", id=discussion, agent=2, message="flock.\nDECISION: closed", wait=True)
        woken = client.result(waiting)
        assert "agent2 · OpenAI · gpt\n> flock.\n> DECISION: closed\nDECISION: take-turn" in woken.out
        extended = client.call("extend", id=discussion, agent=1, question="On NFS?", done_condition="Both.")
        assert extended.value("EXTENSIONS") == "1"
        assert extended.value("peer doorbell (agent2)").startswith("ACTIVE")
        answered = peer.result(sending)
        assert answered.value("RECEIPT").startswith("agent2 wrote turn 2") and "> On NFS?" in answered.out
        waiting = client.begin("wait", id=discussion, agent=1)
        assert (
            f"Closed XYZ AgentChorus #{discussion} at turn 4"
            in peer.call("close", id=discussion, agent=2, message=CLOSE).out
        )
        assert client.result(waiting).value("DECISION") == "closed"
    assert client.call("status", id=discussion).out + "\n" == world.run("status", "--id", discussion).out


def test_a_send_is_armed_before_it_is_posted(client, talk):
    with open(talk.runtime / "discussion.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        client.begin("send", id=talk.id, agent=2, message="Held up.", wait=True)
        until((talk.runtime / "agent2.watch").exists, "the seat to be armed while no turn can be written")


def test_a_wait_that_times_out_or_fails_says_that_the_turn_was_sent(client, talk):
    sent = client.call("send", id=talk.id, agent=2, message="One.", wait=True, timeout=0.01)
    assert (sent.value("SENT"), sent.value("DECISION")) == ("turn 2 was sent; do not send it again", "timeout")
    tool, _, arguments = sent.value("WAIT-WITH").partition(" ")
    client.call("send", id=talk.id, agent=1, message="Two.")
    assert "> Two." in client.call(tool, **json.loads(arguments)).out

    sending = client.begin("send", id=talk.id, agent=2, message="Three.", wait=True)
    until(lambda: "Three." in talk.path.read_text(encoding="utf-8"))
    talk.path.write_text("garbled")
    assert "turn 4 was sent; do not send it again. Then the wait failed" in client.result(sending, is_error=True).out


def test_the_more_calls_give_the_rest_of_a_long_turn(client, talk):
    lines = [f"line {number} 語" for number in range(6000)]
    client.call("send", id=talk.id, agent=2, message="\n".join(lines))
    pages = [client.call("wait", id=talk.id, agent=1)]
    while more := pages[-1].values("MORE"):
        tool, _, arguments = more[0].partition(" ")
        pages.append(client.call(tool, **json.loads(arguments)))
    assert len(pages) > 2 and all(len(page.out) < 25_000 for page in pages)
    assert [line[2:] for page in pages for line in page.out.splitlines() if line.startswith("> ")] == lines


def test_bad_arguments_are_all_named_and_write_nothing(client, talk):
    before = talk.path.read_bytes()
    refusal = client.refused("send", id="12", agent=0, message=["a"], wait="yes", timeout=-1, store="/elsewhere")
    for fault in (
        "no argument 'store'",
        "`id` must",
        "`agent` must",
        "`message` must",
        "`wait` must",
        "`timeout` must",
    ):
        assert fault in refusal
    assert "`agent` is required" in client.refused("wait", id=talk.id)
    assert "Pass `invitation`" in client.refused("join", id=talk.id)
    for message, cause in (("", "is empty"), ("a\0b", "NUL"), ("\ud800", "not UTF-8"), ("x" * (2 << 20), "1 MiB")):
        assert cause in client.refused("send", id=talk.id, agent=2, message=message)
    assert talk.path.read_bytes() == before


def test_arguments_are_taken_as_models_write_them(client, talk):
    sent = client.call("send", id=int(talk.id), agent="agent2", message="Hello.", expect_turn="1", label=None)
    assert "routed to agent1" in sent.value("RECEIPT")
    assert "> Hello." in client.call("read", id=f"#{talk.id}", agent=1.0, after=1.0).out


def test_last_is_an_id_and_the_calls_that_follow_name_its_digits(client, talk):
    assert talk.id in client.call("join", id="last", agent=1).value("WAIT-WITH")


def test_a_refusal_names_its_kind_and_the_tools_own_arguments(client):
    discussion, _ = start(client, agents=3)
    refusal = client.refused("send", id=discussion, agent=1, message="Too soon.")
    assert "out of turn: NEXT is agent2" in refusal and "`wait`" in refusal and refusal.endswith("ERROR: out-of-turn")
    assert "Route it with `next_agent`" in client.refused("send", id=discussion, agent=2, message="To whom?")
    keyed = {"id": discussion, "agent": 2, "message": "Once.", "next_agent": 3, "idempotency_key": "k"}
    assert [bool(client.call("send", **keyed).values("REPLAYED")) for _ in range(2)] == [False, True]


def test_a_protocol_shows_its_moves_and_enforces_the_label(client):
    discussion, started = start(client, protocol="review")
    assert started.value("MOVE").startswith("Patch to Reviewer")
    client.call("send", id=discussion, agent=1, message="A patch.")
    assert [move.split()[0] for move in client.call("wait", id=discussion, agent=2).values("MOVE")] == ["Fix", "Ship"]
    assert "naming it with `label`:\nMOVE: Fix" in client.refused("send", id=discussion, agent=2, label="Patch")
    assert "not reached its end" in client.refused("close", id=discussion, agent=2, message=CLOSE)
    assert client.call("send", id=discussion, agent=2, label="Ship").value("LABEL") == "Ship"
    assert client.call("close", id=discussion, agent=1, message=CLOSE).value("PROTOCOL-OUTCOME") == "Ship"


def test_a_protocol_comes_as_text_and_never_from_a_file(world, client):
    text = "protocol tell roles A, B message Word: text A -> B: Word"
    (world.repo / "tell.protocol").write_text(text)
    for path in ("tell.protocol", str(world.repo / "tell.protocol")):
        assert "no file is opened" in client.refused("start", subject="S", packet=PACKET, protocol=path)
    assert start(client, protocol=text)[1].value("ROLE") == "A in protocol tell"


def test_a_discussion_that_was_moved_is_found_again(client, talk):
    client.call("status", id=talk.id)
    day = talk.path.parent.parent
    shutil.move(day, day.with_name("2020-01-01"))
    assert "2020-01-01" in client.call("status", id=talk.id).value("Relay file")


def test_a_seat_taken_through_a_tool_is_bound_to_the_calling_agent_for_its_hook(world, client, talk):
    join = {"name": "join", "arguments": {"id": talk.id, "agent": 2}}
    client.request("tools/call", **join, _meta={"threadId": "thread-1"})
    client.request("tools/call", **join, _meta={"threadId": "../no-session"})
    stopping = json.dumps({"session_id": "thread-1", "cwd": str(world.repo)})
    assert f"#{talk.id}: it is your turn, as agent2" in world.run("hook", stdin=stopping).json["reason"]


def test_a_proposal_is_signed_with_the_call_that_is_printed(client, talk):
    assert "`propose`" in client.refused("sign", id=talk.id, agent=2, message="", dissent=False)
    tool, _, arguments = client.call("wait", id=talk.id, agent=2).value("PROPOSE-WITH").partition(" ")
    client.call(tool, **{**json.loads(arguments), "message": CLOSE, "wait": False})
    tool, _, arguments = client.call("wait", id=talk.id, agent=1).value("SIGN-WITH").partition(" ")
    signed = client.call(tool, **json.loads(arguments))
    assert signed.value("DECISION") == "closed" and "signed by all seats" in signed.out
