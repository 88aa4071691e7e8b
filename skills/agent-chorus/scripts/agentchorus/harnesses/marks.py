"""How a command, a hook or an MCP server can tell which harness it serves, and which of that harness's sessions.

These facts are kept apart from each harness's file for speed. `join` and the stop hook need them for every harness on
every turn, and loading all of those files would make each about a tenth slower.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..value import Value


class Marks(Value):
    variable: str  # set in the agent's shell
    # Whether that variable holds the `session_id` that the hook receives. If not, the harness's process stands for the
    # session, and the hook can tell so only by `event`.
    is_id: bool = True
    event: str = ""  # the name of its stop event, which no other harness uses
    others: tuple[str, ...] = ()  # further variables that describe the session
    process: str = ""  # matches the name of the process that starts the shell; empty under Node, where it varies
    pid_variable: str = ""  # holds the ID of that process
    sandbox_variable: str = ""  # set in its sandbox on macOS, where no command may ask about other processes
    call_key: str = ""  # a key that only this harness puts in an MCP call's `_meta`
    call_key_is_id: bool = False  # if not, the server reads `variable`


MARKS = {
    "claude": Marks(
        "CLAUDE_CODE_SESSION_ID",
        others=("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_EFFORT"),
        process="claude|bwrap",  # bwrap is its sandbox
        pid_variable="CLAUDE_PID",
        sandbox_variable="SANDBOX_RUNTIME",
        call_key="claudecode/toolUseId",
    ),
    "codex": Marks(
        "CODEX_THREAD_ID", process="codex.*", sandbox_variable="CODEX_SANDBOX", call_key="threadId", call_key_is_id=True
    ),
    "gemini": Marks("GEMINI_CLI", is_id=False, event="AfterAgent"),
    "opencode": Marks(
        "OPENCODE_PID", is_id=False, others=("OPENCODE",), process=r"\.?opencode.*", pid_variable="OPENCODE_PID"
    ),
    "copilot": Marks("COPILOT_AGENT_SESSION_ID", others=("COPILOT_CLI",)),
    "qwen": Marks("QWEN_CODE_SESSION_ID", others=("QWEN_CODE", "QWEN_CODE_PROMPT_ID")),
}


def marked_harnesses(env: Mapping[str, str]) -> list[str]:
    """The harness whose shell this is, and any from whose shell that one was started."""
    return [name for name, marks in MARKS.items() if env.get(marks.variable)]
