"""Who gets in: every route against every kind of stranger."""

import os
import shutil
import socket

import pytest

from agentchorus.bridge import Credentials, server
from agentchorus.errors import Refusal
from agentchorus.store import transcripts
from support import CLOSE, PACKET, TIMEOUT, snapshot

SEAT_ROUTES = [
    ("POST", "/sessions/ID/send", {"agent": 2, "message": "In."}),
    ("POST", "/sessions/ID/extend", {"agent": 2, "question": "In?", "done_condition": "In."}),
    ("POST", "/sessions/ID/close", {"agent": 2, "message": "In.", "trivial": True}),
    ("POST", "/sessions/ID/propose", {"agent": 2, "message": CLOSE}),
    ("POST", "/sessions/ID/sign", {"agent": 2}),
    ("POST", "/sessions/ID/heartbeat", {"agent": 2}),
    ("POST", "/sessions/ID/ping", {"agent": 2}),
    ("GET", "/sessions/ID/wait", {"agent": 2, "timeout": 0}),
]
ROUTES = [
    ("GET", "/", {}),
    ("POST", "/sessions", {"subject": "In", "packet": PACKET}),
    ("GET", "/sessions/ID/status", {}),
    ("GET", "/sessions/ID/turns", {}),
    ("POST", "/sessions/ID/join", {"agent": 2, "model": "in"}),
    *SEAT_ROUTES,
]
NO_ROUTES = [(method, "/sessions/ID/turns", {}) for method in ("PUT", "DELETE", "OPTIONS", "PATCH", "BREW")]

ID, SECRET = "CF-Access-Client-Id", "CF-Access-Client-Secret"
PAIR = {ID: "an-id", SECRET: "a-secret"}
WITHOUT_THE_PAIR = [
    {},
    {ID: "an-id"},
    {SECRET: "a-secret"},
    {ID: "", SECRET: ""},
    {ID: "an-id", SECRET: "a-secre"},
    {ID: "another", SECRET: "a-secret"},
    {ID: "a-secret", SECRET: "an-id"},
    {ID: "an-id", SECRET: "a-sécret"},
    {ID: "an-id", "X-Bridge-Client-Secret": "a-secret"},
    {"X-Bridge-Client-Id": "an-id", "X-Bridge-Client-Secret": "wrong"},
    {"Cf-Access-Jwt-Assertion": "a.b.c"},
]
FROM_A_PAGE = [
    {"Host": "foreign.example"},
    {"Host": "127.0.0.1.foreign.example:80"},
    {"Host": ""},
    {"Origin": "https://foreign.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
]


def named(route):
    return f"{route[0]} {route[1]}"


@pytest.fixture
def turned_away(world, talk, monkeypatch):
    """Make a request that must be refused without opening a transcript or changing the store."""

    def attempt(bridge, route, token, headers=None):
        method, path, fields = route
        before, opened = snapshot(world.store), []
        with monkeypatch.context() as patch:
            patch.setattr(transcripts, "read_bytes", opened.append)
            status, reply = bridge.call(method, path.replace("ID", talk.id), fields, token, headers)
        assert set(reply) == {"error", "code", "remedy"} and not opened and snapshot(world.store) == before
        assert not bridge.log and not any(secret in str(reply) for secret in (token or "a-secret", "a-secret"))
        return status, reply["code"]

    return attempt


def admitted(bridge, talk, route, token, headers=None):
    method, path, fields = route
    if path.endswith("/sign"):  # which needs a proposal to sign
        talk.send(2)
        talk.run("propose", "--agent", 1, "--message", CLOSE)
    return bridge.call(method, path.replace("ID", talk.id), fields, token, headers)[0] in (200, 201)


def test_the_tables_hold_every_route(bridge):
    served = {(method, f"/sessions/ID/{name}") for method, name in bridge.server.routes._of_a_discussion}
    assert {route[:2] for route in ROUTES[2:]} == served


@pytest.mark.parametrize("route", ROUTES + NO_ROUTES, ids=named)
def test_the_gate_needs_the_whole_pair(serve, talk, turned_away, route):
    bridge = serve(credentials=Credentials(*PAIR.values()))
    token = bridge.call("POST", f"/sessions/{talk.id}/join", {"agent": 2}, headers=PAIR)[1]["capability_token"]
    for headers in WITHOUT_THE_PAIR:
        assert turned_away(bridge, route, token, headers) == (401, "unauthorized"), headers
    shouted = {name.upper(): value for name, value in PAIR.items()}
    assert admitted(bridge, talk, route, token, shouted) == (route in ROUTES)


@pytest.mark.parametrize("route", ROUTES + NO_ROUTES, ids=named)
def test_without_a_gate_a_web_page_is_kept_out(bridge, talk, turned_away, route):
    token = bridge.token(talk, 2)
    for headers in FROM_A_PAGE:
        assert turned_away(bridge, route, token, headers) == (403, "forbidden"), headers
    if route[0] == "POST":
        assert turned_away(bridge, route, token, {"Content-Type": "text/plain"}) == (400, "invalid")
    assert admitted(bridge, talk, route, token, {"Host": "localhost:1"}) == (route in ROUTES)


@pytest.mark.parametrize("route", SEAT_ROUTES, ids=named)
def test_a_seat_route_needs_that_seats_live_token(world, bridge, talk, turned_away, route):
    own = bridge.token(talk, 2)
    assert turned_away(bridge, route, None) == (401, "token-required")
    for token in (bridge.token(talk, 1), bridge.token(world.start(), 2), own[:-1]):
        assert turned_away(bridge, route, token) == (403, "token-unknown")
    bridge.ahead = 601
    assert turned_away(bridge, route, own) == (410, "lease-expired")
    fresh = bridge.token(talk, 2)
    assert turned_away(bridge, route, own) == (403, "token-unknown")
    assert admitted(bridge, talk, route, None, {"X-Seat-Token": fresh})


def test_a_held_seat_is_joined_only_with_its_token_or_nonce(bridge, talk, turned_away):
    def join(token=None, **fields):
        return bridge.call("POST", f"/sessions/{talk.id}/join", {"agent": 2, **fields}, token)[1]["capability_token"]

    token = join(nonce="first")
    for fields in ({}, {"nonce": "second"}):
        route = ("POST", "/sessions/ID/join", {"agent": 2, "model": "in", **fields})
        assert turned_away(bridge, route, "wrong") == (409, "seat-taken")
    assert join(token) == join(nonce="first") == token


def test_use_renews_a_lease_but_not_past_its_lifetime(serve, talk):
    bridge = serve(idle_timeout=600, max_lifetime=1800)
    token, session = bridge.token(talk, 2), f"/sessions/{talk.id}"
    for bridge.ahead, route in ((500, "status"), (1000, "turns")):
        bridge.call("GET", f"{session}/{route}", token=token)
    for bridge.ahead, status in ((1500, 200), (1801, 410)):
        assert bridge.call("POST", f"{session}/ping", {"agent": 2}, token)[0] == status


def test_only_the_chosen_discussions_are_served(world, serve, talk):
    other, pinned = world.start(), world.start("--store", world.folder / "private")
    assert serve().call("GET", f"/sessions/{pinned.id}/turns")[0] == 404
    bridge = serve(only=(talk.id,))
    assert bridge.call("POST", "/sessions", {"id": talk.id})[0] == 201
    assert bridge.call("POST", "/sessions", {"id": other.id})[0] == 404
    assert bridge.call("GET", f"/sessions/{other.id}/turns")[0] == 404
    assert bridge.call("POST", "/sessions", {"subject": "S", "packet": PACKET, "supersedes": talk.id})[0] == 403


def test_no_reply_names_a_path(world, bridge, talk):
    token = bridge.token(talk, 2)
    replies = [bridge.call(method, path.replace("ID", talk.id), fields, token) for method, path, fields in ROUTES]
    replies.append(bridge.call("POST", "/sessions", {"subject": "S", "packet": PACKET, "supersedes": "000000"}))
    talk.path.write_text("Damaged.")
    replies.append(bridge.call("GET", f"/sessions/{talk.id}/turns"))
    assert replies[-1][1]["code"] == "damaged" and str(talk.path) in bridge.log[-1]
    assert str(world.folder) not in str(replies)


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {}, 403),
        ({"credentials": Credentials("an-id", "a-secret")}, PAIR, 200),
        ({"allow_unauthenticated": True}, {}, 200),
    ],
    ids=["by default", "with credentials", "if allowed"],
)
def test_another_user_of_the_machine_is_kept_out(serve, talk, monkeypatch, settings, headers, status):
    bridge, route = serve(**settings), f"/sessions/{talk.id}/turns"
    assert bridge.call("GET", route, headers=headers)[0] == 200
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)  # so this test's sockets are another user's
    assert bridge.call("GET", route, headers=headers)[0] == status


@pytest.mark.skipif(not shutil.which("lsof", path="/usr/sbin:/usr/bin"), reason="lsof is not installed")
def test_lsof_tells_the_users_apart_where_the_kernel_does_not(serve, talk, monkeypatch):
    monkeypatch.setattr(server, "_is_own_by_kernel", lambda *_: False)
    bridge, route = serve(), f"/sessions/{talk.id}/turns"
    assert bridge.call("GET", route)[0] == 200
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert bridge.call("GET", route)[0] == 403


@pytest.mark.skipif(not shutil.which("lsof", path="/usr/sbin:/usr/bin"), reason="lsof is not installed")
def test_the_bridges_own_end_of_a_connection_does_not_pass_for_the_clients():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname(), TIMEOUT)
        with listener.accept()[0] as accepted:
            ends = accepted.getpeername(), accepted.getsockname()
            assert server._is_own_by_lsof(*ends)
            client.close()
            assert not server._is_own_by_lsof(*ends)


def test_a_bridge_that_cannot_tell_users_apart_needs_credentials(serve, monkeypatch):
    monkeypatch.setattr(server, "_is_own_by_kernel", lambda *_: False)
    monkeypatch.setattr(server, "_SYSTEM_PATH", os.devnull)
    with pytest.raises(Refusal) as refused:
        serve()
    assert refused.value.kind == "forbidden"
    assert serve(credentials=Credentials("an-id", "a-secret")).call("GET", "/", headers=PAIR)[0] == 200
