"""The one-line commands: `ask`, `decide` and `review`. Each is an ordinary discussion whose packet the helper writes.

`snapshot` freezes the user's work as a Git tree without writing to the repository, and `copies` checks that tree out
once for each seat, in a `scratch` folder. `consultation` starts or resumes the discussion and seats the programs in
those copies. `ask` is the plan of that command, and `prompts` has the packets and what `ask` and `review` tell a seat.
The plan of `decide` is in `runners/convene`.

A review adds the rest. `change` says what is under review, `answers` reads what the seats return, `findings` holds
the pure rules for statuses and verdicts, `history` links a review to the last one on its branch, and `review` is the
plan that joins them.
"""
