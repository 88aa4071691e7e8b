"""A repository's own settings, in `.agent-chorus.toml` and `REVIEW.md`, and the globs that pick its paths.

Both files are read from a commit and never from the work tree, so that a branch cannot relax its own review.
"""

from __future__ import annotations

import difflib
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import git
from .errors import Refusal, io_refusal
from .harnesses.headless import Settings
from .harnesses.registry import HARNESSES, names
from .text import clean, decode
from .value import Value

PROJECT_FILE = ".agent-chorus.toml"
RULES_FILE = "REVIEW.md"
_MAX_FILE_BYTES = 1 << 16
_GLOB_PIECE = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]|\*+|.", re.DOTALL)


class Project(Value):
    seats: tuple[str, ...] = ()
    base: str = ""
    test: str = ""
    read: tuple[str, ...] = ()  # paths in the checkout that the sandbox may read
    rules: str = ""  # the text of REVIEW.md
    fail_on: str = ""
    exclude: tuple[str, ...] = ()
    quorum: int | None = None
    effort: str = ""
    max_parts: int | None = None
    author: str = ""
    rounds: int | None = None
    protect: tuple[str, ...] = ()


def read_project(top: str, commit: str, *, config: str = "") -> Project:
    """The settings as `commit` has them, or none if it is empty. The file `config` stands in for the project file."""
    texts = _committed(top, commit, [RULES_FILE] if config else [PROJECT_FILE, RULES_FILE])
    if config:
        project = parse_project(_on_disk(config), config)
    else:
        project = parse_project(texts.get(PROJECT_FILE, ""), _named(PROJECT_FILE, commit))
    if texts.get(RULES_FILE, "").strip():
        return project.replace(rules=clean(texts[RULES_FILE], _named(RULES_FILE, commit)))
    return project


def parse_project(text: str, source: str) -> Project:
    if not text:  # a repository without the file need not load the parser
        return Project()
    from .config.syntax import Uncertain, parse_toml

    values: dict[str, Any] = {}
    try:
        for key, value in _settings(parse_toml(text)[0]):
            if key not in _READERS:
                raise ValueError(_unknown(key))
            try:
                values[key.rpartition(".")[2]] = _READERS[key](value)
            except Refusal as refusal:
                raise ValueError(f"{key}: {refusal.cause}") from None
            except ValueError as error:
                raise ValueError(f"{key} {error}") from None
    except (Uncertain, ValueError, RecursionError) as error:
        remedy = "Correct the file. It takes effect once it is committed to the base; --config FILE tries it before."
        cause = f"{source}: {error}"
        if place := re.match(r"line (\d+)", str(error)):  # `repr` shows a character that an editor hides.
            line = text.split("\n")[int(place[1]) - 1]
            cause += f", in {line[:120]!r}"
        raise Refusal("invalid", cause, remedy) from None
    return Project(**values)


def _named(name: str, commit: str) -> str:
    return f"{name} in {commit[:12] if re.fullmatch('[0-9a-f]+', commit) else commit}"


def _committed(top: str, commit: str, wanted: list[str]) -> dict[str, str]:
    if not commit:
        return {}
    texts = {}
    for entry in git.entries(top, "ls-tree", "-z", "--long", "--full-tree", "--end-of-options", commit, *wanted):
        mode, _, blob, size, name = entry.split()
        if not mode.startswith("100"):
            what = "a symbolic link" if mode == "120000" else "a folder"
            raise Refusal("invalid", f"{_named(name, commit)} is {what}", "Commit a plain file in its place.")
        _require_small(int(size), _named(name, commit))
        texts[name] = decode(git.run_bytes(top, "cat-file", "blob", blob), _named(name, commit))
    return texts


def _on_disk(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise io_refusal(error) from None
    _require_small(len(content), path)
    return decode(content, path)


def _require_small(size: int, source: str) -> None:
    if size > _MAX_FILE_BYTES:
        raise Refusal("too-large", f"{source} is larger than the limit of 64 KiB", "Shorten it.")


def _settings(document: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in document.items():
        if "." in name:
            raise ValueError(f"the key {name[:80]!r} must be written without quotes")
        if name not in ("review", "build"):
            yield name, value
        elif isinstance(value, dict):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            raise ValueError(f"{name} must be a table, under the line [{name}]")


def _unknown(key: str) -> str:
    places = {"review": "the table [review]", "build": "the table [build]"}
    for known in _READERS:
        table, _, name = known.rpartition(".")
        places[name] = f"{name} under [{table}]" if table else f"{name} above the first table"
    [nearest] = difflib.get_close_matches(key.rpartition(".")[2].lower(), places, n=1, cutoff=0)
    return f"{key[:80]!r} is not a setting; the nearest is {places[nearest]}"


def _text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("takes text in quotes")
    if not value.strip():
        raise ValueError("holds an empty value, which must be left out")
    return value.strip().replace("\r\n", "\n")


def _list_of(read: Callable[[object], str]) -> Callable[[object], tuple[str, ...]]:
    def read_list(value: object) -> tuple[str, ...]:
        if not isinstance(value, list):
            raise ValueError('takes a list, such as ["one", "two"]')
        return tuple(map(read, value))

    return read_list


def _number(value: object) -> int:
    from .config.syntax import Literal

    if not isinstance(value, Literal) or not re.fullmatch(r"\+?[1-9][0-9_]{0,8}", value.text):
        raise ValueError("takes a whole number, 1 or more, without quotes")
    return int(value.text)


def _matching(pattern: str, what: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, text := _text(value)):
            raise ValueError(f"takes {what}, not {text[:80]!r}")
        return text

    return read


def _seat(value: object) -> str:
    name, colon, model = (word := _text(value)).partition(":")
    if name not in HARNESSES or (colon and not model):
        raise ValueError(f"takes {names()}, perhaps with :MODEL, not {word[:80]!r}; only --seat can name a program")
    HARNESSES[name].require_settings(Settings(model))
    return word


def _path_inside(value: object) -> str:
    path = posixpath.normpath(_text(value))
    if path == "." or path.startswith(("/", "~")) or {"..", ".git"} & set(path.lower().split("/")):
        raise ValueError(f"takes files and folders inside the checkout, apart from .git, not {path[:80]!r}")
    return path


def _glob(value: object) -> str:
    path_matcher([glob := _text(value)])
    return glob


_READERS: dict[str, Callable[[object], object]] = {
    "seats": _list_of(_seat),
    "base": _matching(r"[^-\s~^:?*\[\\][^\s~^:?*\[\\]*", "the name of a branch"),
    "test": _text,
    "read": _list_of(_path_inside),
    "review.fail_on": _matching("blocker|major|minor", "blocker, major or minor"),
    "review.exclude": _list_of(_glob),
    "review.quorum": _number,
    "review.effort": _matching(r"\w[\w-]{0,39}", "one word, such as high"),
    "review.max_parts": _number,
    "build.author": _seat,
    "build.rounds": _number,
    "build.protect": _list_of(_glob),
}


def path_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a file's path, from the repository's top, is picked by globs that read as in `.gitignore`.

    A glob that matches a folder picks all that is in it. The last glob to match decides, and one that starts with `!`
    takes a path out again, even from a folder that was picked.
    """
    rules = [(_compiled(glob.removeprefix("!")).fullmatch, not glob.startswith("!")) for glob in globs]
    rules.reverse()

    def matches(path: str) -> bool:
        path = unicodedata.normalize("NFC", path) + "/"  # Every segment of a compiled glob ends in a slash.
        for fullmatch, is_picked in rules:
            if fullmatch(path):
                return is_picked
        return False

    return matches


def _compiled(glob: str) -> re.Pattern[str]:
    segments = [part for part in unicodedata.normalize("NFC", glob).split("/") if part not in ("", ".")]
    if not glob.strip() or ".." in segments:
        cause = f"{glob[:80]!r} names no path in the repository"
        raise Refusal("invalid", cause, "Write the glob from the repository's top, such as 'src/**'.")
    if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", glob):
        raise Refusal("invalid", f"braces are not expanded in {glob[:80]!r}", "Give each alternative as its own glob.")
    if re.search(r"\[:\w+:\]", glob):
        raise Refusal("invalid", f"a named class is not understood in {glob[:80]!r}", "Write a range, such as [0-9].")
    if not segments:
        return re.compile(".+", re.DOTALL)
    if "/" not in glob.rstrip("/"):
        segments.insert(0, "**")
    if segments[-1] == "**":
        segments[-1] = "*"
    # Each run of segments between two `**` is matched once, at its first place, so that no glob can take for ever.
    runs = [""]
    for number, segment in enumerate(segments):
        if segment == "**":
            runs.append("")
        else:
            runs[-1] += _segment(segment, f"s{number}_") + "/"
    rest = ".+" if glob.endswith("/") else ".*"
    try:
        return re.compile(_joined(runs, "(?:[^/]*/)*", "run") + rest, re.DOTALL)
    except re.error:
        raise Refusal("invalid", f"{glob[:80]!r} has a bad range in brackets", "Write it as [a-z].") from None


def _segment(segment: str, name: str) -> str:
    runs = [""]
    for piece in _GLOB_PIECE.findall(segment):
        if piece.startswith("*"):
            runs.append("")
        elif piece == "?":
            runs[-1] += "[^/]"
        elif piece.startswith("[") and len(piece) > 2:
            negation = "^" if piece[1] in "!^" else ""
            letters = re.escape(piece[1 + len(negation) : -1]).replace(r"\-", "-")
            runs[-1] += f"(?!/)[{negation}{letters}]"
        else:
            runs[-1] += re.escape(piece.removeprefix("\\") or piece)
    return _joined(runs, "[^/]*", name)


def _joined(runs: list[str], star: str, name: str) -> str:
    """The runs, with `star` between them. Python 3.9 has no atomic group, so a lookahead and a reference make one."""
    if len(runs) == 1:
        return runs[0]
    middle = (f"(?=(?P<{name}{n}>{star}?{run}))(?P={name}{n})" for n, run in enumerate(runs[1:-1]))
    return runs[0] + "".join(middle) + star + runs[-1]
