import http.client
import json
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlencode

import pytest

from agentchorus.bridge.server import BridgeOptions, BridgeServer
from agentchorus.relay import Context
from agentchorus.store.places import resolve
from support import TIMEOUT, Discussion, World


class Bridge:
    """The real command, on a port that it picked."""

    def __init__(self, world, *flags, port=0, **options):
        self.running = world.spawn("bridge", "--port", port, *flags, **options).wait_for("Serving: ")
        self.url = self.running.out.splitlines()[0].removeprefix("AgentChorus Bridge listening on ")
        self.port = int(self.url.rpartition(":")[2])

    def call(self, method, path, fields=None, token=None, headers=None):
        """Gives the status and the reply."""
        body = json.dumps(fields or {}) if method == "POST" else None
        query = f"?{urlencode(fields)}" if fields and not body else ""
        usual = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        try:
            connection.request(method, path + query, body, {**usual, **(headers or {})})
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "{}")
        finally:
            connection.close()

    def token(self, talk, seat):
        status, reply = self.call("POST", f"/sessions/{talk.id}/join", {"agent": seat})
        assert status == 200, reply
        return reply["capability_token"]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT)


class InnerBridge(Bridge):
    """The server in this process, with a clock that a test can put forward and limits that it can shorten."""

    def __init__(self, world, **settings):
        self.ahead, self.log, self._stopping = 0, [], False
        context = Context(resolve(world.env, str(world.repo)), lambda: time.time() + self.ahead)
        self.server = BridgeServer(context, BridgeOptions(port=0, **settings), self.log.append)
        self.server.timeout = 0.01
        self.url, self.port = self.server.url, self.server.server_address[1]
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._stopping = True
        self._thread.join()

    def _serve(self):
        def check():
            if self._stopping:
                raise StopIteration

        with suppress(StopIteration), self.server:
            self.server.serve(check)


class Proxy(socketserver.ThreadingTCPServer):
    """Stands between a client and a bridge. `meddle(request, forward)` gives the bytes of the reply."""

    daemon_threads = True

    def __init__(self, bridge, meddle):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                head = b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n") + b"\r\n", b"\r\n"))
                length = head.partition(b"Content-Length: ")[2].partition(b"\r")[0]
                self.wfile.write(meddle(head + b"\r\n" + self.rfile.read(int(length or 0)), forward))

        def forward(request):
            with bridge.connect() as upstream:
                upstream.sendall(request)
                return upstream.makefile("rb").read()

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def launch(world):
    return lambda *flags, **options: Bridge(world, *flags, **options)


@pytest.fixture
def serve(world, cleanup):
    def start(**settings):
        inner = InnerBridge(world, **settings)
        cleanup.callback(inner.close)
        return inner

    return start


@pytest.fixture
def bridge(serve):
    return serve()


@pytest.fixture
def proxy(cleanup):
    def start(bridge, meddle):
        between = cleanup.enter_context(Proxy(bridge, meddle))
        cleanup.callback(between.shutdown)
        return between

    return start


@pytest.fixture
def laptop(tmp_path_factory, cleanup):
    """Another machine: its own home, repository and store."""
    other = World(tmp_path_factory.mktemp("laptop"))
    cleanup.callback(other.close)
    return other


@pytest.fixture
def reach(laptop):
    """A discussion as the laptop sees it, through a bridge or a proxy."""

    class Remote(Discussion):
        def run(self, command, *args, **options):
            return super().run(command, "--url", self.url, *args, **options)

        def refused(self, command, *args, **options):
            return super().refused(command, "--url", self.url, *args, **options)

        def spawn(self, name, *args, **options):
            return super().spawn(name, "--url", self.url, *args, **options)

    def through(bridge, talk):
        remote = Remote(laptop, talk.id, talk.path)
        remote.url = bridge.url
        return remote

    return through


@pytest.fixture
def remote(reach, bridge, talk):
    return reach(bridge, talk)
