"""Scenarios for the command line, but for `team`. Each is played twice: with --json and without."""

import json
import re
import shlex

from support import CLOSE, PACKET

IDENTITY = "--lab Anthropic --model claude-opus-5 --effort high"
TELEMETRY = {"AGENT2AGENT_TELEMETRY": "1"}
CLAUDE = {"CLAUDE_CODE_SESSION_ID": "one"}
BROKEN_PROTOCOL = "protocol broken\nroles A, B\nA -> C: Hello\n"


def address_of(server):
    return re.search(r"http://127\.0\.0\.1:\d+", server.out)[0]


def stop_event(world, session="one"):
    return json.dumps({"session_id": session, "cwd": str(world.repo), "hook_event_name": "Stop"})


def start(run, number, arguments="", command="start", **options):
    env = {"AGENT2AGENT_ID_SEQUENCE": str(number), **options.pop("env", {})}
    return run(command, f"--subject 'Which lock?' --packet-file - {arguments}", stdin=PACKET, env=env, **options)


def discussion(run):
    run.world.commit()
    start(run, 100001, IDENTITY)
    one, two, talk = "--id 100001 --agent 1", "--id 100001 --agent 2", "--id 100001"
    run("join", f"{two} --show {IDENTITY}")
    run("ping", two)
    run("watch", f"{one} --timeout 0.01", case="timed out")
    run("send", f"{one} --message Mine.", case="out of turn")
    run("send", f"{two} --message Old. --expect-turn 7", case="stale")
    run("send", f"{two} --message 'See README.md:1 and gone.py:3.' --expect-turn 1 --idempotency-key k")
    run(
        "send", f"{two} --message 'See README.md:1 and gone.py:3.' --expect-turn 1 --idempotency-key k", case="replayed"
    )
    run("send", f"{two} --message Other. --idempotency-key k", case="key reused")
    run("watch", f"{one} --show")
    run("extend", f"{one} --question 'And NFS?' --done-condition 'A yes or a no.'")
    run("send", f"{two} --message No. --wait --timeout 0.01", case="waited in vain")
    run("steer", f"{talk} --message 'Be brief.' --turn-limit 20")
    run("invite", f"{talk} --agent 3 --reason 'A third view.'")
    run("status", talk)
    run("status", "--id 999999", case="not found")
    run("status", "--id 100001 --unknown", case="usage")
    run("read", talk)
    run("read", f"{talk} --max-chars 100", case="paged")
    run("list")
    run("steer", f"{talk} --next-agent 2")
    run("join", f"{two} --show")
    run("close", f"{two} --message", CLOSE)
    run("send", f"{one} --message Late.", case="closed")
    run("watch", one, case="closed")
    run("follow", talk)
    run("search", "flock")
    run("verify-citations", talk)
    run("export", f"{talk} --format json", case="json", prints_json=True)
    run("export", f"{talk} --format json --decision", case="decision as json", prints_json=True)
    run("export", f"{talk} --output ../talk.html")


def protocols(run):
    run("protocol list")
    run("protocol check", "review --strict")
    run("protocol check", "-", stdin=BROKEN_PROTOCOL, case="faults")
    run("protocol show", "debate")
    run("protocol show", "debate --role Judge", case="one role")
    run("protocol show", "debate --format mermaid", case="mermaid")
    run("start", "--print-template", case="template")
    run("close", "--print-template", case="template")
    start(run, 100001, "--protocol review")
    run("join", "--id 100001 --agent 1")
    run("send", "--id 100001 --agent 1 --label Ship", case="illegal move")
    run("send", "--id 100001 --agent 1 --label Patch --message 'A patch.'")
    run("status", "--id 100001")
    run("send", "--id 100001 --agent 2 --label Ship", case="last move")
    run("close", "--id 100001 --agent 1 --message", CLOSE)
    run("export", "--id 100001 --format json --decision", prints_json=True)


def runners(run):
    start(run, 100001, "--seat cmd:seat --seat claude --independent", "convene", env={"ANSWER_agent1": CLOSE})
    start(run, 100002, "--seat cmd:false --seat cmd:false", "convene", case="a seat fails")
    run("drive", "--id 100002 --agent 2 --max-turns 1 --harness claude")
    run("drive", "--id 100002 --agent 2 --timeout 0.01 -- true", case="timed out")
    run("drive", "--id 100002 --agent 1 -- false", case="the program fails")
    run("drive", "--id 100002 --agent 1 --post-output -- seat", env={"ANSWER_agent1": CLOSE}, case="closed")


def operating(run):
    world = run.world
    world.env.update(TELEMETRY)
    world.commit()
    run.product.add_origin()
    world.git("push", "-qu", "origin", "main")
    run("configure-store", "--path", world.folder / "store")
    run("doctor", case="not installed")
    run("install", "--dry-run --mcp", case="dry run")
    run("install", "--harness claude")
    start(run, 100001, "--agents 3 --timed-watch", env=CLAUDE)
    run("hook", stdin=stop_event(world), prints_json=True, case="nothing to do")
    run("send", "--id 100001 --agent 2 --next-agent 1 --check-clean --message Clean.", case="checked clean")
    run("hook", stdin=stop_event(world), prints_json=True)
    start(run, 100002, "--supersedes 100001", case="superseding")
    watcher = world.spawn("watch", "--id", "100002", "--agent", "1").wait_for("STATE: ")
    run("status", "--id 100002", case="a seat is armed")
    watcher.stop()
    run("steer", "--id 100002 --close", case="cancelling")
    run("status", "--id 100001", case="superseded")
    run("list", "--all")
    run("outcome", "--id 100002 --result implemented --note Shipped. --agent 2=gpt-5-codex")
    run("outcome", "--id 100002 --show", case="shown")
    run("telemetry status")
    run("telemetry aggregate")
    run("telemetry audit", "--id 100001")
    run("telemetry purge")
    run.serve("view").stop()
    run("install", "--uninstall", case="uninstall")
    run("--version")


def remote(run):
    start(run, 100001)
    url = address_of(run.serve("bridge"))
    one, two, talk = (shlex.join(["--url", url, "--id", "100001"]) + seat for seat in (" --agent 1", " --agent 2", ""))
    run("join", f"{two} --show")
    run("ping", two)
    run("send", f"{one} --message Mine.", case="out of turn")
    run("send", f"{two} --message 'Use flock.'")
    run("watch", f"{one} --show")
    run("extend", f"{one} --question 'And NFS?' --done-condition 'A yes or a no.'")
    run("status", talk)
    run("read", talk)
    run("close", f"{two} --message", CLOSE)
