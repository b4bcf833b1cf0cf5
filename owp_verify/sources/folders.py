"""The inputs that a path stands for: itself, or all that lie in a folder of many."""

import os
from collections.abc import Iterator
from contextlib import suppress

from bundle_format.errors import FormatError, UsageError
from bundle_format.members import is_litter
from owp_verify.sources import is_one_input, ledger_at, open_bundle

BUNDLE_SUFFIXES = (".owp.tar", ".owp.tar.gz", ".owp.tar.xz", ".owp.tar.bz2")


def inputs_at(path: str) -> Iterator[str]:
    for found in _walk([path], path):
        yield found
        if os.path.isdir(found):
            yield from _beside_a_ledger(found)


def _walk(waiting: list[str], top: str) -> Iterator[str]:
    while waiting:
        path, inside = waiting.pop(), []
        is_folder = os.path.isdir(path)
        if is_folder and (path == top or not os.path.islink(path)) and not is_one_input(path):
            inside = _listed(path)
        if inside:
            waiting += inside
        elif is_folder or os.path.isfile(path) or not os.path.exists(path):
            yield path  # but no pipe or device, which could keep the rest waiting


def _listed(folder: str) -> list[str]:
    """Last first. Verifying a folder that cannot be listed says why."""
    with suppress(OSError):
        names = [name for name in os.listdir(folder) if name[0] != "." and not is_litter([name])]
        return [os.path.join(folder, name) for name in sorted(names, reverse=True)]
    return []


def _beside_a_ledger(folder: str) -> Iterator[str]:
    """A ledger's folder may hold any file, so a bundle in it would otherwise pass unseen."""
    try:
        ledger = ledger_at(folder)
    except (FormatError, OSError):
        return
    if ledger:
        own = (ledger, os.path.join(folder, "evidence"))
        others = _walk([path for path in _listed(folder) if path not in own], folder)
        yield from filter(_is_evidence, others)


def _is_evidence(path: str) -> bool:
    with suppress(FormatError, UsageError), open_bundle(path):
        return True
    return path.endswith(BUNDLE_SUFFIXES)
