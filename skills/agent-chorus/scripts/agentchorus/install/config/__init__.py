"""Edits to other programs' config files, made in the text so that every comment and all spacing stay."""
