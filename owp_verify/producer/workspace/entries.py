"""Files as the entries of a tree manifest, from their bytes alone."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator

from bundle_format.errors import UsageError
from bundle_format.git_objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    object_id,
)
from bundle_format.limits import CHUNK_BYTES
from bundle_format.wire.open_order import TreeEntry

_READING = os.O_RDONLY | sum(getattr(os, f, 0) for f in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_HASHES = {"sha1": hashlib.sha1, "sha256": hashlib.sha256}
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


def entry_on_disk(
    root: str, path: str, status: os.stat_result, object_format: str
) -> TreeEntry | None:
    """None for what git cannot hold, such as a socket."""
    if stat.S_ISLNK(status.st_mode):
        target = os.fsencode(os.readlink(f"{root}/{path}"))
        return entry_of(path, SYMLINK_MODE, len(target), [target], object_format)
    if not stat.S_ISREG(status.st_mode):
        return None
    mode = EXECUTABLE_MODE if status.st_mode & stat.S_IXUSR else FILE_MODE
    chunks = _chunks(f"{root}/{path}", status.st_size)
    return entry_of(path, mode, status.st_size, chunks, object_format)


def entry_of(
    path: str, mode: str, size: int, chunks: Iterable[bytes], object_format: str
) -> TreeEntry:
    plain, blob, left = hashlib.sha256(), _HASHES[object_format](b"blob %d\0" % size), size
    for chunk in chunks:
        plain.update(chunk)
        blob.update(chunk)
        left -= len(chunk)
    if left:
        raise _changing(path)
    return TreeEntry(path, mode, size, plain.hexdigest(), blob.hexdigest())  # type: ignore[arg-type]


def submodule_entry(path: str, commit: str) -> TreeEntry:
    digest = hashlib.sha256(commit.encode()).hexdigest()
    return TreeEntry(path, SUBMODULE_MODE, len(commit), digest, commit)  # type: ignore[arg-type]


def content_on_disk(root: str, entry: TreeEntry) -> Iterator[bytes]:
    """Raises at the end if the file is no longer the one that the entry lists."""
    path, hasher = f"{root}/{entry.path}", hashlib.sha256()
    is_link = entry.mode == SYMLINK_MODE
    for chunk in [os.fsencode(os.readlink(path))] if is_link else _chunks(path, entry.size):
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != entry.sha256:
        raise _changing(entry.path)


def id_when_committed(root: str, entry: TreeEntry, conversion: str, object_format: str) -> str:
    """The id of the blob that a checkout with this conversion turns into the file."""
    if conversion == "lfs":
        stored = _LFS_POINTER.format(entry.sha256, entry.size).encode()
    else:
        stored = b"".join(content_on_disk(root, entry)).replace(b"\r\n", b"\n")
    return object_id("blob", stored, object_format)


def _chunks(path: str, size: int) -> Iterator[bytes]:
    """At most one byte more than `size`, which is enough to show that the file has grown."""
    descriptor, left = os.open(path, _READING), size + 1
    try:
        while left and (chunk := os.read(descriptor, min(left, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


def _changing(path: str) -> UsageError:
    return UsageError(f"{path} changed while it was read; let the work stop, then try again")
