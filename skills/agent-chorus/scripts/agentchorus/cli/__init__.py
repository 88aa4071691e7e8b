"""The command line. It turns arguments into operations and results into lines, and decides nothing.

`main` looks the command up in its table, imports only that command's module, and runs it with an `Invocation`, which
holds the console. A command takes shared options from `invocation`, finds its discussion through `connect`, and prints
lines and JSON that `views` makes.

`discussing` has the commands on an open discussion, `reading`, `listing` and `results` those that look at what is
stored, and `setup` those that install and check. `running`, `review` and `build` call agents, with the help of
`oneline` and `progress`. `client` is agent_chorus_client.py. The other files are named after their command.
"""
