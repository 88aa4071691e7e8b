"""The real `gh` and `actionlint`. The forge is a server of this test's own, on a Unix socket."""

import base64
import json
import os
import socketserver
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from agentchorus import forge
from agentchorus.install.scaffold import WORKFLOW_FILE
from programs import require
from support.hub import HOST, Hub, respond

# The file with the fault is on the second page of the forge's list.
CHANGE = {"a.txt": "a\n", "b.txt": "b\n", "cache.py": "def get():\n    lock()\n    return 1\n"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        payload = json.loads(self.body() or "null")
        token = self.headers.get("Authorization", "").rpartition(" ")[2]
        status, answer, following = respond(self.server.folder, token, self.path, payload)
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        if following:
            self.send_header("Link", f'<https://{HOST}{following}>; rel="next"')
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_POST(self):
        self.do_GET()

    def body(self):
        """gh sends in chunks what it reads from stdin."""
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                content += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        return content

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(world):
    require("gh")
    world.commit({"cache.py": "def get():\n    return 1\n", "notes.txt": "Old notes.\n"})
    hub = Hub(world, stand_in=False)
    world.env.update(GH_NO_UPDATE_NOTIFIER="1", GH_TELEMETRY="false")
    # A socket's path must be short. With this setting, gh sends every request there.
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/api", Handler) as server:
        (settings := world.home / ".config/gh").mkdir(parents=True)
        (settings / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/api\n')
        server.folder = hub.folder
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield hub
        server.shutdown()


class GitHandler(Handler):
    """Git's smart HTTP, for a private repository."""

    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").rpartition(" ")[2])
        if not login.endswith(b":token-of-reviewer"):
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            return
        is_greeting = self.command == "GET"
        command = ["git", "upload-pack", "--stateless-rpc", *(["--advertise-refs"] if is_greeting else []), "."]
        env = {**self.server.hub.world.env, "GIT_PROTOCOL": self.headers["Git-Protocol"]}
        answer = subprocess.check_output(command, input=self.body(), cwd=self.server.hub.bare, env=env)
        self.send_response(200)
        self.send_header(
            "Content-Type", f"application/x-git-upload-pack-{'advertisement' if is_greeting else 'result'}"
        )
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


@pytest.fixture
def private(hub):
    """`origin` is reached over HTTPS on the loopback interface, and wants the token that only gh has."""
    require("openssl")
    world, key, certificate = hub.world, hub.folder / "key.pem", hub.folder / "certificate.pem"
    names = ("-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}")
    world.execute(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names]
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with socketserver.TCPServer(("127.0.0.1", 0), GitHandler) as server:
        server.socket, server.hub = context.wrap_socket(server.socket, server_side=True), hub
        address = f"{HOST}:{server.server_address[1]}"
        world.git("remote", "set-url", "origin", f"https://{address}/acme/cache.git")
        world.git("config", "http.curloptResolve", f"{address}:127.0.0.1")
        world.git("config", "http.sslCAInfo", certificate)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield hub
        server.shutdown()


def test_a_private_request_is_fetched_with_the_login_of_gh_which_nothing_stores(private, monkeypatch):
    world = private.world
    world.git("config", "credential.helper", "store")
    monkeypatch.setattr(os, "environ", dict(world.env))
    head = private.open(7, CHANGE)
    assert forge.fetch_pull_request("7", str(world.repo), world.env).head == head
    assert "lock()" in world.git("show", f"{head}:cache.py")
    assert not (world.home / ".git-credentials").exists()


def test_the_workflow_passes_actionlint(world):
    require("actionlint")
    world.run("init", "--ci", "github")
    world.execute(["actionlint", WORKFLOW_FILE])
