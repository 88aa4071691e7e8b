"""Starting the bridge, and --tunnel. No test runs the real cloudflared: a shell script stands in for it."""

import shutil
import signal
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from agentchorus.bridge import server
from agentchorus.bridge.http_client import Link
from agentchorus.cli.bridge import Tunnel
from agentchorus.errors import Refusal
from support import PACKET, SCRIPT, is_running, until

PAIR = {"CF_ACCESS_CLIENT_ID": "an-id", "CF_ACCESS_CLIENT_SECRET": "a-secret"}
NAME = "four-plain-test-words.trycloudflare.com"
ANNOUNCE = f"""
echo 'INF Requesting new quick Tunnel on trycloudflare.com, at https://api.trycloudflare.com/tunnel' >&2
echo 'INF |  https://{NAME}  |' >&2"""
FLOOD = "head -c 5000000 /dev/zero >&2"
STAY = "exec sleep 600"


@pytest.fixture
def cloudflared(world):
    """Write the stand-in. It records its pid, arguments and environment in the folder that this gives."""
    folder = world.folder / "bin"
    folder.mkdir()
    world.env["PATH"] = f"{folder}:{world.env['PATH']}"

    def stand_in(*steps):
        recording = f"cd '{folder}'; echo \"$@\" > arguments; env > variables; echo $$ > new; mv new pid"
        (folder / "cloudflared").write_text("\n".join(["#!/bin/sh", recording, *steps, ""]))
        (folder / "cloudflared").chmod(0o755)
        return folder

    return stand_in


def pid_in(folder):
    until((folder / "pid").exists)
    return int((folder / "pid").read_text())


@pytest.mark.parametrize("script", ["agent_chorus.py", "agent2agent.py"])
@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--tunnel"], {}, "--tunnel without credentials"),
        (["--tunnel", "--json"], dict.fromkeys(PAIR, " "), "--tunnel without credentials"),
        (["--tunnel", "--cf-client-id", "", "--cf-client-secret", ""], {}, "--tunnel without credentials"),
        (["--tunnel", "--cf-client-id", "an-id"], {}, "half a pair"),
        (["--tunnel", "--insecure-allow-unauthenticated"], {"CF_ACCESS_CLIENT_SECRET": "a-secret"}, "half a pair"),
        (["--host", "0.0.0.0"], {}, "without credentials"),
        (["--host", ""], {}, "without credentials"),
        (["--host", "::"], {}, "without credentials"),
    ],
)
def test_no_command_opens_a_door(world, cloudflared, script, flags, env, cause):
    folder = cloudflared(ANNOUNCE)
    command = [*world.command[:-1], SCRIPT.with_name(script), "bridge", "--port", 0, *flags]
    refused = world.execute(command, env=env, code=2)
    assert cause in refused.err and "a-secret" not in refused.err and not (folder / "pid").exists()


@pytest.mark.parametrize("settings", [{"tunnel": True}, {"host": "0.0.0.0"}])
def test_nor_does_the_server_itself(serve, settings):
    with pytest.raises(Refusal, match="without credentials"):
        serve(**settings)


def test_a_port_in_use_is_refused(world, bridge):
    assert "cannot listen on" in world.refused("bridge", "--port", bridge.port)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_the_address_is_printed_and_the_child_ends_with_the_bridge(launch, cloudflared, ending):
    folder = cloudflared(ANNOUNCE, STAY)
    bridge = launch("--tunnel", env=PAIR)
    assert f"Tunnel: https://{NAME}\nAuthentication: on" in bridge.running.out
    assert (folder / "arguments").read_text() == f"tunnel --url {bridge.url}\n"
    assert "a-secret" not in (folder / "variables").read_text()
    assert bridge.call("GET", "/", headers={"Host": NAME})[0] == 401
    bridge.running.process.send_signal(ending)
    bridge.running.finish()
    assert not is_running(pid_in(folder))


def test_an_open_tunnel_that_was_asked_for_says_so_and_answers_to_its_name(launch, cloudflared):
    cloudflared(ANNOUNCE, STAY)
    bridge = launch("--tunnel", "--insecure-allow-unauthenticated")
    assert "Authentication: off; ANYONE" in bridge.running.out
    assert [bridge.call("GET", "/", headers={"Host": host})[0] for host in (NAME, "foreign.example")] == [200, 403]


def test_a_flood_before_and_after_the_address_is_drained(launch, cloudflared):
    folder = cloudflared(FLOOD, ANNOUNCE, FLOOD, "touch drained", STAY)
    assert NAME in launch("--tunnel", env=PAIR).running.out
    until((folder / "drained").exists)


def test_a_silent_child_is_given_up_and_ended(world, cloudflared, bridge):
    folder = cloudflared(STAY)
    with pytest.raises(Refusal, match="printed no address within"), ExitStack() as cleanup:
        tunnel = Tunnel(cleanup, bridge.url, world.env)
        pid = pid_in(folder)
        tunnel.address(timeout=0.05)
    assert not is_running(pid)


def test_a_child_that_dies_at_once_is_quoted(world, cloudflared):
    cloudflared("echo 'ERR Post \"https://api.trycloudflare.com/tunnel\": no route' >&2", "exit 1")
    refusal = world.refused("bridge", "--port", 0, "--tunnel", env=PAIR)
    assert "ended without printing an address" in refusal and "> ERR Post" in refusal


def test_a_child_that_dies_later_ends_the_bridge(launch, cloudflared):
    folder = cloudflared(ANNOUNCE, "until [ -e die ]; do sleep 0.02; done", "exit 7")
    bridge = launch("--tunnel", env=PAIR)
    (folder / "die").touch()
    assert "ended with status 7" in bridge.running.finish(2).err


def test_a_missing_program_is_named(world):
    refusal = world.refused("bridge", "--port", 0, "--tunnel", env={**PAIR, "PATH": str(world.home)})
    assert "cannot run 'cloudflared'" in refusal


def test_a_printed_invitation_is_all_that_a_remote_seat_needs_besides_the_credentials(world, talk, laptop):
    script = [*world.command[:-1], SCRIPT.with_name("agent_chorus_bridge.py")]
    banner = world.spawn("--port", 0, "--id", talk.id, command=script, env=PAIR).wait_for("Join XYZ").out
    pasted = banner.splitlines()[-1]
    assert pasted.endswith(f" at {banner.splitlines()[0].split()[-1]}") and "a-secret" not in banner
    joined = laptop.run("join", "--invitation", pasted, "--show", env=PAIR)
    laptop.execute(["sh", "-c", joined.value("REPLY-WITH").replace(" --wait", "")], stdin="From afar.", env=PAIR)
    assert talk.turns()[-1]["body"] == "From afar."
    assert "--url" in laptop.refused("join", "--invitation", pasted.rpartition(" at ")[0])


def test_off_linux_a_port_is_reused_only_when_nothing_listens_on_it(serve, monkeypatch):
    """An imitation: it shows when the option is set, not what macOS then does."""
    monkeypatch.setattr(server.sys, "platform", "darwin")
    other = serve()
    assert not other.server.allow_reuse_address and not server._may_reuse("127.0.0.1", other.port)
    monkeypatch.setattr(server.socket, "create_connection", Mock(side_effect=ConnectionRefusedError))
    assert server._may_reuse("127.0.0.1", other.port)


def test_explicit_id_names_a_new_discussion_and_a_cancellation_needs_no_message(bridge, world):
    plan = {"subject": "S", "packet": PACKET, "explicit_id": "654321"}
    status, reply = bridge.call("POST", "/sessions", plan)
    assert (status, reply["id"], bridge.call("POST", "/sessions", plan)[0]) == (201, "654321", 409)
    client = [*world.command[:-1], SCRIPT.with_name("agent_chorus_client.py"), "--url", bridge.url]
    seat = ["--id", "654321", "--agent", 2]
    token = {"AGENTCHORUS_TOKEN": world.execute([*client, "join", *seat]).json["capability_token"]}
    world.execute([*client, "close", *seat], env=token, code=1)
    assert world.execute([*client, "close", *seat, "--trivial"], env=token).json["discussion"]["cancelled"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_a_private_authority_is_trusted_though_the_tls_library_does_not_read_the_variable(world, bridge):
    key, authority = world.folder / "key.pem", world.folder / "authority.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    world.execute([*request.split(), "-keyout", key, "-out", authority])
    url = f"https://127.0.0.1:{bridge.port}"  # no request is made; the variable is not in this process's environment
    trusted = Link(url, None, {"SSL_CERT_FILE": str(authority)})._connection(1)._context.get_ca_certs()
    assert ((("commonName", "localhost"),),) in [certificate["subject"] for certificate in trusted]
    for path, fault in ((key, "cannot be read as PEM"), (world.folder / "none", "does not exist")):
        with pytest.raises(Refusal, match=fault):
            Link(url, None, {"SSL_CERT_FILE": str(path)})
