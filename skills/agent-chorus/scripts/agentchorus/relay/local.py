"""A discussion in a store on this machine: the `Relay` behind every front, the bridge's server included."""

from __future__ import annotations

from ..discussion.seats import Identity
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..store import catalog, presence, transcripts
from ..store.files import write_refusal
from .context import Context
from .results import Joined, Reading, Receipt, Status
from .state import doorbells, state_of, verdict_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.fields import Draft
    from .waiting import LocalWatch


class LocalRelay:
    """See `interface.Relay`. Writing and waiting are imported where they are used, since most commands need neither."""

    def __init__(self, context: Context, location: catalog.Location) -> None:
        self.context = context
        self.location = location
        self.id = location.id
        self.runtime = location.runtime

    @classmethod
    def find(cls, context: Context, discussion_id: str) -> LocalRelay:
        return cls(context, catalog.find(context.places, discussion_id))

    def flags(self) -> list[str]:
        return ["--root", self.context.places.root, "--store", self.location.store]

    def variables(self) -> dict[str, str]:
        return {"AGENT2AGENT_ROOT": self.context.places.root, "AGENT2AGENT_HOME": self.location.store}

    def status(self) -> Status:
        state = state_of(self.context, self.location, transcripts.load(self.location))
        return Status(state, doorbells(self.context, self.location, state, state.header.agents))

    def read(self, seat: str | None = None, after: int | None = None) -> Reading:
        transcript = self._load(seat)
        turns = transcript.unread(seat, after) if seat else tuple(transcript.turns(after or 0))
        return Reading(state_of(self.context, self.location, transcript), turns)

    def join(self, seat: str, identity: Identity, expect_subject: str | None = None) -> Joined:
        transcript = self._load(seat)
        if expect_subject is not None:
            transcript.header.require_subject(expect_subject)
        before = transcript.header.identity(seat)
        written = self._record_identity(transcript, seat, identity)
        transcript, warnings = written.transcript, written.warnings
        after = transcript.header.identity(seat)
        verdict = verdict_for(self.context, self.location, transcript, seat)
        if recorder := self.context.recorder(self.location):
            recorder.joined(seat, verdict.decision, verdict.state.header.identity(seat).model)
        bells = doorbells(self.context, self.location, verdict.state, transcript.header.others(seat))
        return Joined(verdict, bells, before if after.updated(before) != after else None, warnings)

    def ping(self, seat: str) -> None:
        self._load(seat).header.require_open()
        try:
            presence.heartbeat(self.location, seat, self.context.clock())
        except OSError as error:
            raise write_refusal(error, self.location.store) from None

    def post(self, draft: Draft) -> Receipt:
        from .writing import post

        return post(self.context, self.location, draft)

    def arm(self, seat: str) -> LocalWatch:
        from .waiting import LocalWatch

        # The header is enough to find the seat; only a doubt is worth reading a long transcript for.
        if seat not in catalog.peek(self.location.path).get("AGENTS", "").split():
            self._load(seat)
        return LocalWatch(self.context, self.location, seat)

    def _load(self, seat: str | None) -> Transcript:
        transcript = transcripts.load(self.location)
        if seat:
            transcript.header.require_seat(seat)
        return transcript

    def _record_identity(self, transcript: Transcript, seat: str, identity: Identity) -> transcripts.Written:
        if transcript.with_identity(seat, identity) is transcript:
            return transcripts.Written(transcript)
        try:
            return transcripts.update(self.location, lambda current: current.with_identity(seat, identity))
        except Refusal as refusal:
            if refusal.kind not in ("unwritable", "io"):
                raise
            return transcripts.Written(transcript, (f"your identity was not recorded: {refusal}",))
