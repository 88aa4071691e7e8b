"""Opt-in counts and times, kept in the store and sent nowhere.

Operations call the `recorder`. It computes events from a transcript, passes each through the allow-list of `events`
into the discussion's JSON lines, and adds starts and closes to the store's SQLite `index`. `admin` is the operator's
side: totals, purge, outcomes, and the audit that searches for leaks.
"""
