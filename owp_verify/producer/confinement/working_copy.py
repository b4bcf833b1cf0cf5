"""A copy of the workspace for an agent to work in, where the mechanism cannot protect `.git`."""

import filecmp
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from owp_verify.producer.confinement.files import Kept, copy_paths, is_git, replace_file, walk
from owp_verify.producer.confinement.guard import COULD_RUN, Guard, repositories_in
from owp_verify.producer.confinement.mechanisms.access import all_except, is_within
from owp_verify.producer.confinement.relocation import Relocation, relocate

_FOLDER = 0  # the stamp of every folder
_COPIED = (stat.S_IFREG, stat.S_IFLNK)
_CONFLICT = "was changed in the workspace while the agent changed it too"


class WorkingCopy(Struct):
    """The copy, and how it stood when it was made, so that only the agent's changes go back."""

    folder: str
    moved: dict[str, str]
    left_out: list[str]
    began: int  # by the file system's clock, in nanoseconds
    stamps: dict[str, int]

    @classmethod
    def create(
        cls, workspace: Path, folder: Path, left_out: Sequence[Path], environment: Mapping[str, str]
    ) -> Self:
        """Copy the workspace to `folder`, with its ignored files but without `left_out`."""
        folder.mkdir(parents=True)
        began = folder.stat().st_ctime_ns
        copy_paths(all_except(workspace, [*left_out, workspace / ".git"]), workspace, folder)
        moved = relocate(workspace, folder, folder.parent, environment)
        names = {str(old): str(new) for old, new in moved.items()}
        return cls(str(folder), names, list(map(str, left_out)), began, _stamps(folder))

    @property
    def relocation(self) -> Relocation:
        """What turns a path in the workspace into the same path in the copy."""
        return Relocation({Path(old): Path(new) for old, new in self.moved.items()})

    def bring_back(self, guard: Guard, kept: Kept) -> None:
        """Repeat the agent's changes in the workspace. It is safe to do this again after a crash.

        If the user changed the same file meanwhile, the user's version goes to `kept`.
        """
        workspace, folder = Path(guard.workspace), Path(self.folder)
        for name in list(repositories_in(folder, unlock=True)):
            if name not in guard.present:
                kept.take(folder / name, name, COULD_RUN)
        now = _stamps(folder)
        left_out = [Path(each) for each in self.left_out if Path(each).is_relative_to(workspace)]
        changed = [name for name in now | self.stamps if now.get(name) != self.stamps.get(name)]
        allowed = []
        for name in sorted(changed):
            if not guard.covers(name) and not is_within(workspace / name, left_out):
                allowed.append(name)
            elif now.get(name) and not name.endswith(".pyc"):
                kept.take(folder / name, name, "must not be changed by the agent")
        back = Relocation({Path(new): Path(old) for old, new in self.moved.items()})
        back.apply(folder, [name for name in allowed if now.get(name)])
        for name in reversed(allowed):  # a folder's entries come before the folder
            if name in self.stamps and not (now.get(name) and self.stamps[name]):
                self._remove(workspace, name, kept)
        for name in allowed:
            if name in now:
                self._put(workspace, name, kept, is_folder=now[name] == _FOLDER)

    def _remove(self, workspace: Path, name: str, kept: Kept) -> None:
        path = workspace / name
        if os.path.realpath(path.parent) != str(path.parent) or not os.path.lexists(path):
            return
        if path.is_dir(follow_symlinks=False):
            with suppress(OSError):  # it stays if the user has put something in it
                path.rmdir()
        elif path.lstat().st_ctime_ns > self.began:
            kept.take(path, name, _CONFLICT)
        else:
            path.unlink()

    def _put(self, workspace: Path, name: str, kept: Kept, *, is_folder: bool) -> None:
        source, path = Path(self.folder, name), workspace / name
        if os.path.realpath(path.parent) != str(path.parent) or path.parent.is_file():
            kept.take(source, name, _CONFLICT)
            return
        if path.is_dir(follow_symlinks=False):
            if is_folder:
                return
            if any(Path(each).is_relative_to(path) for each in self.left_out):
                kept.take(source, name, "would replace a folder that the agent must not change")
                return
            kept.take(path, name, _CONFLICT)
        elif os.path.lexists(path) and path.lstat().st_ctime_ns > self.began:
            if _same(source, path) or name.endswith(".pyc"):
                path.unlink()
            else:
                kept.take(path, name, _CONFLICT)
        if is_folder:
            path.mkdir(parents=True)
        else:
            replace_file(source, workspace, name)


def _stamps(folder: Path) -> dict[str, int]:
    """Return each entry's time of last change, which a program cannot set back."""
    stamps = {}
    for name, entry in walk(folder, unlock=True):
        if is_git(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            stamps[name] = _FOLDER
        elif stat.S_IFMT((status := entry.stat(follow_symlinks=False)).st_mode) in _COPIED:
            stamps[name] = status.st_ctime_ns
    return stamps


def _same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False)
