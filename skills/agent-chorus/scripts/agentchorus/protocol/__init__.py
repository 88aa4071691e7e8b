"""Declared protocols: from text to a checked table of states. Nothing here reads, writes or tells the time."""
