"""Whatever `close` accepts, the decision record holds every word of it, in each format."""

import itertools
import json
import random
import re

from agentchorus.discussion.fields import Draft
from agentchorus.discussion.forms import CLOSE
from agentchorus.errors import Refusal
from agentchorus.relay import context_for
from agentchorus.relay.local import LocalRelay
from agentchorus.relay.report import Summary, account_of
from agentchorus.store import places
from agentchorus.views import documents
from agentchorus.views.web import Frame
from agentchorus.views.web.discussion import Stored, decision_page
from support.inert import Reading

# Each W becomes a word that occurs nowhere else.
HEADINGS = [
    *("## T", "### T", "# T", "#### 2. T", "T:", "**T**", "T\n---", "**T:** W", "### T: W", "### T — W W"),
    *("### T (W)", "## **T (W W)**", "### T (W): W", "### T: W (W) ##", "1. **T**: W"),
]
LINES = [
    *("W", "W W.", "# W", "## W", "### W", "#### W #", "W\n===", "**W:** W", "### Decision: W", "## Decision", "---"),
    *("- W", "+ W", "  - W", "3. W", "1) W", "\tW", "    W", "- [x] W", "> W", "> > # W", "<!-- W -->", "<W a=W>"),
    *(
        "```W\nW\n```",
        "~~~ W `W`\n## W\n~~~",
        "- ```W W\n  W\n  ```",
        "1. W\n   ```\nW\n   ```",
        "> ```W\n> W",
        "- ```",
    ),
    *("|W|W|\n|-|-|\n|W|W|W|\n|W", "W | W\n:-|-:", '[W](https://a/W "W")', "[W](a/W.py)", "![W](W.png)", "[W](W)"),
    *("[](W.py)", "[W]: https://a/W 'W'", "[^W]: W", "W[W](W)", "<https://a/W>", "https://a/W。W", "&W;", "C:\\W\\.W"),
]
MARKS = ["*", "**", "_", "~~", "`", "``", "[", "]", "](", ")", "!", "\\", "|", "<br>", " ", "W", "W", "\u2028", "\xa0"]


def random_close(chance):
    def lines(least):
        for _ in range(chance.randint(least, 4)):
            is_noise = chance.random() < 0.2
            yield "".join(chance.choices(MARKS, k=8)) if is_noise else chance.choice(LINES)

    parts = [*lines(0)]
    for title in CLOSE.titles():
        parts += [re.sub(r"\bT\b", title, chance.choice(HEADINGS)), *lines(1)]
    numbers = itertools.count()
    text = "".join(part + chance.choice(["\n", "\n\n"]) for part in parts)
    return re.sub("W", lambda _: f"w{next(numbers)}q", text)


def records(account):
    page = Reading(Frame(live=False).document(decision_page(Stored(account, Summary("discussion", "closed", {})))))
    addresses = " ".join(attributes.get("href", "") for _tag, attributes in page.elements)
    return {
        "markdown": documents.decision_markdown(account),
        "html": page.text + addresses,
        "json": json.dumps(documents.decision_data(account)["consensus"]),  # `closing_turn` would pass trivially
    }


def test_every_word_of_an_accepted_close_is_in_the_record(world, talk):
    relay = LocalRelay.find(context_for(places.resolve(world.env, str(world.repo)), {}), talk.id)
    chance, opened, accepted = random.Random(13), talk.path.read_bytes(), 0
    for _ in range(200):
        talk.path.write_bytes(opened)
        text = random_close(chance)
        try:
            relay.post(Draft("close", "agent2", text))
        except Refusal:
            continue
        accepted += 1
        for form, record in records(account_of(relay.context, relay.location)).items():
            assert not [word for word in re.findall(r"w\d+q", text) if word not in record], f"{form}:\n{text}"
    assert accepted > 100
