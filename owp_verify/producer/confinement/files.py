"""Walking, copying and removing folders that a confined program may have filled with links."""

import os
import shutil
import stat
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path
from secrets import token_hex

from bundle_format.errors import UsageError, shortened

_PATHS_PER_COMMAND = 500


def is_git(name: str) -> bool:
    """Return whether git would take an entry of this name for a repository, on any file system."""
    return name.lower() == ".git"


def walk(root: Path, *, unlock: bool = False) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry under `root` with its relative path, entering no link and no `.git`.

    With `unlock`, first give the owner back the permissions for any folder that lacks them, so
    that nothing can be concealed in it.
    """
    pending = [""]
    while pending:
        prefix = pending.pop()
        folder = f"{root}/{prefix}"
        try:
            if unlock and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                with suppress(OSError):
                    os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
            with os.scandir(folder) as listing:
                entries = list(listing)
        except PermissionError, FileNotFoundError:
            continue
        for entry in entries:
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False) and not is_git(entry.name):
                pending.append(f"{prefix}{entry.name}/")


def make_parents(root: Path, name: str) -> None:
    """Create the folders that lead to `root/name`. Raise NotADirectoryError at a link or a file."""
    for parent in reversed(Path(name).parents[:-1]):
        folder = root / parent
        if not os.path.lexists(folder):
            folder.mkdir()
        elif not folder.is_dir(follow_symlinks=False):
            raise NotADirectoryError(folder)


def replace_file(source: Path, root: Path, name: str) -> None:
    """Copy a file or a link to `root/name` in one step, without writing through any link."""
    make_parents(root, name)
    partial = (root / name).with_name(f".owp-{token_hex(8)}")
    try:
        shutil.copy2(source, partial, follow_symlinks=False)
        partial.replace(root / name)
    finally:
        partial.unlink(missing_ok=True)


def copy_paths(paths: Iterable[Path], source: Path, target: Path) -> None:
    """Copy paths that lie in `source` to the same places in `target`, with their times.

    This runs `cp`, which is several times faster than Python for many small files.
    """
    by_folder = defaultdict(list)
    for path in paths:
        make_parents(target, str(name := path.relative_to(source)))
        by_folder[target / name.parent].append(path)
    for folder, members in by_folder.items():
        for batch in batched(members, _PATHS_PER_COMMAND, strict=False):
            done = subprocess.run(["/bin/cp", "-a", *batch, folder], capture_output=True)
            if done.returncode:
                said = " ".join(done.stderr.decode(errors="replace").split())
                raise UsageError(f"cannot copy {source} for confinement: {shortened(said, 500)}")


def remove(folder: Path) -> None:
    """Delete a folder of ours, even if a program has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["/bin/chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


class Kept:
    """A folder for files that were taken out of the workspace, so that nothing is ever deleted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notes: list[str] = []

    def take(self, path: Path, name: str, reason: str) -> None:
        """Move `path` here, and add a note that tells the user why."""
        self.folder.mkdir(parents=True, exist_ok=True)
        target = self.folder / f"{token_hex(4)}-{path.name[:100]}"
        shutil.move(path, target)
        self.notes.append(f"{name!r} {reason}; it was moved to {str(target)!r}")
