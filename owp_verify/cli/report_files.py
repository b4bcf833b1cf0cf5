"""Writing reports to files, whole or not at all."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from bundle_format.errors import UsageError
lazy from owp_verify.producer.job.files import new_file


@contextmanager
def report_files(paths: Sequence[str]) -> Iterator[dict[str, Callable[[str], None]]]:
    """Yield a function for each path that adds text to its report.

    The files get their names only when all of them are complete. After an error or an interrupt,
    whatever had those names before is still there.
    """
    with ExitStack() as stack:
        files = {path: stack.enter_context(_open(path)) for path in paths}
        yield {path: _writer(path, file) for path, file in files.items()}
        for path, file in files.items():
            with _naming(path, file):
                file.flush()


@contextmanager
def _open(path: str) -> Iterator[IO[bytes]]:
    mode = 0o666
    with suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
    is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if is_descriptor or stat.S_IFMT(mode) not in (0, stat.S_IFREG):
        with open(path, "wb") as stream:  # a pipe or a device cannot be replaced
            yield stream
    elif os.path.exists(path) and not os.access(path, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    else:
        target = Path(os.path.realpath(path) if os.path.islink(path) else path)
        with new_file(target, overwrite=True, mode=stat.S_IMODE(mode)) as file:
            yield file


def _writer(path: str, file: IO[bytes]) -> Callable[[str], None]:
    def write(text: str) -> None:
        with _naming(path, file):
            file.write(text.encode())

    return write


@contextmanager
def _naming(path: str, file: IO[bytes]) -> Iterator[None]:
    """Add the report's name to an error from writing it, such as a full disk."""
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            file.close()  # or closing it later would raise the same error, without the name
        error.filename = path
        raise
