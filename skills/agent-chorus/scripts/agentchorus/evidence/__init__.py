"""Check the files and commits that turns cite, for `verify-citations`.

`mentions` finds what may be a path or a hash in a turn. It asks `pathnames` about the word's shape, and `wording`
whether the sentence claims that the thing exists. `citations` then looks each one up, in git or through `checkouts`,
and calls it verified, unresolvable or unchecked.
"""
