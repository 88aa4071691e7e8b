"""Checking what turns cite."""
