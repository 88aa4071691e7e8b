"""The files and locks of the store, the folder outside the repository where discussions are kept.

`places` works out the repository, the store and the repository's folder in it. `transcripts` finds a discussion there,
loads it, and is the only code that writes one: it takes the writers' lock (`locks`), replaces the file whole (`files`),
then rings the `doorbell` to wake the waiters. Readers need no lock.
"""
