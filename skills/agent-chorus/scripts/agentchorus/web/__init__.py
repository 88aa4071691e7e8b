"""The read-only server behind `view`."""
