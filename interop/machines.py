"""Two machines: network namespaces that are joined by one cable, and to nothing else.

Both run in a user namespace in which the caller is `nobody`, so nginx and sshd run without privileges whoever runs
the tests.
"""

import subprocess
from pathlib import Path

import pytest

import programs
from support import TIMEOUT, World, until

SERVER_ADDRESS, LAPTOP_ADDRESS = "192.0.2.1", "192.0.2.2"


class Machine(World):
    """A `support.World` whose commands run in the network namespace of the process `pid`."""

    def __init__(self, folder, pid):
        folder.mkdir()
        super().__init__(folder)
        self._enter = ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", "--net"]

    def execute(self, command, **options):
        return super().execute([*self._enter, *command], **options)

    def spawn(self, *args, command=None, **options):
        return super().spawn(*args, command=[*self._enter, *(command or self.command)], **options)

    def listening(self, port, running):
        def is_listening():
            assert running.process.poll() is None, running.finish(None).err
            return self.execute(["ss", "-Htln", f"sport = :{port}"]).out

        until(is_listening, f"port {port}")
        return running

    def unread_bytes(self, port):
        """What has arrived on the connections to `port`, and has not been read."""
        connections = self.execute(["ss", "-Htn", f"sport = :{port}"]).out.splitlines()
        return sum(int(line.split()[1]) for line in connections)


class Network:
    def __init__(self, folder):
        programs.require("unshare", "nsenter", "ip", "ss")
        unshare = ["unshare", "--map-user=65534", "--map-group=65534", "--keep-caps", "--net"]
        # This shell holds the server's namespace and the right to change both. Its child holds the laptop's.
        self._shell = subprocess.Popen([*unshare, "sh", "-e"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        laptop = self._do("unshare --net tail --pid=$$ -s 0.1 -f /dev/null >/dev/null &\necho $!")
        until(lambda: Path(f"/proc/{laptop}/comm").read_text() == "tail\n")
        self._do(f"ip link add cable type veth peer name cable netns {laptop}; echo")
        for ip, address in (("ip", SERVER_ADDRESS), (f"nsenter --target={laptop} --net ip", LAPTOP_ADDRESS)):
            self._do(f"{ip} link set lo up; {ip} address add {address}/24 dev cable; {ip} link set cable up; echo")
        self.server, self.laptop = Machine(folder / "server", self._shell.pid), Machine(folder / "laptop", laptop)

    def set_cable(self, state):
        self._do(f"ip link set cable {state}; echo")

    def close(self):
        self.laptop.close()
        self.server.close()
        self._shell.communicate(timeout=TIMEOUT)

    def _do(self, commands):
        """They must print one line."""
        self._shell.stdin.write(f"{commands}\n".encode())
        line = self._shell.stdout.readline()
        if not line:
            pytest.fail(f"this system does not allow, in a user namespace: {commands}", pytrace=False)
        return line.decode().strip()
