"""Parse a word as a path with line numbers, and judge from its shape whether it must be a file."""

from __future__ import annotations

import re

from ..value import Value

_MAX_CHARS = 500
_RANGE = r"L?\d{1,12}(?:C\d{1,4})?(?:(?:[-–]|\.\.)L?\d{1,12}(?:C\d{1,4})?)?"
_ENDING = rf"(?:(?::|#(?=L))(?P<lines>{_RANGE}(?:,{_RANGE})*)(?::\d{{1,4}}|\+)?|(?:::?|#)[^\W\d][\w.:()-]*|#[\w-]+)?"
_PLAIN = re.compile(rf"(?P<path>(?:…/)?[\w./~@+-]+){_ENDING}")
_ANY_NAME = re.compile(rf"(?P<path>[\w./~@+()\[\] -]+){_ENDING}")

_WITHOUT_EXTENSION = re.compile("Makefile|Dockerfile|Justfile|Gemfile|Rakefile|Jenkinsfile|LICENSE|CODEOWNERS")
# A missing file is the more telling the higher it stands here. Programs write data files, and `response.json` or
# `self.c` may be code, so those need more than a bare name.
_SOURCE = re.compile("py|pyi|sh|bash|rs|go|ts|tsx|jsx|mjs|cjs|java|kt|swift|rb|php|cpp|cc|hpp|cs|scala|lua|zig|vue")
_WRITTEN = re.compile("js|c|h|md|mdx|rst|txt|toml|yaml|yml|ini|cfg|sql|html|css|scss|proto|tf|ex|exs")
_DATA = re.compile("json|jsonl|xml|csv|lock|conf")
_NOT_A_FILE = re.compile(
    r"(?:^|/)(?:site-packages|node_modules)/"
    r"|^(?:docs|lib)\.rs$|^[A-Z]\w*(?:/[A-Z]\w*)*\.js$|(?:^|/)[.-]\w+$|^[@-]"
)


class Place(Value):
    path: str
    lines: tuple[int, ...] = ()  # each line named, and both ends of each range
    is_linked: bool = False  # the target of a Markdown link
    is_backwards: bool = False  # a range that ends before it starts


def parse_place(text: str, *, any_name: bool = False) -> Place | None:
    """None unless it has a folder, an extension or a well-known name. `any_name` admits spaces and brackets."""
    match = (_ANY_NAME if any_name else _PLAIN).fullmatch(text) if len(text) <= _MAX_CHARS else None
    if not match:
        return None
    path = re.sub(r"^(?:…|\.\.\.)/", "", match["path"])
    has_shape = "/" in path or "." in path or _WITHOUT_EXTENSION.fullmatch(path)
    if not has_shape or not any(map(str.isalpha, path)):
        return None
    parts = (match["lines"] or "").split(",")
    ranges = [[int(number) for number in re.findall(r"(?<![C\d])\d+", part)] for part in parts]
    lines = tuple(number for ends in ranges for number in ends)
    return Place(path, lines, is_backwards=any(ends != sorted(ends) for ends in ranges))


def is_surely_a_file(place: Place) -> bool:
    *folders, name = place.path.split("/")
    extension = name.rpartition(".")[2] if "." in name else ""
    is_host = folders and re.search(r"\w\.[a-z]{2}", folders[0])  # as in `github.com/a/b.py`
    is_choice = any(re.search(rf"\w\.(?:{_SOURCE.pattern}|{_WRITTEN.pattern})$", folder) for folder in folders)
    if _NOT_A_FILE.search(place.path) or is_host or is_choice:  # a choice is `src/send.py/close.py`
        return False
    if _SOURCE.fullmatch(extension):
        return True
    is_written = bool(_WRITTEN.fullmatch(extension))
    if place.lines or place.is_linked:
        is_known = is_written or _DATA.fullmatch(extension) or _WITHOUT_EXTENSION.fullmatch(name)
        return bool(is_known or (folders and extension.isalpha()))
    # Tools keep their settings in hidden folders, mostly outside any repository.
    return is_written and bool(folders) and not re.match(r"\.\w", folders[0])
