"""The command line. It turns arguments into operations and results into lines, and decides nothing.

`main` looks the command up in the table in `commands`, imports only that command's module, and runs it with an
`Invocation`. A command's module has `declare(parser)` and `run(call)`. It takes shared options from `options`, finds
its discussion through `connect`, and prints through the `console`, with lines and JSON made by `views`.

Most files are named after their command. `writing` has the five that write a seat's turn, `listing` is `list`, and
`client` is agent_chorus_client.py. The rest are shared: `overview` prints the menu, `output` prints turns, `binding`
tells the hook who took a seat, `running` and `progress` serve every headless run, and `consulting` serves `ask`,
`decide` and `review`.
"""

import gc

# Imports make many objects and no garbage. Searching them for some takes a twentieth of a short command.
gc.set_threshold(50_000)
