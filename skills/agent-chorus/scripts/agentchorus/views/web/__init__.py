"""Pages for a browser, live from `view` or as a file from `export`. They load nothing from anywhere.

`pages` builds a `Page` of named regions, with the `timeline` as one of them. `frame` wraps it in a document with
page.css and, if it is live, live.js, which asks the server for the page again and redraws what changed.
"""
