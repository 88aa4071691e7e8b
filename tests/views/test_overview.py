"""What a newcomer meets first."""

import re

import pytest

from agentchorus.cli.invocation import Console
from agentchorus.cli.main import MENU, explain
from agentchorus.errors import Refusal


def test_help_fits_one_screen_and_says_how_to_start_a_discussion(world):
    overview = world.run().out
    assert overview == world.run("--help").out
    assert overview.count("\n") <= 30 and max(map(len, overview.splitlines())) <= 80
    assert {"ask", "decide", "review", "list", "show", "view", "install", "init", "doctor"} < set(overview.split())
    assert "paste the invitation" in overview and "help all" in overview


def test_help_all_lists_every_command_under_who_uses_it(world):
    overview = world.run("help", "all").out
    groups = {part.partition(":\n")[0]: part for part in overview.split("\n\n")}
    for title, commands in MENU.groups.items():
        assert all(f"\n  {command.name} " in groups[title] for command in commands)


def test_a_mistyped_command_gets_a_suggestion(world):
    assert "Did you mean `agent-chorus status`?" in world.refused("stauts")


@pytest.mark.parametrize(("typed", "meant"), [("LS", ["list"]), ("verify", ["verify-citations"]), ("zzz", [])])
def test_so_does_another_tools_word_or_an_abbreviation_but_not_just_any_word(typed, meant):
    with pytest.raises(Refusal) as refused:
        explain(MENU, "agent-chorus", typed, Console(as_json=False))
    assert re.findall(r"Did you mean `agent-chorus (.*?)`", refused.value.remedy) == meant


def test_help_for_one_command_explains_its_options(world):
    assert "--decision" in world.run("help", "export").out
