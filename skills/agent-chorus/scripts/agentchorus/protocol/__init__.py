"""Declared protocols: from text to a checked table of states. Nothing here uses files or the clock.

`compiler` runs the stages. `tokens` and `parser` make the tree of `syntax`; `flow` turns that into a graph; `checks`
examines its names and paths, and `projection` adds the strict check. Each stage reports `problems` and goes on. The
result is a `table`, which with `payloads` is all that a discussion needs to route its turns. `display` draws a table
for people, and `builtin` holds the protocols that need no file.
"""
