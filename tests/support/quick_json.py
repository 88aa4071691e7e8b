"""JSON for the stand-in programs. `import json` loads `re`, which doubles the time that they take to start."""

import _json


class _Settings:
    strict, parse_float, parse_int, parse_constant = True, float, int, float

    def __getattr__(self, _hook):
        """Which hooks there are depends on the Python."""


def read(path):
    with open(path, encoding="utf-8") as file:
        return _json.make_scanner(_Settings())(file.read(), 0)[0]


def dumps(value):
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(key)}: {dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return "null" if value is None else str(value).lower()
