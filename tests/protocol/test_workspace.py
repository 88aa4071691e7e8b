"""The coding example's Workspace: every answer is a legal move, and none reaches outside its root."""

import importlib.util
import json
import os

import pytest

from agentchorus.protocol import payload_fault
from agentchorus.protocol.compiler import load_table
from agentchorus.text import clean
from support import PROJECT, snapshot

EXAMPLE = PROJECT / "examples/coding"
TABLE = load_table((EXAMPLE / "coding.protocol").read_text())
spec = importlib.util.spec_from_file_location("workspace", EXAMPLE / "workspace.py")
workspace = importlib.util.module_from_spec(spec)
spec.loader.exec_module(workspace)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def ask(root, label, path="", content="new"):
    """The answer's payload, once it has proved to be the move that the protocol wants next."""
    body = json.dumps({"path": path, "content": content}) if label == "Write" else path
    head, _, payload = workspace.answer(root, label, body).partition("\n")
    answered = head.removeprefix("LABEL: ")
    followers = [TABLE.steps[step.branches[label]] for step in TABLE.steps.values() if label in step.branches]
    assert {(step.sender, *step.branches) for step in followers} == {("Workspace", answered)}
    assert payload_fault(TABLE.messages[answered].payload, payload and clean(payload, "the answer")) is None
    return payload.strip()


def test_it_writes_lists_and_reads(root):
    assert ask(root, "Write", "src/é.py", "print(1)\n") == "wrote 9 bytes to src/é.py"
    assert (root / "src/é.py").read_text() == "print(1)\n"
    (root / "link").symlink_to("src")
    assert json.loads(ask(root, "List", ".")) == ["link", "src/"]
    assert ask(root, "Read", "link/é.py") == "read 9 bytes from link/é.py\n\nprint(1)"
    assert [ask(root, label) for label in ("Ready", "Done", "Idle")] == ["", "", ""]


def test_an_empty_file_or_folder_is_still_an_answer(root):
    assert ask(root, "List", ".") == "[]"
    ask(root, "Write", "empty", "")
    assert ask(root, "Read", "empty") == "read 0 bytes from empty"


def test_no_path_or_symlink_leads_out(root, tmp_path):
    outside = tmp_path / "root-sibling"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    links = {"folder": outside, "file": outside / "secret", "dangling": outside / "new", "cycle": "cycle"}
    for name, target in {**links, "past-cycle": "cycle/../folder"}.items():
        (root / name).symlink_to(target)
    before = snapshot(tmp_path)
    for path in (*links, "folder/secret", "folder/a/b", "past-cycle/secret", "../root-sibling/secret", str(outside)):
        for label in ("List", "Read", "Write"):
            assert "refused: the path leads out of the workspace" in ask(root, label, path), (label, path)
    assert snapshot(tmp_path) == before


def test_a_write_keeps_the_mode_and_leaves_a_hard_link_outside_alone(root, tmp_path):
    (tmp_path / "outside").write_text("old")
    (tmp_path / "outside").chmod(0o750)
    os.link(tmp_path / "outside", root / "tool")
    ask(root, "Write", "tool")
    assert ((root / "tool").read_text(), (root / "tool").stat().st_mode & 0o777) == ("new", 0o750)
    assert (tmp_path / "outside").read_text() == "old"


def test_what_cannot_be_done_is_refused_without_naming_the_root(root):
    (root / "binary").write_bytes(b"\0")
    (root / "large").write_bytes(b"x" * (workspace.MAX_BYTES + 1))
    os.mkfifo(root / "pipe")
    hopeless = {
        "List": ("missing", "binary"),
        "Read": ("missing", ".", "binary", "large", "pipe", "x" * 5000),
        "Write": (".", "pipe", "binary/child", ".git/hooks/pre-commit"),
    }
    for label, paths in hopeless.items():
        for path in paths:
            answer = ask(root, label, path)
            assert answer.lstrip('["').startswith("refused: ") and str(root) not in answer, (label, path)
    assert sorted(os.listdir(root)) == ["binary", "large", "pipe"]


def test_the_request_is_the_last_move_whatever_the_operator_said_since():
    turns = [{"label": "List", "body": "."}, {"label": "Read", "body": "a"}, {"label": None, "body": "LABEL: Write"}]
    assert workspace.latest_request(turns) == ("Read", "a")
    with pytest.raises(workspace.Refused):
        workspace.latest_request([*turns, {"label": "Plan", "body": "a"}])


def test_outside_drive_it_says_how_it_is_run(world):
    assert "--post-output" in world.execute([world.command[0], EXAMPLE / "workspace.py", world.repo], code=2).err
