"""The stop hook, which makes sure that an agent hears its turn, or its lane's mail, without a watch of its own.

1. When an agent takes a seat, `sessions` works out which of its harness's sessions it is, and binds the seat to that
   session with a small file in the store.
2. When the agent stops, its harness runs `hook`. `stop` reads the event and looks up the session's seats and its lane.
   `nudges` says whether a seat holds the turn, and `mailbox` whether the lane has mail. If so, the agent is sent back
   with a nudge, which is a fixed text.
3. A harness that can be woken also runs `hook --wake` in the background. `waking` waits until a nudge falls due, and
   delivers it in that harness's way.

Both hooks record each nudge, so that an agent is sent back once and woken once for each occasion. Most agents that
stop hold nothing, so `stop` loads `nudges` only for a seat, and `mailbox` only in a lane.
"""
