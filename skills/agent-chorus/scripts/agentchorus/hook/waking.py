"""Wait on an idle agent's behalf, and wake it. Its harness starts one of these, in the background, at every stop."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ..errors import Refusal
from ..harnesses.registry import HARNESSES
from ..process import capture
from ..store.doorbell import BACKSTOP_SECONDS
from . import WAKER, Nudge
from .stop import Stop, due_now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .stop import Source


_SEND_BACK_GRACE_SECONDS = 3.0
_COMMAND_SECONDS = 60.0


def wake(
    stop: Stop, sources: Sequence[Source], env: Mapping[str, str], on_fault: Callable[[Exception], None]
) -> str | None:
    """Returns the text to show, if the agent is to be woken by this process's exit."""
    ways = {name: harness.hook.wake for name, harness in HARNESSES.items() if harness.hook and harness.hook.wake}
    usable = {name for name, way in ways.items() if not way.unless.items() & env.items()}
    waker = _Waker([source for source in sources if source.harness in usable], stop.background, on_fault)
    if not (found := waker.wait()):
        return None
    source, nudge = found
    if not (command := ways[source.harness].command):
        return nudge.text
    words = command(stop.session, nudge.text)
    if (done := capture(words, env=env, timeout=_COMMAND_SECONDS)).returncode:
        source.notes.forget(f"{nudge.key}.woken")
        cause = f"`{' '.join(words[:2])}` failed: {done.stderr}"
        raise Refusal("command-failed", cause, f"Check that `{words[0]}` is on PATH and has that command.")
    return None


class _Waker:
    def __init__(
        self, sources: Sequence[Source], background: Sequence[str], on_fault: Callable[[Exception], None]
    ) -> None:
        self._on_fault, self._harness_pid, self._token = on_fault, os.getppid(), os.urandom(8).hex().encode()
        self._all_notes = {source.notes for source in sources}
        for notes in self._all_notes:
            notes.write(WAKER, self._token)
        self._sources = [source for source in sources if not any(map(source.is_awaited_by, background))]

    def wait(self) -> tuple[Source, Nudge] | None:
        """Until a nudge is this process's to deliver, nothing is left to wait for, or another has taken over."""
        self._yield_to_send_back()
        while self._sources and self._is_needed():
            with _listening(self._sources, self._on_fault) as heard:
                ended = None
                while ended is None and self._is_needed() and all(source.is_held() for source in self._sources):
                    with suppress(queue.Empty):
                        source, nudge = heard.get(timeout=BACKSTOP_SECONDS)
                        if nudge is None:
                            ended = source
                        elif self._claim(source, nudge):
                            return source, nudge
            self._sources = [source for source in self._sources if source is not ended and source.is_held()]
        return None

    def _yield_to_send_back(self) -> None:
        """Give the plain hook, which started with this one, time to deliver the nudges that are due already."""
        deadline = time.monotonic() + _SEND_BACK_GRACE_SECONDS
        for source, nudge in due_now(self._sources, lambda _fault: None):  # listening will report any
            while not source.notes.has(f"{nudge.key}.sent") and time.monotonic() < deadline:
                time.sleep(0.02)

    def _is_needed(self) -> bool:
        """False once a later stop has started another waker, or the harness has gone."""
        is_newest = all(notes.read(WAKER) == self._token for notes in self._all_notes)
        return is_newest and os.getppid() == self._harness_pid

    def _claim(self, source: Source, nudge: Nudge) -> bool:
        is_wanted = self._is_needed() and source.is_held() and not source.notes.has(f"{nudge.key}.sent")
        return is_wanted and source.notes.claim(f"{nudge.key}.woken")


@contextmanager
def _listening(
    sources: Sequence[Source], on_fault: Callable[[Exception], None]
) -> Iterator[queue.SimpleQueue[tuple[Source, Nudge | None]]]:
    """Each source's nudges, and None when it has ended."""
    heard: queue.SimpleQueue[tuple[Source, Nudge | None]] = queue.SimpleQueue()
    interrupt, trigger = os.pipe()

    def listen(source: Source) -> None:
        try:
            for nudge in source.listen(interrupt):
                heard.put((source, nudge))
        except Exception as fault:
            on_fault(fault)
        heard.put((source, None))

    threads = [threading.Thread(target=listen, args=(source,), daemon=True) for source in sources]
    try:
        for thread in threads:
            thread.start()
        yield heard
    finally:
        os.close(trigger)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
        os.close(interrupt)
