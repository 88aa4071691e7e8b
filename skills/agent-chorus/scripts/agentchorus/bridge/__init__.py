"""Seats on other machines: a store served over HTTP, and the `Relay` that reaches one."""
