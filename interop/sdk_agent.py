"""An agent on the official ACP Python SDK, which checks our messages against its schema: `sdk_agent.py CLOSE`."""

import asyncio
import sys

import acp
from acp import schema


def text(words):
    return schema.TextContentBlock(type="text", text=words)


def said(words):
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=text(words))


class Agent:
    def __init__(self):
        self.prompts = 0

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, client_capabilities=None, **_):
        assert not client_capabilities.terminal and not client_capabilities.fs.write_text_file
        assert client_capabilities.session.notices is not None
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        return acp.NewSessionResponse(session_id="the/session")

    async def prompt(self, session_id, prompt, **_):
        self.prompts += 1
        options = [schema.PermissionOption(option_id=it, name=it, kind=it) for it in ("allow_once", "reject_once")]
        tool = schema.ToolCallUpdate(tool_call_id="t", title="Delete the cache")
        asked = await self.client.request_permission(session_id=session_id, tool_call=tool, options=options)
        is_last = "The turn limit is reached" in prompt[0].text
        answer = sys.argv[1] if is_last else f"Prompt {self.prompts}: {asked.outcome.option_id}."
        thought = schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=text("Hmm."))
        updates = [thought, *(said(part) for part in (answer[:5], answer[5:]))]
        for update in updates:
            await self.client.session_update(session_id=session_id, update=update)
        usage = schema.Usage(input_tokens=100, output_tokens=10, total_tokens=110)
        return acp.PromptResponse(stop_reason="end_turn", usage=usage)


asyncio.run(acp.run_agent(Agent()))
