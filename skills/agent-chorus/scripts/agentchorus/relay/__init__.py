"""The operations on a discussion: plain arguments in, result values out."""
