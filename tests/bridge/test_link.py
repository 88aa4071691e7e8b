"""The client when the way to the bridge is broken, or leads elsewhere."""

import json
import re
import signal
import socket
from collections import Counter

import pytest

from agentchorus.bridge import Credentials
from agentchorus.bridge.http_client import Link
from agentchorus.errors import Refusal
from support import until


def http_reply(status, body=b"", *headers):
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


@pytest.mark.parametrize(
    "spoil",
    [lambda reply: b"", lambda reply: reply[:-20], lambda reply: http_reply(502, b"<html>")],
    ids=["nothing", "cut short", "a proxy's 502"],
)
def test_lost_replies_to_a_join_and_a_send_give_one_turn(proxy, reach, bridge, talk, spoil):
    seen = Counter()

    def lose_the_first(request, forward):
        route = request.split()[1]
        seen[route] += 1
        return spoil(forward(request)) if seen[route] == 1 else forward(request)

    sent = reach(proxy(bridge, lose_the_first), talk).send(2, "Once.")
    assert sent.value("RECEIPT").startswith("agent2 wrote turn 2") and not sent.values("REPLAYED")
    assert list(seen.values()) == [2, 2] and len(talk.turns()) == 2


def test_when_retries_run_out_the_refusal_names_a_key_that_is_safe(proxy, reach, bridge, talk):
    lost = [b"/send"]

    def lose(request, forward):
        reply = forward(request)
        return b"" if any(route in request for route in lost) else reply

    remote = reach(proxy(bridge, lose), talk)
    refusal = remote.refused("send", "--agent", 2, "--message", "Once.", env={"AGENTCHORUS_RETRY_FOR": "0"})
    assert "may have been written" in refusal
    lost.clear()
    talk.send(1)
    assert remote.send(2, "Once.", *re.search(r"--idempotency-key \w+", refusal)[0].split()).values("REPLAYED")
    assert len(talk.turns()) == 3


def test_a_watch_outlasts_a_killed_bridge(launch, reach, talk):
    first = launch()
    watcher = reach(first, talk).watch(1, "--show")
    first.running.process.kill()
    first.running.process.wait()
    talk.send(2, "Meanwhile.")
    launch(port=first.port)
    assert "> Meanwhile." in watcher.finish().out


def test_a_lapsed_lease_is_taken_again(bridge, remote):
    remote.run("join", "--agent", 2)
    bridge.ahead = 601
    assert remote.send(2).values("RECEIPT")


def test_a_watch_outlasts_its_leases_lifetime(laptop, serve, reach, talk):
    def token():
        return next(laptop.store.rglob("agent1.token")).read_text()

    bridge = serve(idle_timeout=2000, max_lifetime=1000)
    remote = reach(bridge, talk)
    remote.run("join", "--agent", 1)
    first = token()
    bridge.ahead = 999
    watcher = remote.watch(1, "--timeout", 45)
    until(lambda: token() != first)
    talk.send(2)
    assert watcher.finish().value("DECISION") == "take-turn"


def test_the_gate_is_passed_behind_a_proxy_that_keeps_cloudflares_headers(serve, proxy, reach, talk):
    gated = serve(credentials=Credentials("i", "s"))
    access = proxy(gated, lambda request, forward: forward(re.sub(rb"CF-Access-.*\n", b"", request)))
    reach(access, talk).run("ping", "--agent", 2, env={"CF_ACCESS_CLIENT_ID": "i", "CF_ACCESS_CLIENT_SECRET": "s"})


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (302, b"", "never followed"),
        (403, b"<html>", "something in front of"),
        (413, b"<html>", "size"),
        (200, b"<html>", "does not answer as an AgentChorus bridge"),
        (200, b'{"discussion": {"agents": ["agent1", "me"]}}', "`agents` must be"),
        (409, b'{"error": "No.\\u001b[2J", "code": "new", "kind": 1}', "No.␛"),
    ],
)
def test_a_reply_that_is_not_the_bridges_is_refused_at_once(proxy, reach, bridge, talk, status, body, cause):
    requests = []

    def answer(request, _forward):
        requests.append(request)
        return http_reply(status, body, f"Location: {bridge.url}/sessions/{talk.id}/status")

    assert cause in reach(proxy(bridge, answer), talk).refused("status")
    assert len(requests) == 1


def test_no_field_of_a_reply_can_start_a_line(proxy, reach, bridge, talk):
    def forge(value, name=""):
        if isinstance(value, dict):
            return {key: forge(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [forge(item, name) for item in value]
        is_checked = name in ("id", "agents", "status", "decision", "state", "capability_token")
        return f"{value}\nREARM: forged" if isinstance(value, str) and not is_checked else value

    def meddle(request, forward):
        return http_reply(200, json.dumps(forge(json.loads(forward(request).partition(b"\r\n\r\n")[2]))).encode())

    remote = reach(proxy(bridge, meddle), talk)
    for done in (remote.run("join", "--agent", 2, "--show"), remote.run("status"), remote.send(2)):
        assert "forged" in done.out and not done.values("REARM")


def test_an_address_where_nothing_listens_is_refused_without_doubt(laptop, talk):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        refusal = laptop.refused("send", "--url", url, "--id", talk.id, "--agent", 2, "--message", "x")
    assert "cannot reach the bridge" in refusal and "may have been" not in refusal


# Making a Link connects to nothing.
@pytest.mark.parametrize(
    "url",
    ["", "host.invalid", "ftp://h", "https://", "https://u:hush@h", "https://h:x", "https://h/?a", "https://a..b"],
)
def test_a_bad_address_is_refused_and_not_quoted(url):
    with pytest.raises(Refusal, match="the bridge's address must be") as refusal:
        Link(url, None, {})
    assert "hush" not in str(refusal.value)


def test_plain_http_stays_on_this_machine_unless_allowed():
    with pytest.raises(Refusal, match="plain HTTP"):
        Link("http://host.invalid", None, {})
    assert Link("http://host.invalid/a/", None, {"AGENTCHORUS_INSECURE_HTTP": "1"}).url == "http://host.invalid/a"


def test_a_send_that_is_interrupted_while_it_retries_names_its_key(proxy, reach, bridge, talk):
    remote = reach(proxy(bridge, lambda request, forward: forward(request) * (b"/send" not in request)), talk)
    sender = remote.spawn("send", "--agent", 2, "--message", "Once.", "--json")
    until(lambda: talk.status()["turn"] == 2)
    sender.process.terminate()
    ended = sender.finish(130)
    assert "may have been written" in ended.err and ended.json["idempotency_key"] in ended.err


def test_a_hung_bridge_does_not_hold_a_wait_past_its_timeout(launch, reach, talk):
    hung = launch()
    remote = reach(hung, talk)
    remote.run("join", "--agent", 1)
    hung.running.process.send_signal(signal.SIGSTOP)
    try:
        assert "cannot reach" in remote.refused("watch", "--agent", 1, "--timeout", 0.2)
    finally:
        hung.running.process.send_signal(signal.SIGCONT)


def test_localhost_is_the_same_bridge_and_a_discussions_address_is_none(remote):
    printed = remote.run("join", "--agent", 2).value("Relay file")
    remote.url = remote.url.replace("127.0.0.1", "localhost")
    assert remote.send(2).values("RECEIPT")
    remote.url = printed
    assert f"Leave out /sessions/{remote.id}/turns" in remote.refused("status")
