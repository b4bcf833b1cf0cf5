"""Reading a working tree's files, for the recorder and the verifier alike. It starts no program.

Every file is hashed anew. Git's index says only which paths to look at, so neither its timestamps
nor its flags can hide a change.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    object_hasher,
)
from bundle_format.limits import CHUNK_BYTES

SPECIAL_MODE = "special"  # of what git cannot hold, such as a socket
_READING = os.O_RDONLY | sum(getattr(os, f, 0) for f in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class Staged(NamedTuple):
    """What git's index says of a tracked path."""

    mode: str
    id: str
    skip_worktree: bool = False


class Found(NamedTuple):
    """A file's own bytes, hashed. A link's content is its target, and a submodule's its commit."""

    mode: str
    id: str  # git's id for just these bytes
    size: int
    sha256: str  # empty unless it was asked for


_SPECIAL = Found(SPECIAL_MODE, "", 0, "")


def hash_content(
    mode: str, size: int, chunks: Iterable[bytes], object_format: str, *, with_sha256: bool = True
) -> Found:
    """Hash content that is expected to have `size` bytes. The result has the size that it had."""
    blob, plain, total = object_hasher("blob", size, object_format), hashlib.sha256(), 0
    for chunk in chunks:
        blob.update(chunk)
        total += len(chunk)
        if with_sha256:
            plain.update(chunk)
    return Found(mode, blob.hexdigest(), total, plain.hexdigest() if with_sha256 else "")


def submodule_at(commit: str) -> Found:
    """A submodule that has this commit."""
    return Found(SUBMODULE_MODE, commit, len(commit), hashlib.sha256(commit.encode()).hexdigest())


def every_path(root: str, enters: Callable[[str], bool] = lambda folder: True) -> Iterator[str]:
    """Yield each path below `root` that is not a folder, skipping folders that `enters` refuses."""
    prefixes = [""]
    for prefix in prefixes:
        with os.scandir(f"{root}/{prefix}") as found:
            for item in found:
                if not item.is_dir(follow_symlinks=False):
                    yield prefix + item.name
                elif enters(prefix + item.name):
                    prefixes.append(f"{prefix}{item.name}/")


def hash_files(
    root: str,
    paths: Iterable[str],
    staged: Mapping[str, Staged],
    object_format: str,
    commit_in: Callable[[str], str | None],
    *,
    with_sha256: bool,
) -> dict[str, Found]:
    """Hash those of `paths` that exist.

    `commit_in` gets the path of a folder. It returns the commit that is checked out there, or
    None if the folder is not a submodule's checkout.
    """
    found, real_folders = {}, {"": True}
    for path in paths:
        if not _is_real(root, path.rpartition("/")[0], real_folders):
            continue
        try:
            status = os.lstat(f"{root}/{path}")
        except FileNotFoundError, NotADirectoryError:
            continue
        if stat.S_ISREG(status.st_mode):
            mode = EXECUTABLE_MODE if status.st_mode & stat.S_IXUSR else FILE_MODE
            size = status.st_size
        elif stat.S_ISLNK(status.st_mode):
            mode, size = SYMLINK_MODE, len(os.fsencode(os.readlink(f"{root}/{path}")))
        else:
            if not stat.S_ISDIR(status.st_mode):
                found[path] = _SPECIAL
            elif submodule := _submodule(root, path, staged.get(path), commit_in):
                found[path] = submodule
            continue
        chunks = read_chunks(root, path, mode, size)
        found[path] = hash_content(mode, size, chunks, object_format, with_sha256=with_sha256)
    return found


def read_chunks(root: str, path: str, mode: str, size: int) -> Iterator[bytes]:
    """Yield a file's bytes or a link's target. Raises UsageError if it no longer has `size`."""
    if mode == SYMLINK_MODE:
        yield os.fsencode(os.readlink(f"{root}/{path}"))
        return
    # A file object would cost more than hashing a small file does.
    descriptor, left = os.open(f"{root}/{path}", _READING), size
    try:
        # Asking for one byte more shows whether the file has grown.
        while left >= 0 and (chunk := os.read(descriptor, min(left + 1, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)
    if left:
        raise changed_meanwhile(path)


def checked_chunks(
    path: str, chunks: Iterable[bytes], hasher: hashlib._Hash, digest: str
) -> Iterator[bytes]:
    """Pass on a file that is read again. Raises UsageError at its end if it has changed."""
    for chunk in chunks:
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != digest:
        raise changed_meanwhile(path)


def sparse_absences(root: str, staged: Mapping[str, Staged]) -> list[str]:
    """The paths that a sparse checkout left out: marked so, and with nothing in their place."""
    real_folders, absent = {"": True}, []
    for path in (path for path, entry in staged.items() if entry.skip_worktree):
        try:
            os.lstat(f"{root}/{path}")
        except FileNotFoundError:
            if _is_real(root, path.rpartition("/")[0], real_folders):
                absent.append(path)
        except NotADirectoryError:
            continue
    return absent


def changed_meanwhile(path: str) -> UsageError:
    """The error for a file that is no longer what it was when it was first looked at."""
    return UsageError(f"{path} changed while it was read; let the work stop, then try again")


def _is_real(root: str, folder: str, known: dict[str, bool]) -> bool:
    """Whether no step of a folder's path is a link, which would bring in files from elsewhere."""
    if folder not in known:
        above = _is_real(root, folder.rpartition("/")[0], known)
        known[folder] = above and not os.path.islink(f"{root}/{folder}")
    return known[folder]


def _submodule(
    root: str, path: str, staged: Staged | None, commit_in: Callable[[str], str | None]
) -> Found | None:
    if commit := commit_in(path):
        return submodule_at(commit)
    if staged is None or staged.mode != SUBMODULE_MODE:
        return None
    # Files in a submodule's place that are not its checkout are not the pinned commit.
    return _SPECIAL if os.listdir(f"{root}/{path}") else submodule_at(staged.id)
