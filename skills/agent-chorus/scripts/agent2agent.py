#!/usr/bin/env python3
"""The former name of agent_chorus.py, for wrappers that still call it."""

import sys

from agentchorus.cli.main import run

if __name__ == "__main__":
    print("agent2agent.py is deprecated: call agent_chorus.py, which takes the same arguments.", file=sys.stderr)
    run()
