"""The operations on a discussion: plain arguments in, the values of `results` out. Every front calls these.

`results.Relay` is one discussion as a seat uses it. `local` has that for a store on this machine, with its waiting,
and the bridge has the remote one. Each operation takes a `context.Context`: the places, the clock and the settings.

`starting` creates a discussion. `writing` adds every later turn: it runs a pure move of `discussion` inside the store's
one write path, and reads the receipt back from the transcript. `listing` reads many discussions, `report` one whole.
"""
