"""A file of lines, packed or not, read once while its digest is taken."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from bundle_format.archive.containers import Stream, decompressed
from bundle_format.archive.members import printable
from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import CHUNK_BYTES, DEFAULT_LIMITS, Limits

_HEAD_CHARACTERS = 256 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFile:
    """`sha256` and `size` are those of the file as stored, once `lines` has reached its end."""

    def __init__(self, path: str, limits: Limits = DEFAULT_LIMITS, name: str | None = None) -> None:
        self.path = path
        self.name = printable(name or os.path.basename(path))
        self.limits = limits
        self.size = 0
        self._hasher = sha256()

    @property
    def sha256(self) -> str:
        return self._hasher.hexdigest()

    def fault(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.name} line {line}: {problem}")

    def enforce(self, limit: str, amount: int, line: int) -> None:
        if amount > getattr(self.limits, limit):
            self.limits.enforce(limit, amount, f"{self.name} line {line}")

    def lines(self) -> Iterator[str]:
        """Each with its line end."""
        longest, number, total = self.limits.part_bytes, 0, 0
        with self.opened() as text:
            while line := text.readline(longest + 1):
                number += 1
                total += len(line)
                if len(line) > longest or total > self.limits.total_bytes:
                    self.enforce("part_bytes", len(line), number)
                    self.limits.enforce("total_bytes", total, self.name)
                if not line.isascii() and _UNDECODED.search(line):
                    raise self.fault(number, "is not UTF-8 text; save the file as UTF-8")
                yield line

    @contextmanager
    def opened(self) -> Iterator[io.TextIOWrapper]:
        with open(self.path, "rb", buffering=0) as file:

            def read(size: int) -> bytes:
                chunk = file.read(size)
                self._hasher.update(chunk)
                self.size += len(chunk)
                return chunk

            try:
                stream = Stream(read)
                stream = decompressed(stream, self.limits) or stream
                buffer = io.BufferedReader(_Readable(stream.read), CHUNK_BYTES // 16)
                encoding = json.detect_encoding(stream.head)
                yield io.TextIOWrapper(buffer, encoding, "surrogateescape", newline="")
            except FormatError as error:
                where = self.name if error.where == "input" else error.where
                raise FormatError(error.code, where, error.message) from None
            except UnicodeError:
                raise UsageError(f"{self.name} is no text, or is cut short") from None


def head_of(path: str) -> str:
    """What is wrong with a file is for its reader to say."""
    head = ""
    try:
        with TextFile(path).opened() as text:
            while len(head) < _HEAD_CHARACTERS and (more := text.read(4096)):
                head += more
    except FormatError, UsageError:
        pass
    return head


class _Readable(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
