"""What programs work in.

`snapshot` freezes the work as a Git tree, `contents` decides what a copy of a tree holds, and `copies` writes that to
`scratch` folders. `checks` runs a script in a folder.
"""
