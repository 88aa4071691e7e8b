"""A discussion as pure data and pure rules: no files, no clock, no environment.

A `transcript` is a `header`, which lists the `seats`, and a list of turns. Each turn has a body, which is its
author's, and a record, which only the helper writes. A body is escaped so that it cannot pass for a heading or a
record, so whose turn it is and who has signed never depend on a body.

The state is the header's `NEXT:`, the one seat that may write, until the discussion closes for good:

    opening --> NEXT: A -- A: message, extension; operator: steer, invite --> NEXT: another seat, or A
                   |
                   +-- A: proposal --> NEXT: each seat that has not signed -- the last signature --> closed
                   |                      +-- any other turn of a seat, or a remark: void, and on as before
                   +-- A: close; operator: cancel, supersede; helper: report ----------------------> closed

The turn goes only to the seats of the ring: not to a caller, nor to one that is absent or was dropped.

`opening` makes a new transcript. After that, a move is a function from a transcript to a longer one, or a `Refusal`.
A seat's are in `moves`, and take a `Draft`, whose fields are declared in `fields`. The operator's and a run's are in
`steering`. Under a declared protocol, `protocol_moves` replays the recorded labels to find the legal moves and the next
seat. `forms` checks the packet and the consensus, and `signatures` reads who has agreed.
"""
