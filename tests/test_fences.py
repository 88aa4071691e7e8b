import pytest

from agentchorus.discussion import forms
from agentchorus.evidence.mentions import mentions
from agentchorus.fences import fenced_lines, find_fences
from agentchorus.views.inert import to_html
from support import CLOSE

# In each, CODE is inside a fence and nothing after the text is.
SHAPES = {
    "plain": "```\nCODE\n```",
    "tildes, with backticks in the info": "~~~ a`b\nCODE\n```\n~~~~",
    "a longer fence around a shorter": "````md\n```\nCODE\n```\n````",
    "a line with words closes nothing": "```\n``` no\nCODE\n```",
    "a deeply indented line closes nothing": "```\n    ```\nCODE\n```",
    "opening an item": "- ```sh\n  CODE\n  ```",
    "opening a numbered item": "10. ```\n    CODE\n\n    ```",
    "opening a nested item": "- a\n  - ~~~\n    CODE\n    ~~~",
    "later in an item": "1. Run:\n\n   ```\n   CODE\n   ```",
    "indented by tabs": "- a\n\t```\n\tCODE\n\t```",
    "ended by its item": "- ```\n  CODE\n- b",
    "ended by its item, before another": "- ```\n  CODE\n- ```\n  b\n  ```",
    "code that falls out of its item": "1. Run:\n   ```sh\nCODE\n   ```",
    "a closing line outside its item": "- a\n  ```\n  CODE\n```",
    "quoted": "> ```\n> CODE\n> ```",
    "ended by its quote": "> - ```\n>   CODE",
    "quoted in an item": "- > ```\n  > CODE\n  > ```",
    "after code spans": "```a``` b\n\n```\nCODE\n```",
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_reader_agrees_on_what_is_code(shape):
    text = shape.replace("CODE", "### Decision src/in.py:1") + "\n\nSee src/out.py:2."
    assert "### Decision src/in.py:1" in next(find_fences(text.split("\n"))).code
    assert [mention.text for mention in mentions(text)] == ["src/out.py:2"]
    html = to_html(text)
    assert "src/in.py" in html.partition("<pre>")[2].partition("</pre>")[0]
    assert html.endswith("<p>See src/out.py:2.</p>")
    assert forms.parse_consensus(CLOSE.replace("Use flock.", text)).decision == text


def test_a_fence_knows_its_lines_and_keeps_the_indent_of_its_code():
    lines = ["a", "1. ``` make x", "   all:", "   \tcc", "   ```", "~~~", "b"]
    first, second = find_fences(lines)
    assert (first.start, first.end, first.info, first.is_closed) == (1, 5, "make x", True)
    assert first.code == ("all:", "\tcc")
    assert (second.start, second.end, second.code, second.is_closed) == (5, 7, ("b",), False)
    assert fenced_lines(lines) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize("line", ["``", "a ```", "-```", "``` a ` b", "~~"])
def test_what_opens_no_fence(line):
    assert not fenced_lines([line, "a"])


def test_unclosed_fences_do_not_make_each_line_be_read_again():
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    lines = Counted(line for length in range(200, 2, -1) for line in ("- " + "`" * length, "a", "b"))
    assert len(list(find_fences(lines))) == 198 and lines.reads < 3 * len(lines)
