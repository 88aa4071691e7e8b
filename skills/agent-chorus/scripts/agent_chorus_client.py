#!/usr/bin/env python3
"""A bridge's routes as commands, for scripts. An agent uses agent_chorus.py with --url."""

import sys

from agentchorus.cli.client import run

if __name__ == "__main__":
    sys.exit(run())
