"""Opt-in counts and times, kept in the store and sent nowhere.

Operations call one entry point, `recorder`. It computes events from a transcript (`measures`), passes each through the
allow-list (`events`), appends them to the discussion's JSON lines (`log`), and adds starts and closes to the store's
SQLite `index`. `admin` is the operator's side: totals, purge, outcomes, and the audit that searches for `leaks`.
"""
