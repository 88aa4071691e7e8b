"""Everything that a release offered is still offered. See facts.py for the golden files' format."""

import json

import pytest

from contract.facts import Facts
from contract.release import RELEASES, Product
from contract.scenarios import SCENARIOS, observe

WITH_GOLDENS = [release for release in RELEASES if (release / "arguments.txt").exists()]


@pytest.mark.parametrize("name", SCENARIOS)
def test_nothing_released_is_removed_or_renamed(world, name):
    goldens = [path for release in RELEASES for path in release.glob(f"{name}.txt")]
    assert goldens
    now = observe(name, Product(world))
    breaks = [f"{path.parent.name}: {found}" for path in goldens for found in now.breaks(Facts.read(path))]
    assert not breaks, "\n".join(breaks)


def subjects(release, pattern):
    """Each command or tool that has a run in these golden files, by the name before any `: case`."""
    return {subject.partition(":")[0] for path in release.glob(pattern) for subject in Facts.read(path).subjects}


@pytest.mark.parametrize("release", WITH_GOLDENS, ids=lambda release: release.name)
def test_the_scenarios_leave_out_no_released_command_or_tool(release):
    # The client's own options make the subject `client`, and `mcp` has scenarios of its own.
    commands = subjects(release, "arguments.txt") - {"client", "mcp"}
    for form in ("text", "json"):
        assert not commands - subjects(release, f"*-{form}.txt") - subjects(release, "client.txt")
    assert not subjects(release, "tools.txt") - subjects(release, "tool-calls*.txt")


@pytest.mark.parametrize("release", WITH_GOLDENS, ids=lambda release: release.name)
def test_the_stored_retries_leave_out_no_command_that_takes_a_key(release):
    declared = Facts.read(release / "arguments.txt").subjects
    keyed = {command for command, aspects in declared.items() if "--idempotency-key" in aspects["values"]}
    stored = [json.loads(line) for line in (release / "stored-answers.jsonl").read_text(encoding="utf-8").splitlines()]
    retried = {line["command"].partition(" --json")[0] for line in stored if line["exit"] == 0}
    assert keyed - retried == {"client send", "client close"}


def test_additions_pass_but_a_loss_or_a_new_demand_does_not(tmp_path):
    def facts(reply, required=()):
        made = Facts()
        made.add_json("send", reply)
        made.add("send", "required", *required)
        return made

    facts({"turns": [{"turn": 1}]}, ["--id"]).write(tmp_path / "golden.txt")
    released = Facts.read(tmp_path / "golden.txt")
    assert not facts({"turns": [{"turn": 2, "cost": 0.5}], "more": True}).breaks(released)
    assert facts({"turns": [{"number": 1}]}).breaks(released)
    assert facts({"turns": [{"turn": "1"}]}).breaks(released)
    assert facts({"turns": [{"turn": 1}]}, ["--id", "--model"]).breaks(released) == ["[send] now requires --model"]
    assert Facts().breaks(released) == ["[send] is gone"]
