"""Pass a hook event from standard input to the recorder, and print the recorder's reply.

Codex and Gemini CLI start this twice for each call, as `python -I -S forwarder.py ADDRESS_FILE`.
It imports only built-in modules, because the start of Python is most of its cost. Any failure
exits with 2 and a message, which is what makes those clients block the call.
"""

import _socket
import posix
import sys

_SECONDS = 45  # Gemini CLI runs a tool whose hook is late, so give up well before that


def forward(address_file: str) -> bytes:
    """Send the event, and return the body of the reply."""
    with open(address_file, "rb") as file:
        port, token = file.read().split()
    event = sys.stdin.buffer.read()
    connection = _socket.socket()
    connection.settimeout(_SECONDS)
    connection.connect((b"127.0.0.1", int(port)))
    head = b"POST /events HTTP/1.0\r\nAuthorization: Bearer %b\r\nContent-Length: %d\r\n\r\n"
    connection.sendall(head % (token, len(event)) + event)
    status, _, body = b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")
    if not status.startswith(b"HTTP/1.1 200"):
        raise OSError(body.decode() or "the recorder closed the connection")
    return body


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(forward(sys.argv[1]))
    except OSError as error:
        print(f"owp-bundle: not recorded: {error}", file=sys.stderr)
        sys.exit(2)
    sys.stdout.flush()
    posix._exit(0)  # a normal exit takes longer than the request did
