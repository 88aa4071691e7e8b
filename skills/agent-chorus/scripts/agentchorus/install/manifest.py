"""What `install` has added, so that `--uninstall` takes out that and nothing that was there before."""

from __future__ import annotations

import json
import os

from ..config.settings import Setting
from ..errors import Refusal
from ..store.files import make_folders, read_bytes, remove, replace_file
from ..value import Value

_VERSION = 1


class Entry(Value):
    harness: str
    setting: Setting
    keys_found: int  # how many of the setting's keys the file already had


def manifest_path(config_file: str) -> str:
    return os.path.join(os.path.dirname(config_file), "agent-chorus-install.json")


class Manifest:
    def __init__(self, config_file: str) -> None:
        self.path = manifest_path(config_file)
        self.shelves: dict[str, list[str]] = {}  # each installed harness's skill folders
        self.entries: list[Entry] = []
        self.created: list[str] = []  # files and folders, to remove once they are empty again
        self.trusted: dict[str, str] = {}  # for a digest that a harness recorded, the hook command that it was made for
        try:
            self._load(read_bytes(self.path))
        except FileNotFoundError:
            return
        except (ValueError, KeyError, TypeError, RecursionError):
            cause = f"the record of what was installed, {self.path}, is damaged or from a later version"
            remedy = "Use that version, or move the file away; `--uninstall` will then leave earlier settings in place."
            raise Refusal("damaged", cause, remedy) from None

    def has(self, harness: str, purpose: str) -> bool:
        return any(it.harness == harness and it.setting.purpose == purpose for it in self.entries)

    def note_missing(self, path: str) -> None:
        """Call this before making `path`."""
        while not os.path.lexists(path):
            if path not in self.created:
                self.created.append(path)
            path = os.path.dirname(path)

    def save(self) -> None:
        if not (self.shelves or self.entries):
            remove(self.path)
            return
        settings = [_entry_data(entry) for entry in self.entries]
        stored = {"version": _VERSION, "shelves": self.shelves, "settings": settings, "created": self.created}
        if self.trusted:
            stored["trusted"] = self.trusted
        make_folders(os.path.dirname(self.path))
        replace_file(self.path, [json.dumps(stored, indent=2).encode() + b"\n"])

    def _load(self, content: bytes) -> None:
        stored = json.loads(content)
        if stored["version"] != _VERSION:
            raise ValueError
        self.shelves = {name: list(map(str, folders)) for name, folders in dict(stored["shelves"]).items()}
        self.created = list(map(str, stored["created"]))
        self.trusted = dict(stored.get("trusted", {}))
        for it in stored["settings"]:
            keys = tuple(map(str, it["keys"]))
            setting = Setting(it["purpose"], str(it["file"]), it["syntax"], keys, it["value"], it["is_item"])
            self.entries.append(Entry(it["harness"], setting, int(it["keys_found"])))


def _entry_data(entry: Entry) -> dict[str, object]:
    setting = entry.setting
    return {
        "harness": entry.harness,
        "keys_found": entry.keys_found,
        "purpose": setting.purpose,
        "file": setting.file,
        "syntax": setting.syntax,
        "keys": setting.keys,
        "value": setting.value,
        "is_item": setting.is_item,
    }
