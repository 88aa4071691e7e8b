"""Follow one ACP session: collect the model's message and the usage, and decide what its tools may do."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from ..harnesses.codex import is_adapter_failure
from ..harnesses.headless import NO_REASON, Acp, count_at, price_at, string_at, table_at, value_at
from ..harnesses.registry import project_settings
from ..store.places import is_within
from ..text import MAX_INPUT_BYTES
from ..usage import Usage
from .agent import Call, Failure
from .program import Failed, Program

_MAX_OPEN_TOOLS = 100


class Message:
    """What the model has said since it last used a tool. Anything before that was commentary."""

    def __init__(self) -> None:
        self.chunks: list[str] = []
        self.length = 0
        self.id = ""
        self.commentary = ""  # the last before this
        self.has_used_tool = self.has_failed = False
        self.refused_tool = ""  # the tool that it last asked for

    def start_again(self) -> None:
        self.commentary = "".join(self.chunks) or self.commentary
        self.chunks, self.length = [], 0

    def add(self, chunk: str, id_: str) -> None:
        self.chunks += ["\n\n", chunk] if self.chunks and id_ and self.id and id_ != self.id else [chunk]
        self.length, self.id = self.length + len(chunk), id_ or self.id
        if self.length > MAX_INPUT_BYTES:
            self.chunks = []
            raise Failed(Failure("no-answer", "the answer is far larger than the limit of 1 MiB", error="too-large"))

    def is_cut_short(self) -> bool:
        return bool(self.refused_tool) and not any(chunk.strip() for chunk in self.chunks)

    def text(self) -> str:
        """If it ended on a tool, such as one that ticks off its plan, the words before that are the answer."""
        text = "".join(self.chunks)
        # A surrogate pair may have been split between two chunks.
        return (text if text.strip() else self.commentary).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class OpenSession:
    """Follows the updates of one session. Outside a prompt, only a price counts: the rest is a late remark."""

    def __init__(self, id_: str, model: str, acp: Acp, program: Program) -> None:
        self.id, self.model, self._acp, self._program = id_, model, acp, program
        self._tools: dict[str, dict[str, Any]] = {}  # what is known of its latest tool calls, by ID
        self.message = Message()
        self.is_prompted = False
        self.spent = Usage()  # in this call
        self.cost: float | None = None  # of the whole session, if it was reported since the last call
        self._streamed = Usage()  # the tokens in this prompt's updates
        self._counted = Usage()  # by an agent that counts up

    def begin(self) -> Message:
        self.message, self.is_prompted, self._streamed = Message(), True, Usage()
        return self.message

    def end(self, result: Any) -> Usage:
        """Add the prompt's tokens to `spent`, and return them."""
        self.is_prompted = False
        tokens = _tokens(value_at(result, "usage"))
        if tokens == Usage():
            tokens = self._streamed
        elif self._acp.counts_up:
            before, self._counted = self._counted, tokens
            tokens = Usage(
                input_tokens=_growth(tokens.input_tokens, before.input_tokens),
                output_tokens=_growth(tokens.output_tokens, before.output_tokens),
            )
        self.spent += tokens
        return tokens

    def take_error(self, result: Any, tokens: Usage) -> str:
        """An error that the agent gave as the model's text, if there is one."""
        message = self.message
        if message.has_failed or is_adapter_failure(result):
            return message.text() or NO_REASON
        is_alone = bool(tokens.output_tokens) and len(message.chunks) == 1 and not message.has_used_tool
        return message.chunks.pop() if message.chunks and self._acp.is_error(message.chunks[-1], is_alone) else ""

    def permits(self, tool: Any) -> bool:
        if not self.is_prompted:
            return False
        tool = self._note(tool)
        is_granted = _is_permitted(tool, self._program.call)
        self.message.start_again()
        if not is_granted:
            self.message.refused_tool = string_at(tool, "title") or "a tool"
        return is_granted

    def _note(self, tool: Any) -> dict[str, Any]:
        """Each mention of a tool call has only the fields that changed."""
        id_ = string_at(tool, "toolCallId")
        known = {**self._tools.pop(id_, {}), **table_at(tool)}
        if id_ and string_at(known, "status") not in ("completed", "failed") and len(self._tools) < _MAX_OPEN_TOOLS:
            self._tools[id_] = known
        return known

    def take(self, update: Any) -> None:
        message, acp = self.message, self._acp
        kind = string_at(update, "sessionUpdate")
        if kind == "usage_update" and string_at(update, "cost", "currency") == "USD":
            self.cost = price_at(update, "cost", "amount")
        if not self.is_prompted:
            return
        if acp.usage_path:
            self._streamed += _tokens(value_at(update, *acp.usage_path))
        message.has_failed |= is_adapter_failure(update)
        if kind in ("tool_call", "tool_call_update"):
            self._note(update)
        if acp.subagent_path and value_at(update, *acp.subagent_path):
            return
        if kind == "tool_call":
            message.start_again()
            message.has_used_tool = True
        elif kind == "agent_message_chunk" and (chunk := string_at(update, "content", "text")):
            self._take_chunk(chunk, string_at(update, "messageId"))

    def _take_chunk(self, chunk: str, id_: str) -> None:
        acp, message = self._acp, self.message
        if not (acp.notice and re.match(acp.notice, chunk)):
            message.add(chunk, id_)
        elif retry := re.search(acp.retry, chunk):
            message.chunks = []  # the model starts its message again
            self._program.retrying(retry[1])
        elif message.chunks:  # in the middle of a message, these are more likely the model's words
            message.add(chunk, id_)


def _is_permitted(tool: Any, call: Call) -> bool:
    """A tool may read inside the call's folder, and edit there if the call says so. Links are resolved."""
    kind, top = string_at(tool, "kind"), os.path.realpath(call.cwd)
    named = list(_paths_in([value_at(tool, key) for key in ("locations", "content", "rawInput")]))
    if any("\0" in path or path.startswith("~") for path in named):
        return False
    paths = [os.path.realpath(os.path.join(top, path)) for path in named if path]
    if not all(is_within(path, top) for path in paths):
        return False
    if kind in ("edit", "delete", "move") and call.may_edit:
        # Git and the agents run what their settings say, and outside any sandbox.
        inner = [f"{path[len(top) :].lower()}/" for path in paths]
        return bool(paths) and not any(f"/{name}/" in it for name in (".git", *project_settings()) for it in inner)
    return kind == "search" or (kind == "read" and bool(paths))


def _paths_in(value: Any, key: str = "", depth: int = 6) -> Iterator[str]:
    """`locations` may leave out a path, such as where a file moves to, so the tool's input counts too."""
    if isinstance(value, str) and key.lower().endswith(("path", "paths")):
        yield value
    elif isinstance(value, dict) and depth:
        for inner, item in value.items():
            yield from _paths_in(item, inner, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _paths_in(item, key, depth - 1)


def _growth(now: int | None, before: int | None) -> int | None:
    return now if now is None or before is None or now < before else now - before


def _tokens(usage: Any) -> Usage:
    """Some agents count cached tokens and thoughts within the input and the output, and some beside them."""
    inputs, outputs = count_at(usage, "inputTokens"), count_at(usage, "outputTokens")
    if inputs is None or outputs is None:
        return Usage(input_tokens=inputs, output_tokens=outputs)
    beside = (count_at(usage, "totalTokens") or 0) - inputs - outputs
    cached = (count_at(usage, "cachedReadTokens") or 0) + (count_at(usage, "cachedWriteTokens") or 0)
    if beside >= cached:
        inputs, beside = inputs + cached, beside - cached
    thoughts = count_at(usage, "thoughtTokens") or 0
    if beside >= thoughts:
        outputs += thoughts
    return Usage(input_tokens=inputs, output_tokens=outputs)
