"""`install`, which sets each harness up to use AgentChorus, and `doctor`, which checks the result.

`layouts` turns a harness's facts into folders on this machine and the settings that it needs: a grant that lets its
sandbox write the store, the stop hook, and the MCP server. `installer` copies the skills with `skills`, and adds the
settings with `config`. It records each addition in a `Manifest`, so that an upgrade can replace it and `--uninstall`
can remove it and nothing else. `doctor` reads the same layouts.

`scaffold` is `init`, which sets up one repository.
"""
