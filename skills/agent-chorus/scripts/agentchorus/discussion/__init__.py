"""A discussion as pure data and pure rules: no files, no clock, no environment.

A `Transcript` (`transcript`) is a `Header` and a list of turns. Each turn has a body, which is its author's, and a
`Record`, which only the helper writes. `escaping` keeps a body from passing for a heading or a record, so every rule
reads records and none reads a body.

The state is the header's `NEXT:`, the one seat that may write, until the discussion closes for good:

    opening ---> NEXT: A --- A: message, extension ---------> NEXT: B
                    |    --- operator: steer, invite -------> NEXT: A or B
                    +------- A: close; operator: cancel ----> closed

A move is a function from a transcript to a longer one, or a `Refusal`. A seat's moves are in `moves`, and take a
`Draft`, whose fields are declared in `fields`. The operator's are in `steering`. `independent` appends a round of
answers that were written unseen. Under a declared protocol, `protocol_moves` replays the recorded labels to find the
legal moves and the next seat. `forms` checks the packet and the consensus, and `coherence` a whole stored file.
"""
