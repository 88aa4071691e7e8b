"""Read a harness's settings from all of its files: the system's, the project's and the user's."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ..harnesses.config import Config
from ..harnesses.harness import Harness, expand
from ..store.places import absolute
from . import files, settings
from .brackets import Uncertain


def load_config(harness: Harness, env: Mapping[str, str], project: str | None) -> Config:
    """Without a project, only the settings that apply to every project."""

    def locate(path: str) -> str:
        return absolute(expand(path, env), env, project or "/")

    @functools.cache
    def read(file: str) -> Any:
        try:
            return read_whole(locate(file), is_toml=file.endswith(".toml"))
        except Uncertain:
            return None

    applying = [file for file in harness.config_files if project or file.startswith(("/", "~", "$"))]
    return Config(applying, locate, read, env)


def read_whole(path: str, *, is_toml: bool) -> Any:
    """JSON is read as the most tolerant harness reads it, so that a trailing comma hides no setting."""
    return settings.read(files.load(path), "toml" if is_toml else "loose", ())
