"""Reading and writing tar. Anything that two readers could extract differently is a fault."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
lazy import tarfile

from bundle_format.archive.members import Intake, Member, Names, exactly, printable
from bundle_format.archive.tar_header import (
    BLOCK,
    FILE,
    FOLDER,
    GLOBAL_PAX,
    LONG_LINK,
    LONG_NAME,
    OLD_FILE,
    PAX,
    Header,
    parse_header,
)
from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES

END_OF_ARCHIVE = bytes(2 * BLOCK)
_EMPTY_BLOCK = bytes(BLOCK)
_USUAL_EXTENSION_BYTES = 2 * BLOCK  # room for times and a few attributes
_EXTENSIONS = (PAX, GLOBAL_PAX, LONG_NAME, LONG_LINK)
_PAX_RECORD = re.compile(rb"([0-9]{1,19}) ([^\s\0=][^\0=]*)=")
_SPARSE_KEYS = (b"GNU.sparse.", b"SCHILY.realsize", b"SUN.holesdata")


def header(name: str, size: int) -> bytes:
    """Return the header of a regular file. It has no owner or time, so output is repeatable."""
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.PAX_FORMAT)


def padding(size: int) -> bytes:
    """Return the zeros that fill up the last block of a file with this size."""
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
        self._filler_bytes = 0

    def __iter__(self) -> Iterator[Member]:
        names, chunks, can_seek = Names(self._intake), self._chunks, self._seek is not None
        while entry := self._next_entry():
            start = self._position
            if name := self._admit(entry, names):
                yield Member(name, entry.size, partial(chunks, name, start, entry.size), can_seek)
            elif not can_seek:
                self._count_filler(entry.size)
            self._move_to(start + entry.size, entry.name)
            self._skip_padding(entry.size, entry.name)
        names.finish()
        self._refuse_trailing_data()

    def _admit(self, entry: Header, names: Names) -> str | None:
        if entry.kind in (FILE, OLD_FILE) and not entry.name.endswith("/"):
            return names.admit(entry.name)
        if entry.size:
            # Readers disagree on whether data follows such a header.
            raise self._ambiguous(f"{entry.name} is no plain file but has a size")
        if entry.kind in (FOLDER, OLD_FILE):
            return names.admit(entry.name, is_folder=True)
        self._intake.refuse(entry.name, "is a link or a device, which is never followed")
        return None

    def _chunks(self, name: str, start: int, size: int) -> Iterator[bytes]:
        for offset in range(0, size, CHUNK_BYTES):
            self._move_to(start + offset, name)
            yield self._take(min(CHUNK_BYTES, size - offset), name)

    def _next_entry(self) -> Header | None:
        """Read the next header, with any extended headers applied. None at the archive's end."""
        block = self._take(BLOCK, "archive")
        if block == _EMPTY_BLOCK:
            return None
        entry = self._parse(block)
        if entry.kind in _EXTENSIONS:
            return self._apply_extensions(entry)
        self._intake.count(entry.name, entry.size)
        return entry

    def _apply_extensions(self, entry: Header) -> Header | None:
        overrides: dict[bytes, bytes] = {}
        kinds: set[bytes] = set()
        while entry.kind in _EXTENSIONS:
            if entry.kind in kinds:  # some readers merge the two, and others keep the last
                raise self._ambiguous("a member has two extended headers of one kind")
            if entry.kind != GLOBAL_PAX:
                kinds.add(entry.kind)
            self._read_extension(entry, overrides)
            block = self._take(BLOCK, "archive")
            if block == _EMPTY_BLOCK and not kinds:
                return None
            entry = self._parse(block)
        if b"path" in overrides:
            was_folder = entry.name.endswith("/")
            entry.name = overrides[b"path"].decode(errors="surrogateescape")
            if entry.kind == OLD_FILE and was_folder != entry.name.endswith("/"):
                raise self._ambiguous(f"{entry.name} can be read as a file and as a folder")
        if (size := overrides.get(b"size")) is not None:
            if not size.isdigit() or len(size) > 20 or entry.size not in (0, int(size)):
                raise self._ambiguous(f"{entry.name} has two sizes")
            entry.size = int(size)
        self._intake.count(entry.name, entry.size)
        return entry

    def _parse(self, block: bytes) -> Header:
        try:
            entry = parse_header(block)
        except ValueError as error:
            raise self._fault("archive-damaged", f"a tar header is damaged: {error}") from None
        if entry.is_ambiguous:
            raise self._ambiguous("a tar header can be read in two ways")
        return entry

    def _read_extension(self, entry: Header, overrides: dict[bytes, bytes]) -> None:
        self._intake.count("archive", entry.size)
        self._intake.limits.enforce("header_bytes", entry.size, "archive")
        body = self._take(entry.size, "archive")
        self._skip_padding(entry.size, "archive")
        filler = entry.size - _USUAL_EXTENSION_BYTES
        records: Iterable[tuple[bytes, bytes]] = []
        if entry.kind == LONG_NAME:
            records = [(b"path", body.rstrip(b"\0"))]
        elif entry.kind != LONG_LINK:
            records = self._pax_records(body)
        for key, value in records:
            if key.startswith(_SPARSE_KEYS):
                raise self._ambiguous("it holds a sparse file")
            if key in (b"path", b"size"):
                if key in overrides or entry.kind == GLOBAL_PAX:
                    raise self._ambiguous(f"a member has two {key.decode()}s")
                overrides[key] = value
                filler -= len(value)
        self._count_filler(max(filler, 0))

    def _pax_records(self, body: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield keys and values. A record is `LENGTH KEY=VALUE` and a line feed, all in LENGTH."""
        start = 0
        while start < len(body):
            record = _PAX_RECORD.match(body, start)
            end = start + int(record[1]) if record else 0
            if not record or end <= record.end() or body[end - 1 : end] != b"\n":
                raise self._fault("archive-damaged", "an extended tar header is damaged")
            yield record[2], body[record.end() : end - 1]
            start = end

    def _skip_padding(self, size: int, where: str) -> None:
        if size % BLOCK and self._take(-size % BLOCK, where) != padding(size):
            self._intake.refuse(where, "has data in its padding")

    def _refuse_trailing_data(self) -> None:
        chunk = self._take(BLOCK, "archive")
        while chunk:
            if chunk != bytes(len(chunk)):
                raise self._ambiguous("data follows the end of the archive")
            self._intake.count("archive", len(chunk), members=0)
            self._count_filler(len(chunk))
            chunk = self._read(CHUNK_BYTES)

    def _count_filler(self, size: int) -> None:
        """Limit bytes that are read only to be dropped: gigabytes compress to a few kilobytes."""
        self._filler_bytes += size
        self._intake.limits.enforce("padding_bytes", self._filler_bytes, "archive")

    def _take(self, size: int, where: str) -> bytes:
        data = self._read(size)
        if len(data) < size:
            data = b"".join([data, *exactly(self._read, size - len(data), printable(where))])
        self._position += size
        return data

    def _move_to(self, position: int, where: str) -> None:
        if self._seek and position != self._position:
            self._seek(position)
            self._position = position
        while self._position < position:
            self._take(min(CHUNK_BYTES, position - self._position), where)

    def _ambiguous(self, problem: str) -> FormatError:
        return self._fault("archive-ambiguous", problem)

    def _fault(self, code: str, problem: str) -> FormatError:
        return FormatError(code, f"archive byte {self._position}", printable(problem))
