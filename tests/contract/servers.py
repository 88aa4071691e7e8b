"""Scenarios for the MCP server's tools and the bridge's routes."""

import json
import re
import shlex
from contextlib import closing
from http.client import HTTPConnection

from contract.commands import address_of
from support import CLOSE, PACKET
from support.mcp_client import Client


def tools(product, facts):
    world = product.world
    world.commit()
    lane = product.worktree("ann")
    world.run("team", "join", "ann", cwd=lane)
    with Client(world, cwd=lane) as client:
        for tool in client.request("tools/list")["result"]["tools"]:
            name, schema = tool["name"], tool["inputSchema"]
            facts.add(name, "required", *schema.get("required", ()))
            facts.add(
                name, "hints", *(f"{hint}={is_so}" for hint, is_so in tool["annotations"].items() if "Hint" in hint)
            )
            for argument, rule in schema["properties"].items():
                facts.add(name, "arguments", *(f"{argument}:{kind}" for kind in _types(rule)))
                facts.add(name, f"choices of {argument}", *rule.get("enum", ()))
                if "default" in rule:
                    facts.add(name, "defaults", f"{argument}={json.dumps(rule['default'])}")


def _types(rule):
    kinds = [rule["type"]] if isinstance(rule["type"], str) else rule["type"]
    for kind in kinds:
        yield from (f"{item}[]" for item in _types(rule["items"])) if kind == "array" else [kind]


def tool_calls(product, facts):
    world = product.world
    world.commit()
    lanes = [product.worktree(name) for name in ("ann", "bob")]
    for lane in lanes:
        world.run("team", "join", lane.name, cwd=lane)
    env = {"AGENT2AGENT_ID_SEQUENCE": "100001"}
    with Client(world, cwd=lanes[0], env=env) as first, Client(world, cwd=lanes[1]) as second:
        for revision in ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"):
            greeting = first.request("initialize", protocolVersion=revision, capabilities={})["result"]
            facts.add_json("initialize", greeting)
            facts.add("initialize", "revisions", greeting["protocolVersion"])
        ann, bob = _caller(first, facts), _caller(second, facts)
        _discussion_tools(ann)
        _lane_tools(ann, bob)


def _caller(client, facts):
    def call(tool, case="", **arguments):
        subject = f"{tool}: {case}" if case else tool
        reply = client.request("tools/call", name=tool, arguments=arguments)
        facts.add(subject, "failed", "error" in reply or reply["result"]["isError"])
        text = reply["result"]["content"][0]["text"] if "result" in reply else ""
        facts.add_lines(subject, text.splitlines()[-1] if case == "refused" and text else text)
        return text

    return call


def _discussion_tools(call):
    one, two = {"id": "100001", "agent": 1}, {"id": "100001", "agent": 2}
    call("start", subject="Which lock?", packet=PACKET)
    call("join", **two)
    call("send", "refused", **one, message="Mine.")
    call("send", **two, message="Use flock.", expect_turn=1, idempotency_key="k")
    call("wait", **one)
    call("wait", "timed out", **two, timeout=0.01)
    call("extend", **one, question="And NFS?", done_condition="A yes or a no.")
    call("read", id="100001", max_chars=100)
    call("status", id="100001")
    call("close", **two, message=CLOSE)


def _lane_tools(ann, bob):
    def offer():
        text = ann("team_issue_offer", number=1, to="bob", summary="Half.", remaining=["The rest."])
        return re.search(r"OFFER-ID: (\w+)", text)[1]

    ann("team_issue_add", number=1, title="Lock the cache", labels=["bug"], paths=["README.md"])
    ann("team_issue_next", limit=1)
    ann("team_issue_claim", number=1)
    bob("team_issue_claim", "refused", number=1)
    ann("team_reserve", keys=["README.md"], issue=1, reason="Editing.")
    bob("team_reserve", "queued", keys=["README.md"], queue=True)
    bob("team_unqueue")
    ann("team_mail_send", to="bob", text="Use flock.", thread="locks", ack=True, decision=True)
    bob("team_mail_wait", timeout=30)
    bob("team_mail_inbox", unread=True)
    bob("team_mail_show", id=1)
    bob("team_mail_read", ids=[1])
    bob("team_mail_ack", ids=[1])
    bob("team_mail_thread", thread="locks")
    bob("team_mail_search", query="flock")
    bob("team_issue_decline", number=1, offer_id=offer())
    offer()
    ann("team_issue_cancel", number=1)
    bob("team_issue_accept", number=1, offer_id=offer())
    bob("team_report", state="partial", summary="Half.", remaining=["The rest."])
    ann("team_report_review", id=1, verdict="pass", evidence="I read it.")
    ann("team_report_show", id=1)
    ann("team_issue_list", include_ended=True)
    ann("team_issue_show", number=1)
    ann("team_issue_match", goal="cache lock")
    for tool in ("status", "participant_list", "plan_show", "policy", "verify_show", "decision_list"):
        ann(f"team_{tool}")
    bob("team_unreserve")
    bob("team_issue_release", number=1)
    bob("team_retire")


def _bridge(world):
    env = {"AGENT2AGENT_ID_SEQUENCE": "100001,100002"}
    return address_of(world.spawn("bridge", "--port", "0", env=env).wait_for("Serving: "))


def routes(product, facts):
    host = _bridge(product.world).removeprefix("http://")

    def call(route, case="", token="", session="100001", **fields):
        method, path = route.split()
        headers = {"Content-Type": "application/json", **({"X-Seat-Token": token} if token else {})}
        with closing(HTTPConnection(host, timeout=60)) as connection:
            body = json.dumps(fields) if method == "POST" else None
            query = "&".join(f"{name}={value}" for name, value in fields.items()) if body is None else ""
            connection.request(method, path.replace("ID", session) + (query and f"?{query}"), body, headers)
            response = connection.getresponse()
            reply = json.load(response)
        subject = f"{route}: {case}" if case else route
        facts.add(subject, "status", response.status)
        facts.add_json(subject, reply)
        return reply

    identity = {"lab": "Anthropic", "model": "claude-opus-5", "effort": "high"}
    opening = {"subject": "Which lock?", "packet": PACKET}
    call("GET /")
    call("POST /sessions", **opening, agents=3, timed_watch=True, turn_limit=9, **identity)
    call("POST /sessions", "looked up", id="100001")
    call("POST /sessions", "invalid", subject="No packet")
    one = call("POST /sessions/ID/join", agent=1, nonce="a" * 64).get("capability_token")
    two = call("POST /sessions/ID/join", agent="agent2", expect_subject="Which lock?", **identity).get(
        "capability_token"
    )
    call("POST /sessions/ID/join", "repeated with its nonce", agent=1, nonce="a" * 64)
    call("POST /sessions/ID/join", "seat taken", agent=2)
    call("POST /sessions/ID/join", "another subject", agent=3, expect_subject="Which cache?")
    call("GET /sessions/ID/status")
    call("GET /sessions/ID/status", "not found", session="999999")
    call("POST /sessions/ID/heartbeat", token=one, agent=1)
    call("POST /sessions/ID/ping", token=one, agent=1)
    call("GET /sessions/ID/wait", "timed out", one, agent=1, timeout=0.01)
    call("GET /sessions/ID/wait", "a new turn", one, agent=1, timeout=5, known_turn=0)
    turn = {"agent": 2, "message": "Use flock.", "next_agent": 1}
    call("POST /sessions/ID/send", "no token", **turn)
    call("POST /sessions/ID/send", "another's token", one, **turn)
    call("POST /sessions/ID/send", "stale", two, **turn, expected_turn=7)
    call("POST /sessions/ID/send", "not clean", two, **turn, check_clean=True)
    call("POST /sessions/ID/send", token=two, **turn, expected_turn=1, idempotency_key="k")
    call("POST /sessions/ID/send", "replayed", two, **turn, expected_turn=1, idempotency_key="k")
    call("POST /sessions/ID/send", "key reused", two, **{**turn, "message": "Other."}, idempotency_key="k")
    call("POST /sessions/ID/send", "out of turn", two, **turn)
    call("GET /sessions/ID/wait", token=one, agent=1)
    call("POST /sessions/ID/extend", token=one, agent=1, question="And NFS?", done_condition="A yes.", next_agent=2)
    for query in ({}, {"after": 1}, {"limit": 1}, {"agent": 2}):
        page = call("GET /sessions/ID/turns", **query)
        facts.add("GET /sessions/ID/turns", "count with", f"{','.join(query) or 'nothing'}={page.get('count')}")
    call("POST /sessions/ID/close", token=two, agent=2, message="Dropped.", trivial=True)
    call("POST /sessions/ID/send", "closed", two, **turn)
    call("GET /sessions/ID/wait", "closed", one, agent=1)

    call("POST /sessions", "under a protocol", **opening, protocol="review")
    author = call("POST /sessions/ID/join", "under a protocol", session="100002", agent=1).get("capability_token")
    call("POST /sessions/ID/send", "illegal move", author, "100002", agent=1, label="Ship")
    call("POST /sessions/ID/send", "under a protocol", author, "100002", agent=1, label="Patch", message="A patch.")


def client(product, facts):
    world = product.world
    url = _bridge(world)
    world.start(env={"AGENT2AGENT_ID_SEQUENCE": "100001"})

    def call(command, arguments="", case=""):
        words = [*product.script("agent_chorus_client.py"), "--url", url, command, "--id", "100001"]
        outcome = world.execute([*words, *shlex.split(arguments)], code=None)
        subject = f"client {command}: {case}" if case else f"client {command}"
        lines, brace, reply = outcome.out.partition("{")
        facts.add(subject, "exit", outcome.code)
        facts.add_lines(subject, lines)
        facts.add_output(subject, brace + reply)
        return outcome.out

    for seat in (1, 2):
        (world.folder / f"{seat}.json").write_text(call("join", f"--agent {seat}"))
    one, two = (f"--agent {seat} --token-file ../{seat}.json" for seat in (1, 2))
    call("status")
    call("heartbeat", one)
    call("poll", f"{one} --timeout 0.01", case="timed out")
    call("send", f"{one} --message Mine.", case="out of turn")
    call("send", f"{two} --message 'Use flock.'")
    call("poll", one)
    call("turns", "--after 1")
    call("close", f"{one} --message Agreed. --trivial")
