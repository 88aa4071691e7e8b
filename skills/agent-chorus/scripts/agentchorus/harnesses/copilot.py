"""GitHub Copilot CLI. Over ACP it sends its own notices and errors as chunks of the model's message."""

from __future__ import annotations

import re

from .harness import Harness
from .headless import Acp, Settings, option_words


def _command(settings: Settings) -> list[str]:
    return ["copilot", "--acp", *option_words({"--model": settings.model, "--reasoning-effort": settings.effort})]


def _is_error(chunk: str, is_alone: bool) -> bool:
    return bool(re.match(r"Error: ([45]\d\d |[^\n]*(?i:failed))" if is_alone else "Error: ", chunk))


COPILOT = Harness(
    name="copilot",
    title="Copilot CLI",
    lab="GitHub",
    folder="${COPILOT_HOME:-~/.copilot}",
    acp=Acp(
        _command,
        flagged=("model", "effort"),
        retry=r"^Info: (.*Retrying.*)",
        notice=r"(Info|Warning): [^\n]+\n?\Z",
        is_error=_is_error,
        counts_up=True,
    ),
    project_settings=(
        *(".github/hooks", ".github/copilot", ".github/extensions", ".github/mcp.json", ".github/lsp.json"),
        *(".mcp.json", ".vscode/mcp.json"),
    ),
)
