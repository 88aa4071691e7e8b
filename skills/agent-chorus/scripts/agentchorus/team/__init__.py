"""Agents work side by side, each in a Git worktree of its own: a lane. The main checkout is the operator.

A team's state is one SQLite database for each clone. `place` finds it and the caller's worktree, `identity` says who
the caller is, `schema` is the stored format, and `ledger` opens a transaction on it.

An operation takes a `Team` and keyword arguments, and returns the command's JSON object, whose keys `results`
declares. `operations` makes one from a function over a transaction: it settles overdue `deadlines`, replays a
repeated idempotency key, and commits. The keywords are also the MCP tools' argument names and are hashed into stored
idempotency keys, so they cannot be renamed. Slow work, by Git or `gh`, is done before the write lock is taken.

- Issues: `issues`, `claims`, `offers`, `planning`, `reports` and `reviews`.
- Decisions: `decisions` finds them, `actions` splits one's next actions, and `importing` makes issues of those.
- Reservations: `keys` says when two overlap, `holdings` keeps the queue, and `reservations` has the commands.
- Mail: `delivery` stores a message and rings its recipients, `mail` has the commands, and `waiting` blocks for one.
  `notices` tells the whole team of ready work and ended issues.
- Lanes: `lanes`, `membership`, `retirement`, and `worktrees` for their folders and branches.
- Integration: `candidate` checks a lane's work, `trial` makes the trial merge, and `gate` tests it, with its
  `submodules`. Then `merging` moves the base through `fast_forward`, or `pull_requests` goes to the `forge`.
  `merge_queue` merges every ready lane in turn.
- Oversight: `status`, `events`, `policy`, `attribution`, and `health` for `doctor`.

`views/team` turns results into text for the two fronts, `cli/team` and `mcp/lane_tools`.
"""
