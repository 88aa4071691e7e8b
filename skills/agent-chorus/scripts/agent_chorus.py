#!/usr/bin/env python3
"""AgentChorus. The code is in the package beside this file, because Python caches a module but not a script."""

from agentchorus.cli.main import run

if __name__ == "__main__":
    run()
