"""An agent on the official ACP Python SDK, which checks our messages against its schema: `sdk_agent.py CLOSE`."""

import asyncio
import sys

import acp
from acp import schema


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
        updates = [acp.update_agent_thought_text("Hmm."), *map(acp.update_agent_message_text, (answer[:5], answer[5:]))]
        for update in updates:
            await self.client.session_update(session_id=session_id, update=update)
        usage = schema.Usage(input_tokens=100, output_tokens=10, total_tokens=110)
        return acp.PromptResponse(stop_reason="end_turn", usage=usage)


asyncio.run(acp.run_agent(Agent()))
