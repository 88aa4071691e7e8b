"""Edits to other programs' config files, made in the text so that every comment and all spacing stay.

`settings` finds, adds and removes one setting, in a file that `files` reads and replaces. `json_text` and `toml_text`
edit each syntax, the latter with `toml_parser`, and share `brackets`. `layers` only reads: it gathers a harness's
settings from all of its files.
"""
