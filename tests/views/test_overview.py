"""What a newcomer meets first."""

import pytest

from agentchorus.cli.commands import MENU


def test_the_bare_command_and_help_list_every_command_under_who_uses_it(world):
    overview = world.run().out
    assert overview == world.run("--help").out == world.run("help").out
    assert "paste the invitation" in overview
    groups = {part.partition(":\n")[0]: part for part in overview.split("\n\n")}
    for title, commands in MENU.groups.items():
        assert all(f"\n  {command.name} " in groups[title] for command in commands)


@pytest.mark.parametrize(("typed", "meant"), [("stauts", "status"), ("LS", "list"), ("verify", "verify-citations")])
def test_a_mistyped_command_gets_a_suggestion(world, typed, meant):
    assert f"Did you mean `agent-chorus {meant}`?" in world.refused(typed)


def test_a_word_like_no_command_gets_none(world):
    refusal = world.refused("zzz")
    assert "Did you mean" not in refusal and "--help" in refusal


def test_help_for_one_command_explains_its_options(world):
    assert "--decision" in world.run("help", "export").out
