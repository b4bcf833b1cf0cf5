"""Tar framing, read strictly. `tarfile` parses each header, but would hide faults between them."""

import tarfile
from collections.abc import Callable, Iterator

from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES
from bundle_format.members import Intake, Member, Names, exactly, printable

BLOCK = tarfile.BLOCKSIZE
END_OF_ARCHIVE = bytes(2 * BLOCK)
_EXTENSIONS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_MAGIC = slice(257, 263)
_PREFIX_START = 345


def header(name: str, size: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.PAX_FORMAT)


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


class TarReader:
    """Yields a tar's regular files in order. With `seek`, each can be read again later."""

    def __init__(
        self, read: Callable[[int], bytes], seek: Callable[[int], object] | None, intake: Intake
    ) -> None:
        self._read = read
        self._seek = seek
        self._intake = intake
        self._position = 0

    def __iter__(self) -> Iterator[Member]:
        names = Names(self._intake)
        while info := self._next_header():
            start = self._position
            if name := self._admit(info, names):
                yield self._member(name, start, info.size)
            self._move_to(start + info.size, info.name)
            self._skip_padding(info.size, info.name)
        self._refuse_trailing_data()

    def _admit(self, info: tarfile.TarInfo, names: Names) -> str | None:
        if info.type in (tarfile.REGTYPE, tarfile.AREGTYPE) and not info.name.endswith("/"):
            return names.admit(info.name)
        if info.size:
            # Readers disagree on whether data follows such a header.
            raise self._fault("archive-ambiguous", f"{info.name} is no plain file but has a size")
        if info.isdir():
            return names.admit(info.name, is_folder=True)
        self._intake.refuse(info.name, "is a link or a device, which is never followed")
        return None

    def _member(self, name: str, start: int, size: int) -> Member:
        def chunks() -> Iterator[bytes]:
            for offset in range(0, size, CHUNK_BYTES):
                self._move_to(start + offset, name)
                yield self._take(min(CHUNK_BYTES, size - offset), name)

        return Member(name, size, chunks, rereadable=self._seek is not None)

    def _next_header(self) -> tarfile.TarInfo | None:
        overrides: dict[bytes, bytes] = {}
        while True:
            block = self._take(BLOCK, "archive")
            if block == END_OF_ARCHIVE[:BLOCK] and not overrides:
                return None
            info = self._parse(block)
            if info.type not in _EXTENSIONS:
                break
            self._intake.count("archive", info.size)
            self._read_extension(info, overrides)
        if b"path" in overrides:
            info.name = overrides[b"path"].decode(errors="surrogateescape")
        if (size := overrides.get(b"size")) is not None:
            if not size.isdigit() or len(size) > 20 or info.size not in (0, int(size)):
                raise self._fault("archive-ambiguous", f"{info.name} has two sizes")
            info.size = int(size)
        info.name = info.name.rstrip("/") or info.name if info.isdir() else info.name
        self._intake.count(printable(info.name), info.size)
        return info

    def _parse(self, block: bytes) -> tarfile.TarInfo:
        try:
            info = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError as error:
            raise self._fault("archive-damaged", f"a tar header is damaged: {error}") from None
        if info.size < 0 or (block[_PREFIX_START] and block[_MAGIC] != b"ustar\0"):
            raise self._fault("archive-ambiguous", "a tar header can be read in two ways")
        return info

    def _read_extension(self, info: tarfile.TarInfo, overrides: dict[bytes, bytes]) -> None:
        self._intake.limits.enforce("header_bytes", info.size, "archive")
        body = self._take(info.size, "archive")
        self._skip_padding(info.size, "archive")
        if info.type == tarfile.GNUTYPE_LONGLINK:
            return
        is_name = info.type == tarfile.GNUTYPE_LONGNAME
        for key, value in [(b"path", body.rstrip(b"\0"))] if is_name else self._pax_records(body):
            if key.startswith(b"GNU.sparse."):
                raise self._fault("archive-ambiguous", "it holds a sparse file")
            if key in (b"path", b"size"):
                if key in overrides or info.type == tarfile.XGLTYPE:
                    raise self._fault("archive-ambiguous", f"a member has two {key.decode()}s")
                overrides[key] = value

    def _pax_records(self, body: bytes) -> Iterator[tuple[bytes, bytes]]:
        while body:
            digits = body[:20].partition(b" ")[0]
            length = int(digits) if digits.isdigit() else 0
            key, equals, value = body[len(digits) + 1 : length].partition(b"=")
            if length > len(body) or not equals or not value.endswith(b"\n"):
                raise self._fault("archive-damaged", "an extended tar header is damaged")
            yield key, value[:-1]
            body = body[length:]

    def _skip_padding(self, size: int, where: str) -> None:
        if self._take(-size % BLOCK, where) != padding(size):
            self._intake.refuse(where, "has data in its padding")

    def _refuse_trailing_data(self) -> None:
        chunk = self._take(BLOCK, "archive")
        while chunk:
            if chunk != bytes(len(chunk)):
                raise self._fault("archive-ambiguous", "data follows the end of the archive")
            self._intake.count("archive", len(chunk), members=0)
            chunk = self._read(CHUNK_BYTES)

    def _take(self, size: int, where: str) -> bytes:
        data = b"".join(exactly(self._read, size, printable(where)))
        self._position += size
        return data

    def _move_to(self, position: int, where: str) -> None:
        if self._seek:
            self._seek(position)
            self._position = position
        while self._position < position:
            self._take(min(CHUNK_BYTES, position - self._position), where)

    def _fault(self, code: str, problem: str) -> FormatError:
        return FormatError(code, f"archive byte {self._position}", printable(problem))
