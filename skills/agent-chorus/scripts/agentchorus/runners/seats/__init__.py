"""Programs that answer a prompt. `seat` is the interface, each kind of seat is one class, and `kinds` chooses it."""
