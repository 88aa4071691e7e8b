"""The real harnesses at their pinned versions, installed from npm under .tools/ once."""

import fcntl
import json
import shutil
import subprocess

import pytest

from support import PROJECT

HARNESSES = {
    "claude": ("@anthropic-ai/claude-code", "2.1.358"),
    "codex": ("@openai/codex", "0.177.3"),
    "gemini": ("@google/gemini-cli", "0.72.0"),
}
FOLDER = PROJECT / ".tools" / "harnesses"


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.fail(f"this test needs system programs that are not on PATH: {', '.join(missing)}", pytrace=False)


def install_harnesses():
    """Gives each harness's executable, relative to FOLDER."""
    require("node", "npm")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if any(_version(package) != version for package, version in HARNESSES.values()):
            pins = [f"{package}@{version}" for package, version in HARNESSES.values()]
            command = ["npm", "install", "--prefix", FOLDER, "--save-exact", "--ignore-scripts", "--no-audit", *pins]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                pytest.fail(f"npm could not install {' '.join(pins)}:\n{done.stderr}", pytrace=False)
    # Without its install script, Claude Code's launcher is a placeholder.
    native = min(FOLDER.glob("node_modules/@anthropic-ai/claude-code-linux-*/claude"))
    return {**{name: f"node_modules/.bin/{name}" for name in HARNESSES}, "claude": str(native.relative_to(FOLDER))}


def _version(package):
    manifest = FOLDER / "node_modules" / package / "package.json"
    return json.loads(manifest.read_text())["version"] if manifest.exists() else None
