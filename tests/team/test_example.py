import re
import shlex
import sys

from agentchorus.cli.commands import Menu
from agentchorus.cli.options import Parser
from agentchorus.cli.team import MENU
from support import PROJECT


def test_the_example_takes_three_lanes_from_claim_to_retirement(world):
    said = world.execute(["sh", PROJECT / "examples/team/three-lanes.sh"], env={"PYTHON": sys.executable}).out
    story = [
        "Claimed #1",
        "issue 1 is owned by core",
        "core holds cache.txt for #1 (its reason: 'adding the lock')",
        "QUEUED: place 1 for *.txt",
        "Accepted #1 from core\nRESERVATIONS: cache.txt",
        "docs: joined",
        "the gate failed",
        "REVIEW: api claims pass",
        "lane docs holds ready work",
        "Merged docs into main",
        "GRANTED: *.txt to api",
        "Retired core",
        "1 uncommitted change (stats.txt)",
        "Retired docs",
        '#1 merged: "Lock the cache"',
    ]
    assert re.search(".*".join(map(re.escape, story)), said, re.DOTALL), said


def parser_for(words):
    target = MENU
    while isinstance(target, Menu):
        target = target.find(words.pop(0)).target
    module, _, suffix = target.partition(":")
    parser = Parser("team", "")
    getattr(__import__(f"agentchorus.cli.{module}", fromlist=["*"]), f"declare_{suffix}".rstrip("_"))(parser)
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
    manual = "".join((PROJECT / "docs" / page).read_text() for page in ("teams.md", "merging.md"))
    for words in commands(MENU):
        assert " ".join(words) in manual
        if words == ("doctor",):  # which has its own page
            continue
        for option in set(re.findall(r"--[a-z-]+", parser_for(list(words)).format_help())):
            assert option.removesuffix("-file") in manual or option in ("--help", "--stale-after"), (words, option)
