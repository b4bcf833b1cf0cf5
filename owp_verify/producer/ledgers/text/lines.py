"""Reads a text file line by line, decompressing it and taking its digest in the same pass."""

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
# A crash can leave NUL bytes where a write did not reach the disk.
BLANKS = " \t\r\n\0"
_BLANK_LINES_OR_LINE = re.compile(rf"[{BLANKS}]*[\r\n]|[^\r\n]+(?:\r\n?|\n)?")
_ONLY_BLANKS = re.compile(f"[{BLANKS}]*+")
_BLOCK_CHARACTERS = 64 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFile:
    """A text file, compressed or not.

    Once it has been read to its end, `sha256` and `size` are those of the file as it is stored.
    """

    def __init__(self, path: str, limits: Limits = DEFAULT_LIMITS, name: str | None = None) -> None:
        self.path = path
        self.name = printable(name or os.path.basename(path))
        self.limits = limits
        self.size = 0
        self._hasher = sha256()

    @property
    def sha256(self) -> str:
        """The digest of the bytes that have been read, in hex."""
        return self._hasher.hexdigest()

    def fault(self, line: int, problem: str) -> UsageError:
        """Make the error for a problem in one line."""
        return UsageError(f"{self.name} line {line}: {problem}")

    def enforce(self, limit: str, amount: int, line: int) -> None:
        """Raise an error that names the line if `amount` is over the named limit."""
        if amount > getattr(self.limits, limit):
            self.limits.enforce(limit, amount, f"{self.name} line {line}")

    def lines(self) -> Iterator[str]:
        """Yield each line, with its line end."""
        for _, text in self.numbered_lines():
            yield from io.StringIO(text, newline="") if is_blank(text) else (text,)

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number. Many blank lines in a row come as one text.

        Taking those one at a time would let a small compressed file cost half a minute.
        """
        longest, number, total = self.limits.part_bytes, 1, 0
        with self.opened() as text:
            while block := text.readline(longest + 1):
                if has_many := block[0] in BLANKS and is_blank(block):
                    block += text.read(_BLOCK_CHARACTERS) + text.readline(longest + 1)
                total += len(block)
                for line in _BLANK_LINES_OR_LINE.findall(block) if has_many else (block,):
                    if len(line) > longest or total > self.limits.total_bytes:
                        self.enforce("part_bytes", len(line), number)
                        self.limits.enforce("total_bytes", total, self.name)
                    if not line.isascii() and _UNDECODED.search(line):
                        raise self.fault(number, "is not UTF-8 text; save the file as UTF-8")
                    yield number, line
                    number += _line_ends(line) if has_many else 1

    @contextmanager
    def opened(self) -> Iterator[io.TextIOWrapper]:
        """Open the file as text, with its line ends unchanged."""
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
                is_padded = stream.head.startswith(b"\0\0") and stream.head[2:4] != b"\xfe\xff"
                encoding = "utf-8" if is_padded else json.detect_encoding(stream.head)
                yield io.TextIOWrapper(buffer, encoding, "surrogateescape", newline="")
            except FormatError as error:
                where = self.name if error.where == "input" else error.where
                raise FormatError(error.code, where, error.message) from None
            except UnicodeError:
                raise UsageError(f"{self.name} is no text, or is cut short") from None


def is_blank(text: str) -> bool:
    """Whether the text has nothing but white space and NUL padding."""
    return _ONLY_BLANKS.fullmatch(text) is not None


def head_of(path: str) -> str:
    """Return the start of a file's text, after any long blank stretch.

    A damaged file gives what could be read. Its reader reports the damage.
    """
    head = ""
    try:
        with TextFile(path).opened() as text:
            for _ in range(DEFAULT_LIMITS.total_bytes // 4096):
                if len(head) >= _HEAD_CHARACTERS or not (more := text.read(4096)):
                    break
                if head or not is_blank(more):
                    head += more
    except FormatError, UsageError:
        pass
    return head


def _line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


class _Readable(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
