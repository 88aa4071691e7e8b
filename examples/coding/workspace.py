#!/usr/bin/env python3
"""The Workspace seat of coding.protocol: it lists, reads and writes files under one folder, and nowhere else.

    agent-chorus drive --id ID --agent 3 --post-output -- python3 examples/coding/workspace.py FOLDER

The protocol has no move for "no", so a request that cannot be met gets the usual label and `refused: WHY`.
"""

from __future__ import annotations

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

HELPER = Path(__file__).resolve().parents[2] / "skills/agent-chorus/scripts/agent_chorus.py"
ANSWERS = {"List": "Listing", "Read": "Source", "Write": "Saved", "Ready": "Noted", "Done": "Noted", "Idle": "Noted"}
# A message holds 1 MiB, and a control character takes up to three times its size once it is made visible.
MAX_BYTES = 256 << 10


class Refused(Exception):
    pass


def answer(root: Path, label: str, body: str) -> str:
    """The move that answers a request: a `LABEL:` line, then the payload."""
    head = f"LABEL: {ANSWERS[label]}\n"
    try:
        if label == "List":
            return f"{head}{list_folder(root, body.strip())}\n"
        if label == "Read":
            return f"{head}{read_file(root, body.strip())}\n"
        if label == "Write":
            request = json.loads(body)
            return f"{head}{write_file(root, request['path'], request['content'])}\n"
    except (Refused, OSError, ValueError) as error:
        # An OSError's own text would give away where the root is.
        reason = f"refused: {error.strerror if isinstance(error, OSError) else error}"
        return f"{head}{json.dumps([reason]) if label == 'List' else reason}\n"
    return head


def locate(root: Path, path: str) -> Path:
    """Where `path` really is. The protocol has checked its spelling, but only the disk knows about symlinks."""
    real_root = Path(os.path.realpath(root))
    target = Path(os.path.realpath(real_root / path))
    # At a cycle of symlinks, realpath gives up and leaves the rest of the path unresolved.
    unresolved = any(map(os.path.islink, (target, *target.parents)))
    if unresolved or not target.is_relative_to(real_root):
        raise Refused("the path leads out of the workspace")
    if ".git" in (part.lower() for part in target.relative_to(real_root).parts):
        raise Refused("the path leads into .git")  # where a written hook would be run
    return target


def list_folder(root: Path, path: str) -> str:
    with os.scandir(locate(root, path)) as entries:
        names = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
    listing = json.dumps(sorted(os.fsencode(name).decode(errors="replace") for name in names))
    if len(listing) > MAX_BYTES:
        raise Refused(f"the folder has too many entries to list ({len(names)})")
    return listing


def read_file(root: Path, path: str) -> str:
    """A line about the file, then its text. So an empty file still makes a message, and none looks like a refusal."""
    target = locate(root, path)
    if not target.is_file() and target.exists():  # opening a FIFO would wait for ever
        raise Refused("that is not a regular file")
    with target.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Refused(f"the file is larger than {MAX_BYTES >> 10} KiB")
    if b"\0" in content:
        raise Refused("the file is not text")
    return f"read {len(content)} bytes from {path}\n\n{content.decode(errors='replace')}"


def write_file(root: Path, path: str, content: str) -> str:
    """Replace the file whole: a failed write loses nothing, and a hard link to it from outside is not changed."""
    target, data = locate(root, path), content.encode()
    if target.exists() and not target.is_file():
        raise Refused("that is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".workspace-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return f"wrote {len(data)} bytes to {path}"


def latest_request(turns: list[dict[str, str]]) -> tuple[str, str]:
    """The last move's label and body. An operator's remark may have come since, but it has no label."""
    moves = [turn for turn in turns if turn.get("label")]
    if not moves or moves[-1]["label"] not in ANSWERS:
        raise Refused(
            "the last move is no request to the Workspace. Drive seat 3 of a discussion under coding.protocol."
        )
    return moves[-1]["label"], moves[-1]["body"]


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or not os.path.isdir(arguments[0]) or "AGENT2AGENT_ID" not in os.environ:
        print(f"workspace: run this through drive, with one folder that exists.\n\n{__doc__}", file=sys.stderr)
        return 2
    # The helper finds the discussion through AGENT2AGENT_ROOT and AGENT2AGENT_HOME, which drive has set.
    read = [sys.executable, str(HELPER), "read", "--id", os.environ["AGENT2AGENT_ID"], "--json"]
    done = subprocess.run(read, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        return done.returncode
    try:
        label, body = latest_request(json.loads(done.stdout)["turns"])
    except Refused as refused:
        print(f"workspace: {refused}", file=sys.stderr)
        return 2
    sys.stdout.buffer.write(answer(Path(arguments[0]), label, body).encode())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
