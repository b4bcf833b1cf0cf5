"""Opening and reading files that someone else may have put in place."""

import os
import stat
from collections.abc import Iterator
from io import BufferedReader
from typing import IO

from bundle_format.limits import CHUNK_BYTES

PathName = str | os.PathLike[str]

# Windows has neither flag.
_NO_LINK_NO_WAIT = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def open_regular(path: PathName) -> BufferedReader | None:
    """Open a regular file for reading. Return None if it is missing, or is anything else.

    A link at the end of the path is not followed, and a pipe is not waited on, even if one
    replaces the file just before it is opened.
    """
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return None
    except FileNotFoundError, NotADirectoryError:
        return None
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_LINK_NO_WAIT))


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    """Read the rest of a file piece by piece, and then close it."""
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
