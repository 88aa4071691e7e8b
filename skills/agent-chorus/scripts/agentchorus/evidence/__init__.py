"""Check the files and commits that turns cite, for `verify-citations`.

`mentions` finds what may be a path or a hash in a turn, and whether the sentence claims that it exists. `citations`
looks each one up, in git or in the work trees, and calls it verified, unresolvable or unchecked.
"""
