"""What programs work in: `snapshot` freezes the work as a Git tree, and `copies` writes it to `scratch` folders."""
