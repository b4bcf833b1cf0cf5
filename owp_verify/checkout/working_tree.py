"""The caller's own folder as a tree. In a git checkout: the tracked files, as they stand."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from hashlib import sha256

from msgspec import msgpack

from bundle_format.errors import UsageError
from bundle_format.git_objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    object_id,
)
from bundle_format.limits import CHUNK_BYTES, MIB
from owp_verify.concurrency.forks import can_fork
from owp_verify.replay.candidate import File, Tree
lazy from owp_verify.checkout.git_index import checked_out_commit, tracked_entries
lazy from owp_verify.concurrency.ordered import Workers

_LONGEST_TEXT = 16 * MIB
_LARGE_INDEX = MIB // 4  # about 3,000 files
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SPECIAL = File("special", "", 0)  # equal to nothing that a manifest can list


class Checkout:
    def __init__(
        self, root: str, files: Tree | Callable[[], Tree], git_ids: Mapping[str, str] | None = None
    ) -> None:
        self.root = root
        self._git_ids = git_ids
        self._files = files

    def wait(self) -> Tree:
        if callable(self._files):
            self._files = self._files()
        return self._files

    @property
    def files(self) -> Tree:
        return self.wait()

    def git_id(self, path: str, object_format: str) -> str:
        """The git id of one of its files, as it stands."""
        if self._git_ids is not None:
            return self._git_ids[path]
        full_path, file = os.path.join(self.root, path), self.files[path]
        if file.mode == SYMLINK_MODE:
            return object_id("blob", os.fsencode(os.readlink(full_path)), object_format)
        hasher = hashlib.new(object_format, b"blob %d\0" % file.size)
        with open(full_path, "rb") as content:
            return hashlib.file_digest(content, lambda: hasher).hexdigest()

    def differs_in_line_endings_only(self, path: str, other: File) -> bool:
        if self.files[path].mode not in (FILE_MODE, EXECUTABLE_MODE) or other.size > _LONGEST_TEXT:
            return False
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                unix = file.read(2 * _LONGEST_TEXT).replace(b"\r\n", b"\n")
        except OSError:
            return False
        forms = (unix, unix.replace(b"\n", b"\r\n"))
        return any(sha256(form).hexdigest() == other.sha256 for form in forms)


def read_checkout(root: str, may_fork: bool = False) -> Checkout:
    """With `may_fork`, a large checkout is read beside the verification of the bundle."""
    if not os.path.isdir(root):
        raise UsageError(f"--candidate needs a folder, and {root!r} is none")
    index = os.path.join(root, ".git", "index")
    is_large = os.path.isfile(index) and os.path.getsize(index) > _LARGE_INDEX
    if not (may_fork and is_large and can_fork()):
        return Checkout(root, _files_in(root))
    stack = ExitStack()
    worker = Workers.start(_packed_files_in, 1, stack, may_fork=True)
    pending = worker.submit(root)

    def files() -> Tree:
        with stack:
            return msgpack.decode(worker.result(root, pending), type=dict[str, File])

    return Checkout(root, files)


def _packed_files_in(root: str) -> bytes:
    return msgpack.encode(_files_in(root))


def _files_in(root: str) -> Tree:
    try:
        if os.path.lexists(os.path.join(root, ".git")):
            return dict(_tracked_files(root))
        return dict(_all_files(root))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def submodule(commit: str) -> File:
    return _of_content(SUBMODULE_MODE, commit.encode())


def _all_files(root: str) -> Iterator[tuple[str, File]]:
    folders = [(root, "")]
    for folder, prefix in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{prefix}{entry.name}/"))
                else:
                    yield prefix + entry.name, _file(entry.path, entry.stat(follow_symlinks=False))


def _tracked_files(root: str) -> Iterator[tuple[str, File]]:

    real_root, is_real = os.path.realpath(root), {"": True}
    for path, mode, staged_id in tracked_entries(root):
        folder, full_path = path.rpartition("/")[0], f"{real_root}/{path}"
        if folder not in is_real:
            # A link in a folder's place would lend the tree files from elsewhere.
            parent = os.path.normpath(f"{real_root}/{folder}")
            is_real[folder] = os.path.realpath(parent) == parent
        try:
            status = os.lstat(full_path)
        except FileNotFoundError, NotADirectoryError:
            continue
        if not is_real[folder]:
            continue
        if not stat.S_ISDIR(status.st_mode):
            file = _file(full_path, status)
            # Windows keeps no executable bit, so there the index is all that says so.
            yield path, File(f"{mode:o}", file.sha256, file.size) if os.name == "nt" else file
        elif f"{mode:o}" == SUBMODULE_MODE:
            commit = checked_out_commit(full_path)
            # Files in a submodule's place that are not its checkout are not the pinned commit.
            is_pinned = commit or not os.listdir(full_path)
            yield path, submodule(commit or staged_id.hex()) if is_pinned else _SPECIAL


def _file(path: str, status: os.stat_result) -> File:
    if stat.S_ISLNK(status.st_mode):
        return _of_content(SYMLINK_MODE, os.fsencode(os.readlink(path)))
    if not stat.S_ISREG(status.st_mode):
        return _SPECIAL
    hasher = sha256()
    # A file object would cost more than hashing a small file does.
    descriptor = os.open(path, _READ_FLAGS)
    try:
        while chunk := os.read(descriptor, min(status.st_size + 1, CHUNK_BYTES)):
            hasher.update(chunk)
    finally:
        os.close(descriptor)
    mode = EXECUTABLE_MODE if status.st_mode & stat.S_IXUSR else FILE_MODE
    return File(mode, hasher.hexdigest(), status.st_size)


def _of_content(mode: str, content: bytes) -> File:
    return File(mode, sha256(content).hexdigest(), len(content))
