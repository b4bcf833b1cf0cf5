"""The caller's own files, to compare a candidate with. In a git checkout: the tracked ones."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from hashlib import sha256
from typing import Protocol

from msgspec import Struct, msgpack

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Entry
from bundle_format.limits import MIB
from owp_verify.checkout import walker
from owp_verify.checkout.settings import Settings
from owp_verify.checkout.walker import Found, Staged
from owp_verify.concurrency.forks import can_fork
from owp_verify.replay.candidate import File, Tree
lazy from owp_verify.checkout.git_folder import read_git_folder
lazy from owp_verify.checkout.git_index import checked_out_commit, tracked_entries
lazy from owp_verify.checkout.stored_files import REGULAR_MODES, StoredFiles
lazy from owp_verify.concurrency.ordered import Workers

_WITHOUT_CONTENT = (SUBMODULE_MODE, walker.SPECIAL_MODE)
_LONGEST_TEXT = 16 * MIB
_LARGE_INDEX = MIB // 4  # about 3,000 files


class OwnFiles(Protocol):
    """What a candidate is compared with: a folder, or a commit at the gate."""

    root: str  # its name in messages

    @property
    def files(self) -> Tree:
        """Each file's own bytes, as a manifest lists them."""

    @property
    def passed_over(self) -> list[str]:
        """The paths that were not compared."""

    def git_id(self, path: str, object_format: str) -> str:
        """The git id of a file's own bytes."""

    def git_trees(
        self, object_format: str, wanted: Mapping[str, str]
    ) -> Iterator[Mapping[str, Entry]]:
        """Yield each way to read the files as a git tree. `wanted` has the expected ids."""

    def stored_file(self, path: str, entry: Entry, object_format: str) -> File | None:
        """The content behind an entry from `git_trees`, or None if it is not checked out."""

    def unstaged(self, entries: Mapping[str, Entry]) -> Mapping[str, Entry | None]:
        """What git's index has, for each path where `entries` differs from that."""

    def differs_in_line_endings_only(self, path: str, other: File) -> bool:
        """Whether a file would be `other` with different line endings."""


class _Reading(Struct):
    object_format: str
    found: dict[str, Found]
    staged: dict[str, Staged] = {}
    settings: Settings | None = None
    absent: list[str] = []  # left out by a sparse checkout
    untracked: list[str] = []


class Checkout:
    """A folder as `OwnFiles`."""

    def __init__(self, root: str, reading: _Reading | Callable[[], _Reading]) -> None:
        self.root = root
        self._reading = reading
        self._stored: dict[str, StoredFiles] = {}

    def wait(self) -> _Reading:
        """Wait until the folder has been read. Raises UsageError if it cannot be."""
        if callable(self._reading):
            self._reading = self._reading()
        return self._reading

    @cached_property
    def files(self) -> Tree:
        return {p: File(one.mode, one.sha256, one.size) for p, one in self.wait().found.items()}

    @property
    def passed_over(self) -> list[str]:
        return sorted(map(printable, self.wait().untracked + self.wait().absent))

    def git_id(self, path: str, object_format: str) -> str:
        return self._hashed(path, object_format).id

    def git_trees(
        self, object_format: str, wanted: Mapping[str, str]
    ) -> Iterator[Mapping[str, Entry]]:
        reading = self.wait()
        found = {path: self._hashed(path, object_format) for path in reading.found}
        absent = {path: Entry(*reading.staged[path][:2]) for path in reading.absent}
        yield absent | {path: Entry(file.mode, file.id) for path, file in found.items()}
        if reading.settings:
            stored = self._stored[object_format] = StoredFiles(
                self.root, found, reading.staged, object_format, reading.settings, exact=True
            )
            yield absent | {path: stored.entry(path, wanted.get(path)) for path in found}

    def stored_file(self, path: str, entry: Entry, object_format: str) -> File | None:
        if path not in self.wait().found:
            return None
        if (file := self._hashed(path, object_format)).id != entry.id:
            size, chunks = self._stored[object_format].content(path)
            file = walker.hash_content(entry.mode, size, chunks, object_format)
            if file.id != entry.id:
                raise walker.changed_meanwhile(path)
        return File(entry.mode, file.sha256, file.size)

    def unstaged(self, entries: Mapping[str, Entry]) -> Mapping[str, Entry | None]:
        staged = {path: Entry(one.mode, one.id) for path, one in self.wait().staged.items()}
        return {path: entry for path, entry in staged.items() if entries.get(path) != entry}

    def differs_in_line_endings_only(self, path: str, other: File) -> bool:
        file = self.wait().found.get(path)
        if not file or file.mode not in REGULAR_MODES or max(file.size, other.size) > _LONGEST_TEXT:
            return False
        content = b"".join(walker.read_chunks(self.root, path, file.mode, file.size))
        unix = content.replace(b"\r\n", b"\n")
        forms = (unix, unix.replace(b"\n", b"\r\n"))
        return any(sha256(form).hexdigest() == other.sha256 for form in forms)

    def _hashed(self, path: str, object_format: str) -> Found:
        """A file with its id in the bundle's object format, which was unknown while it was read."""
        reading = self.wait()
        file = reading.found[path]
        if object_format == reading.object_format or file.mode in _WITHOUT_CONTENT:
            return file
        chunks = walker.read_chunks(self.root, path, file.mode, file.size)
        again = walker.hash_content(file.mode, file.size, chunks, object_format)
        if again.sha256 != file.sha256:
            raise walker.changed_meanwhile(path)
        return again


def read_checkout(root: str, may_fork: bool = False) -> Checkout:
    """Read a folder. With `may_fork`, a large checkout is read while the bundle is verified."""
    if not os.path.isdir(root):
        raise UsageError(f"--candidate needs a folder, and {root!r} is none")
    index = os.path.join(root, ".git", "index")
    is_large = os.path.isfile(index) and os.path.getsize(index) > _LARGE_INDEX
    if not (may_fork and is_large and can_fork()):
        return Checkout(root, _read(root))
    stack = ExitStack()
    worker = Workers.start(_read_packed, 1, stack, may_fork=True)
    pending = worker.submit(root)

    def reading() -> _Reading:
        with stack:
            packed = worker.result(root, pending)
        return msgpack.decode(packed, type=_Reading) if packed else _read(root)

    return Checkout(root, reading)


def _read_packed(root: str) -> bytes:
    try:
        return msgpack.encode(_read(root))
    except UnicodeEncodeError:  # MessagePack cannot carry a name that is not UTF-8
        return b""


def _read(root: str) -> _Reading:
    try:
        if os.path.lexists(os.path.join(root, ".git")):
            return _read_tracked(root)
        paths = walker.every_path(root)
        found = walker.hash_files(root, paths, {}, "sha256", lambda path: None, with_sha256=True)
        return _Reading("sha256", found)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def _read_tracked(root: str) -> _Reading:
    staged, object_format = tracked_entries(root)

    def commit_in(path: str) -> str | None:
        is_submodule = staged[path].mode == SUBMODULE_MODE
        return checked_out_commit(f"{root}/{path}") if is_submodule else None

    found = walker.hash_files(root, staged, staged, object_format, commit_in, with_sha256=True)
    folder = read_git_folder(root, staged)
    absent = walker.sparse_absences(root, staged) if folder.is_sparse else []
    return _Reading(object_format, found, staged, folder.settings, absent, folder.untracked)
