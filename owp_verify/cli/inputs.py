"""The inputs that a command line names, and the files that a report must not replace."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence

from bundle_format.errors import UsageError
from owp_verify.options import Input, Options, key_files, paths_in
from owp_verify.sources.folders import inputs_at
lazy from owp_verify.reports.index import natural_order

STANDARD_INPUT = "-"


def source_of(path: str) -> Input:
    """Return what a path on the command line stands for: the path, or standard input."""
    return sys.stdin.buffer if path == STANDARD_INPUT else path


def expand(paths: Iterable[str], options: Options) -> list[str]:
    """Replace each folder of inputs with its contents. An empty one stays, and is UNKNOWN."""
    callers_keys = {_identity(path) for path in key_files(options)} - {None}
    inputs = []
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):
            found = [each for each in inputs_at(path) if _identity(each) not in callers_keys]
            inputs += sorted(found, key=natural_order) or [path]
        else:
            inputs.append(path)
    return inputs


def protect(inputs: Iterable[str], options: Options, outputs: Sequence[str | None]) -> None:
    """Refuse an output that is an input, a key file or another output, or lies in a bundle."""
    if not any(outputs):
        return
    read = {
        _identity(0 if path == STANDARD_INPUT else path): path
        for path in [*inputs, *key_files(options), *paths_in(options.get("against"))]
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


def _identity(path: str | int) -> tuple[int, int] | None:
    """Identify a file or folder under any name or link. Return None for anything else."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None
