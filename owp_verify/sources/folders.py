"""Listing the inputs under a path, for commands that take a folder of many."""

import os
from collections.abc import Iterator
from contextlib import suppress

from bundle_format.archive.members import is_litter
from bundle_format.errors import FormatError, UsageError
from owp_verify.sources import BUNDLE_SUFFIXES, is_one_input, ledger_at, open_bundle


def inputs_at(top: str) -> Iterator[str]:
    """Yield the path itself if it is one input, and otherwise each input below it, sorted.

    Evidence that lies beside a ledger is yielded too, so that a ledger cannot hide a bundle.
    """
    # The flag marks paths beside a ledger. Unrelated files are normal there, and are skipped.
    waiting = [(top, False)]
    while waiting:
        path, is_beside = waiting.pop()
        is_folder = os.path.isdir(path)
        may_enter = is_folder and (path == top or not os.path.islink(path))
        inside = _listed(path) if may_enter else []
        if inside and (not is_one_input(path) or _is_around_a_ledger(inside)):
            waiting += [(one, is_beside) for one in inside]
            continue
        # Skip pipes and devices, since reading one could block.
        can_be_read = is_folder or os.path.isfile(path) or not os.path.exists(path)
        if can_be_read and (not is_beside or _is_evidence(path)):
            yield path
        if inside and (ledger := _ledger_in(path)):
            own = (ledger, os.path.join(path, "evidence"))
            waiting += [(one, True) for one in inside if one not in own]


def is_damaged_evidence(path: str, fault: FormatError) -> bool:
    """Whether a file that could not be opened was meant as evidence, by its content or name."""
    return fault.code not in ("not-a-bundle", "json-invalid") or path.endswith(BUNDLE_SUFFIXES)


def _listed(folder: str) -> list[str]:
    """Return a folder's visible entries in reverse order, or none if it cannot be listed."""
    with suppress(OSError):
        names = [name for name in os.listdir(folder) if name[0] != "." and not is_litter([name])]
        return [os.path.join(folder, name) for name in sorted(names, reverse=True)]
    return []


def _is_around_a_ledger(inside: list[str]) -> bool:
    return len(inside) == 1 and os.path.isdir(inside[0]) and _ledger_in(inside[0]) is not None


def _ledger_in(folder: str) -> str | None:
    with suppress(FormatError, OSError):
        return ledger_at(folder)
    return None


def _is_evidence(path: str) -> bool:
    """Whether a file beside a ledger is meant as evidence, even if it is damaged."""
    try:
        with open_bundle(path):
            return True
    except FormatError as fault:
        return is_damaged_evidence(path, fault)
    except UsageError:
        return path.endswith(BUNDLE_SUFFIXES)
