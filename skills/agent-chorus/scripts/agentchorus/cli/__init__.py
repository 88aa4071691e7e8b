"""The command line. It turns arguments into operations and results into lines, and decides nothing.

`main` looks the command up in the table in `commands`, imports only that command's module, and runs it with an
`Invocation`. A command's module has `declare(parser)` and `run(call)`. It takes shared options from `options`, finds
its discussion through `connect`, and prints through the `Console`, with lines and JSON made by `views`.
"""

import gc

# Imports make many objects and no garbage. Searching them for some takes a twentieth of a short command.
gc.set_threshold(50_000)
