import re
import shlex
import sys

from agentchorus.cli.invocation import Parser
from agentchorus.cli.main import Menu, _load
from agentchorus.cli.team import MENU
from support import PROJECT


def test_the_example_goes_from_a_decision_to_merged_work_with_no_issue_typed(world):
    said = world.execute(["sh", PROJECT / "examples/team/three-lanes.sh"], env={"PYTHON": sys.executable}).out
    story = [
        "Imported 3 issues from discussion #482913",
        "Claimed #9000000001",
        ">    - Do not use a lock folder.\nDISCUSSION: #482913",
        "issue 9000000001 is owned by core",
        "core holds cache.txt for #9000000001 (its reason: 'adding the lock')",
        "QUEUED: place 1 for *.txt",
        "Accepted #9000000002 from core\nRESERVATIONS: manual.md",
        "NOT MERGED: core: the gate failed",
        "NOT MERGED: docs: require-review is on, and core failed commit",
        "lane core holds ready work",
        "ORDER: core, docs",
        "Merged core into main",
        "GRANTED: *.txt to api",
        "Merged docs into main",
        "Retired core",
        "1 uncommitted change (waits.txt)",
        "Retired docs",
        '#9000000001 merged: "Lock the cache with flock."\n#9000000002 merged',
        "#9000000003 unclaimed",
    ]
    assert "issue add" not in said
    assert re.search(".*".join(map(re.escape, story)), said, re.DOTALL), said


def parser_for(words):
    found = MENU
    while isinstance(found, Menu):
        found = _load(found.find(words.pop(0)))
    parser = Parser("team", "")
    found.declare(parser)
    return parser


def commands(menu, before=()):
    for command in menu.commands():
        words = (*before, command.name)
        yield from commands(command.target, words) if isinstance(command.target, Menu) else [words]


def test_every_command_in_the_manual_and_the_skill_parses():
    for page in ("docs/teams.md", "skills/coordinate/SKILL.md"):
        shown = re.findall(r"^(?:agent-chorus|CHORUS) team (.+)$", (PROJECT / page).read_text(), re.MULTILINE)
        assert len(shown) > 5
        for line in shown:
            words = shlex.split(line, comments=True)
            parser_for(words).parse_args(words)


def test_the_manual_names_every_command_and_option():
    manual = (PROJECT / "docs/teams.md").read_text()
    for words in commands(MENU):
        assert " ".join(words) in manual
        if words == ("doctor",):  # which has its own page
            continue
        for option in set(re.findall(r"--[a-z-]+", parser_for(list(words)).format_help())):
            assert option.removesuffix("-file") in manual or option in ("--help", "--stale-after"), (words, option)
