"""Agents side by side, each in a Git worktree of its own: a lane.

An operation takes a `Team` (see `place`) and keyword arguments, and gives a `Result`: the command's JSON object.
`ledger` is the database, and `requests` turns a function over it into an operation.
"""
