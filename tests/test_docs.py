"""The commands in the README and the skill run as they are written, and the manual's links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from support import CLOSE, PACKET, PROJECT, SKILL, Discussion

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md"), *PROJECT.glob("skills/**/*.md")])
SKILL_TEXT = (SKILL / "SKILL.md").read_text(encoding="utf-8")


def section(text, heading):
    return text.partition(f"\n## {heading}\n")[2]


def first_block(text):
    return re.search(r"```sh\n(.*?)```", text, re.DOTALL)[1]


def inline(text, command):
    return re.search(rf"`(HELPER {command} [^`]*)`", text)[1]


@pytest.fixture
def shell(world):
    """The words that run a script in which `agent-chorus` and `HELPER` are the real command."""
    (folder := world.folder / "bin").mkdir()
    for name in ("agent-chorus", "HELPER"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(world.command)} "$@"\n')
        (folder / name).chmod(0o755)
    world.env.update(PATH=f"{folder}:{world.env['PATH']}", AGENT2AGENT_ID_SEQUENCE="123456")
    return ["/bin/sh", "-ec"]


def test_the_discussion_by_hand(world, shell):
    (world.repo / "packet.md").write_text(PACKET)
    (world.repo / "decision.md").write_text(CLOSE)
    page = (PROJECT / "docs/discussions.md").read_text(encoding="utf-8")
    ran = world.execute([*shell, first_block(section(page, "Two seats by hand"))])
    assert ran.values("DECISION") == ["take-turn", "take-turn"] and "Signed by all seats" in ran.out


def test_the_skills_commands_make_a_whole_discussion(world, shell):
    started = world.execute([*shell, first_block(section(SKILL_TEXT, "Start"))])
    talk = Discussion(world, "123456", Path(started.value("Relay file")))
    join = first_block(section(SKILL_TEXT, "Join"))
    assert started.out.splitlines()[-1] in join
    for command in (join, inline(SKILL_TEXT, "join"), inline(SKILL_TEXT, "watch")):
        assert world.execute([*shell, command]).value("DECISION") == "take-turn"
    world.execute([*shell, inline(SKILL_TEXT, "ping")])
    sender = world.spawn(first_block(section(SKILL_TEXT, "Take a turn")), command=shell).wait_for("STATE: ")
    talk.send(1)
    assert sender.finish().value("DECISION") == "take-turn"
    world.execute([*shell, inline(SKILL_TEXT, "extend")])
    proposer = world.spawn(first_block(section(SKILL_TEXT, "Finish")), command=shell).wait_for("STATE: ")
    world.execute([*shell, inline(SKILL_TEXT, "sign")])
    ended = proposer.finish()
    assert ended.values("SIGNATURES")[-1].endswith("signed by all seats") and not ended.values("CLOSE-WARNING")
    assert "#123456" in world.execute([*shell, inline(SKILL_TEXT, "search")]).out
    assert "Turn 5 — agent1" in world.execute([*shell, inline(SKILL_TEXT, "read")]).out


def test_the_commands_for_recovery(world, shell):
    talk = world.start()
    commands = re.findall(r"`(HELPER [^`]*)`", (SKILL / "references/recovery.md").read_text(encoding="utf-8"))
    world.execute([*shell, "\n".join(commands)])
    assert [turn["kind"] for turn in talk.turns()] == ["packet", "invite", "steer", "steer", "steer", "steer"]


def test_the_demo_reaches_a_signed_decision_and_says_that_its_seats_are_scripts(world):
    shown = world.execute([sys.executable, PROJECT / "examples/demo/run.py"]).out
    assert "scripts" in shown and "STATUS: Closed" in shown and "### Decision" in shown
    assert "signed by all seats" in shown
    assert len(re.findall(r"turn \d: \d+ ms", shown)) == 5


def test_the_demo_review_blocks_and_says_that_its_seats_are_scripts(world):
    shown = world.execute([sys.executable, PROJECT / "examples/review/run.py"]).out
    assert "are scripts" in shown and "2 confirmed, 1 refuted" in shown and "not located" not in shown
    assert ("F1 blocker reproduced" in shown and "left 0 of 40" in shown) != ("nothing was run" in shown)


def test_the_demo_build_catches_a_weakened_test_and_a_fault_and_says_that_its_seats_are_scripts(world):
    shown = world.execute([sys.executable, PROJECT / "examples/build/run.py"])
    assert "are scripts" in shown.out and shown.value("STATE") == "done"
    assert len(shown.values("ROUND")) == 3 and len(shown.values("FIXED")) == 2


@pytest.mark.parametrize("skill", ["agent-chorus", "coordinate", "second-opinion"])
def test_a_skill_fits_in_8_kb(skill):
    assert (PROJECT / "skills" / skill / "SKILL.md").stat().st_size <= 8000


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    ]
    assert len(links) > 30
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not (target := page.parent / (path or page.name)).exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken
