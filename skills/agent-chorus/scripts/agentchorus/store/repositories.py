"""A repository's folder in the store, the same from every clone and worktree of it.

The folder is named after `origin` as it is spelled today. Discussions from before `origin` was added, changed or
spelled another way stay in the folders that they were started in, and are found there.
"""

from __future__ import annotations

import hashlib
import os
import re

from ..value import Value
from .files import read_bytes
from .places import Places, find_work_tree


class Repository(Value):
    identity: str  # without credentials, so fit to be written down
    remote: str | None
    folder: str


def identify(places: Places) -> Repository:
    remote = _origin_url(places)
    identity = remote.rstrip("/").removesuffix(".git") if remote else places.checkout
    name = f"{slug(identity.rsplit('/', 1)[-1])}--{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"
    return Repository(
        _without_credentials(identity),
        remote and _without_credentials(remote),
        os.path.join(places.store, "repositories", name),
    )


def own_folders(places: Places, store: str) -> list[str]:
    """Every folder of the store that holds discussions of this repository."""
    from . import catalog, transcripts  # not above: team commands call `identify` and read no transcript

    today = identify(places)
    without_origin = identify(places.replace(root=places.checkout, repository=None))
    names = {os.path.basename(known.folder) for known in (today, without_origin)}
    address = today.remote and _address(today.remote)

    def is_own(folder: str) -> bool:
        roots = set()
        for location in catalog.in_repository_folder(store, folder):
            metadata = transcripts.read_metadata(location)
            if address and _address(str(metadata.get("repository_remote"))) == address:
                return True
            if (root := str(metadata.get("repository_root"))) not in roots and _is_checkout(root, places):
                return True
            roots.add(root)
        return False

    return [
        folder for folder in catalog.repository_folders(store) if os.path.basename(folder) in names or is_own(folder)
    ]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:56].rstrip("-") or "discussion"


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


def _origin_url(places: Places) -> str | None:
    """Read a plainly written config here, which saves a process, and leave every other one to git."""
    if places.repository is None:
        return None
    try:
        config = os.fsdecode(read_bytes(os.path.join(places.repository.git_folder, "config")))
    except OSError:
        return None
    lowered = config.lower()
    if "[include" not in lowered:
        if not re.search(r'\[remote(\s+"origin"|\.origin)', lowered):
            return None
        plain = re.search(r'^\[remote "origin"\]\n\turl = ([^\s"\\#;]+)$', config, re.MULTILINE)
        if plain:
            return plain[1]
    from .. import git

    urls = git.ask(places.repository.top, "config", "--get-all", "remote.origin.url")
    return urls.splitlines()[0] if urls else None


def _without_credentials(url: str) -> str:
    return re.sub(r"^([A-Za-z][A-Za-z0-9+.-]*://)(?:[^/]*@)?([^?#]*).*", r"\1\2", url)
