"""The operations as tools of the Model Context Protocol, served over stdio.

`server` speaks JSON-RPC, and runs each call in a thread so that a wait can be cancelled. `tools` says what a tool is,
and checks its arguments. `discussions` and `lane_tools` hold the tools, each with its schema beside its handler.
"""
