import pytest

from agentchorus.install import Installer, doctor, skills
from agentchorus.store.places import resolve
from support.world import write


@pytest.fixture
def home(world):
    """A home with no harness in it or on PATH, and a space and a quote in its name."""
    world.home = world.home.rename(world.folder / "Jo's home")
    world.env.update(HOME=str(world.home), PATH=str(world.folder / "bin"))
    return world.home


class Quick:
    """The same operation in this process, with a skill of two files in place of the real one."""

    def __init__(self, world):
        self.world, self.source = world, world.folder / "source/agent-chorus"
        write(self.source, {"SKILL.md": "Version one.", "scripts/agent_chorus.py": ""})

    def install(self, *names, mcp=False, store=None, dry_run=False):
        here = resolve(self.world.env, str(self.world.repo), store=store)
        return list(self._installer(dry_run).install(names, here, mcp=mcp))

    def uninstall(self, *names):
        return list(self._installer().uninstall(names))

    def faults(self):
        """What `doctor` finds wrong with the harnesses, by subject."""
        return {it.subject: it for it in doctor.harness_findings(self.world.env, str(self.world.repo)) if not it.ok}

    def _installer(self, dry_run=False):
        return Installer(self.world.env, str(self.world.repo), dry_run=dry_run)


@pytest.fixture
def quick(world, home, monkeypatch):
    made, available = Quick(world), skills.available
    monkeypatch.setattr(skills, "available", lambda: available(str(made.source / "scripts/agent_chorus.py")))
    monkeypatch.setattr(skills, "compile_code", lambda *_: None)
    return made
