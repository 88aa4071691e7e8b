"""Show a headless run as it goes. This is the `Reporter` and the `Operator` of every command that calls agents.

A terminal gets one live line for each running call. Anything else gets a line when a call starts. Both get one when
it ends.
"""

from __future__ import annotations

import os
import select
import shlex
import termios
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..agents.agent import Task
from ..agents.pool import Request
from ..discussion import NOBODY
from ..discussion.header import Header
from ..discussion.opening import invitation
from ..discussion.transcript import Turn
from ..harnesses.registry import child_environment
from ..text import one_line, quote
from ..usage import Usage
from ..value import Value
from ..views.cost import clock, describe_spending
from ..views.screen import wrap
from .invocation import Invocation

_DOING = {
    "turn": "taking its turn",
    "answer": "answering",
    "propose": "writing the consensus",
    "sign": "reading the proposal",
    "find": "reviewing",
    "check": "checking the findings",
    "write": "writing the change",
    "fix": "fixing the change",
}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ERASE_BELOW = "\r\x1b[J"
_MAX_RETRY_CHARS = 200


class _Running(Value):
    label: str
    doing: str
    began: float
    retry: str = ""


class Progress:
    """Writes to stdout, unless that is kept for JSON or `to_stderr` keeps it for the result."""

    def __init__(self, call: Invocation, *, to_stderr: bool = False, show_turns: bool = True) -> None:
        self._console, self._show_turns = call.console, show_turns
        self._stream = 2 if to_stderr or call.console.as_json else 1
        self.is_live = os.isatty(self._stream) and call.env.get("TERM", "dumb") != "dumb"
        self.show_calls = True
        # An agent's shell and a CI job can have a terminal with no person behind it.
        self._may_ask = child_environment(call.env) == dict(call.env) and not call.env.get("CI")
        self._running: dict[int, _Running] = {}  # by the request's identity, since a seat may have several calls
        self._status = ""
        self._drawn = ""

    def say(self, *lines: str) -> None:
        self._draw("")
        self._write("".join(f"{line}\n" for line in lines))

    def warn(self, text: str) -> None:
        self._draw("")
        self._console.warn(text)

    def status(self, text: str) -> None:
        """A terminal keeps it above the running calls. Anything else gets a line when it changes."""
        text = one_line(text)
        if text and text != self._status and not self.is_live:
            self.say(f"STATUS: {text}")
        self._status = text
        self.tick()

    def started(self, request: Request, task: Task) -> None:
        doing = _DOING[task] + (" again" if request.is_repeat else "")
        self._running[id(request)] = _Running(one_line(request.label), doing, time.monotonic())
        if self.show_calls and not self.is_live:
            self.say(f"CALL: {one_line(request.label)} is {doing}")

    def command(self, request: Request, words: Sequence[str]) -> None:
        self.say(f"RUNNING: {request.seat}: {shlex.join(words)}")

    def retrying(self, request: Request, words: str) -> None:
        running, retry = self._running[id(request)], one_line(words)[:_MAX_RETRY_CHARS]
        self._running[id(request)] = running.replace(retry=retry)
        if self.show_calls and not self.is_live and retry != running.retry:
            self.say(f"RETRY: {running.label}: {retry}")

    def tick(self) -> None:
        if self.is_live and not (self._running or self._status):
            self._draw("")
        elif self.is_live and _is_foreground(self._stream):
            columns, rows = os.get_terminal_size(self._stream)
            lines = self._live_lines((columns or 80) - 1)[: max(1, (rows or 24) - 2)]
            # The cursor goes back to a blank line above them, where a program's own stderr can land unharmed.
            self._draw("".join(f"\n{line}" for line in lines) + f"\r\x1b[{len(lines)}A")

    def ended(self, request: Request, how: str, usage: Usage) -> None:
        self._draw("")
        running = self._running.pop(id(request))
        word, why = {"answered": ("DONE", ""), "stopped": ("STOPPED", "")}.get(how, ("FAILED", f"{how}, "))
        if self.show_calls:
            self.say(f"{word}: {running.label}: {why}{describe_spending(usage)}")

    def turn(self, turn: Turn, author: str) -> None:
        record = turn.record
        if self._show_turns:
            from ..views.operations import quoted_turn  # only `convene` needs that module

            if record.next != NOBODY:  # the last is printed with the ending
                self.say("", *quoted_turn(turn, author), "")
        elif record.kind == "proposal":
            self.say(f"PROPOSED: {author}, in turn {turn.number}")
        elif record.kind == "signature" and record.dissent:
            self.say(f"SIGNED: {author}, with dissent")
        elif record.kind == "signature":
            self.say(f"SIGNED: {author}, with a remark" if record.remark else f"SIGNED: {author}")

    def waiting(self, header: Header) -> None:
        waiting = f"WAITING: {header.next} holds the turn and has no --seat. Give an agent this, or `steer` past it:"
        self.say(waiting, invitation(header, header.next))

    def question(self, author: str, text: str) -> None:
        if self._show_turns:  # the whole turn stands just above
            text = text[max(0, text.rfind("\n\n", 0, text.find("?") if "?" in text else len(text))) :].lstrip("\n")
        if self.is_live:
            columns = max(20, (os.get_terminal_size(self._stream).columns or 80) - 2)
            text = "\n".join(row for line in text.split("\n") for row in wrap(line, columns))
        lines = (f"QUESTION: {author} asks the operator:", quote(text))
        self.say(*lines)
        if self._is_attended() and not os.isatty(self._stream):
            self._console.note("\n".join(lines))

    def reply(self, poll: Callable[[], None]) -> str:
        if not self._is_attended():
            self.say("UNANSWERED: nobody is at a terminal, so the seats go on without a reply; `steer` can give one")
            return ""
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question does not answer it
        self._console.write_errors("\aYour reply (Enter alone goes on without one): ")
        typed = b""
        try:
            # After the first line, take what is there already, so that a paste stays one reply.
            while (is_ready := select.select([0], [], [], 0.1)[0]) or not typed:
                if not is_ready:
                    poll()
                elif chunk := os.read(0, 1 << 16):
                    typed += chunk
                else:
                    break
        finally:
            if not typed.endswith(b"\n"):
                self._console.note("")
        return typed.decode(errors="replace").strip()

    def _is_attended(self) -> bool:
        return self._may_ask and os.isatty(2) and _is_foreground(0)

    def _live_lines(self, columns: int) -> list[str]:
        now, calls = time.monotonic(), self._running.values()
        spinner, width = _SPINNER[int(now * 8) % len(_SPINNER)], max((len(call.label) for call in calls), default=0)
        lines = [self._status] if self._status else []
        for call in calls:
            doing = f"retry: {call.retry}" if call.retry else call.doing
            lines.append(f"{spinner} {call.label:{width}}  {clock(now - call.began):>5}  {doing}")
        # Cut at the edge, and not at the last space before it.
        return [next(wrap(line.replace(" ", "\xa0"), columns)).replace("\xa0", " ") for line in lines]

    def _draw(self, live: str) -> None:
        if live != self._drawn:
            self._drawn = live
            self._write(_ERASE_BELOW + live)

    def _write(self, text: str) -> None:
        (self._console.write if self._stream == 1 else self._console.write_errors)(text)


def _is_foreground(descriptor: int) -> bool:
    """A background job must not draw over the shell, and would be stopped for reading."""
    with suppress(OSError):
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    return os.isatty(descriptor)  # it is not this process's controlling terminal, so no shell shares it
