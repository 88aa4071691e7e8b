"""Pages for a browser, live from `view` or as a file from `export`. They load nothing from anywhere."""
