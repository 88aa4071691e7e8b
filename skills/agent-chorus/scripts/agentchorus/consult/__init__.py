"""The one-line commands: `ask`, `decide` and `review`. Each is an ordinary discussion whose packet the helper writes.

`snapshot` freezes the user's work as a Git tree without writing to the repository, and `copies` checks that tree out
once for each seat. `consultation` starts or resumes the discussion and seats the programs in those copies. All that a
seat is told is in `prompts`.

A review adds the rest. `change` says what is under review, `answers` reads what the seats return, `findings` holds
the pure rules for statuses and verdicts, `history` links a review to the last one on its branch, and `review` is the
plan that joins them.
"""
