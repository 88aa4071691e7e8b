"""AgentChorus. This package is internal: rely on the commands, routes, tools and stored formats instead."""

__version__ = "0.1.0"
