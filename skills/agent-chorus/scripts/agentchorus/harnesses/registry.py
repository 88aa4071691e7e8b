"""The known harnesses. Every command takes its choices and its help text from this list."""

from __future__ import annotations

from .claude import CLAUDE
from .codex import CODEX
from .copilot import COPILOT
from .gemini import GEMINI
from .marks import MARKS
from .opencode import OPENCODE
from .qwen import QWEN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from .harness import Harness

HARNESSES = {harness.name: harness for harness in (CLAUDE, CODEX, GEMINI, OPENCODE, COPILOT, QWEN)}
DEFAULT = CLAUDE.name  # for a lane that names none, and for examples


def names(capability: Callable[[Harness], object] = lambda _: True) -> str:
    """The harnesses that have a capability, as words for a help text: "claude, codex or gemini"."""
    *others, last = (name for name, harness in HARNESSES.items() if capability(harness))
    return f"{', '.join(others)} or {last}" if others else last


def project_settings() -> list[str]:
    """The paths in a repository from which any harness would run something."""
    return sorted({path for harness in HARNESSES.values() for path in harness.project_settings})


def project_skills() -> list[str]:
    """The paths in a repository from which any harness would load a skill, a command or an agent profile."""
    return sorted({path for harness in HARNESSES.values() for path in harness.project_skills})


def instruction_paths() -> list[str]:
    """The paths in a repository whose text any harness would put into its prompt."""
    return sorted({path for harness in HARNESSES.values() for path in harness.instructions})


def child_environment(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the variables of an agent's session. Start every seat's and every lane's program with this.

    With those variables, the program would be taken for the agent that started it, and `join` would bind a seat to
    that agent.
    """
    dropped = {variable for it in MARKS.values() for variable in (it.variable, it.pid_variable, *it.others)}
    return {variable: value for variable, value in env.items() if variable not in dropped}
