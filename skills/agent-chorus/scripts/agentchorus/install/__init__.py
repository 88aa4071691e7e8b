"""Installing into harnesses, and `doctor`."""
