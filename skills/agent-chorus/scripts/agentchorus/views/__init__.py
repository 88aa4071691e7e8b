"""Result values as text, JSON, Markdown and HTML. Every front renders through here, and no view imports a front.

For agents and programs, `operations` renders one operation's result, and `listings` renders `list` and `search`.
Their leading words and JSON keys are interface.

For people, `terminal` is `follow`, `documents` is `export`, and `web` is the page. They take their words from `phrases`
and `cost`, and `screen` colours and wraps them. A peer's text never passes through as markup: it is quoted, or parsed
by `markdown` and written anew by `inert`. `stored` reads a run as it stands now, for `results` and the page. The other
modules render the results of the command that they are named for.
"""
