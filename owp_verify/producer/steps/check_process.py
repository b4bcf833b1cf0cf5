"""One command of a check: in a process group of its own, for a limited time, its output masked."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from bundle_format.limits import CHUNK_BYTES, MIB
from owp_verify.producer import secrets

_OUTPUT_BYTES = 16 * MIB
_TIMED_OUT = 124  # as timeout(1) has it
_NOT_STARTED = (126, 127)  # as a shell has it


class Ending(NamedTuple):
    exit_code: int | None  # None if the command could not start
    problem: str | None  # what happened, unless it came to its own end
    output: bytes


def execute(command: list[str], folder: Path, env: Mapping[str, str], timeout: float) -> Ending:
    with TemporaryFile() as log:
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
        return Ending(*_wait(process, timeout), _masked_tail(log))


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


def _masked_tail(log: IO[bytes]) -> bytes:
    log.seek(0)
    kept, size, dropped = deque[bytes](), 0, 0
    for chunk in secrets.mask_stream(iter(lambda: log.read(CHUNK_BYTES), b"")):
        kept.append(chunk)
        size += len(chunk)
        while size - dropped - len(kept[0]) >= _OUTPUT_BYTES:
            dropped += len(kept.popleft())
    return (b"[%d bytes left out]\n" % dropped if dropped else b"") + b"".join(kept)
