"""A request that `http.client` cannot make."""

import re
import socket

from support import TIMEOUT


def test_a_request_with_no_http_version_is_refused_without_a_fault(world):
    view = world.spawn("view", "--port", 0).wait_for("Ctrl-C")
    port, token = re.search(r"127\.0\.0\.1:(\d+)/([\w-]+)", view.out).groups()
    with socket.create_connection(("127.0.0.1", int(port)), TIMEOUT) as connection:
        connection.sendall(f"GET /{token}/\r\n\r\n".encode())
        assert connection.makefile("rb").read().endswith(b"Bad Request\n")
    view.process.terminate()
    assert view.finish().err == ""
