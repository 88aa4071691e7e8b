"""OpenCode. When the model uses tools, it reports the whole price but only the last request's tokens."""

from __future__ import annotations

from .harness import Harness
from .headless import Acp, Settings


def _variables(settings: Settings) -> dict[str, str]:
    # Left alone, it edits files and runs commands without asking, in its plan mode too.
    variables = {"OPENCODE_PERMISSION": '{"edit": "deny", "bash": "deny"}'}
    return {**variables, "OPENCODE_DISABLE_PROJECT_CONFIG": "1"} if settings.in_copy else variables


OPENCODE = Harness(
    name="opencode",
    title="OpenCode",
    lab="OpenCode",
    folder="${XDG_CONFIG_HOME:-~/.config}/opencode",
    acp=Acp(
        lambda _settings: ["opencode", "acp", "--print-logs", "--log-level", "ERROR"],  # only its log shows a retry
        _variables,
        retry=r'message="stream error" .* small=false .* error\.error="(.*)"',
    ),
    project_settings=(".opencode", "opencode.json", "opencode.jsonc"),
)
