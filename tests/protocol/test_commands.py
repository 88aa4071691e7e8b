"""`protocol check`, `show` and `list`, as real processes."""

import re

import pytest

from agentchorus.protocol.compiler import BUILTIN, check
from agentchorus.protocol.projection import as_mermaid
from support import PROJECT

GUIDE = (PROJECT / "docs/protocols.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```\n(protocol .*?)```", GUIDE, re.DOTALL)[1]


def test_the_guide_shows_what_the_commands_print(world):
    (world.repo / "judged.protocol").write_text(EXAMPLE)
    assert world.run("protocol", "check", "judged.protocol").out == "OK: judged passes the checks\n"
    assert world.run("protocol", "check", "judged.protocol", "--strict", code=1).out in GUIDE
    assert (
        "3. Judge -> Reviewer: Verdict, then end"
        in world.run("protocol", "show", "judged.protocol", "--role", "Reviewer").out
    )
    assert "\n".join(as_mermaid(check(EXAMPLE).accepted().table())) in GUIDE


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_lines_are_the_files_own_however_it_was_saved(world, encoding, newline):
    text = "\n\n# é\nprotocol p\nroles A, B\nmessage M: text\nA -> B: N\n".replace("\n", newline)
    report = world.run("protocol", "check", "-", "--json", stdin=text.encode(encoding), code=1).json
    assert report["ok"] is False
    assert [(each["line"], each["kind"]) for each in report["problems"]] == [(7, "undeclared")]
    assert [(each["line"], each["kind"]) for each in report["warnings"]] == [(6, "unused-message")]


@pytest.mark.parametrize(("size", "kind"), [(0, "syntax"), (2 << 20, "limit"), (5 << 20, "limit")])
def test_an_empty_or_oversized_file_is_a_problem_and_not_a_refusal(world, size, kind):
    (world.repo / "p").write_text("#" * size)
    assert [each["kind"] for each in world.run("protocol", "check", "p", "--json", code=1).json["problems"]] == [kind]


def test_what_cannot_be_read_or_shown_is_refused(world):
    assert "review, debate or ratify" in world.refused("protocol", "check", "reveiw")
    assert "NUL" in world.refused("protocol", "check", "-", stdin="protocol p".encode("utf-16-le"))
    assert "line 1: syntax" in world.refused("protocol", "show", "-", stdin="protocol")
    assert "Use Author or Reviewer." in world.refused("protocol", "show", "review", "--role", "Judge")
    assert "Judge cannot tell Fix from Ship" in world.refused("protocol", "show", "-", "--role", "Judge", stdin=EXAMPLE)


def test_the_built_in_protocols_are_listed_and_shown(world):
    listed = world.run("protocol", "list", "--json").json["protocols"]
    assert [(each["name"], len(each["roles"])) for each in listed] == [("review", 2), ("debate", 3), ("ratify", 3)]
    assert world.run("protocol", "show", "ratify").out == BUILTIN["ratify"]
    diagram = world.run("protocol", "show", "review", "--format", "mermaid", "--json").json["text"]
    assert diagram.endswith("  [*] --> s1\n  s1 --> s2: Patch\n  s2 --> s1: Fix\n  s2 --> [*]: Ship\n")


def test_loading_a_table_imports_neither_projection_nor_anything_slow(world):
    program = (
        "import sys; from agentchorus.protocol import compiler;"
        "compiler.load_table(compiler.BUILTIN['ratify']); print(*sys.modules)"
    )
    loaded = world.execute([world.command[0], "-S", "-c", program], cwd=PROJECT / "skills/agent-chorus/scripts").out
    assert "agentchorus.protocol.syntax" in loaded.split()
    assert not {"agentchorus.protocol.projection", "typing"} & {*loaded.split()}
