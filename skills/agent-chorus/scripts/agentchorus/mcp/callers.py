"""Which agent made a call, named as its hook will name it, so that a seat taken through a tool is not left deaf."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..hook.sessions import Session, gemini_session, is_session_id
from ..relay.context import DRIVEN_VARIABLE


def caller(meta: Mapping[str, object], env: Mapping[str, str]) -> Session | None:
    """The call's `_meta` decides where it can: a harness started from another's shell has the variables of both."""
    if env.get(DRIVEN_VARIABLE):
        return None
    if "threadId" in meta:
        session = Session("codex", str(meta["threadId"]))
    elif "claudecode/toolUseId" in meta:
        session = Session("claude", env.get("CLAUDE_CODE_SESSION_ID", ""))
    elif env.get("GEMINI_CLI"):
        session = Session("gemini", gemini_session(os.getppid()))
    else:
        return None
    return session if is_session_id(session.id) else None
