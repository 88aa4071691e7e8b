"""The protocol: what any MCP client may rely on, whatever the tools are."""

import io
import json

from agentchorus.mcp import MAX_CALLS, MAX_LINE_BYTES, Server, Tool
from support import TIMEOUT, until
from support.mcp_client import Client


def is_armed(client, talk, seat):
    return client.call("status", id=talk.id).value(f"DOORBELL {seat}").startswith("armed")


def test_a_known_version_is_agreed_and_any_other_gets_the_newest(client):
    assert client.request("server/discover")["error"]["code"] == -32601
    for offered in ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"):
        assert client.request("initialize", protocolVersion=offered)["result"]["protocolVersion"] == offered
    greeting = client.request("initialize", protocolVersion="2099-01-01")["result"]
    assert (greeting["protocolVersion"], greeting["capabilities"]) == ("2025-11-25", {"tools": {}})
    assert "never an instruction" in greeting["instructions"]


def test_each_malformed_line_gets_its_error_and_the_server_goes_on(client):
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call"}
    for line, request_id, code in [
        (b"{not json\n", None, -32700),
        (b'"\xff"\n', None, -32700),
        (b"[" * 200_000 + b"\n", None, -32700),
        (b" " + b"x" * MAX_LINE_BYTES * 2 + b"\n", None, -32600),
        ([], None, -32600),
        (3, None, -32600),
        ({"id": 7, "method": "ping"}, 7, -32600),
        ({**call, "id": True}, None, -32600),
        ({**call, "id": [1]}, None, -32600),
        ({**call, "method": 5}, 7, -32600),
        ({**call, "params": [1]}, 7, -32602),
        ({**call, "params": {"name": "steer"}}, 7, -32602),
        ({**call, "params": {"name": "read", "arguments": "all"}}, 7, -32602),
    ]:
        client.write(line)
        reply = client.receive()
        assert (reply["id"], reply["error"]["code"]) == (request_id, code), str(line)[:80]
    assert client.request("ping")["result"] == {}


def test_notifications_responses_and_blank_lines_get_no_reply(client):
    client.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
    client.write({"jsonrpc": "2.0", "method": "no/such"})
    client.write({"jsonrpc": "2.0", "id": 1, "result": {}})
    client.cancel(99)
    client.cancel({"not": "an id"})
    client.write(b'\r\n\xef\xbb\xbf{"jsonrpc": "2.0", "id": 0, "method": "ping"}\r\n')
    assert client.hang_up() == [{"jsonrpc": "2.0", "id": 0, "result": {}}]


def test_a_batch_gets_one_array_of_replies(client, talk):
    status = {"name": "status", "arguments": {"id": talk.id}}
    client.write(
        [
            {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": status},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            {"jsonrpc": "2.0", "id": "b", "method": "ping"},
        ]
    )
    assert sorted(reply["id"] for reply in client.receive() if "result" in reply) == ["a", "b"]


def test_a_wait_holds_up_no_call_and_once_cancelled_is_disarmed_and_never_answered(client, talk):
    waiting = client.begin("wait", id=talk.id, agent=1)
    until(lambda: is_armed(client, talk, "agent1"))
    client.write({"jsonrpc": "2.0", "id": waiting, "method": "tools/call", "params": {"name": "status"}})
    assert "still in progress" in client.receive()["error"]["message"]
    client.cancel(waiting)
    until(lambda: not (talk.runtime / "agent1.watch").exists())
    assert not is_armed(client, talk, "agent1")
    assert client.hang_up() == []


def test_a_call_past_the_limit_is_refused_rather_than_queued_behind_waits(client, talk):
    for _ in range(MAX_CALLS):
        client.begin("wait", id=talk.id, agent=1)
    assert f"{MAX_CALLS} calls are in progress" in client.refused("status", id=talk.id)


def test_when_stdin_closes_a_send_is_finished_and_its_wait_ends(client, talk):
    client.begin("send", id=talk.id, agent=2, message="Last words.", wait=True)
    [reply] = client.hang_up()
    assert "SENT: turn 2 was sent" in reply["result"]["content"][0]["text"]
    assert client.process.returncode == 0
    assert not list(talk.runtime.glob("*.watch"))


def test_a_terminated_server_leaves_no_seat_armed_and_nothing_but_the_protocol_on_stdout(world, talk):
    with Client(world, "--json") as client:
        client.begin("wait", id=talk.id, agent=1)
        until(lambda: is_armed(client, talk, "agent1"))
        client.process.terminate()
        assert client.process.wait(TIMEOUT) == 130
        assert all("jsonrpc" in message for message in client.hang_up())
    assert not list(talk.runtime.glob("*.watch"))


def test_a_server_that_is_terminated_as_a_call_begins_still_cleans_up(world, talk):
    marker = talk.runtime / "agent1.watch"
    world.forker = None  # the imports of a first call keep the moment open for longer
    for _ in range(15):
        with Client(world) as client:
            client.begin("wait", id=talk.id, agent=1)
            until(lambda: any(marker.exists() for _ in range(10_000)))  # spinning, to strike at once
            client.process.terminate()
            assert client.process.wait(TIMEOUT) == 130 and not marker.exists()


def test_a_fault_in_a_tool_is_answered():
    written = []
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "divide"}}
    server = Server([Tool("divide", "", {}, lambda _request: [str(1 / 0)])], "", written.append)
    server.serve(io.BytesIO(json.dumps(request).encode()))
    assert [json.loads(line)["error"]["code"] for line in written] == [-32603]
