"""Loops over the operations that start other programs. They report through callbacks."""
