"""AgentChorus. This package is internal: rely on the commands, routes, tools and stored formats instead.

docs/development.md, in the repository, has the map of its parts.
"""

import sys

__version__ = "0.3.0"

# Every entry point imports this file first, so it must stay readable to any Python.
if sys.platform == "win32":
    sys.exit("agent-chorus: this needs Linux or macOS. On Windows, run it in WSL.")
if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("agent-chorus: this needs Python 3.9 or later, and " + sys.executable + " is " + sys.version.split()[0])
