"""Result values as text, JSON, Markdown and HTML. Every front renders through here, and no view imports a front.

For agents and programs, `lines` and `data` render one operation's result, `turns` pages through turns, and `listings`
renders `list` and `search`. Their leading words and JSON keys are interface, so each key is spelt out.

For people, `terminal` is `follow`, `documents` is `export`, and `web` is the page. They take their words from
`phrases`, `endings` and `cost`. A peer's text never passes through as markup: it is quoted, or parsed and written anew
by `markdown`.

`review` and `sarif` render a review, and `screen` colours and wraps the one-line commands' results for a terminal.
`team` renders the results of the team's commands, in a file for each subject.
"""
