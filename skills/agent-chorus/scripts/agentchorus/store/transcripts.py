"""The stored transcripts: finding one by its ID, reading it, and the one path by which every change is written."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping

from ..discussion.header import Damage, Header, read_fields
from ..discussion.transcript import DISCUSSION, MAX_TRANSCRIPT_BYTES, Transcript, normalised, parse
from ..errors import Refusal
from ..value import Value
from . import doorbell, locks
from .files import list_folder, make_folders, read_bytes, read_json, replace_file, sync_folder, write_refusal
from .places import Location, Places, find_work_tree, identify

TRANSCRIPT_NAME = "conversation.md"
INDEX_NAME = "telemetry_index.db"  # at the top of a store
_PEEK_BYTES = 1 << 16

LOCK_TIMEOUT_SECONDS = 2.0
# Turns stop at the limit, but a full discussion can still be steered and closed.
MAX_FILE_BYTES = MAX_TRANSCRIPT_BYTES + (4 << 20)


def find(places: Places, discussion_id: str) -> Location:
    searched = [places.store, os.path.join(places.root, "relay-system")]
    found = matches(places, discussion_id)
    if not found:
        elsewhere = places.stores()[1:]
        searched += elsewhere
        found = [location for store in elsewhere for location in in_store(store, discussion_id)]
    if len(found) > 1:
        paths = "".join(f"\n  {location.path}" for location in found)
        remedy = "Move the copy that is not wanted, or choose a store with --store."
        raise Refusal("ambiguous", f"discussion #{discussion_id} is ambiguous; it was found at:{paths}", remedy)
    if not found and any(os.path.lexists(pruned_mark(store, discussion_id)) for store in places.stores()):
        raise Refusal("not-found", f"#{discussion_id} was removed by `prune`", "`list` shows what is still stored.")
    if not found:
        listed = "".join(f"\n  {folder}{_why_unreadable(folder)}" for folder in searched)
        remedy = "Check the ID. If the discussion is in another store, name that with --store."
        raise Refusal("not-found", f"discussion #{discussion_id} was not found in:{listed}", remedy)
    return found[0]


def matches(places: Places, discussion_id: str) -> list[Location]:
    return [*in_store(places.store, discussion_id), *in_relay_system(places, discussion_id)]


def in_store(store: str, discussion_id: str) -> Iterator[Location]:
    prefix = f"{discussion_id}--"
    for repository in repository_folders(store):
        for day in list_folder(repository):
            names = list_folder(f"{repository}/{day}")
            # One search of the joined names is far quicker than a look at each.
            if prefix in "/".join(names):
                yield from _located(store, f"{repository}/{day}", [name for name in names if name.startswith(prefix)])


def in_repository_folder(store: str, repository: str) -> Iterator[Location]:
    """Every discussion of one of the `repository_folders`, by day."""
    for day in sorted(list_folder(repository)):
        names = sorted(name for name in list_folder(f"{repository}/{day}") if name[:6].isdigit() and name[6:8] == "--")
        yield from _located(store, f"{repository}/{day}", names)


def repository_folders(store: str) -> list[str]:
    return [f"{store}/repositories/{name}" for name in sorted(list_folder(f"{store}/repositories"))]


def in_relay_system(places: Places, discussion_id: str = "") -> Iterator[Location]:
    """The discussions kept inside the repository; all of them if no ID is given."""
    top = os.path.join(places.root, "relay-system")
    for day in sorted(list_folder(top)):
        for name in sorted(list_folder(f"{top}/{day}")):
            path = f"{top}/{day}/{name}"
            is_candidate = name.startswith(discussion_id) and name[6:7] == "-" and name.endswith(".md")
            if is_candidate and peek(path).get("AGENT2AGENT-ID") == name[:6]:
                import hashlib

                tag = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:12]
                runtime = f"{places.store}/runtime/relay-system/{name[:6]}--{tag}"
                yield Location(name[:6], path, places.store, runtime, f"{top}/{day}/.{name}.lock", in_repository=True)


def location_in(store: str, folder: str) -> Location:
    runtime = f"{folder}/runtime"
    return Location(
        os.path.basename(folder)[:6], f"{folder}/{TRANSCRIPT_NAME}", store, runtime, f"{runtime}/discussion.lock"
    )


def pruned_mark(store: str, discussion_id: str) -> str:
    """The empty file that `prune` leaves in place of a run."""
    return f"{store}/pruned/{discussion_id}"


def peek(path: str) -> dict[str, str]:
    """A transcript's header fields, unchecked, without reading its turns. None of them if it cannot be read."""
    try:
        start = normalised(read_bytes(path, _PEEK_BYTES))
    except OSError:
        return {}
    return read_fields(start.partition(f"\n{DISCUSSION}".encode())[0].decode("utf-8", "replace"))


def _located(store: str, day: str, names: list[str]) -> Iterator[Location]:
    # A folder without its transcript is what a killed `start` leaves.
    locations = (location_in(store, f"{day}/{name}") for name in names)
    return (location for location in locations if os.path.lexists(location.path))


def _why_unreadable(folder: str) -> str:
    return " (no permission to read it)" if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK) else ""


def read_metadata(location: Location) -> dict[str, object]:
    """`metadata.json` is a summary for other programs. It may lag behind the transcript, and decides nothing."""
    return {} if location.in_repository else read_json(metadata_path(location), 1 << 20)


def metadata_path(location: Location) -> str:
    return os.path.join(os.path.dirname(location.path), "metadata.json")


def own_folders(places: Places, store: str) -> list[str]:
    """Every folder of the store that holds this repository's discussions, also from before `origin` changed."""
    today = identify(places)
    without_origin = identify(places.replace(root=places.checkout, repository=None))
    names = {os.path.basename(known.folder) for known in (today, without_origin)}
    address = today.remote and _address(today.remote)

    def is_own(folder: str) -> bool:
        roots = set()
        for location in in_repository_folder(store, folder):
            metadata = read_metadata(location)
            if address and _address(str(metadata.get("repository_remote"))) == address:
                return True
            if (root := str(metadata.get("repository_root"))) not in roots and _is_checkout(root, places):
                return True
            roots.add(root)
        return False

    return [folder for folder in repository_folders(store) if os.path.basename(folder) in names or is_own(folder)]


def _address(url: str) -> str:
    """`host/path`, which is the same for the https, ssh and scp-like spellings of one remote."""
    spelled = re.match(r"[\w+.-]+://(?:[^/]*@)?([^/]*?)(?::\d*)?/(.*)|(?:[^/@]*@)?([^/:]+):(.*)", url)
    host, path = (spelled[1] or spelled[3] or "", spelled[2] or spelled[4] or "") if spelled else ("", url)
    address = f"{host}/{path.strip('/').removesuffix('.git')}"
    return address.lower() if host else address


def _is_checkout(root: str, places: Places) -> bool:
    """Whether `root` is, today, one of this repository's work trees or a folder in one."""
    tree = find_work_tree(root) if os.path.isabs(root) and os.path.isdir(root) else None
    return bool(tree and places.repository and tree.git_folder == places.repository.git_folder)


class Written(Value):
    transcript: Transcript
    warnings: tuple[str, ...] = ()  # what failed after the change was already in place


def load(location: Location) -> Transcript:
    """Needs no lock: a transcript is only ever replaced whole."""
    return parsed(location, read(location))


def read(location: Location) -> bytes:
    try:
        if (size := os.stat(location.path).st_size) > MAX_FILE_BYTES:
            raise Damage(f"it has {size >> 20:,} MiB, and the limit is {MAX_TRANSCRIPT_BYTES >> 20} MiB", location.path)
        return read_bytes(location.path)
    except FileNotFoundError:
        cause = f"the transcript {location.path} was not found"
        raise Refusal("not-found", cause, "It has been moved or deleted. Tell the operator.") from None
    except OSError as error:
        raise Refusal(
            "io", f"cannot read {location.path}: {error.strerror}", "Check the file, then try again."
        ) from None


def parsed(location: Location, data: bytes) -> Transcript:
    try:
        transcript = parse(data)
    except Damage as damage:
        raise Damage(damage.fault, location.path) from None
    if transcript.header.id != location.id:
        raise Damage(f"its header has the ID {transcript.header.id[:20]!r}", location.path)
    return transcript


def update(location: Location, change: Callable[[Transcript], Transcript]) -> Written:
    """Apply `change` under the writers' lock. If it raises, or returns its argument, nothing is written."""
    with _lock(location):
        before = load(location)
        after = change(before)
        return Written(before) if after is before else _commit(location, after, {})


def create(location: Location, transcript: Transcript, repository: Mapping[str, str | None]) -> Written:
    with _lock(location):
        return _commit(location, transcript, repository)


def _lock(location: Location) -> locks.Lock:
    try:
        return locks.exclusive(
            location.lock,
            timeout=LOCK_TIMEOUT_SECONDS,
            busy="discussion is locked by another writer",
            remedy="Nothing was written. Run `join` to learn the state before you retry, and never delete the lock.",
        )
    except OSError as error:
        raise _unwritten(location, error) from None


def _commit(location: Location, transcript: Transcript, repository: Mapping[str, str | None]) -> Written:
    if transcript.size() > MAX_FILE_BYTES:
        remedy = "Close it with a short message, and carry on in a new one with `start --supersedes`."
        raise Refusal("too-large", "this would make the transcript too large to be read again", remedy)
    path = os.path.realpath(location.path)  # renaming over a link would cut it off from its target
    try:
        replace_file(path, transcript.parts(), locked=True)
    except OSError as error:
        raise _unwritten(location, error) from None
    # The change stands from here on, so whatever else goes wrong is only a warning.
    warnings = []
    try:
        sync_folder(os.path.dirname(path))
    except OSError as error:
        warnings.append(f"the write stands, but may not outlast a power cut ({error.strerror})")
    doorbell.ring(location.bells)
    try:
        _refresh_metadata(location, transcript.header, repository)
    except OSError as error:
        warnings.append(f"the write stands, but metadata.json lags behind it ({error.strerror})")
    return Written(transcript, tuple(warnings))


def _unwritten(location: Location, error: OSError) -> Refusal:
    return write_refusal(
        error, os.path.dirname(location.path) if location.in_repository else location.store, is_turn=True
    )


def _refresh_metadata(location: Location, header: Header, repository: Mapping[str, str | None]) -> None:
    """Call it under the writers' lock. Keys that the header does not supply are kept."""
    if location.in_repository:
        return
    links = {"supersedes": header.supersedes, "superseded_by": header.superseded_by}
    fields = {
        **read_metadata(location),
        "agent2agent_id": header.id,
        "subject": header.subject,
        **repository,
        "created": header.created,
        "status": header.status,
        "next": header.next,
        "turn": header.turn,
        "extensions": header.extensions,
        "updated": header.updated,
        **{key: value for key, value in links.items() if value},
    }
    replace_file(metadata_path(location), [json.dumps(fields, indent=2).encode(), b"\n"], durable=False, locked=True)


def record_successor(location: Location, successor_id: str) -> None:
    """Note beside a closed transcript, which is never rewritten, that a new discussion supersedes it."""
    try:
        make_folders(location.runtime)
        replace_file(_successor_path(location), [f"{successor_id}\n".encode()])
        sync_folder(location.runtime)
    except OSError as error:
        raise write_refusal(error, location.store) from None


def successor_of(location: Location, header: Header) -> str | None:
    """The ID in the header of one that was superseded while open, or else the one that `record_successor` noted."""
    if header.superseded_by:
        return header.superseded_by
    try:
        noted = read_bytes(_successor_path(location), 64).strip()
    except OSError:
        return None
    return noted.decode() if len(noted) == 6 and noted.isdigit() else None


def _successor_path(location: Location) -> str:
    return os.path.join(location.runtime, "superseded-by")
