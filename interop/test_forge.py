"""The real `gh` and `actionlint`. The forge is a server of this test's own, on a Unix socket."""

import base64
import json
import socketserver
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from agentchorus.install.scaffold import WORKFLOW_FILE
from programs import require
from support.hub import HOST, Hub, respond
from support.panel import Panel, fault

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


def test_a_request_is_reviewed_and_posted_once_however_many_machines_run_it(hub):
    world, head = hub.world, hub.open(7, CHANGE, body="It takes the lock.")
    refs = world.git("for-each-ref")
    leak = fault(evidence="Ask @ann, with token-of-reviewer.")
    panel = Panel(world).script({"find": {"findings": [leak, fault("The notes are old", path="notes.txt", line=1)]}})
    result = panel.review("--pr", 7, "--post", code=1)
    [review] = hub.reviews
    [comment] = review["comments"]
    assert (result["head"], review["commit_id"], result["posted"]) == (head, head, review["html_url"])
    assert (comment["path"], comment["line"]) == ("cache.py", 2) and "The notes are old" in review["body"]
    assert "[redacted]" in comment["body"] and "token-of" not in comment["body"] + review["body"]
    assert "It takes the lock." in panel.calls("find")[0]["prompt"]
    assert world.git("for-each-ref") == refs and not world.git("status", "--porcelain")

    # A stranger's copies of the review count for nothing, and fill the first page of the list.
    hub.set(reviews=[*[{**review, "token": "token-of-stranger", "html_url": "theirs"}] * 2, review])
    url = f"https://{HOST}/acme/cache/pull/7/files"
    again = panel.review(url, "--post", "--store", world.folder / "another-store", code=1)
    assert (again["unchanged"], again["posted"], len(hub.reviews)) == (False, review["html_url"], 3)


def test_a_line_that_the_forge_rejects_is_posted_in_the_body(hub):
    hub.open(7, CHANGE)
    hub.set(rejected_paths=["cache.py"])
    Panel(hub.world).script({"find": {"findings": [fault()]}}).review("--pr", 7, "--post", code=1)
    [review] = hub.reviews
    assert not review["comments"] and "The lock leaks" in review["body"]


def test_a_pass_that_cannot_be_posted_is_no_success(hub):
    hub.open(7, CHANGE)
    hub.set(failure=[403, {"message": "Resource not accessible by integration"}])
    assert Panel(hub.world).script({}).review("--pr", 7, "--post", code=2)["error"] == "forbidden"


@pytest.mark.parametrize(
    ("reference", "env", "error", "step"),
    [
        ("9", {}, "not-found", "gh pr list"),
        (f"https://{HOST}/acme/cache/pull/9", {}, "not-found", "gh pr list"),
        (f"https://{HOST}/other/cache/pull/7", {}, "invalid", "clone"),
        ("7", {"GH_ENTERPRISE_TOKEN": ""}, "unreachable", "gh auth login"),
        ("7", {"GH_HOST": "other.invalid"}, "not-found", "git remote add"),
    ],
)
def test_a_request_that_cannot_be_had_is_refused_before_any_call(hub, reference, env, error, step):
    hub.open(7, CHANGE)
    panel = Panel(hub.world).script({})
    refusal = panel.review("--pr", reference, env=env, code=2)
    assert refusal["error"] == error and step in refusal["remedy"] and not panel.calls()


def test_a_private_request_is_fetched_with_the_login_of_gh_which_nothing_stores(private):
    world, head = private.world, private.open(7, CHANGE)
    world.git("config", "credential.helper", "store")
    assert Panel(world).script({}).review("--pr", 7)["head"] == head
    assert not (world.home / ".git-credentials").exists()


def test_the_workflow_passes_actionlint(world):
    require("actionlint")
    world.run("init", "--ci", "github")
    world.execute(["actionlint", WORKFLOW_FILE])
