"""The least client that can talk to a real `mcp` process."""

import itertools
import json
import queue
import threading

from .world import TIMEOUT, Outcome


class Client:
    def __init__(self, world, *flags, cwd=None, env=None, command=None):
        self.process = world.popen(command or [*world.command, "mcp", *flags], cwd=cwd, env=env)
        self._ids, self._lines = itertools.count(1), queue.SimpleQueue()
        self._reader = threading.Thread(target=lambda: [self._lines.put(line) for line in self.process.stdout])
        self._reader.start()

    def write(self, message):
        self.process.stdin.write(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self._lines.get(timeout=TIMEOUT))

    def ask(self, method, **params):
        request_id = next(self._ids)
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def request(self, method, **params):
        """The reply, which must be the next message."""
        request_id, reply = self.ask(method, **params), self.receive()
        assert reply["id"] == request_id, reply
        return reply

    def begin(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def result(self, request_id, is_error=False):
        reply = self.receive()
        assert (reply["id"], reply["result"]["isError"]) == (request_id, is_error), reply
        [content] = reply["result"]["content"]
        return Outcome(0, content["text"].encode(), b"")

    def call(self, tool, **arguments):
        return self.result(self.begin(tool, **arguments))

    def refused(self, tool, **arguments):
        return self.result(self.begin(tool, **arguments), is_error=True).out

    def cancel(self, request_id):
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}})

    def hang_up(self):
        """Close its stdin, and give the replies that were not yet received."""
        self.process.stdin.close()
        self.process.wait(TIMEOUT)
        self._reader.join()
        return [self.receive() for _ in range(self._lines.qsize())]

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        with self.process:
            try:
                self.hang_up()
            finally:
                self.process.kill()
            assert b"Traceback" not in self.process.stderr.read()
