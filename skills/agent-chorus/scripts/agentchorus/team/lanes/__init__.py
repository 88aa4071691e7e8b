"""Look up lanes, and find which have stopped.

`membership` makes and ends them, `launcher` runs a harness in one, and `worktrees` keeps their folders and branches.
"""
