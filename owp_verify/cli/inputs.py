"""The inputs that a command line names, and the files that a report must not replace."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from bundle_format.errors import UsageError
from bundle_format.members import is_litter
from owp_verify.demands import Input, Options
from owp_verify.sources import is_one_input

STANDARD_INPUT = "-"


def source_of(path: str) -> Input:
    return sys.stdin.buffer if path == STANDARD_INPUT else path


def expand(paths: Iterable[str], options: Options) -> list[str]:
    """Each folder of many gives what is in it. One with nothing in it stays, to be UNKNOWN."""
    callers_keys = {_identity(path) for path in key_files(options)} - {None}
    inputs = []
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):
            found = [each for each in _inputs_in(path) if _identity(each) not in callers_keys]
            inputs += found or [path]
        else:
            inputs.append(path)
    return inputs


def protect(inputs: Iterable[str], options: Options, outputs: Sequence[str | None]) -> None:
    """Refuse an output that is an input, a key file or another output, or lies in a bundle."""
    if not any(outputs):
        return
    read = {
        _identity(0 if path == STANDARD_INPUT else path): path
        for path in [*inputs, *key_files(options), *_named(options.get("against"))]
    }
    read.pop(None, None)
    written = set()
    for output in filter(None, outputs):
        identity, real = _identity(output), os.path.realpath(output)
        if identity in read:
            raise UsageError(f"the report {output} would overwrite the input {read[identity]}")
        if (identity or real) in written:
            raise UsageError(f"two reports would be written to {output}")
        written.add(identity or real)
        while real != (real := os.path.dirname(real)):
            if folder := read.get(_identity(real)):
                raise UsageError(f"the report {output} would become part of the input {folder}")


def _inputs_in(folder: str) -> Iterator[str]:
    waiting = [folder]
    while waiting:
        path, names = waiting.pop(), []
        is_folder = os.path.isdir(path)
        if is_folder and (path == folder or not os.path.islink(path)) and not is_one_input(path):
            with suppress(OSError):  # verifying the folder itself then says why it cannot be read
                names = [n for n in os.listdir(path) if n[0] != "." and not is_litter([n])]
        if names:
            waiting += [os.path.join(path, name) for name in sorted(names, reverse=True)]
        elif is_folder or os.path.isfile(path) or not os.path.exists(path):
            yield path  # but no pipe or device, which could keep the rest waiting


def key_files(options: Options) -> list[str]:
    keys = _named(options.get("keys"))
    return [*keys, *(key.partition("=")[2] for key in keys), *_named(options.get("trust"))]


def _named(given: object) -> list[str]:
    return [given] if isinstance(given, str) else given if isinstance(given, list) else []


def _identity(path: str | int) -> tuple[int, int] | None:
    """The same under every name and link. None for a terminal, a pipe or nothing at all."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None
