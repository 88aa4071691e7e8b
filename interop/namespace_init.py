"""Process 1 of a rig. When it ends, the kernel ends everything else in the namespace.

It hands the test a socket that listens on this namespace's loopback, so that the scripted model can run in the
test's own process, and lives until the test closes the channel.
"""

import os
import signal
import socket
import subprocess
import sys

channel = socket.socket(fileno=0)
harnesses, mount_point = sys.argv[1:]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["mount", "--bind", harnesses, mount_point], check=True)
subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/tmp"], check=True)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # orphans are reaped
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(channel, [b"!"], [listener.fileno()])
channel.recv(1)
os._exit(0)
