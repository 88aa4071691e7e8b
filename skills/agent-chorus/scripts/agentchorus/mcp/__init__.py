"""The operations as tools of the Model Context Protocol, served over stdio.

`server` says what a tool is, checks its arguments and speaks JSON-RPC. The other modules hold the tools.
"""
