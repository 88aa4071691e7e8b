"""A discussion as pure data and pure rules: no files, no clock, no environment."""
