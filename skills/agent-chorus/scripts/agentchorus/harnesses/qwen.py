"""Qwen Code. It reports neither its retries nor the requests that it makes for memories and suggestions."""

from __future__ import annotations

from .harness import Harness
from .headless import Acp, option_words

QWEN = Harness(
    name="qwen",
    title="Qwen Code",
    lab="Alibaba",
    folder="${QWEN_HOME:-~/.qwen}",
    acp=Acp(
        lambda settings: ["qwen", "--acp", *option_words({"--model": settings.model})],
        flagged=("model",),
        mode="default",  # it starts in `auto`, where a model approves edits, and returns to that after a restart
        usage_path=("_meta", "usage"),
        subagent_path=("_meta", "parentToolCallId"),
    ),
    project_settings=(".qwen", ".mcp.json", ".env"),
)
