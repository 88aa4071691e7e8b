"""The operations on a discussion: plain arguments in, the values of `results` out. Every front calls these.

`interface.Relay` is one discussion as a seat uses it. `local.LocalRelay` is that for a store on this machine, and the
bridge has the remote one. Each operation takes a `context.Context`, which holds the places, the clock and the settings.

`starting` creates a discussion. `writing` adds every later turn: it runs a pure move of `discussion` inside the store's
one write path, and reads the receipt back from the transcript. `waiting` arms a seat and sleeps until a write rings it.
`state` turns a transcript, and who is listening, into results. `listing`, `searching` and `report` only read,
and add what the operator has recorded in `outcomes`.
"""
