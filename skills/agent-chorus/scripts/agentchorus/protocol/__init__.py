"""Declared protocols: from text to a checked table of states. Nothing here uses files or the clock.

`parser` makes the tree of `syntax`, which also turns it into a graph. `compiler` checks its names and paths, and
`projection` adds the strict check. Each stage reports its problems and goes on. The result is a `table`, which is all
that a discussion needs to route its turns.
"""
