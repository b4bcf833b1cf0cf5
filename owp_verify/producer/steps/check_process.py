"""Running one command of a check in a sandbox, with a time limit and masked output."""

import subprocess
from collections import deque
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from bundle_format.limits import CHUNK_BYTES, MIB
from owp_verify.producer import secrets
from owp_verify.producer.job.home_paths import hide_home
lazy from owp_verify.producer.confinement import Sandbox

OUTPUT_BYTES = 16 * MIB
_TIMED_OUT = 124  # the exit code of timeout(1)
_NOT_STARTED = (126, 127)  # a shell's exit codes for a command that cannot start
_SIGNALLED = range(129, 193)  # 128 plus a signal's number


class Ending(NamedTuple):
    """How a command ended."""

    exit_code: int | None  # None if the command could not start
    problem: str | None  # why it did not run to its end
    output: bytes


def execute(
    command: list[str], sandbox: Sandbox, timeout: float, output_bytes: int = OUTPUT_BYTES
) -> Ending:
    """Run a command, and keep about the last `output_bytes` of its output."""
    with TemporaryFile() as log:
        process = sandbox.start(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        exit_code, problem = _wait(process, timeout)
        text = _masked_tail(log, output_bytes).decode(errors="surrogateescape")
    return Ending(exit_code, problem, hide_home(text).encode(errors="surrogateescape"))


def _wait(process: subprocess.Popen[bytes], timeout: float) -> tuple[int | None, str | None]:
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return _TIMED_OUT, f"it was stopped after {timeout:g} s (see --timeout)"
    finally:
        process.kill()
        process.wait()
    if code < 0:  # the signal hit the sandbox's own process
        code = 128 - code
    if code in _SIGNALLED:
        return code, f"signal {code - 128} ended it"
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
