"""`review`: have the seats find faults in all of a change, prove them, and check each other.

`review.review` is the whole procedure, and the place to start. `span` settles where the change begins and ends, and
`change` reads it and cuts it into parts. The rounds put the `prompts` to the seats, read their `answers` and run their
proofs. All that comes of that is appended to the repository's `history` as facts, which `findings` declares. `status`
is the pure function from those facts to what stands on one tree, and `places` follows a finding as its code moves.
"""
