#!/usr/bin/env python3
"""`agent_chorus.py bridge`, under the name by which older wrappers start it."""

import sys

from agentchorus.cli.main import run

if __name__ == "__main__":
    sys.argv.insert(1, "bridge")
    run()
