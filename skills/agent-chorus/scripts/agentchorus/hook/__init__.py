"""The stop hook."""
