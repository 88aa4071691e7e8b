"""Where discussions are stored: find one by its ID, or list them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..discussion.header import read_fields
from ..discussion.transcript import DISCUSSION, normalised
from ..errors import Refusal
from ..value import Value
from .files import list_folder, read_bytes, read_json
from .places import Places, find_work_tree, identify

TRANSCRIPT_NAME = "conversation.md"
INDEX_NAME = "telemetry_index.db"  # at the top of a store
_PEEK_BYTES = 1 << 16


class Location(Value):
    id: str
    path: str  # of the transcript
    store: str
    runtime: str  # the folder for its locks, markers and bells
    lock: str  # the writers'
    in_repository: bool = False  # under `relay-system/`, where nothing but the lock may be put beside it

    @property
    def bells(self) -> str:
        return os.path.join(self.runtime, "bells")

    @property
    def repository_folder(self) -> str:
        """The name of its repository's folder in the store."""
        return self.path.split("/")[-4]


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
