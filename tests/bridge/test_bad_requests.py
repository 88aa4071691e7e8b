"""Whatever arrives, the answer is a 4xx or a closed connection, and the next request is served."""

import json
import socket
from contextlib import suppress

import pytest

from agentchorus.bridge import routes
from agentchorus.bridge.server import Capacity
from support import PACKET, TIMEOUT, snapshot, until

HEAD = b"POST /sessions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def post(body):
    return HEAD + b"Content-Length: %d\r\n\r\n" % len(body) + body


def chunked(body):
    return HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + body


def get(target):
    return b"GET " + target + b" HTTP/1.1\r\nHost: localhost\r\n\r\n"


CLOSED = None
MALFORMED = {
    "a TLS greeting": (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n", 400),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
    "no version": (b"GET /\r\n\r\n", 400),
    "a blank line": (b"\r\n", CLOSED),
    "too many headers": (HEAD + b"A: b\r\n" * 200 + b"\r\n", 400),
    "a head just past the limit": (HEAD + (b"A: " + b"b" * 1000 + b"\r\n") * 33 + b"\r\n", CLOSED),
    "a huge header": (HEAD + b"A: " + b"b" * 200_000 + b"\r\n\r\n", CLOSED),
    "a huge target": (get(b"/" + b"a" * 200_000), CLOSED),
    "a way up": (get(b"/sessions/../../etc/turns"), 404),
    "a NUL in the path": (get(b"/sessions/12345\x00/turns"), 404),
    "a broken query": (get(b"/sessions/000000/turns?%ff=%&&=;"), 404),
    "a negative length": (HEAD + b"Content-Length: -1\r\n\r\n", 400),
    "two lengths": (HEAD + b"Content-Length: 2\r\nContent-Length: 2\r\n\r\n{}", 400),
    "a length and chunks": (HEAD + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n{}", 400),
    "a short body": (post(b"{}" * 9)[:-5], 400),
    "broken chunks": (chunked(b"zz\r\n{}"), 400),
    "a huge chunk": (chunked(b"ffffffffffff\r\n"), 413),
    "a huge length": (HEAD + b"Content-Length: " + b"9" * 29 + b"\r\n\r\n", 413),
    "one byte too many": (post(b" " * (2 << 20) + b"1"), 413),
    "no body": (post(b""), 400),
    "not JSON": (post(b"{'subject'"), 400),
    "not UTF-8": (post(b'{"subject": "\xff"}'), 400),
    "not an object": (post(b"[]"), 400),
    "deep lists": (post(b"[" * 1_000_000), 400),
    "deep objects": (post(b'{"a":' * 300_000), 400),
    "a long number": (post(b'{"id": ' + b"9" * 1_000_000 + b"}"), 400),
}

GUARDS = {"expected_turn": 1, "idempotency_key": "k", "check_clean": False, "stay_armed": False}
SOUND_BODIES = {
    "/sessions": {"subject": "S", "packet": PACKET, "agents": 2, "timed_watch": True, "turn_limit": 9, "lab": "L"},
    "/sessions/ID/join": {"agent": 2, "expect_subject": "Which lock?", "model": "m", "effort": "e"},
    "/sessions/ID/send": {"agent": 2, "message": "M", "next_agent": 1, **GUARDS},
    "/sessions/ID/extend": {"agent": 2, "question": "Q", "done_condition": "D", "next_agent": 1},
    "/sessions/ID/close": {"agent": 2, "message": "M", "trivial": True},
    "/sessions/ID/heartbeat": {"agent": 2},
}
OPTIONAL = {
    "/sessions": ["id", "supersedes", "protocol"],
    "/sessions/ID/join": ["nonce"],
    "/sessions/ID/send": ["label"],
}
NEVER_RIGHT = [[], ["x"], {}, {"a": 1}, 1.5, float("nan"), float("inf"), -1, 10**20, "\0", "\ud800"]


def status_of(connection):
    with suppress(ConnectionError), connection.makefile("rb") as reply:
        return int(reply.readline()[9:12] or 0) or CLOSED
    return CLOSED


def exchange(bridge, request):
    with bridge.connect() as connection:
        with suppress(OSError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
        return status_of(connection)


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_request_is_refused(world, bridge, fault):
    request, expected = MALFORMED[fault]
    status = exchange(bridge, request)
    # Python's own parser decides whether a request without a version is one at all.
    assert status == expected or (fault == "no version" and status == 400)
    assert bridge.call("GET", "/")[0] == 200 and not bridge.log and not world.store.exists()


@pytest.mark.parametrize("path", SOUND_BODIES)
def test_a_wrongly_typed_field_is_refused_and_writes_nothing(world, bridge, talk, path):
    sound, target, token = SOUND_BODIES[path], path.replace("ID", talk.id), bridge.token(talk, 2)
    before = snapshot(world.store)
    for name in [*sound, *OPTIONAL.get(path, ())]:
        of_another_type = "yes" if isinstance(sound.get(name), int) else True
        for value in [*NEVER_RIGHT, of_another_type]:
            assert bridge.call("POST", target, {**sound, name: value}, token)[0] == 400, (name, value)
    assert snapshot(world.store) == before and not bridge.log
    assert bridge.call("POST", target, sound, token)[0] in (200, 201)


def test_a_wrongly_typed_query_is_refused(bridge, talk):
    token = bridge.token(talk, 2)
    for route, names in (("turns", "after limit agent"), ("wait", "agent timeout known_turn stay_armed")):
        for name in names.split():
            for value in ("-1", "x", "nan", "1e9", "9" * 5000, "²", "[]"):
                fields = {"agent": 2, name: value}
                assert bridge.call("GET", f"/sessions/{talk.id}/{route}", fields, token)[0] == 400, (name, value)


def test_a_chunked_body_is_read(bridge):
    body = json.dumps({"subject": "S", "packet": PACKET}).encode()
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    assert exchange(bridge, chunked(chunks)) == 201


@pytest.mark.parametrize("opening", [b"", HEAD + b"A: ", HEAD + b"Content-Length: 999999\r\n\r\n"], ids=len)
def test_a_request_that_trickles_is_cut_off(serve, opening):
    with serve(limits=Capacity(head_seconds=0.2, body_seconds=0.2)).connect() as slow:
        slow.sendall(opening)
        slow.settimeout(0.02)

        def is_cut_off():
            try:
                slow.sendall(b"a")
                return slow.recv(1) == b""
            except OSError as error:
                return isinstance(error, ConnectionError)

        until(is_cut_off)


def test_idle_strangers_shut_out_neither_a_new_request_nor_a_waiting_seat(serve, cleanup, reach, talk):
    bridge = serve(limits=Capacity(connections=8, head_seconds=2 * TIMEOUT))
    remote = reach(bridge, talk)
    watcher = remote.watch(1)
    strangers = [cleanup.enter_context(bridge.connect()) for _ in range(30)]
    assert status_of(strangers[0]) is CLOSED
    remote.send(2)
    assert watcher.finish().value("DECISION") == "take-turn"


def test_waits_beyond_the_bound_are_told_to_come_back(bridge, cleanup, talk):
    token, path = bridge.token(talk, 1), f"/sessions/{talk.id}/wait"
    request = get(f"{path}?agent=1&timeout=60".encode())[:-2] + f"X-Seat-Token: {token}\r\n\r\n".encode()
    waits = [cleanup.enter_context(bridge.connect()) for _ in range(routes.MAX_WAITS_PER_SEAT)]
    for connection in waits:
        connection.sendall(request)
    until(lambda: len(list((talk.runtime / "bells").iterdir())) == len(waits))
    assert bridge.call("GET", path, {"agent": 1}, token)[0] == 429
    talk.send(2)
    assert [status_of(connection) for connection in waits] == [200] * len(waits)
