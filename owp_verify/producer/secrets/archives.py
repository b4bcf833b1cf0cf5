"""Content as it stands, and then whatever is compressed inside it."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from bundle_format.limits import CHUNK_BYTES, Limits

Layer = tuple[tuple[str, ...], Iterable[bytes]]

_HEAD_BYTES = 512
_EXPANSION = 200  # unpacked bytes for each packed one, beyond the limit buffer_bytes
_COMPRESSORS: dict[bytes, tuple[str, Callable[[Any], BufferedIOBase]]] = {
    b"\x1f\x8b\x08": ("gzip", gzip.open),
    b"\xfd7zXZ\0": ("xz", lzma.open),
    b"BZh": ("bzip2", bz2.open),
}
# What cannot be unpacked here, being damaged or encrypted, is scanned as far as it can be.
_UNREADABLE = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class TooMuch(Exception):
    """Archives nested too deep, or that unpack to too much."""


def layers(chunks: Iterable[bytes], limits: Limits) -> Iterator[Layer]:
    """Each layer with the names that lead to it. Read one to its end before asking for the next."""
    return _Unpacking(limits).layers((), chunks)


class _Unpacking:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._bytes_left = limits.buffer_bytes
        self._members_left = limits.members

    def layers(
        self, inside: tuple[str, ...], chunks: Iterable[bytes], *, scanned: bool = False
    ) -> Iterator[Layer]:
        head, rest = b"", iter(chunks)
        while len(head) < _HEAD_BYTES and (more := next(rest, None)) is not None:
            head += more
        content = chain([head], rest)
        if not head.startswith((b"PK\x03\x04", *_COMPRESSORS)) and head[257:262] != b"ustar":
            if not scanned:
                yield inside, content
            return
        if len(inside) > self._limits.wrappers:
            raise TooMuch
        with SpooledTemporaryFile(16 * CHUNK_BYTES) as copy:
            yield inside, _copied(content, copy)
            if not inside:
                self._bytes_left += _EXPANSION * copy.tell()
            copy.seek(0)
            for name, member, stored in _members(head, copy):
                self._members_left -= 1
                if self._members_left < 0:
                    raise TooMuch
                yield from self.layers((*inside, name), self._unpacked(member), scanned=stored)

    def _unpacked(self, member: Any) -> Iterator[bytes]:
        with suppress(*_UNREADABLE):
            while chunk := member.read1(CHUNK_BYTES // 16):
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise TooMuch
                yield chunk


def _copied(chunks: Iterable[bytes], copy: IO[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        copy.write(chunk)
        yield chunk


def _members(head: bytes, file: IO[bytes]) -> Iterator[tuple[str, Any, bool]]:
    """Each member's name, its content, and whether the archive holds that uncompressed."""
    for magic, (name, decompressed) in _COMPRESSORS.items():
        if head.startswith(magic):
            yield f"the {name} stream", decompressed(file), False
            return
    with suppress(*_UNREADABLE):
        if head.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(file)
            for info in archive.infolist():
                with suppress(*_UNREADABLE), archive.open(info) as content:
                    yield info.filename, content, info.compress_type == zipfile.ZIP_STORED
        else:
            with tarfile.open(fileobj=file, mode="r:") as tar:
                for entry in tar:
                    if entry.isfile():
                        yield entry.name, tar.extractfile(entry), True
