"""Run other programs: headless seats in a discussion, and a harness in a team's lane (`launcher`, `lane_flags`).

A headless run has four levels. Each uses only those listed before it.

1. A seat (`seats/`) is a program that answers one prompt with text or a named failure. It knows no discussion.
2. A `Player` (`players`) is a seat's program at its place in one discussion. It holds that seat's lock, the
   conversation that the program can resume (`conversations`), and what its calls have cost.
3. The `Caller` (`calls`) puts a `Question` to one player or to several at once. It alone calls a seat, so every call
   is bounded, counted and reported there. Programs run in worker threads; all else happens on the main thread.
4. The `Runner` (`runner`) holds a whole discussion and offers its two kinds of round: a blind one, in parallel, and
   turns (`turns`). A plan is a function that calls those rounds in some order; `convene` holds two.

`drive` plays a single seat, perhaps over a bridge, so it has a `Caller` but no `Runner`. Three pure modules decide a
turn: `duties` says what it must be, `prompts` puts that into words, and `answers` reads what comes back. Nothing here
prints: a front passes in a `Reporter` (`reporter`).
"""
