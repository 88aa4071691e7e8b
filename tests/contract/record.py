"""Pin a release: `python tests/contract/record.py CHECKOUT` writes tests/contract/releases/VERSION/ by running it."""

import shutil
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from contract import stored
from contract.release import HERE, Product
from contract.scenarios import SCENARIOS, observe
from support import World


@contextmanager
def scratch(checkout):
    with tempfile.TemporaryDirectory() as folder, closing(World(folder)) as world:
        yield Product(world, checkout)


def manual_of(checkout):
    patterns = ("*.md", "docs/*.md", "skills/**/*.md")
    pages = (page for pattern in patterns for page in Path(checkout).glob(pattern) if page.name != "development.md")
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def record(checkout, manual):
    with scratch(checkout) as product:
        release = HERE / "releases" / product.world.run("--version", "--json").json["version"]
    release.mkdir(parents=True, exist_ok=True)
    for name in SCENARIOS:
        with scratch(checkout) as product:
            facts = observe(name, product)
        facts.keep_only_named(manual)
        facts.write(release / f"{name}.txt")
    with scratch(checkout) as product:
        stored.record(product, release)
    print(f"Recorded {release}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as copy:  # so that no byte-code is written into the checkout
        shutil.copytree(Path(sys.argv[1], "skills"), Path(copy, "skills"))
        record(copy, manual_of(sys.argv[1]))
