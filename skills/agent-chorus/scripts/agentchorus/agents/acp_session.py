"""Collect the model's message and the usage from the updates of one ACP session."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..harnesses.codex import is_adapter_failure
from ..harnesses.headless import NO_REASON, Acp, Figures, count_at, price_at, string_at, value_at
from ..text import MAX_INPUT_BYTES
from .agent import Failure
from .program import Failed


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

    def __init__(self, id_: str, model: str, acp: Acp, on_retry: Callable[[str], None]) -> None:
        self.id, self.model, self._acp, self._on_retry = id_, model, acp, on_retry
        self.message = Message()
        self.is_prompted = False
        self.spent = Figures()  # in this call
        self.cost: float | None = None  # of the whole session, if it was reported since the last call
        self._streamed = Figures()  # the tokens in this prompt's updates
        self._counted = Figures(0, 0)  # by an agent that counts up

    def begin(self) -> Message:
        self.message, self.is_prompted, self._streamed = Message(), True, Figures()
        return self.message

    def end(self, result: Any) -> Figures:
        """Add the prompt's tokens to `spent`, and return them."""
        self.is_prompted = False
        tokens = _tokens(value_at(result, "usage"))
        if tokens == Figures():
            tokens = self._streamed
        elif self._acp.counts_up:
            pairs = zip(vars(tokens).values(), vars(self._counted).values())
            tokens, self._counted = Figures(*(_growth(now, before) for now, before in pairs)), tokens
        self.spent += tokens
        return tokens

    def take_error(self, result: Any, tokens: Figures) -> str:
        """An error that the agent gave as the model's text, if there is one."""
        message = self.message
        if message.has_failed or is_adapter_failure(result):
            return message.text() or NO_REASON
        is_alone = bool(tokens.output_tokens) and len(message.chunks) == 1 and not message.has_used_tool
        return message.chunks.pop() if message.chunks and self._acp.is_error(message.chunks[-1], is_alone) else ""

    def take(self, method: str, params: Any) -> None:
        update, message, acp = value_at(params, "update"), self.message, self._acp
        kind = string_at(update, "sessionUpdate")
        if kind == "usage_update" and string_at(update, "cost", "currency") == "USD":
            self.cost = price_at(update, "cost", "amount")
        if not self.is_prompted:
            return
        if acp.usage_path:
            self._streamed += _tokens(value_at(update, *acp.usage_path))
        message.has_failed |= is_adapter_failure(update)
        if method == "session/request_permission":
            message.start_again()
            message.refused_tool = string_at(params, "toolCall", "title") or "a tool"
        elif acp.subagent_path and value_at(update, *acp.subagent_path):
            return
        elif kind == "tool_call":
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
            self._on_retry(retry[1])
        elif message.chunks:  # in the middle of a message, these are more likely the model's words
            message.add(chunk, id_)


def _growth(now: int | None, before: int | None) -> int | None:
    return now if now is None or before is None or now < before else now - before


def _tokens(usage: Any) -> Figures:
    """Some agents count cached tokens and thoughts within the input and the output, and some beside them."""
    inputs, outputs = count_at(usage, "inputTokens"), count_at(usage, "outputTokens")
    if inputs is None or outputs is None:
        return Figures(inputs, outputs)
    beside = (count_at(usage, "totalTokens") or 0) - inputs - outputs
    cached = (count_at(usage, "cachedReadTokens") or 0) + (count_at(usage, "cachedWriteTokens") or 0)
    if beside >= cached:
        inputs, beside = inputs + cached, beside - cached
    thoughts = count_at(usage, "thoughtTokens") or 0
    return Figures(inputs, outputs + thoughts if beside >= thoughts else outputs)
