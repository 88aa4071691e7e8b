"""What programs work in.

`snapshot` freezes the work as a Git tree. `contents` decides what a copy of a tree holds, and `copies` writes that to
`scratch` folders. `checks` runs a script in a folder, within bounds. `sandbox` confines it to that folder, and lets it
read what `lending` finds that a project's tests need. An agent's own commands run in a `twin` of its copy.
"""
