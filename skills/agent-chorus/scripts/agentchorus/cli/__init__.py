"""The command line: it translates arguments into operations and results into lines, and decides nothing."""
