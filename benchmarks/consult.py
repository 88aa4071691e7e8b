"""`ask` and `review` against the calls that they make, a large plan, and the copies against `git worktree add`.

The seats are stand-ins that take two seconds a call. With `acpx` on PATH, its `compare` is timed with the same
stand-ins, which then speak ACP. It gets a scratch home, no network, and a PATH with no agent on it.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import SCRIPT, Bench, Report, interleave, new_network, scratch

SEATS, ROUNDS = 3, 7
QUESTION = "Is flock safe on NFS?"
STAND_IN = """\
import json, os, sys, time
def answer(prompt):
    with open(sys.argv[1], "a") as log:
        log.write(json.dumps(prompt) + "\\n")
    time.sleep(2)
    title = os.environ.get("AGENT2AGENT_MEMBER", "T")
    finding = {"severity": "major", "path": "change.py", "line": 1, "title": title, "evidence": "E"}
    return json.dumps({"findings": [finding]} if os.environ.get("AGENTCHORUS_TASK") == "find" else {"checks": []})
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
if sys.argv[2:] != ["acp"]:
    sys.exit(print(answer(sys.stdin.read())))
for request in map(json.loads, sys.stdin):
    if request.get("method") == "session/prompt":
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": answer("")}}
        send(method="session/update", params={"sessionId": "s", "update": update})
    if "id" in request:
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"})
"""
# Its one argument is a folder: it logs each call there, fails while `failing-SEAT` is there, and prints `findings`.
PART_STAND_IN = """\
#!/bin/sh
cat >/dev/null
echo >>"$1/calls"
sleep 2
test ! -e "$1/failing-$AGENT2AGENT_MEMBER" || exit 1
if [ "$AGENTCHORUS_TASK" = check ]; then echo '{"checks": []}'; else cat "$1/findings"; fi
"""
MAKE_COPIES = """\
import os, sys, time
sys.path.insert(0, sys.argv[1])
from agentchorus.workspace.copies import open_copies
from agentchorus.workspace.snapshot import open_snapshot
began = time.perf_counter()
with open_snapshot(os.getcwd(), os.environ) as snapshot:
    snapshot.take_work_tree()
    with open_copies(snapshot, "", {"XDG_CACHE_HOME": sys.argv[2]}) as copies:
        copies.make(sys.argv[3:])
        print(time.perf_counter() - began)
"""


def git(bench: Bench, *args: object) -> str:
    command = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0", *args]
    return subprocess.check_output(list(map(str, command)), cwd=bench.repo, env=bench.env, text=True)


def commands(bench: Bench, report: Report) -> None:
    log, program = bench.folder / "prompts", bench.folder / "stand_in.py"
    program.write_text(STAND_IN)
    git(bench, "commit", "-qm", "Start", "--allow-empty")
    (bench.repo / "change.py").write_text("".join(f"value_{line} = {line}\n" for line in range(500)))
    seat = [bench.python, str(program), str(log)]
    seats = ["--seat", f"cmd:{' '.join(seat)}"] * SEATS
    ask, review = [*bench.command, "ask", QUESTION, *seats], [*bench.command, "review", *seats]
    prompts: dict[str, list[str]] = {}

    def timed(name: str, command: list[str], status: int = 0) -> float:
        log.write_text("")
        began = time.perf_counter()
        done = subprocess.run(command, cwd=bench.repo, env=bench.env, input=b"", capture_output=True)
        seconds = time.perf_counter() - began
        if done.returncode != status:
            sys.exit(f"{name} exited with {done.returncode}:\n{done.stderr.decode()}")
        prompts[name] = [json.loads(line) for line in log.read_text().splitlines()]
        return seconds

    trials = {
        "call": lambda: timed("call", seat),
        "ask": lambda: timed("ask", ask),
        "review": lambda: timed("review", [*review, "--fresh"], status=1),
    }
    if compare := acpx_compare(bench, seat):
        trials["acpx"] = lambda: timed("acpx", compare)
    samples = interleave(trials, ROUNDS)
    report.timing("`ask` of three seats, against one call", samples["ask"], samples["call"], 1.10)
    if compare:
        assert len(prompts["acpx"]) == SEATS
        report.timing("`acpx compare` of the same three, against one call", samples["acpx"], samples["call"])
    two_calls = [2 * seconds for seconds in samples["call"]]
    report.timing("`review` of a 500-line change, against two calls", samples["review"], two_calls, 1.15)

    timed("unchanged", review, status=1)
    timed("unchecked", [*review, "--fresh", "--fail-on", "blocker"])
    for name, what, bound in (
        ("ask", "`ask`", SEATS),
        ("unchecked", "`review` with nothing to check", SEATS),
        ("review", "`review` with a finding to check", 2 * SEATS),
        ("unchanged", "an unchanged `review`", 0),
    ):
        report.amount(f"Calls of {what}", len(prompts[name]), "calls", bound)
    git(bench, "add", "--intent-to-add", ".")
    diff = git(bench, "diff", "--full-index").rstrip("\n")
    own_words = (
        prompt.replace(diff, "").replace(QUESTION, "") for name in ("ask", "review") for prompt in prompts[name]
    )
    report.amount("Our own words in the longest prompt", max(map(len, own_words)), "characters", 2000)


def parts(bench: Bench, report: Report) -> None:
    program, calls, findings = (bench.folder / name for name in ("stand-in", "calls", "findings"))
    program.write_text(PART_STAND_IN)
    program.chmod(0o755)
    findings.write_text('{"findings": []}')
    git(bench, "commit", "-qm", "Start", "--allow-empty")
    for part in range(8):
        (bench.repo / f"part_{part}.py").write_text("".join(f"value_{line:06} = {line:06}\n" for line in range(1600)))
    review = ["review", "--json", *["--seat", f"cmd:{program} {bench.folder}"] * 2]
    assert json.loads(bench.run(*review, "--dry-run"))["parts"] == 8

    def calls_of(*flags: str) -> int:
        calls.write_text("")
        subprocess.run([*bench.command, *review, *flags], cwd=bench.repo, env=bench.env, capture_output=True)
        return len(calls.read_text())

    trials = {
        "call": lambda: bench.timed(["sh", "-c", f"{program} {bench.folder} </dev/null"]),
        "review": lambda: bench.timed(["sh", "-c", '"$@" 2>/dev/null', "sh", *bench.command, *review, "--fresh"]),
    }
    samples = interleave(trials, 5)
    two_calls = [2 * seconds for seconds in samples["call"]]
    report.timing("`review` of eight parts by two seats, against two calls", samples["review"], two_calls, 1.15)

    (failing := bench.folder / "failing-agent3").touch()
    calls_of("--fresh")
    failing.unlink()
    report.amount("Calls of a retry, after one of those seats failed", calls_of(), "calls", 8)

    for path in bench.repo.glob("part_*.py"):
        path.unlink()
    (bench.repo / "change.py").write_text("broken\n")
    finding = {"severity": "major", "path": "change.py", "title": "T", "proof": "! grep broken change.py"}
    findings.write_text(json.dumps({"findings": [finding]}))
    if calls_of("--run", "--fresh"):  # otherwise there is no sandbox
        findings.write_text('{"findings": []}')
        (bench.repo / "change.py").write_text("mended\n")
        report.amount("Calls of a `review` by two seats after a proved fix", calls_of("--run"), "calls", 2)
        assert json.loads(bench.run(*review, "--run"))["findings"][0]["status"] == "fixed"


def many_files(bench: Bench, report: Report) -> None:
    git(bench, "commit", "-qm", "Start", "--allow-empty")
    git(bench, "checkout", "-qb", "work")
    for number in range(5000):
        path = bench.repo / f"package_{number // 100}/module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    git(bench, "add", ".")
    git(bench, "commit", "-qm", "Add many files")
    review = [*bench.command, "review", "--seat", "cmd:true", "--dry-run"]
    for what, flags, status in (("refused", [], 2), ("planned", ["--max-parts", "1000"], 0)):
        began, quiet = time.perf_counter(), subprocess.DEVNULL
        child = subprocess.Popen([*review, *flags], cwd=bench.repo, env=bench.env, stdout=quiet, stderr=quiet)
        _, ended, usage = os.wait4(child.pid, 0)
        assert os.WEXITSTATUS(ended) == status
        report.amount(f"5,000 changed files, {what}", time.perf_counter() - began, "s", 2)
        report.amount(f"5,000 changed files, {what}: memory", usage.ru_maxrss / 1024, "MB", 100)


def acpx_compare(bench: Bench, seat: list[str]) -> list[str]:
    acpx, node, isolation = shutil.which("acpx"), shutil.which("node"), new_network()
    if not (acpx and node and isolation):
        return []
    names = [f"stand-in-{number}" for number in range(SEATS)]
    config = Path(bench.env["HOME"], ".acpx/config.json")
    config.parent.mkdir()
    config.write_text(json.dumps({"agents": {name: {"argv": [*seat, "acp"]} for name in names}}))
    return [*isolation, "env", "PATH=/nonexistent", node, acpx, "--deny-all", "compare", *names, QUESTION]


def copies(bench: Bench, report: Report) -> None:
    for number in range(20_000):
        path = bench.repo / f"package_{number // 100}/module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"value = {number}\n" * 50)
    git(bench, "add", ".")
    git(bench, "commit", "-qm", "Start")
    git(bench, "gc", "-q")
    (bench.repo / "uncommitted.py").write_text("value = 0\n")
    seats = [f"agent{number}" for number in range(2, 2 + SEATS)]

    def ours() -> float:
        command = [bench.python, "-c", MAKE_COPIES, str(SCRIPT.parent), str(bench.store), *seats]
        return float(subprocess.check_output(command, cwd=bench.repo, env=bench.env))

    def worktrees() -> float:
        seconds = sum(bench.timed(["git", "worktree", "add", "-q", "--detach", bench.folder / seat]) for seat in seats)
        for seat in seats:
            git(bench, "worktree", "remove", "--force", bench.folder / seat)
        return seconds

    samples = interleave({"ours": ours, "git": worktrees}, 3)
    report.timing(
        "Three copies of 20,000 files, against three `git worktree add`", samples["ours"], samples["git"], 1.5
    )


def main() -> int:
    report = Report("One-line commands")
    for part in (commands, parts, many_files, copies):
        with scratch() as bench:
            part(bench, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
