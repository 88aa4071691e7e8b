"""AgentChorus with two more harnesses, defined here alone: `quill` has every capability, and `bare` has none."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "skills/agent-chorus/scripts"))

from agentchorus.harnesses.harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Mcp
from agentchorus.harnesses.headless import Headless, Reply, Startup
from agentchorus.harnesses.marks import MARKS, Marks
from agentchorus.harnesses.registry import HARNESSES

SETTINGS = "~/.quill/settings.json"
HARNESSES["bare"] = Harness(name="bare", title="Bare", lab="Nobody", folder="~/.bare")
MARKS["quill"] = Marks("QUILL_SESSION")
HARNESSES["quill"] = Harness(
    name="quill",
    title="Quill",
    lab="Inkwell",
    folder="~/.quill",
    skills="~/.quill/skills",
    grant=Grant(ConfigKey(SETTINGS, "json", ("writable",)), advice="writable in ~/.quill/settings.json"),
    hook=Hook(ConfigKey(SETTINGS, "json", ("hooks", "Done"))),
    mcp=Mcp(ConfigKey(SETTINGS, "json", ("servers",))),
    headless=Headless(
        lambda _job: Startup(["quill", "--quiet"]), lambda _reply, event: Reply(event["said"], is_finished=True)
    ),
    lane=LaneFlags(lambda run: [*run.given, f"--open={run.folders[0]}", f"--serve={run.server.name}"]),
    profile_variable="QUILL_HOME",
)

if __name__ == "__main__":
    from agentchorus.cli.main import run

    run()
