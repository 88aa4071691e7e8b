"""Starting a discussion, alone or in place of another."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..discussion import steering
from ..discussion.header import Header
from ..discussion.opening import Opening, StartRequest, prepare
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..store import doorbell, locks, transcripts
from ..store.files import remove_tree, sync_folder, write_refusal
from ..store.places import Location, identify, remember_store, slug
from ..store.transcripts import Written
from ..text import clean
from . import Context
from .results import Started, state_of

_RANDOM_TRIES = 1000


def start(context: Context, plan: StartRequest) -> Started:
    opening = prepare(plan)
    if plan.supersedes:
        return _supersede(context, opening, transcripts.find(context.places, plan.supersedes))
    location, written = _create(context, opening)
    state = state_of(context, location, written.transcript)
    return Started(state, location, opening.warnings + written.warnings)


def unused_id(context: Context) -> str:
    """For a caller that must store an ID before it starts that discussion. Nothing is reserved."""
    return _free_id(context, StartRequest("", ""), [])


def protocol_text(name_or_text: str) -> str:
    """A built-in protocol by its name, or the text itself. A server must not open a file for its caller."""
    from ..protocol.compiler import BUILTIN

    if name_or_text.strip() in BUILTIN:
        return BUILTIN[name_or_text.strip()]
    clean(name_or_text, "the protocol")  # the result is not used, since trimming would renumber the lines
    if len(name_or_text.split()) < 2:
        cause = f"{name_or_text[:80]!r} is not a built-in protocol, and no file is opened here"
        raise Refusal("invalid", cause, f"Pass the protocol's whole text, or one of: {', '.join(BUILTIN)}.")
    return name_or_text


def _supersede(context: Context, opening: Opening, old: Location) -> Started:
    """The new discussion is written first and the old one marked second, so a crash in between loses neither."""
    successors: list[tuple[Location, Written]] = []

    def hand_over(transcript: Transcript) -> Transcript:
        if later := transcripts.successor_of(old, transcript.header):
            cause = f"discussion #{old.id} is closed: it was already superseded by #{later}"
            raise Refusal("closed", cause, f"Join #{later}, or supersede that one.")
        successors.append(_unfinished_successor(context, opening, old) or _create(context, opening))
        if not transcript.header.closed:
            return steering.supersede(transcript, successors[0][0].id, context.now())
        transcripts.record_successor(old, successors[0][0].id)  # closed is final, so the file stays as it is
        return transcript

    try:
        closed = transcripts.update(old, hand_over)
    except Refusal as refusal:
        if not successors:
            raise
        cause = f"#{successors[0][0].id} was created, but #{old.id} does not point to it yet: {refusal.cause}"
        raise Refusal(refusal.kind, cause, f"{refusal.remedy}\nThe same command then completes the job.") from None
    if closed.transcript.header.superseded_by and (recorder := context.recorder(old)):
        recorder.turn_written(closed.transcript, closed.transcript.header.turn)
    [(location, written)] = successors
    state = state_of(context, location, written.transcript)
    losses = tuple(_not_inherited(closed.transcript.header, state.header))
    return Started(state, location, opening.warnings + losses + written.warnings + closed.warnings)


def _not_inherited(old: Header, new: Header) -> Iterator[str]:
    if lost := old.agents[len(new.agents) :]:
        yield f"#{new.id} has no seat for {', '.join(lost)}, unlike #{old.id}; `invite` adds one"
    if old.protocol and not new.protocol:
        yield f"#{new.id} has no protocol, unlike #{old.id}; to keep it, supersede again with --protocol"


def _unfinished_successor(context: Context, opening: Opening, old: Location) -> tuple[Location, Written] | None:
    for store in dict.fromkeys((context.places.store, old.store)):
        for repository in transcripts.repository_folders(store):
            for location in transcripts.in_repository_folder(store, repository):
                if transcripts.peek(location.path).get("SUPERSEDES") != old.id:
                    continue
                successor = transcripts.load(location)
                if (successor.header.subject, successor.turn(1).body) == (opening.plan.subject, opening.plan.packet):
                    return location, Written(successor)
                raise Refusal(
                    "conflict",
                    f"#{location.id} already supersedes #{old.id}, though that does not point to it yet",
                    f"Repeat the command that created #{location.id}, or supersede #{location.id}.",
                )
    return None


def _create(context: Context, opening: Opening) -> tuple[Location, Written]:
    places = context.places
    candidates = _requested_ids(context, opening.plan)
    repository = identify(places)
    try:
        with locks.exclusive(
            f"{places.store}/runtime/allocation.lock",
            timeout=10,
            busy="the store is locked by another `start`",
            remedy="Try again in a moment.",
        ):
            discussion_id, now = _free_id(context, opening.plan, candidates), context.now()
            folder = f"{repository.folder}/{now[:10]}/{discussion_id}--{slug(opening.plan.subject)}"
            location = transcripts.location_in(places.store, folder)
            origin = {
                "repository_identity": repository.identity,
                "repository_root": places.root,
                "repository_remote": repository.remote,
            }
            written = _write_first_turn(location, opening.transcript(discussion_id, now), origin)
    except OSError as error:
        raise write_refusal(error, places.store, is_turn=True) from None
    remember_store(places.config_file, places.store)
    if recorder := context.recorder(location):
        recorder.started(written.transcript)
    return location, written


def _write_first_turn(location: Location, transcript: Transcript, origin: dict[str, str | None]) -> Written:
    folder = os.path.dirname(location.path)
    try:
        doorbell.add_seats(location, transcript.header.agents)
        # A new folder is only as durable as its name in the folder above.
        parent = folder
        while parent != location.store:
            parent = os.path.dirname(parent)
            sync_folder(parent)
        return transcripts.create(location, transcript, origin)
    except (OSError, Refusal):
        remove_tree(folder)
        raise


def _requested_ids(context: Context, plan: StartRequest) -> list[str]:
    wanted = [plan.id] if plan.id else context.id_sequence.replace(",", " ").split()
    for candidate in wanted:
        if not (len(candidate) == 6 and candidate.isascii() and candidate.isdigit()):
            cause = f"{candidate!r} is not an ID of six digits"
            raise Refusal("invalid", cause, "Correct the ID, or AGENT2AGENT_ID_SEQUENCE.")
    return wanted


def _free_id(context: Context, plan: StartRequest, requested: list[str]) -> str:
    places = context.places
    for candidate in requested:
        taken = transcripts.matches(places, candidate)
        if not taken:
            return candidate
        if plan.id:
            cause = f"discussion #{candidate} already exists, at {taken[0].path}"
            raise Refusal("conflict", cause, "Choose another --id, or leave it out.")
    # An invitation is looked for in the user's other stores too, so a drawn ID should be new in those as well.
    elsewhere = places.other_stores()
    for candidate in _random_ids():
        if any(os.path.lexists(transcripts.pruned_mark(store, candidate)) for store in (places.store, *elsewhere)):
            continue
        if not transcripts.matches(places, candidate) and not any(
            any(transcripts.in_store(s, candidate)) for s in elsewhere
        ):
            return candidate
    raise Refusal("conflict", f"no free ID was found in {places.store}", "Move old discussions out of the store.")


def _random_ids() -> Iterator[str]:
    return (str(100_000 + int.from_bytes(os.urandom(6), "big") % 900_000) for _ in range(_RANDOM_TRIES))
