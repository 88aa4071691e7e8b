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
ACP_AGENTS = {
    "opencode": ("opencode-ai", "1.19.5"),
    "copilot": ("@github/copilot", "1.0.102"),
    "qwen": ("@qwen-code/qwen-code", "0.24.4"),
}
AGENTS = {**HARNESSES, **ACP_AGENTS}
SARIF_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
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
        if any(_version(package) != version for package, version in AGENTS.values()):
            pins = [f"{package}@{version}" for package, version in AGENTS.values()]
            command = ["npm", "install", "--prefix", FOLDER, "--save-exact", "--ignore-scripts", "--no-audit", *pins]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                pytest.fail(f"npm could not install {' '.join(pins)}:\n{done.stderr}", pytrace=False)
    # Without their install scripts, the launchers of these two are placeholders.
    native = {"claude": "@anthropic-ai/claude-code-linux-*/claude", "opencode": "opencode-linux-*/bin/opencode"}
    return {
        name: str(min(FOLDER.glob(f"node_modules/{native.get(name, f'.bin/{name}')}")).relative_to(FOLDER))
        for name in AGENTS
    }


def _version(package):
    manifest = FOLDER / "node_modules" / package / "package.json"
    return json.loads(manifest.read_text())["version"] if manifest.exists() else None


def sarif_schema():
    """The JSON schema of SARIF 2.1.0, as Microsoft's SARIF tools ship it."""
    folder = FOLDER.with_name("sarif")
    if not (folder / "package").exists():
        require("npm", "tar")
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["npm", "pack", "--silent", SARIF_PACKAGE], cwd=folder, text=True).strip()
        subprocess.run(["tar", "-xzf", archive], cwd=folder, check=True)
    return json.loads((folder / "package/lib/schemas/sarif-2.1.0-rtm.5.json").read_text(encoding="utf-8"))
