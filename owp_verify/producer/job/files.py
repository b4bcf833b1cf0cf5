"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import shutil

from bundle_format.errors import UsageError


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Give an unused, hidden name next to `path`, under which to build a file or a folder.

    Whatever still has that name at the end is removed.
    """
    draft = path.with_name(f".{path.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif os.path.lexists(draft):
            draft.unlink()


@contextmanager
def new_file(path: Path, *, overwrite: bool = False, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Open a file that gets the name `path` only once the block has ended and it is on the disk."""
    refuse_taken(path, overwrite=overwrite)
    with draft_beside(path) as draft:
        try:
            descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        try:
            (os.replace if overwrite else publish)(draft, path)
        except FileExistsError:
            raise _taken(path) from None


def refuse_taken(path: Path, *, overwrite: bool) -> None:
    """Raise UsageError if `new_file` could not write `path`.

    Call it before any work or signature whose result would otherwise be lost.
    """
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name the file to write")
    if os.path.lexists(path) and not overwrite:
        raise _taken(path)
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: the folder {path.parent} is read-only")


def _taken(path: Path) -> UsageError:
    return UsageError(f"{path} exists; pass --force to replace it")


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name. Raises FileExistsError if that is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:
        # A file system without hard links: claim the name, then fill it.
        path.touch(exist_ok=False)
        os.replace(draft, path)
