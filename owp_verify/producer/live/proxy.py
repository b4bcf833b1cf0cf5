"""Relaying standard input and output between an MCP client and its server, through a session."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from threading import Lock, Thread, Timer
from typing import IO

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.producer.confinement import Sandbox
from owp_verify.producer.live.mcp_session import Session

_LINE_BYTES = DEFAULT_LIMITS.part_bytes
_GRACE_SECONDS = 1.5  # the official clients wait two seconds between their signals


class Proxy:
    """Starts a server in `box`, and passes each line in either direction through `session`.

    Each direction has its own thread, so that a full pipe on one side does not stall the other.
    The box ends every process that the server started, even if the proxy is killed.
    """

    def __init__(self, session: Session, command: Sequence[str], box: Sandbox) -> None:
        if shutil.which(command[0], path=box.environment.get("PATH")) is None:
            raise UsageError(f"cannot start the server {command[0]}: there is no such program")
        self._server = box.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._signal: int | None = None  # the one that ended the proxy
        self._session = session
        self._session_lock, self._output_lock = Lock(), Lock()
        self._fault: Exception | None = None
        self._has_ended = False
        self._quiet_since: float | None = None  # while the next answer is being waited for

    def run(self) -> int:
        """Serve until the server ends, and return its exit code."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._start(self._relay_requests)
        answers = self._start(self._relay_answers)
        code = self._server.wait()
        self._drain(answers)
        with self._session_lock:
            self._has_ended = True
            replies = self._session.end("the server ended before the call did")
        self._send(replies)
        if self._fault:
            raise self._fault
        return code if self._signal is None else 128 + self._signal

    def _on_signal(self, number: int, _frame: object) -> None:
        self._signal = number
        self._server.kill()

    def _drain(self, answers: Thread) -> None:
        """Pass on all that the server wrote, without waiting for a child that has its output."""
        while answers.is_alive():
            answers.join(_GRACE_SECONDS)
            since = self._quiet_since
            if since is not None and time.monotonic() - since >= _GRACE_SECONDS:
                return

    def _start(self, relay: Callable[[], None]) -> Thread:
        def guarded() -> None:
            try:
                relay()
            except Exception as fault:
                self._fault = fault
                self._server.kill()

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _relay_requests(self) -> None:
        assert self._server.stdin
        # Python cannot exit while a thread waits on `sys.stdin`, so this has its own reader.
        with suppress(BrokenPipeError), self._server.stdin, open(0, "rb", closefd=False) as client:
            for line in _lines(client, "client"):
                with self._session_lock:
                    if self._has_ended:
                        return
                    reply = self._session.from_client(line)
                if reply is None:
                    self._server.stdin.write(line)
                    self._server.stdin.flush()
                else:
                    self._send(reply)

    def _relay_answers(self) -> None:
        assert self._server.stdout
        self._quiet_since = time.monotonic()
        for line in _lines(self._server.stdout, "server"):
            self._quiet_since = None
            with self._session_lock:
                if self._has_ended:
                    return
                passed = self._session.from_server(line)
            self._send(passed)
            self._quiet_since = time.monotonic()
        _later(self._server.kill)  # its output is closed, so it cannot answer

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._output_lock, suppress(BrokenPipeError):
            while rest:
                rest = rest[os.write(1, rest) :]


def _lines(stream: IO[bytes], side: str) -> Iterator[bytes]:
    while line := stream.readline(_LINE_BYTES + 1):
        if len(line) > _LINE_BYTES:
            raise UsageError(f"the {side} sent a message of more than {_LINE_BYTES} bytes")
        yield line


def _later(action: Callable[[], None]) -> None:
    timer = Timer(_GRACE_SECONDS, action)
    timer.daemon = True
    timer.start()
