"""Reading the files in a tar, a zip or a folder, through any compression. Nothing is extracted."""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO
lazy import zipfile

from bundle_format.archive import compression
from bundle_format.archive.members import Intake, Member, Names, exactly, on_disk
from bundle_format.archive.tar import TarReader
from bundle_format.archive.tar_header import starts_a_tar
from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES, Limits

_HEAD_BYTES = 512
_ZIP_END, _ZIP_END_BYTES, _ZIP_COMMENT_BYTES = b"PK\x05\x06", 22, 0xFFFF
_ZIP_MAGIC = (b"PK\x03\x04", _ZIP_END)
_ZIP_ENTRY = b"PK\x01\x02"
_ZIP_FILE_TYPES = (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO)  # `zip -` records its pipe


class Stream:
    """A byte stream whose first bytes are in `head`, so that its type can be recognised.

    `file` is the underlying file if it can seek, and otherwise None.
    """

    def __init__(self, read: Callable[[int], bytes], file: IO[bytes] | None = None) -> None:
        self.head = b""
        while len(self.head) < _HEAD_BYTES and (more := read(_HEAD_BYTES - len(self.head))):
            self.head += more
        self.file = file
        self._read = read
        self._unread = self.head
        if file:
            file.seek(0)
            self._unread = b""

    @classmethod
    def of_file(cls, file: IO[bytes]) -> Stream:
        """Read from an open file or pipe."""
        return cls(file.read, file if file.seekable() and file.tell() == 0 else None)

    @classmethod
    def of_member(cls, member: Member) -> Stream:
        """Read the content of an archive's member."""
        return cls.of_chunks(member.chunks())

    @classmethod
    def of_chunks(cls, chunks: Iterator[bytes]) -> Stream:
        """Read from an iterator of non-empty chunks."""
        current = io.BytesIO()

        def read(size: int) -> bytes:
            nonlocal current
            if data := current.read(size):
                return data
            current = io.BytesIO(next(chunks, b""))
            return current.read(size)

        return cls(read)

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, starting with those in `head`. Empty means the end."""
        if self._unread:
            data, self._unread = self._unread[:size], self._unread[size:]
            return data
        return self._read(size)

    def read_all(self, intake: Intake, limit: str) -> bytes:
        """Read to the end, within the limit called `limit`."""
        whole = io.BytesIO()
        while chunk := self.read(CHUNK_BYTES // 4):
            whole.write(chunk)
            intake.limits.enforce(limit, whole.tell(), "input")
        return whole.getvalue()


def decompressed(stream: Stream, limits: Limits) -> Stream | None:
    """Return the stream's decompressed content, or None if it is not compressed."""

    def chunks(kind: str) -> Iterator[bytes]:
        unpacker = compression.Decompressor(kind, stream.read, limits)
        with _as_format_errors("input"):
            while chunk := unpacker.read(CHUNK_BYTES):
                yield chunk

    for magic, kind in compression.MAGIC.items():
        if stream.head.startswith(magic):
            return Stream.of_chunks(chunks(kind))
    return None


def archive_members(stream: Stream, intake: Intake) -> Iterable[Member] | None:
    """Return the files of a tar or zip, or None if the stream is neither."""
    if starts_a_tar(stream.head):
        return TarReader(stream.read, stream.file.seek if stream.file else None, intake)
    if stream.head.startswith(_ZIP_MAGIC):
        file = stream.file or io.BytesIO(stream.read_all(intake, "buffer_bytes"))
        return _zip_members(file, intake)
    return None


def walk_folder(
    root: str, skip: Callable[[str], bool] = lambda name: False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry under `root` with its relative name, level by level and sorted.

    No link is followed. An entry whose name `skip` accepts is left out, with all that is in it.
    """
    folders = [(root, "")]
    for path, prefix in folders:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if not skip(name := prefix + entry.name):
                yield name, entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, name + "/"))


def folder_members(root: str, intake: Intake) -> Iterator[Member]:
    """Yield the regular files under `root`, level by level, so that a manifest comes early."""
    names = Names(intake)
    for written, entry in walk_folder(root):
        status = entry.stat(follow_symlinks=False)
        intake.count("folder", status.st_size)
        if stat.S_ISREG(status.st_mode):
            if name := names.admit(written):
                yield on_disk(name, entry.path, status.st_size)
        elif not stat.S_ISDIR(status.st_mode):
            intake.refuse(written, "is a link or a device, which is never followed")


class _ZipIndexGuard:
    """A file that enforces the limits on a zip's index while `zipfile` opens it.

    `zipfile` reads the whole index at once, and makes an object for each entry before we see any.
    """

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.index_is_read = False
        self._file, self._limits = file, limits

    def read(self, size: int = -1) -> bytes:
        if self.index_is_read:
            return self._file.read(size)
        self._limits.enforce("index_bytes", size, "zip")
        index = self._file.read(size)
        self._limits.enforce("members", index.count(_ZIP_ENTRY), "zip")
        return index


def open_zip(file: IO[bytes], limits: Limits) -> zipfile.ZipFile:
    """Open a zip whose index is within the limits `index_bytes` and `members`.

    Raises FormatError: `limit-exceeded`, or another code for a zip that cannot be opened.
    """
    guard = _ZipIndexGuard(file, limits)
    with _as_format_errors("zip"):
        try:
            archive = zipfile.ZipFile(guard)
        except zipfile.BadZipFile:
            if not _has_zip_end(file):
                raise EOFError from None
            raise
    guard.index_is_read = True
    return archive


def _has_zip_end(file: IO[bytes]) -> bool:
    """Whether the file has a zip's whole end record, which one that was cut short lacks."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _ZIP_END_BYTES - _ZIP_COMMENT_BYTES, 0))
    return _ZIP_END in file.read()[: len(_ZIP_END) - _ZIP_END_BYTES]


def _zip_members(file: IO[bytes], intake: Intake) -> Iterator[Member]:
    archive = open_zip(file, intake.limits)

    def member(name: str, info: zipfile.ZipInfo) -> Member:
        def chunks() -> Iterator[bytes]:
            with _as_format_errors(name), archive.open(info) as content:
                yield from exactly(content.read, info.file_size, name)

        return Member(name, info.file_size, chunks)

    names = Names(intake)
    for info in archive.infolist():
        intake.count("zip", info.file_size)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # `zipfile` unpacks the others with no bound on memory.
            raise FormatError("not-a-bundle", "zip", "is not packed with Deflate; unpack it first")
        # Older Windows tools write backslashes for slashes.
        written = info.orig_filename.replace("\\", "/")
        if stat.S_IFMT(info.external_attr >> 16) not in _ZIP_FILE_TYPES:
            intake.refuse(written, "is a link or a device, which is never followed")
        elif name := names.admit(written, is_folder=written.endswith("/")):
            yield member(name, info)
    names.finish()


@contextmanager
def _as_format_errors(where: str) -> Iterator[None]:
    """Turn the many errors of the decompressors and of `zipfile` into FormatError."""
    try:
        yield
    except FormatError:
        raise
    except EOFError:
        raise FormatError("archive-truncated", where, "is cut short") from None
    except (NotImplementedError, RuntimeError, MemoryError) as error:
        raise FormatError("not-a-bundle", where, f"cannot be unpacked: {error!r}") from None
    except Exception as error:
        raise FormatError("archive-damaged", where, f"cannot be unpacked: {error!r}") from None
