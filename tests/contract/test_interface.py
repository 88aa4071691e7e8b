"""Everything that a release offered is still offered. See facts.py for the golden files' format."""

import pytest

from contract.facts import Facts
from contract.release import RELEASES, Product
from contract.scenarios import SCENARIOS, observe


@pytest.mark.parametrize("name", SCENARIOS)
def test_nothing_released_is_removed_or_renamed(world, name):
    goldens = [path for release in RELEASES for path in release.glob(f"{name}.txt")]
    assert goldens
    now = observe(name, Product(world))
    breaks = [f"{path.parent.name}: {found}" for path in goldens for found in now.breaks(Facts.read(path))]
    assert not breaks, "\n".join(breaks)
