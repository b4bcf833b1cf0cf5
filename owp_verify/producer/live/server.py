"""A small HTTP server on loopback that answers only requests which have its random token.

It uses TCP because a confined program may be unable to reach a Unix socket.
"""

import hmac
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socket import SHUT_RD, socket
from socketserver import ThreadingTCPServer
from threading import Thread

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.producer.live.address import HOST, Address

# Takes a request's body, and returns the reply as a JSON value. UsageError becomes status 400.
type Route = Callable[[bytes], object]


class Server(ThreadingTCPServer):
    """Serves POST requests to `routes`, from its creation until `stop`."""

    request_queue_size = 128

    def __init__(self, routes: Mapping[str, Route]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.routes = routes
        self.address = Address(self.server_address[1], secrets.token_hex(32))
        self._connections: set[socket] = set()
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def stop(self) -> None:
        """Take no more requests, and wait for those that are being handled."""
        self.shutdown()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(SHUT_RD)
        self.server_close()

    def get_request(self) -> tuple[socket, object]:
        """Remember each connection, since a client may keep an idle one open."""
        connection, peer = super().get_request()
        self._connections.add(connection)
        return connection, peer

    def close_request(self, request: socket) -> None:  # type: ignore[override]
        """Close a connection and forget it."""
        self._connections.discard(request)
        request.close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Print nothing about a broken connection: the terminal belongs to the agent's client."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def do_POST(self) -> None:
        expected = self.server.address.headers["Authorization"].encode()
        size, limit = self.headers.get("Content-Length", ""), DEFAULT_LIMITS.part_bytes
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            self._reply(HTTPStatus.FORBIDDEN, "the request does not have the recorder's token")
        elif self.path not in self.server.routes:
            self._reply(HTTPStatus.NOT_FOUND, "the recorder has no such route")
        elif not size.isdecimal() or int(size) > limit:
            self._reply(HTTPStatus.BAD_REQUEST, f"Content-Length has to be at most {limit}")
        else:
            try:
                answer = self.server.routes[self.path](self.rfile.read(int(size)))
            except UsageError as error:
                self._reply(HTTPStatus.BAD_REQUEST, str(error))
            else:
                self._reply(HTTPStatus.OK, json.dumps(answer))

    def _reply(self, status: HTTPStatus, text: str) -> None:
        body = text.encode(errors="backslashreplace")
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if status.is_success else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if not status.is_success:
            self.send_header("Connection", "close")  # the request's body may be unread
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
