"""Writing a candidate out as a folder of its own, as it is or under a negative control.

A check must test what is delivered. So each file is made from the content that its entry names,
as a fresh checkout would make it, under the candidate's own attributes and no other setting.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from hashlib import file_digest, sha256
from itertools import chain
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.files import chunks_of
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE, SYMLINK_MODE
from bundle_format.git_trees import Entry
from bundle_format.wire.open_order import Control
from owp_verify.checkout.attributes import ATTRIBUTES_FILE, Attributes
from owp_verify.checkout.conversions import LONGEST_POINTER, lfs_target
from owp_verify.checkout.settings import Settings
from owp_verify.checkout.stored_files import REGULAR_MODES
from owp_verify.checkout.walker import checked_chunks
from owp_verify.git.repository import is_repository
from owp_verify.producer.workspace.change import Change, change_since
from owp_verify.producer.workspace.snapshots import open_workspace
from owp_verify.replay.roots import covers

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Copy:
    """A new folder. Nothing is ever written through a link, so nothing lands outside it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders = {""}

    def put(self, path: str, mode: str, chunks: Iterable[bytes]) -> None:
        """Write a new file or link."""
        self.make_folder(path.rpartition("/")[0])
        target = f"{self.root}/{path}"
        if mode == SYMLINK_MODE:
            os.symlink(os.fsdecode(b"".join(chunks)), target)
            return
        permissions = 0o777 if mode == EXECUTABLE_MODE else 0o666
        # A file object would cost more than writing a small file does.
        descriptor = os.open(target, _WRITING, permissions)
        try:
            for chunk in chunks:
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
        finally:
            os.close(descriptor)

    def make_folder(self, path: str) -> None:
        """Make a folder and those above it, in place of any file or link."""
        if path not in self._folders:
            self.make_folder(path.rpartition("/")[0])
            target = self.root / path
            if target.is_symlink() or target.is_file():
                target.unlink()
            target.mkdir(exist_ok=True)
            self._folders.add(path)

    def remove(self, path: str) -> None:
        """Remove whatever is at a path."""
        self.make_folder(path.rpartition("/")[0])
        target = self.root / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
            self._folders = {""}
        else:
            target.unlink(missing_ok=True)


def export(change: Change, folder: Path, control: Control | None = None) -> None:
    """Write the candidate's files into an empty folder, and apply a control if one is given.

    A submodule that is checked out gets the files of its commit.
    """
    copy, writer = Copy(folder), _Writer(change)
    writer.write(copy, change.candidate.files)
    if control is None:
        return
    reverted = [one for one in change.differences if covers(control.revert, one.path)]
    for path in (one.path for one in reverted if one.new):
        copy.remove(path)
    old_files = {one.path: one.old for one in reverted if one.old}
    for path in old_files:
        copy.remove(path)
    writer.write(copy, old_files)
    for replacement in control.replace:
        old = change.candidate.files.get(replacement.path)
        mode = EXECUTABLE_MODE if old and old.mode == EXECUTABLE_MODE else FILE_MODE
        copy.remove(replacement.path)
        copy.put(replacement.path, mode, [replacement.content.encode()])


class _Writer:
    def __init__(self, change: Change) -> None:
        self._change, self._workspace = change, change.workspace
        converts = change.is_stored_form and change.workspace.git is not None
        has_rules = any(path.endswith(ATTRIBUTES_FILE) for path in change.candidate.files)
        self._attributes = Attributes(self._read, Settings()) if converts and has_rules else None

    def write(self, copy: Copy, files: Mapping[str, Entry]) -> None:
        for path, entry in files.items():
            if entry.mode == SUBMODULE_MODE:
                copy.make_folder(path)
                self._write_submodule(copy.root / path, path, entry.id)
            else:
                copy.put(path, entry.mode, self._checked_out(path, entry))

    def _write_submodule(self, target: Path, path: str, commit: str) -> None:
        if is_repository(folder := Path(self._workspace.root, path)):
            with open_workspace(folder) as submodule:
                tree = submodule.committed(commit).tree
                export(change_since(submodule, tree, tree), target)

    def _read(self, path: str) -> bytes:
        entry = self._change.candidate.files.get(path)
        return b"".join(self._stored(path, entry)) if entry and entry.mode in REGULAR_MODES else b""

    def _stored(self, path: str, entry: Entry) -> Iterator[bytes]:
        if (chunks := self._change.chunks(path, entry)) is None:
            raise UsageError(f"the check needs a version of {path} that is not at hand: {entry.id}")
        return chunks

    def _checked_out(self, path: str, entry: Entry) -> Iterable[bytes]:
        if not self._attributes or entry.mode == SYMLINK_MODE:
            return self._stored(path, entry)
        conversion = self._attributes.conversion(path)
        if not conversion.changes_checkout:
            return self._stored(path, entry)
        start = next(chunks := self._stored(path, entry), b"")
        if conversion.skips(start) and len(start) > LONGEST_POINTER:
            return chain([start], chunks)
        stored = start + b"".join(chunks)
        if conversion.lfs and (target := lfs_target(stored)):
            return self._lfs_content(path, *target) or [stored]
        return [conversion.checked_out(stored, entry.id)]

    def _lfs_content(self, path: str, digest: str, size: int) -> Iterator[bytes] | None:
        """The content that a pointer names, or None if Git LFS has not fetched it."""
        assert self._workspace.git
        for file in (self._workspace.git.lfs_object(digest), Path(self._workspace.root, path)):
            if file.is_file() and file.stat().st_size == size:
                with file.open("rb") as content:
                    if file_digest(content, "sha256").hexdigest() == digest:
                        return checked_chunks(path, chunks_of(file.open("rb")), sha256(), digest)
        return None
