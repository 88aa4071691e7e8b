"""Edits to other programs' config files, made in the text so that every comment and all spacing stay.

`settings` finds, adds and removes one setting. `syntax` parses JSON and TOML, and makes the edit in the text.
"""
