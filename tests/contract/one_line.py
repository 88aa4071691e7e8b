"""Scenarios for signing, `ask`, `decide`, `review` and what follows from a decision, and the stored reviews."""

import json
import re

from contract.commands import start
from support import CLOSE
from support.mcp_client import Client

SEATS = "--seat cmd:seat --seat cmd:seat"
# A stored review names commits, so the repository must be made again with the same IDs.
FIXED_DATES = {"GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z"}


def finds(*titles):
    """The environment in which agent2 reports these faults and agent3 none, and both confirm every finding."""
    findings = [
        {"severity": "major", "path": "cache.py", "line": line, "title": title, "evidence": f"See line {line}."}
        for line, title in enumerate(titles, 2)
    ]
    return {"ANSWER_agent2_find": json.dumps({"findings": findings}), "ANSWER_agent3_find": '{"findings": []}'}


def numbered(number, **more):
    return {"AGENT2AGENT_ID_SEQUENCE": str(number), **more}


def make_shop(world):
    """A repository whose branch `work` has one commit and one uncommitted edit."""
    shop = world.folder / "shop"
    world.git("init", "-qb", "main", shop)
    world.env.update(FIXED_DATES)
    world.commit({"cache.py": "def get():\n    return 1\n", "notes.txt": "Old notes.\n"}, cwd=shop)
    world.git("checkout", "-qb", "work", cwd=shop)
    world.commit({"cache.py": "def get():\n    lock()\n    return 2\n"}, cwd=shop)
    for name in FIXED_DATES:
        del world.env[name]
    (shop / "notes.txt").write_text("New notes.\n")
    return shop


def signing(run):
    run.world.commit()
    start(run, 100001, "--agents 3")
    run("propose", "--print-template", case="template")
    run("propose", "--id 100001 --agent 2 --idempotency-key p --message", CLOSE)
    run("status", "--id 100001", case="proposed")
    run("sign", "--id 100001 --agent 3 --dissent --message 'Not on NFS.'", case="dissent")
    run("sign", "--id 100001 --agent 1")
    run("list", case="decided")
    run("export", "--id 100001 --format json --decision", case="signed", prints_json=True)
    run("team issue import", "--discussion 100001")
    run("team doctor")


def signing_tools(product, facts):
    world = product.world
    world.commit()
    lane = product.worktree("ann")
    world.run("team", "join", "ann", cwd=lane)
    talk = world.start(cwd=lane)
    calls = {
        "propose": {"id": talk.id, "agent": 2, "message": CLOSE},
        "sign": {"id": talk.id, "agent": 1},
        "team_issue_import": {"discussion": talk.id},
    }
    with Client(world, cwd=lane) as client:
        for tool, arguments in calls.items():
            result = client.request("tools/call", name=tool, arguments=arguments)["result"]
            facts.add(tool, "failed", result["isError"])
            facts.add_lines(tool, result["content"][0]["text"])


def consulting(run):
    shop = make_shop(run.world)
    run("seats")
    run("seats", "--default claude codex", case="saved")
    run("seats", "--reset", case="reset")
    run("ask", f"'Which lock?' {SEATS} --dry-run", cwd=shop, case="dry run")
    run("ask", f"'Which lock?' {SEATS} --seat cmd:false", cwd=shop, env=numbered(100001))
    run("ask", f"'And on NFS?' {SEATS} --continue 100001 --max-calls 1", cwd=shop, env=numbered(100002), case="bound")
    run("ask", f"{SEATS} --id 100002", cwd=shop, case="resumed")
    run("decide", f"'Which lock?' {SEATS} --rounds 0", cwd=shop, env={"ANSWER_propose": CLOSE})
    run("review", f"{SEATS} --dry-run", cwd=shop, case="dry run")
    run("review", SEATS, cwd=shop, env=finds("The lock leaks"), case="block")
    run("review", f"{SEATS} --fail-on blocker", cwd=shop, case="unchanged")
    run("review", "--dismiss F1 --reason 'One writer.'", cwd=shop, case="dismissing")
    run("review", SEATS, cwd=shop, case="pass")
    run("review", "--seat cmd:false --fresh", cwd=shop, case="incomplete")
    run("review", f"{SEATS} --base HEAD --head HEAD", cwd=shop, case="nothing")


def store_runs(run):
    """On `work`, F1 is dismissed and F2 open. 100012 and 100014 were stopped, and 100015 is a signed decision."""
    shop = make_shop(run.world)
    run("review", SEATS, cwd=shop, env=numbered(100011, **finds("The lock leaks", "The value is wrong"))).expect(1)
    run("review", "--dismiss F1 --reason 'One writer.'", cwd=shop).expect(0)
    run("ask", f"'Which lock?' {SEATS} --max-calls 1", cwd=shop, env=numbered(100012)).expect(2)
    run.world.git("branch", "other", cwd=shop)
    stopped = run("review", f"{SEATS} --head other --max-calls 2", cwd=shop, env=numbered(100014, **finds("It hangs")))
    assert re.search(r"--id 100014", stopped.expect(2).json["resume"])
    run("decide", f"'Which lock?' {SEATS} --rounds 0", cwd=shop, env=numbered(100015, ANSWER_propose=CLOSE)).expect(0)
    start(run, 100016)
    run("propose", "--id 100016 --agent 2 --idempotency-key proposal --message", CLOSE).expect(0)
    run("sign", "--id 100016 --agent 1 --idempotency-key signature").expect(0)
    run("team issue import", "--discussion 100016 --idempotency-key import").expect(0)
