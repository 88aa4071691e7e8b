"""A repository's folder in the store, the same from every clone and worktree of it."""

from __future__ import annotations

import hashlib
import os
import re

from ..value import Value
from .files import read_bytes
from .places import Places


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


def folder_names(places: Places) -> list[str]:
    """Its folder's name today and, if that differs, from before it had an origin."""
    without_origin = places.replace(root=places.checkout, repository=None)
    return list(dict.fromkeys(os.path.basename(identify(known_as).folder) for known_as in (places, without_origin)))


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:56].rstrip("-") or "discussion"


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
