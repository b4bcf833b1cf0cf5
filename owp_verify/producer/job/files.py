"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bundle_format.errors import UsageError


@contextmanager
def new_file(path: Path, *, overwrite: bool = False, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that appears at `path` only once the block has ended well and it is on disk."""
    refuse_taken(path, overwrite=overwrite)
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if overwrite:
            os.replace(draft, path)
        else:
            publish(draft, path)
    except FileExistsError:
        raise _taken(path) from None
    finally:
        draft.unlink(missing_ok=True)


def refuse_taken(path: Path, *, overwrite: bool) -> None:
    """Also for asking early, before the work or the signature that the file is to hold."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name the file to write")
    if os.path.lexists(path) and not overwrite:
        raise _taken(path)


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
