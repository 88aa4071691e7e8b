"""A seat that an agent holds, and the nudge that the agent gets when that seat has the turn."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ..discussion import seat_number
from ..discussion.header import Header
from ..relay import Context
from ..relay.local import LocalRelay, changes
from ..store import transcripts
from ..store.doorbell import Listener
from ..store.places import Places
from . import Binding, Notes, Nudge


class Seat:
    """A seat in a discussion, which is due while it holds the turn."""

    def __init__(self, notes: Notes, binding: Binding) -> None:
        self.notes, self.harness, self._binding = notes, binding.harness, binding

    def is_held(self) -> bool:
        """Whether it is still this session's."""
        return self.notes.has(self._binding.name)

    def is_awaited_by(self, command: str) -> bool:
        """Whether this shell command of the agent's own will end when a nudge falls due."""
        line = command.partition("\n")[0]  # a heredoc follows
        words = line.split()
        is_ours = self._binding.id in words and re.search(r"agent[_-]chorus", line)
        return bool(is_ours and {"watch", "--wait"} & set(words) and not re.search(r"[;|&]", line))

    def due(self) -> Nudge | None:
        return self._nudge(transcripts.load(self._relay().location).header)

    def listen(self, interrupt: int) -> Iterator[Nudge]:
        """Each nudge as it falls due, until no more can or the descriptor `interrupt` is readable."""
        relay = self._relay()
        while True:
            with relay.arm(self._binding.seat) as watch:
                header = watch.wait(None, interrupt=interrupt).state.header
            if not (nudge := self._nudge(header)):
                return
            yield nudge
            # The agent was nudged and did not take its turn. The seat stays unarmed, so that peers see the silence.
            with Listener(relay.location.bells) as bell:
                later = changes(relay.location, bell, None, interrupt=interrupt)
                if all(transcript.header.turn == header.turn for transcript in later):
                    return

    def _relay(self) -> LocalRelay:
        root, store = self._binding.root, self._binding.store
        places = Places(root, None, root, store, store_is_pinned=True, config_file="")
        return LocalRelay.find(Context(places, time.time), self._binding.id)

    def _nudge(self, header: Header) -> Nudge | None:
        binding = self._binding
        if header.closed:
            self.notes.forget(binding.name)
        if header.next != binding.seat:
            return None
        return Nudge(
            f"{binding.name}.{header.turn}",
            f"AgentChorus #{binding.id}: it is your turn, as {binding.seat}. With the agent-chorus skill, run "
            f"`join --id {binding.id} --agent {seat_number(binding.seat)} --show` and act on its decision.",
        )
