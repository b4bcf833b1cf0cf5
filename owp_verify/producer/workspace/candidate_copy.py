"""Writing a candidate out as a folder of its own, as it is or under a negative control."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE, SYMLINK_MODE
from bundle_format.wire.open_order import Control
from owp_verify.git.repository import is_repository, open_repository
from owp_verify.producer.workspace.change import Change
from owp_verify.producer.workspace.entries import content_on_disk
from owp_verify.replay.grants import covers


class Copy:
    """A new folder. Nothing is ever written through a link, so nothing lands outside it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders = {""}

    def put(self, path: str, mode: str, chunks: Iterable[bytes]) -> None:
        self.make_folder(path.rpartition("/")[0])
        target = f"{self.root}/{path}"
        if mode == SYMLINK_MODE:
            os.symlink(os.fsdecode(b"".join(chunks)), target)
            return
        permissions = 0o777 if mode == EXECUTABLE_MODE else 0o666
        with open(target, "xb", opener=lambda p, flags: os.open(p, flags, permissions)) as file:
            file.writelines(chunks)

    def make_folder(self, path: str) -> None:
        if path not in self._folders:
            self.make_folder(path.rpartition("/")[0])
            target = self.root / path
            if target.is_symlink() or target.is_file():
                target.unlink()
            target.mkdir(exist_ok=True)
            self._folders.add(path)

    def remove(self, path: str) -> None:
        self.make_folder(path.rpartition("/")[0])
        target = self.root / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
            self._folders = {""}
        else:
            target.unlink(missing_ok=True)


def export(change: Change, folder: Path) -> None:
    """Just the candidate's files, and for a submodule that is checked out, those of its commit."""
    copy, root = Copy(folder), change.workspace.root
    for path, entry in change.candidate.entries.items():
        if entry.mode == SUBMODULE_MODE:
            _export_submodule(copy, root, path, entry.object_id)
        else:
            copy.put(path, entry.mode, content_on_disk(root, entry))


def copy_whole(change: Change, folder: Path) -> None:
    """The workspace with its ignored files too."""

    def copy_regular(source: str, target: str) -> None:
        if os.path.isfile(source):
            shutil.copy2(source, target)

    root, job = change.workspace.root, change.workspace.job_prefix

    def job_among(parent: str, names: list[str]) -> list[str]:
        # Closing any other descriptor of the ledger would drop SQLite's locks on it.
        return [name for name in names if job and f"{parent}/{name}/" == f"{root}/{job}"]

    shutil.copytree(root, folder, True, job_among, copy_regular, dirs_exist_ok=True)


def apply_control(change: Change, control: Control, folder: Path) -> None:
    copy = Copy(folder)
    reverted = [path for path in change.paths if covers(control.revert, path)]
    for path in reverted:
        if path in change.candidate.entries:
            copy.remove(path)
    for entry in filter(None, map(change.base.get, reverted)):
        copy.remove(entry.path)
        if entry.mode == SUBMODULE_MODE:
            _export_submodule(copy, change.workspace.root, entry.path, entry.object_id)
        elif (content := change.base_content(entry)) is not None:
            copy.put(entry.path, entry.mode, [content])
        else:
            raise UsageError(f"the control needs the base's {entry.path}, which is not at hand")
    for replacement in control.replace:
        old = change.candidate.entries.get(replacement.path)
        mode = EXECUTABLE_MODE if old and old.mode == EXECUTABLE_MODE else FILE_MODE
        copy.remove(replacement.path)
        copy.put(replacement.path, mode, [replacement.content.encode()])


def _export_submodule(copy: Copy, root: str, prefix: str, commit: str) -> None:
    copy.make_folder(prefix)
    if not is_repository(folder := Path(root, prefix)):
        return
    with open_repository(folder) as git:
        for path, (mode, entry_id) in git.objects.files_of(commit).items():
            if mode == SUBMODULE_MODE:
                _export_submodule(copy, root, f"{prefix}/{path}", entry_id)
            elif found := git.objects.find(entry_id):
                copy.put(f"{prefix}/{path}", mode, found.chunks)
            else:
                raise UsageError(f"the submodule {prefix} lacks its file {path}")
