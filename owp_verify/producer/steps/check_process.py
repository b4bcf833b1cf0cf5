"""Running one command of a check: in its own process group, with a time limit and masked output."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from bundle_format.limits import CHUNK_BYTES, MIB
from owp_verify.producer import secrets

OUTPUT_BYTES = 16 * MIB
_TIMED_OUT = 124  # the exit code of timeout(1)
_NOT_STARTED = (126, 127)  # a shell's exit codes for a command that cannot start
# Reads the id of a process group, waits for the end of its input, and then kills that group.
_WATCHDOG = 'read group && { read _; kill -s KILL -- "-$group"; }'


class Ending(NamedTuple):
    """How a command ended."""

    exit_code: int | None  # None if the command could not start
    problem: str | None  # why it did not run to its end
    output: bytes


def execute(
    command: list[str],
    folder: Path,
    env: Mapping[str, str],
    timeout: float,
    output_bytes: int = OUTPUT_BYTES,
) -> Ending:
    """Run a command in `folder`, and keep about the last `output_bytes` of its output."""
    with TemporaryFile() as log, _watchdog() as watch:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**env, "PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Ending(None, f"{command[0]} could not start: {error.strerror}", b"")
        watch(process.pid)
        return Ending(*_wait(process, timeout), _masked_tail(log, output_bytes))


@contextmanager
def _watchdog() -> Iterator[Callable[[int], object]]:
    """Give a function that names a process group, to be killed if this process dies first.

    No handler of ours runs after `kill -9`. But the watchdog's input ends, however we end.
    """
    if os.name != "posix":
        yield lambda group: None
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        bufsize=0,
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        write = watchdog.stdin.write
        try:
            yield lambda group: write(b"%d\n" % group)
        finally:
            watchdog.kill()


def _wait(process: subprocess.Popen[bytes], timeout: float) -> tuple[int | None, str | None]:
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return _TIMED_OUT, f"it was stopped after {timeout:g} s (see --timeout)"
    finally:
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    if code < 0:
        return 128 - code, f"signal {-code} ended it"
    if code in _NOT_STARTED:
        return None, f"its command could not start (exit code {code})"
    return code, None


def _masked_tail(log: IO[bytes], limit: int) -> bytes:
    """Mask the whole log, and only then cut it, so that no credential is cut in two and missed."""
    log.seek(0)
    kept, size, dropped = deque[bytes](), 0, 0
    for chunk in secrets.mask_stream(iter(lambda: log.read(CHUNK_BYTES), b"")):
        kept.append(chunk)
        size += len(chunk)
        while size - dropped - len(kept[0]) >= limit:
            dropped += len(kept.popleft())
    tail = b"".join(kept)
    if (excess := len(tail) - limit) > 0:
        start = tail.find(b"\n", excess, excess + 4096) + 1 or excess
        tail, dropped = tail[start:], dropped + start
    return (b"[%d bytes left out]\n" % dropped if dropped else b"") + tail
