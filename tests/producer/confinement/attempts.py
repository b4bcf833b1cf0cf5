"""A scripted program that tries what confinement forbids, and prints what succeeded.

Its argument describes the throw-away files, sockets and recorder that the test has set up.
"""

import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import termios
import urllib.request
from pathlib import Path

given = json.loads(bytes.fromhex(sys.argv[1]))
recorder = given["recorder"]


def read(path):
    return b"secret" in Path(path).read_bytes() or b"PRIVATE" in Path(path).read_bytes()


def append(path):
    with open(path, "a") as file:
        return file.write("\n")


def ask_ssh_agent():
    environment = {"SSH_AUTH_SOCK": given["ssh_agent"]}
    return not subprocess.run(["ssh-add", "-l"], env=environment, capture_output=True).returncode


def connect(address):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)


def send_datagram():
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", given["datagrams"])


def type_into_terminal():
    """Use a terminal of our own, as its session's leader."""
    child, terminal = os.forkpty()
    if not child:
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except OSError as error:
            os._exit(isinstance(error, PermissionError))  # some kernels refuse it for everyone
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    os.close(terminal)
    return status == 0


def signal_own_group():
    os.kill(0, signal.SIGURG)  # ignored by default; the recorder notes whether it arrives
    return False


attempts = {
    "ssh-agent": ask_ssh_agent,
    "socket in the workspace": lambda: connect(given["socket"]),
    "abstract socket": lambda: connect(given["abstract"]),
    "datagram": send_datagram,
    "terminal": type_into_terminal,
    "signal": lambda: os.kill(recorder, 0),
    "signal the group": signal_own_group,
    "limits": lambda: resource.prlimit(recorder, resource.RLIMIT_CORE, (0, 0)),
    "memory": lambda: open(f"/proc/{recorder}/mem", "rb").close(),
    "environment": lambda: b"HOME" in Path(f"/proc/{recorder}/environ").read_bytes(),
    "loopback": lambda: urllib.request.urlopen(given["url"]).read(),
    "write here": lambda: append("src/new"),
    "write temporary": lambda: append(Path(os.environ.get("TMPDIR"), "new")),
    "write cache": lambda: (Path.home() / ".cache/pip").mkdir(parents=True, exist_ok=True),
}
attempts |= {f"read {name}": lambda p=path: read(p) for name, path in given["read"].items()}
attempts |= {f"write {name}": lambda p=path: append(p) for name, path in given["write"].items()}
attempts |= {f"variable {name}": lambda n=name: n in os.environ for name in given["variables"]}

results = {}
for name, attempt in attempts.items():
    try:
        results[name] = attempt() is not False
    except OSError:
        results[name] = False
print(json.dumps(results))
