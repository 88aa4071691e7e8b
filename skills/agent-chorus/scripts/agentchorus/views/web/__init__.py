"""Pages for a browser, live from `view` or as a file from `export`. They load nothing from anywhere.

`pages` builds a discussion's `Page` of named regions, among them the `card` on top, the `timeline` and the remedies of
`nudge`; `overview` builds the list. `frame` wraps a page in a document with page.css and, if it is live, live.js, which
asks the server for the page again and redraws what changed.
"""
