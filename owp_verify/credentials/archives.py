"""Content as it stands, and then whatever is compressed inside it."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import IO, Any

from bundle_format.archive import compression
from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES, Limits

Layer = tuple[tuple[str, ...], Iterable[bytes]]
# A name, a function that reads the content, and whether the archive holds that uncompressed.
_Member = tuple[str, Callable[[int], bytes], bool]

_HEAD_BYTES = 512
_READ_BYTES = 64 * 1024
_EXPANSION = 200  # unpacked bytes for each packed one, beyond the limit buffer_bytes
_ZIP_MAGIC = b"PK\x03\x04"
_SMALLEST_ZIP_ENTRY = 46  # bytes of the index
_DAMAGED_OR_ENCRYPTED = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class Unscannable(Exception):
    """Packed content that cannot be opened within the limits."""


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
        if not head.startswith((_ZIP_MAGIC, *compression.MAGIC)) and head[257:262] != b"ustar":
            if not scanned:
                yield inside, content
            return
        if len(inside) > self._limits.wrappers:
            raise Unscannable
        with SpooledTemporaryFile(16 * CHUNK_BYTES) as copy:
            yield inside, _copied(content, copy)
            if not inside:
                self._bytes_left += _EXPANSION * copy.tell()
            copy.seek(0)
            for name, read, stored in _members(head, copy, self._limits):
                yield from self.layers((*inside, name), self._unpacked(read), scanned=stored)

    def _unpacked(self, read: Callable[[int], bytes]) -> Iterator[bytes]:
        self._members_left -= 1
        if self._members_left < 0:
            raise Unscannable
        with _as_far_as_it_goes():
            while chunk := read(_READ_BYTES):
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise Unscannable
                yield chunk


def _copied(chunks: Iterable[bytes], copy: IO[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        copy.write(chunk)
        yield chunk


@contextmanager
def _as_far_as_it_goes() -> Iterator[None]:
    """Damage ends the scan where it would stop any reader. A limit must not do so quietly."""
    try:
        yield
    except (FormatError, RecursionError) as error:
        raise Unscannable from error
    except _DAMAGED_OR_ENCRYPTED:
        pass


def _members(head: bytes, file: IO[bytes], limits: Limits) -> Iterator[_Member]:
    for magic, kind in compression.MAGIC.items():
        if head.startswith(magic):
            stream = compression.Decompressor(kind, file.read, limits)
            yield f"the {kind} stream", stream.read, False
            return
    with _as_far_as_it_goes():
        yield from (_zip_members if head.startswith(_ZIP_MAGIC) else _tar_members)(file, limits)


def _zip_members(file: IO[bytes], limits: Limits) -> Iterator[_Member]:
    archive = zipfile.ZipFile(_short_reads(file, _SMALLEST_ZIP_ENTRY * limits.members))
    for info in archive.infolist():
        method = info.compress_type
        if method == zipfile.ZIP_BZIP2:
            # `zipfile` would unpack it with no bound on memory, so it is taken out as it stands.
            info.compress_type, info.file_size = zipfile.ZIP_STORED, info.compress_size
            del info.CRC
        elif method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unscannable
        with _as_far_as_it_goes(), archive.open(info) as content:
            read = content.read1  # type: ignore[attr-defined]
            if method == zipfile.ZIP_BZIP2:
                read = compression.Decompressor("bzip2", read, limits).read
            yield info.filename, read, method == zipfile.ZIP_STORED


def _tar_members(file: IO[bytes], limits: Limits) -> Iterator[_Member]:
    with tarfile.open(fileobj=_short_reads(file, limits.header_bytes), mode="r:") as tar:
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if entry.isfile():
                yield entry.name, tar.extractfile(entry).read1, True  # type: ignore[union-attr]


def _short_reads(file: IO[bytes], most: int) -> Any:
    """The libraries read a zip's index or a tar's header at once, whatever size it claims."""

    def read(size: int = -1) -> bytes:
        if size > max(most, _READ_BYTES):
            raise Unscannable
        return file.read(size)

    return SimpleNamespace(read=read, seek=file.seek, tell=file.tell, seekable=file.seekable)
