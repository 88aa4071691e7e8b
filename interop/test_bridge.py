"""The recipes of docs/bridge.md, with a real nginx and a real OpenSSH between two machines.

The recipes are taken from the page. Only names, paths and ports are replaced, by the test's own.
"""

import re
import shlex
import shutil
import signal
import sys

import pytest

import programs
from machines import SERVER_ADDRESS, Network
from support import CLOSE, PACKET, PROJECT, Discussion, until

PAGE = (PROJECT / "docs/bridge.md").read_text(encoding="utf-8")
BRIDGE_PORT, TLS_PORT, SSH_PORT, PROXY_PORT = 18080, 18443, 18022, 13128
PAIR = {"CF_ACCESS_CLIENT_ID": "chorus", "CF_ACCESS_CLIENT_SECRET": "made-up-for-this-test"}

# A stand-in for an office's proxy, which prints what it is asked.
CONNECT_PROXY = f"""
import socket, subprocess
listener = socket.create_server(("127.0.0.1", {PROXY_PORT}))
while client := listener.accept()[0]:
    with client, client.makefile("rb", 0) as head:
        print(b"".join(iter(head.readline, b"\\r\\n")).decode(), flush=True)
        client.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
        subprocess.run(["socat", "-", "TCP:{SERVER_ADDRESS}:{TLS_PORT}"], stdin=client, stdout=client)
"""


def recipe(heading, opening=""):
    """The first block of code under `heading` that begins with `opening`."""
    block = re.search(rf"^## {heading}$.*?^```\w+\n({opening}.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]
    return block.replace("8080", str(BRIDGE_PORT))


class Nginx:
    url = f"https://{SERVER_ADDRESS}:{TLS_PORT}"

    def __init__(self, network):
        programs.require("nginx", "openssl")
        self.server, folder = network.server, network.server.folder
        certify = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{SERVER_ADDRESS}"
        self.server.execute([*certify.split(), "-keyout", folder / "chorus.key", "-out", folder / "chorus.pem"])
        site = recipe("Behind nginx", "server").replace("/etc/ssl", str(folder)).replace(" 443 ", f" {TLS_PORT} ")
        scratch = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        alone = "daemon off; master_process off; pid nginx.pid; events {}"
        (folder / "nginx.conf").write_text(f"{alone} http {{ access_log off; {scratch}\n{site} }}")
        self.server.env.update(PAIR)
        network.laptop.env.update(PAIR, SSL_CERT_FILE=f"{folder}/chorus.pem", CURL_CA_BUNDLE=f"{folder}/chorus.pem")

    def start(self):
        command = ["nginx", "-e", "stderr", "-p", self.server.folder, "-c", "nginx.conf"]
        self.process = self.server.listening(TLS_PORT, self.server.spawn(command=command)).process


class Ssh:
    url = f"http://127.0.0.1:{BRIDGE_PORT}"

    def __init__(self, network):
        programs.require("ssh", "sshd", "ssh-keygen")
        server, self.laptop = network.server, network.laptop
        host_key, user_key = server.folder / "host_key", self.laptop.folder / "user_key"
        for key in (host_key, user_key):
            server.execute(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
        (server.folder / "sshd_config").write_text(
            f"ListenAddress {SERVER_ADDRESS}:{SSH_PORT}\nHostKey {host_key}\nAuthorizedKeysFile {user_key}.pub\n"
            "PasswordAuthentication no\nStrictModes no\nPidFile none\n"
        )
        known_hosts = self.laptop.folder / "known_hosts"
        known_hosts.write_text(f"[{SERVER_ADDRESS}]:{SSH_PORT} {host_key.with_suffix('.pub').read_text()}")
        (self.laptop.folder / "ssh_config").write_text(
            f"Host build-server\nHostName {SERVER_ADDRESS}\nPort {SSH_PORT}\nBatchMode yes\n"
            f"IdentityFile {user_key}\nIdentitiesOnly yes\nUserKnownHostsFile {known_hosts}\n"
        )
        sshd = [shutil.which("sshd"), "-D", "-e", "-f", server.folder / "sshd_config"]
        server.listening(SSH_PORT, server.spawn(command=sshd))

    def start(self):
        ssh, *arguments = shlex.split(recipe("Over SSH", "ssh"))
        running = self.laptop.spawn(command=[ssh, "-F", self.laptop.folder / "ssh_config", *arguments])
        self.process = self.laptop.listening(BRIDGE_PORT, running).process


@pytest.fixture
def network(tmp_path):
    machines = Network(tmp_path)
    yield machines
    machines.close()


@pytest.fixture(params=[Nginx, Ssh], ids=["nginx", "ssh"])
def carrier(request, network):
    between = request.param(network)
    between.start()
    network.laptop.env["AGENTCHORUS_URL"] = between.url
    return between


@pytest.fixture
def talk(network):
    return network.server.start()


@pytest.fixture
def remote(network, carrier, talk):
    return Discussion(network.laptop, talk.id, talk.path)


def start_bridge(network, *flags, **options):
    return network.server.spawn("bridge", "--port", BRIDGE_PORT, *flags, **options).wait_for("Serving: ").process


def kill(process):
    process.kill()
    process.wait()


def test_a_remote_and_a_local_seat_finish_a_discussion(network, remote, talk):
    start_bridge(network, "--id", talk.id)
    local = talk.watch(1, "--show")
    assert remote.run("join", "--agent", 2, "--show").value("DECISION") == "take-turn"
    waiting = remote.spawn("send", "--agent", 2, "--message", "From the laptop.", "--wait")
    assert "> From the laptop." in local.finish().out
    talk.send(1, "From the server.")
    assert "> From the server." in waiting.finish().out
    remote.send(2, "x" * (1 << 20))
    closing = remote.watch(2)
    talk.close(1, CLOSE)
    assert closing.finish().value("DECISION") == "closed"
    assert remote.turns() == talk.turns() and not list(network.laptop.folder.rglob("conversation.md"))


def test_the_curl_recipe_works_through_it(network, carrier):
    start_bridge(network)
    (network.laptop.repo / "packet.md").write_text(PACKET)
    done = network.laptop.execute(["sh", "-ec", recipe("With curl")], env={"URL": carrier.url})
    assert sorted(done.out.split()) == ["3", "Closed", "take-turn", "wait"]


def send_to_a_frozen_bridge(network, bridge, remote):
    """Returns the sender, once its whole request is waiting unread at the bridge."""
    remote.run("join", "--agent", 2)
    bridge.send_signal(signal.SIGSTOP)
    sender = remote.spawn("send", "--agent", 2, "--message", "Once. " * 300)
    until(lambda: network.server.unread_bytes(BRIDGE_PORT) > 1800, "the request")
    return sender


@pytest.mark.parametrize("restart", [False, True], ids=["the bridge lives", "the bridge is killed too"])
def test_a_link_cut_after_the_commit_gives_one_turn(network, carrier, remote, talk, restart):
    bridge = start_bridge(network)
    sender = send_to_a_frozen_bridge(network, bridge, remote)
    carrier.process.send_signal(signal.SIGSTOP)  # so that the reply gets no further
    bridge.send_signal(signal.SIGCONT)
    until(lambda: talk.status()["turn"] == 2, "the commit")
    talk.send(1, "Your turn again.")  # so that a repeat would be no longer out of turn
    kill(carrier.process)
    network.set_cable("down")
    if restart:
        kill(bridge)
        start_bridge(network)
    assert sender.process.poll() is None
    network.set_cable("up")
    carrier.start()
    assert sender.finish().value("RECEIPT").startswith("agent2 wrote turn 2")
    assert [turn["author"] for turn in talk.turns()] == ["agent1", "agent2", "agent1"]


def test_a_bridge_killed_before_the_commit_gives_one_turn(network, remote, talk):
    bridge = start_bridge(network)
    sender = send_to_a_frozen_bridge(network, bridge, remote)
    kill(bridge)
    assert talk.status()["turn"] == 1
    start_bridge(network)
    assert sender.finish().value("RECEIPT").startswith("agent2 wrote turn 2")
    assert len(talk.turns()) == 2


only_nginx = pytest.mark.parametrize("carrier", [Nginx], ids=["nginx"], indirect=True)


@only_nginx
def test_nginx_lets_in_nobody_by_mistake(network, remote):
    nothing = dict.fromkeys(PAIR, "")
    bridge = start_bridge(network)
    assert "credentials are missing" in remote.refused("status", env=nothing)
    assert "is not trusted" in remote.refused("status", env={"SSL_CERT_FILE": ""})
    kill(bridge)
    start_bridge(network, env=nothing)
    assert "does not answer to that Host" in remote.refused("status", env=nothing)


@only_nginx
def test_https_proxy_is_used_unless_the_name_is_exempt(network, remote):
    programs.require("socat")
    start_bridge(network)
    laptop = network.laptop
    proxy = laptop.listening(PROXY_PORT, laptop.spawn(command=[sys.executable, "-c", CONNECT_PROXY]))
    env = {"HTTPS_PROXY": f"http://a:b@127.0.0.1:{PROXY_PORT}"}
    remote.run("status", env={**env, "NO_PROXY": f"other.example, {SERVER_ADDRESS}"})
    assert not proxy.out
    remote.run("status", env=env)
    assert proxy.out.startswith(f"CONNECT {SERVER_ADDRESS}:{TLS_PORT} ") and "Basic YTpi" in proxy.out
    assert PAIR["CF_ACCESS_CLIENT_SECRET"] not in proxy.out
