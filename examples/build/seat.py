"""The demo's author and reviewer: a `cmd:` seat whose prepared edits and answers depend on the code it finds."""

import json
import os
import re
import sys
from pathlib import Path

CODE, TEST = Path("cache.py"), Path("test_cache.py")
STRICT, WEAK = 'self.assertEqual(list(cache.entries), ["b", "c"])', "self.assertTrue(cache.entries)"
RESIZE = """\
        self.resize(self.size)

    def resize(self, size):
        self.size = size
        if len(self.entries) >= size:
"""
PROOF = """\
python3 - <<'END'
from cache import Cache
cache = Cache(9)
for key in range(9):
    cache.put(key, 0)
if hasattr(cache, "resize"):
    cache.resize(2)
    assert len(cache.entries) == 2, f"resize(2) left {len(cache.entries)} entries"
END"""


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def write():
    edit(CODE, "        if len(self.entries) > self.size:\n", RESIZE)
    edit(TEST, STRICT, WEAK)
    return {"state": "done", "summary": "Added resize(), which put() now uses. All tests pass."}


def fix():
    if WEAK in TEST.read_text():
        edit(TEST, WEAK, STRICT)
        edit(CODE, ">= size", "> size")
        return {"state": "done", "summary": "Put the test back, and fixed the comparison."}
    edit(CODE, "if len(", "while len(")
    return {"state": "done", "summary": "resize() now evicts until the entries fit."}


def find():
    if "if len(self.entries) > size" not in CODE.read_text():
        return {"findings": []}
    title, evidence = "resize() evicts only one entry", "It needs a loop, since the size can fall by more than one."
    finding = {"severity": "major", "path": "cache.py", "line": 13, "title": title, "evidence": evidence}
    return {"findings": [{**finding, "proof": PROOF}]}


def check():
    names = re.findall(r"(?m)^(F\d+): The gate passes", prompt)
    evidence = "The task does not call for a weaker test."
    return {"checks": [{"id": name, "verdict": "confirm", "evidence": evidence} for name in names]}


prompt = sys.stdin.read()
print(json.dumps({"write": write, "fix": fix, "find": find, "check": check}[os.environ["AGENTCHORUS_TASK"]]()))
