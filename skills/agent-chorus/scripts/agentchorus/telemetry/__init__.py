"""Opt-in counts and times: the allow-list, the JSON lines, the SQLite index, and the search for leaks in them."""
