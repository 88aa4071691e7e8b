"""`mcp`, with the official Python SDK's client and with real harnesses."""

import asyncio
import re

import pytest

from mcp import Client, StdioServerParameters
from scripted_model import mcp_tool
from support import CLOSE, PACKET, TIMEOUT, until

TOOLS = ["start", "join", "read", "send", "wait", "extend", "propose", "sign", "close", "status"]


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


def test_two_clients_of_the_official_sdk_complete_a_discussion(world):
    program, *arguments = [*world.command, "mcp"]
    server = StdioServerParameters(command=program, args=arguments, env=world.env, cwd=world.repo)

    async def doorbell_shows(client, discussion, state):
        while f"DOORBELL agent1: {state}" not in await call(client, "status", id=discussion):
            await asyncio.sleep(0.01)

    async def discuss():
        async with Client(server) as one, Client(server) as two:
            assert [tool.name for tool in (await one.list_tools()).tools] == TOOLS
            started = await call(one, "start", subject="Which lock?", packet=PACKET, protocol="review")
            discussion = re.search(r"#(\d{6})", started)[1]
            assert "ROLE: Reviewer" in await call(two, "join", invitation=started.splitlines()[-1], lab="SDK")
            assert (await two.call_tool("send", {"id": discussion, "agent": 2, "label": "Ship"})).is_error

            abandoned = asyncio.create_task(call(one, "send", id=discussion, agent=1, message="A patch.", wait=True))
            assert "> A patch." in await call(two, "wait", id=discussion, agent=2)
            await doorbell_shows(one, discussion, "armed")
            abandoned.cancel()
            while list(world.store.rglob("agent1.watch")):
                await asyncio.sleep(0.01)
            await doorbell_shows(one, discussion, "not observed")

            reviewing = asyncio.create_task(call(two, "send", id=discussion, agent=2, label="Ship", wait=True))
            assert "[move Ship]" in await call(one, "wait", id=discussion, agent=1)
            assert "PROTOCOL-OUTCOME: Ship" in await call(one, "close", id=discussion, agent=1, message=CLOSE)
            assert (await reviewing).endswith("DECISION: closed")

    asyncio.run(asyncio.wait_for(discuss(), TIMEOUT))


HEADLESS = {
    "claude": ["claude", "-p", "--allowedTools=mcp__agent-chorus"],
    "codex": ["codex", "exec"],
    "gemini": ["gemini", "--allowed-mcp-server-names=agent-chorus"],
}
REGISTER = {
    "claude": ["claude", "mcp", "add", "-s", "user", "agent-chorus", "--"],
    "codex": ["codex", "mcp", "add", "agent-chorus", "--"],
    "gemini": ["gemini", "mcp", "add", "-s", "user", "--trust", "agent-chorus"],
}


@pytest.mark.parametrize("peer", ["codex", "gemini"])
def test_claude_code_and_another_harness_complete_a_discussion_with_no_folder_granted(rig, peer):
    for harness in ("claude", peer):
        rig.execute([*REGISTER[harness], *rig.command, "mcp"])
    invitations = []

    def starter(_request):
        request = yield mcp_tool("claude", "start", subject="Which lock?", packet=PACKET, lab="Anthropic")
        invitations.append(re.search(r"(?m)^Join XYZ.*", request.output)[0])
        seat = {"id": re.search(r"#(\d{6})", request.output)[1], "agent": 1}
        request = yield mcp_tool("claude", "wait", **seat)
        assert "> Use flock." in request.output and "DECISION: take-turn" in request.output
        request = yield mcp_tool("claude", "close", **seat, message=CLOSE)
        assert "Closed XYZ AgentChorus" in request.output
        yield "We chose flock."

    def guest(_request):
        seat = {"id": re.search(r"#(\d{6})", invitations[0])[1], "agent": 2}
        request = yield mcp_tool(peer, "join", invitation=invitations[0], model=peer)
        assert "> Choose a lock for the cache." in request.output
        request = yield mcp_tool(peer, "send", **seat, message="Use flock.", wait=True)
        assert "RECEIPT: agent2 wrote turn 2" in request.output and "DECISION: closed" in request.output
        yield "It is closed."

    rig.model.play("claude", starter)
    rig.model.play(peer, guest)
    starting = rig.spawn("--", "Ask for a second opinion.", command=HEADLESS["claude"])
    until(lambda: rig.check_scripts() or invitations, "the invitation")
    assert "It is closed." in rig.execute(HEADLESS[peer], stdin=invitations[0]).out
    assert "We chose flock." in starting.finish().out


@pytest.mark.parametrize("harness", HEADLESS)
def test_after_install_an_agent_that_joined_by_tool_is_sent_back_to_its_turn(rig, harness):
    rig.run("install", "--mcp", "--harness", harness)
    talk = rig.start()

    def agent(_request):
        yield mcp_tool(harness, "join", id=talk.id, agent=2)
        request = yield "I will stop here."
        assert f"AgentChorus #{talk.id}: it is your turn" in request.text
        yield mcp_tool(harness, "close", id=talk.id, agent=2, message=CLOSE)
        yield "Closed."

    rig.model.play(harness, agent)
    consent = {
        "claude": [],
        "codex": ["--dangerously-bypass-hook-trust"],
        "gemini": ["--allowed-tools=mcp_agent-chorus_join,mcp_agent-chorus_close"],
    }
    rig.execute([*HEADLESS[harness], *consent[harness]], stdin="Take your seat.")
    assert talk.status()["status"] == "Closed"
