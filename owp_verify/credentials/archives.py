"""Opening compressed content and archives for the scan, within the limits."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import IO, Any

from bundle_format.archive import compression
from bundle_format.archive.containers import Stream, open_zip
from bundle_format.archive.tar_header import starts_a_tar
from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES, Limits

type Layer = tuple[tuple[str, ...], Iterable[bytes]]
# A name, a function that reads the content, and whether the archive holds that uncompressed.
type _Member = tuple[str, Callable[[int], bytes], bool]

_READ_BYTES = 64 * 1024
_EXPANSION = 200  # unpacked bytes for each packed one, beyond the limit buffer_bytes
_ZIP_MAGIC = b"PK\x03\x04"
# `zipfile` would unpack these with no bound on memory.
_ZIP_METHODS = {zipfile.ZIP_BZIP2: "bzip2", zipfile.ZIP_ZSTANDARD: "zstd"}
# 7z, RAR, LZ4, lzip, compress, and git's packs and bundles, none of which the scan can open.
_UNSUPPORTED = (
    b"7z\xbc\xaf\x27\x1c",
    b"Rar!\x1a\x07",
    b"\x04\x22\x4d\x18",
    b"LZIP\x01",
    b"\x1f\x9d\x90",
    b"PACK\0\0\0",
    b"# v2 git bundle\n",
    b"# v3 git bundle\n",
)
_DAMAGED_OR_ENCRYPTED = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


class Unscannable(Exception):
    """Packed content that is past the limits, or in a form that the scan cannot open."""


def layers(chunks: Iterable[bytes], limits: Limits) -> Iterator[Layer]:
    """Yield the content as it is, and then everything packed inside it, with the members' names.

    Read each layer to its end before asking for the next.
    """
    return _Unpacking(limits).layers((), chunks)


class _Unpacking:
    """Counts the bytes and members of one input, over all its layers."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._bytes_left = limits.buffer_bytes
        self._members_left = limits.members

    def layers(
        self, inside: tuple[str, ...], chunks: Iterable[bytes], *, scanned: bool = False
    ) -> Iterator[Layer]:
        stream = Stream.of_chunks(filter(None, chunks))
        head, content = stream.head, iter(partial(stream.read, CHUNK_BYTES), b"")
        if head.startswith(_UNSUPPORTED):
            raise Unscannable
        if not (head.startswith((_ZIP_MAGIC, *compression.MAGIC)) or starts_a_tar(head)):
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
        with _until_damage():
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
def _until_damage() -> Iterator[None]:
    """Stop quietly at damage, which stops any other reader too. Report a limit as Unscannable."""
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
    with _until_damage():
        yield from (_zip_members if head.startswith(_ZIP_MAGIC) else _tar_members)(file, limits)


def _zip_members(file: IO[bytes], limits: Limits) -> Iterator[_Member]:
    # Other tools can read a zip that has lost its index, so that too ends as Unscannable.
    archive = open_zip(file, limits)
    for info in archive.infolist():
        method = info.compress_type
        if method in _ZIP_METHODS:  # read it as if it were stored, and decompress it below
            info.compress_type, info.file_size = zipfile.ZIP_STORED, info.compress_size
            del info.CRC
        elif method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unscannable
        with _until_damage(), archive.open(info) as content:
            read = content.read1  # type: ignore[attr-defined]
            if method in _ZIP_METHODS:
                read = compression.Decompressor(_ZIP_METHODS[method], read, limits).read
            yield info.filename, read, method == zipfile.ZIP_STORED


def _tar_members(file: IO[bytes], limits: Limits) -> Iterator[_Member]:
    with tarfile.open(fileobj=_short_reads(file, limits.header_bytes), mode="r:") as tar:
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if entry.isfile():
                yield entry.name, tar.extractfile(entry).read1, True  # type: ignore[union-attr]


def _short_reads(file: IO[bytes], most: int) -> Any:
    """A file that refuses long reads. `tarfile` reads a header at once, whatever its size."""

    def read(size: int = -1) -> bytes:
        if size > max(most, _READ_BYTES):
            raise Unscannable
        return file.read(size)

    return SimpleNamespace(read=read, seek=file.seek, tell=file.tell, seekable=file.seekable)
