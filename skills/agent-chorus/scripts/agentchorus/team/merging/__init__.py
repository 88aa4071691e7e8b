"""Bring work into the base: by a trial merge and a fast-forward, or by a pull request."""
