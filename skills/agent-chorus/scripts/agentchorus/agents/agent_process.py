"""An agent's running program: withhold tokens from it, bound its time and output, and name its failure."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from ..harnesses.registry import HARNESSES
from ..harnesses.tokens import redact, without_tokens
from ..process import Child, Sink
from ..text import one_line, visible
from .agent import Call, Failure, FailureKind

_MAX_BYTES = 256 << 20  # in one call; a harness may report the output of every command that it ran
_LINE_BYTES = 100  # added for each line of stdout, which takes far longer to read than a byte
_KEPT_ERROR_BYTES = 8 << 10
_SHOWN_CHARS = 1500

_KINDS: dict[int | None, FailureKind] = {401: "auth", 403: "auth", 429: "rate-limit", 529: "rate-limit"}
# A number is a status only at the start of a message, or after a word that says so.
_STATUS = r"(?:^|(?:\bhttp(?:/[\d.]+)?|\bstatus|code|error)[\"':= (\[]+)(40[13]|[45]29)(?![\w/-]|\.\d)"
_ERROR_LINE = r"\W*(\w*error|fatal)\b"
_SESSION = "(session|conversation|thread|rollout)"
# In order. The harnesses' own words for a lost session come first, as a notice about a key may stand beside them.
# Looser ones come last, as a provider that refuses a call may also mention the session.
_SIGNS: tuple[tuple[FailureKind, str], ...] = (
    ("lost-session", "no conversation found|no rollout found|error resuming session"),
    ("rate-limit", r"\brate.?limit|too many requests|resource.?exhausted|(?<!disk )quota|overloaded"),
    ("rate-limit", "(usage|session|weekly|hour|hit your) limit|credit balance|out of credit"),
    ("auth", r"unauthori[sz]ed|\bauthenticat(e|ion)|\blog ?in\b|logged (in|out)|\bsign in"),
    ("auth", r"api.?key|auth method|missing environment variable"),
    ("lost-session", rf"\bno (previous |such )?{_SESSION}s?\b|(invalid|unknown) {_SESSION}|error resuming"),
    ("lost-session", rf"{_SESSION}.{{0,80}}(not found|does not exist|expired)"),
    # A full conversation cannot go on either.
    ("lost-session", r"prompt is too long|context.(window|length|is too large)|prompt budget|input token count"),
)


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def diagnose(
    call: Call, summary: str, error: str, otherwise: FailureKind = "crashed", status: int | None = None
) -> Failure:
    """Name a failure by the HTTP status that the program reported, or else by the text of its error."""
    error = redact(error.strip(), call.env)
    text = error[:_SHOWN_CHARS]
    if status is None and (found := re.search(_STATUS, text, re.IGNORECASE | re.MULTILINE)):
        status = int(found[1])
    kinds = [kind for kind, signs in _SIGNS if re.search(signs, text, re.IGNORECASE)]
    if status in _KINDS:
        kinds.insert(0, _KINDS[status])
    return Failure(next((kind for kind in kinds if kind != "lost-session" or call.session), otherwise), summary, error)


def diagnose_log(call: Call, summary: str, log: str, otherwise: FailureKind = "crashed") -> Failure:
    """Name a failure by all that the program printed. Only its last line counts, and its last marked error."""
    lines = log.strip().splitlines()
    marked = [line for line in lines if re.match(_ERROR_LINE, line, re.IGNORECASE)]
    kind = diagnose(call, summary, "\n".join(marked[-1:] + lines[-1:]), otherwise).kind
    return Failure(kind, summary, redact(log.strip(), call.env))


def exit_failure(name: str, status: int) -> str:
    if not status:
        return ""
    return f"{name} exited with status {status}" if status > 0 else f"{name} was ended by signal {-status}"


class AgentProcess:
    """`cleanup` ends it. It serves `call`, and then each call that is passed to `begin`."""

    def __init__(
        self,
        cleanup: ExitStack,
        name: str,
        command: Sequence[str],
        call: Call,
        on_output: Sink,
        *,
        on_errors: Sink | None = None,
        variables: Mapping[str, str] | None = None,  # they replace the call's
        retry: str = "",
        spooled: bool = False,
    ) -> None:
        self._name, self._on_output, self._on_errors, self._retry_sign = name, on_output, on_errors, retry
        self.begin(call)
        harness = HARNESSES.get(os.path.basename(command[0]))
        env = {**without_tokens(call.env, harness.login if harness else ()), **(variables or {})}
        self.child = Child(
            cleanup, command, cwd=call.cwd, env=env, on_output=self._output, on_errors=self._error, spooled=spooled
        )

    def begin(self, call: Call) -> None:
        self.call = call
        self.errors = b""  # the end of its stderr
        self.is_quiet = False  # whether the last `step` brought no output
        self._deadline = math.inf if call.timeout is None else time.monotonic() + call.timeout
        self._bytes = 0
        self._retry = ""

    def step(self, seconds: float = 0.05) -> int | None:
        """Pass on its output for a moment, and return its exit status if it has one. Raises `Failed` at a bound."""
        self.is_quiet = True
        if (status := self.child.pump(seconds)) is not None:
            return status
        self.call.poll()
        if self._bytes + self.child.unread > _MAX_BYTES:
            summary = f"{self._name} printed without end, where an answer may have 1 MiB"
            raise Failed(Failure("no-answer", summary, self.last_words(), "too-large"))
        if time.monotonic() >= self._deadline:
            summary = f"{self._name} did not finish within {self.call.timeout:g} seconds"
            raise Failed(Failure("timeout", summary, self._retry or self.last_words()))
        return None

    def finish(self, prompt: bytes) -> int:
        """Send its whole input, and return its exit status. Raises `Failed` at a bound."""
        self.child.send(prompt, last=True)
        while (status := self.step()) is None:
            pass
        return status

    def retrying(self, words: str) -> None:
        self._retry = one_line(redact(words, self.call.env)[:300])
        self.call.on_retry(self._retry)

    def last_words(self) -> str:
        """The end of its stderr, without the frames of a Node stack trace."""
        lines = visible(redact(self.errors.decode(errors="replace"), self.call.env)).splitlines()
        return "\n".join(line for line in lines if not line.startswith("    at ")).strip()[-_SHOWN_CHARS:]

    def _output(self, chunk: bytes) -> None:
        self._bytes += len(chunk) + _LINE_BYTES * chunk.count(b"\n")
        self.is_quiet = False
        self._on_output(chunk)

    def _error(self, chunk: bytes) -> None:
        self._bytes += len(chunk)
        if self._retry_sign:
            lines = (self.errors.rpartition(b"\n")[2] + chunk).decode(errors="replace").split("\n")[:-1]
            if retries := [found[1] for line in lines[-200:] if (found := re.search(self._retry_sign, line[:1000]))]:
                self.retrying(retries[-1])
        self.errors = (self.errors + chunk)[-_KEPT_ERROR_BYTES:]
        if self._on_errors:
            self._on_errors(chunk)
