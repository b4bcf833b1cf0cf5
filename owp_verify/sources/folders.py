"""The inputs that a path stands for: itself, or all that lie in a folder of many."""

import os
from collections.abc import Iterator
from contextlib import suppress

from bundle_format.archive.members import is_litter
from bundle_format.errors import FormatError, UsageError
from owp_verify.sources import BUNDLE_SUFFIXES, is_one_input, ledger_at, open_bundle


def inputs_at(top: str) -> Iterator[str]:
    # Each path comes with whether it lies beside a ledger, where any other file may lie too.
    waiting = [(top, False)]
    while waiting:
        path, is_beside = waiting.pop()
        is_folder = os.path.isdir(path)
        may_enter = is_folder and (path == top or not os.path.islink(path))
        inside = _listed(path) if may_enter else []
        if inside and (not is_one_input(path) or _is_around_a_ledger(inside)):
            waiting += [(one, is_beside) for one in inside]
            continue
        # No pipe or device, which could keep the rest waiting.
        can_be_read = is_folder or os.path.isfile(path) or not os.path.exists(path)
        if can_be_read and (not is_beside or _is_evidence(path)):
            yield path
        if inside and (ledger := _ledger_in(path)):
            own = (ledger, os.path.join(path, "evidence"))
            waiting += [(one, True) for one in inside if one not in own]


def _listed(folder: str) -> list[str]:
    """Last first. Verifying a folder that cannot be listed says why."""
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
    try:
        with open_bundle(path):
            return True
    except FormatError as fault:
        return fault.code not in ("not-a-bundle", "json-invalid") or path.endswith(BUNDLE_SUFFIXES)
    except UsageError:
        return path.endswith(BUNDLE_SUFFIXES)
