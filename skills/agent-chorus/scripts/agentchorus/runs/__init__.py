"""Hold a discussion between headless agents.

In `commands`, each of `ask`, `decide`, `convene` and `drive` is one function over a pool of agents. They share:

- `seating`, which puts the pool's agents at their seats: locks, identities, conversations and cost.
- `run`, which adds a stored brief and result, and rounds of independent answers. `review` and `build` use it too.
- `turns`, which gives one seat one turn. Two pure modules decide it: `duties` says what the turn must be and puts that
  into words, and `answers` reads what comes back.

Nothing here prints. A front passes in the pool's `Reporter`, and an `Operator`.
"""
