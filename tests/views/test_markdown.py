import random
import re

import pytest

from agentchorus.views.inert import plain, quoted, to_html
from support.inert import HOSTILE, Reading, check_prose

LONG = "This line is long enough to have been ended by the right margin of an editor"
PIECES = [
    *("<x>", "<x y='", '"', "`<x>`", "<!--", "&lt;", "&#10;", "&#96;", "&", "<br>", "\\", "\x1b", "\u2028", "\u202e"),
    *("`", "``", "```", "~~~", "*", "**", "***", "_", "__", "~~", "\n", "\n", "\n\n", " ", "  ", "    ", "\t", "a"),
    *("> ", "- ", "1. ", "-", "# ", "===", "---", "|", "\\|", "\n|a|b|\n|-|:-:|\n", "[", "[", "]", "(", ")", "!", "!["),
    *("](http://a)", '](http://a"onclick="b)', "](javascript:a)", "](JaVa\tScript:a)", "](data:a)", "](//a)", "]: "),
    *("](<http://a b>)", "<javascript:a>", "<http://a>", "http://a/", "www.a.b", "mailto:a"),
]


def hostile_texts(seed, number):
    chance = random.Random(seed)
    return ("".join(chance.choices(PIECES, k=chance.randint(1, 20))) for _ in range(number))


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("*a* _b_ **c** ~~d~~", "<em>a</em> <em>b</em> <strong>c</strong> <del>d</del>"),
        ("***a*** **b *c***", "<em><strong>a</strong></em> <strong>b <em>c</em></strong>"),
        ("*a**b**c*", "<em>a<strong>b</strong>c</em>"),
        ("**Risk:**none, **`a_b`**", "<strong>Risk:</strong>none, <strong><code>a_b</code></strong>"),
        ("`` a`*b* `` and `c", "<code>a`*b*</code> and `c"),
        (r"\*a\* &lt;b&gt; &nope;", "*a* &lt;b&gt; &amp;nope;"),
        ("short\nlines", "short<br>lines"),
        (f"{LONG}\nand goes on", f"{LONG} and goes on"),
        (f"{LONG}\n**Next:** a", f"{LONG}<br><strong>Next:</strong> a"),
        ("[a](https://b/c_(d))", "<a https://b/c_(d)>a</a>"),
        ("(see https://a/b_c_d).", "(see <a https://a/b_c_d>https://a/b_c_d</a>)."),
        ("[https://a](https://b 'x')", "[<a https://a>https://a</a>](<a https://b>https://b</a> &#x27;x&#x27;)"),
        ('[https://a](https://b "x")', "<a https://b>https://a</a> &quot;x&quot;"),
        (
            "见https://a/文档，然后（https://b）。",
            "见<a https://a/文档>https://a/文档</a>，然后（<a https://b>https://b</a>）。",
        ),
        ("[the cache](src/cache.py#L5)", "the cache (<code>src/cache.py#L5</code>)"),
        ("![plot](https://a/b.png)", "<a https://a/b.png>image: plot</a>"),
    ],
)
def test_text_is_marked_up_as_a_model_meant_it(markdown, html):
    assert re.sub(r'href="([^"]*)"[^>]*', r"\1", to_html(markdown)) == f"<p>{html}</p>"


@pytest.mark.parametrize(
    "text",
    [
        "snake_case_name, _private and _other_name",
        "__init__.py and __main__",
        "src/**/*.py and tests/*.py, *.md or *.txt",
        "f(*args, **kwargs) and g(*a), h(**b)",
        "2*3*4 and 2 * 3 * 4",
        "~/a and ~/b, list[int](x y), a | b",
        "#123 and 1.5 and -1",
        "handlers[name](request), m[i][j](a.b) and [f, g](x)",
        r"C:\Users\me\.cache, D:\_a\*.py, \\host\share and \d+\.\d+",
    ],
)
def test_code_that_is_not_in_backticks_is_left_alone(text):
    assert to_html(text) == f"<p>{text}</p>"


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# A #\n### C#\nD\n===", "<h4>A</h4><h5>C#</h5><h4>D</h4>"),
        ("#\xa0A\n-\xa0b", "<h4>A</h4><ul><li>b</li></ul>"),
        ("a\n---\n* * *", "a<hr><hr>"),
        (
            "So:\n1. a\n  - b\n    - c\n\n2. d",
            'So:<ol start="1"><li>a<ul><li>b<ul><li>c</li></ul></li></ul></li><li>d</li></ol>',
        ),
        ("- a\n\t- b\n- [x] c\nd", "<ul><li>a<ul><li>b</li></ul></li><li>☑ c<br>d</li></ul>"),
        (
            "3) a\n   ```sh\n   b\n\n   \t# c\n   ```\nd",
            '<ol start="3"><li>a<pre><small>sh</small><code>b\n\n\t# c</code></pre></li></ol>d',
        ),
        ("1. a\n3. b\n4. c", '<ol start="1"><li>a</li><li value="3">b</li><li>c</li></ol>'),
        ("+ fast\n- unsafe", '<ul class="signed"><li>+ fast</li><li>- unsafe</li></ul>'),
        ("in\n2026. It was", "in<br>2026. It was"),
        ("````md\n```\n*a*\n```\n````", "<pre><small>md</small><code>```\n*a*\n```</code></pre>"),
        ("    a\n\n      b\n\nc", "<pre><code>a\n\n  b</code></pre>c"),
        ("> a\n> > b\nc", "<blockquote>a<blockquote>b</blockquote></blockquote>c"),
        (
            "So:\na | b\n--|--:\n`c|d` | e\\|f<br>g | h\n| i |",
            'So:<table><thead><tr><th>a</th><th class="right">b</th></tr></thead><tbody>'
            '<tr><td><code>c|d</code></td><td class="right">e|f<br>g | h</td></tr><tr><td>i</td></tr></tbody></table>',
        ),
    ],
)
def test_blocks_nest_as_a_model_meant_them(markdown, html):
    assert re.sub("</?p>", "", to_html(markdown)) == html


def test_any_text_gives_only_our_tags_attributes_and_link_schemes():
    for text in (HOSTILE, *hostile_texts(seed=1, number=1000)):
        check_prose(to_html(text))


def test_markdown_written_anew_is_one_quote_with_no_heading_and_no_markup_outside_code():
    for text in (HOSTILE, *hostile_texts(seed=2, number=600)):
        written = quoted(text)
        assert all(line.startswith(">") for line in written.splitlines()), text
        assert not Reading(to_html(written)).count("h4", "h5", "h6"), text
        if "`" not in written:
            unescaped = re.sub(r"\\.", "", written)
            assert not re.search(r"<(?!https?://|mailto:)|!\[|\]\((?!https?://|mailto:)", unescaped), text


def test_markdown_written_anew_means_the_same():
    text = "**a** `<b>` c_d \\* [e](https://f)\n\n2. g\n   - h\n\n> i\n\n"
    text += "| j | k |\n|:-:|--|\n| `l|m` | n |\n\n````\n```\n````"
    assert to_html(quoted(text)) == f"<blockquote>{to_html(text)}</blockquote>"


def test_markdown_written_anew_keeps_numbers_and_signs_from_a_renderer_that_would_replace_them():
    assert quoted("1. a\n3. b\n4. c") == "> 1. a\n>\n> [//]: #\n>\n> 3. b\n> 4. c"
    assert quoted("+ fast\n- unsafe") == "> - \\+ fast\n> - \\- unsafe"


def test_a_one_line_value_holds_no_markup():
    assert plain("<b> ![a](b) `c` *d* e_f www.g #") == r"&lt;b> !\[a\](b) \`c\` \*d\* e_f www\.g \#"


@pytest.mark.parametrize("unit", ["> ", "- ", "1. > ", "*a ", "**a _b ", "[", "[a](", "[a](<", "http://a)", "&", "|"])
def test_endless_nesting_stays_shallow_and_loses_no_text(unit):
    html = to_html(unit * 1100 + "end" + "* b_ c**" * 100)
    check_prose(html)
    assert "end" in html and Reading(html).count("blockquote", "li") <= 8


def test_a_wide_table_with_short_rows_does_not_grow_with_their_product():
    text = "|a" * 1000 + "\n" + "|-" * 1000 + "\n|b" * 1000
    assert len(to_html(text)) < 10 * len(text) and len(quoted(text)) < 10 * len(text)
