"""Writes files under names taken from a bundle, without letting a name escape the folder."""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from bundle_format.errors import UsageError

_DEEPEST = 12
_LONGEST_STEP_BYTES = 70
# A leading dot would hide a file or make a `.git`; a leading dash reads as an option.
_UNSAFE = re.compile(
    r"[^\w.,+=@ -]|^[. -]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))", re.I
)


class TargetFolder:
    """A folder that must start empty. It gets only plain files and folders, so no link exists."""

    def __init__(self, root: Path) -> None:
        if root.is_symlink():
            raise UsageError(f"{root} is a link; name a new or empty folder")
        if root.exists() and (not root.is_dir() or os.listdir(root)):
            raise UsageError(f"{root} exists and is not an empty folder; name a new one")
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self._numbers = count(2)

    def write(self, name: str, mark: str, chunks: Iterable[bytes]) -> Path:
        """Write a new file completely or not at all, and return its path.

        Unsafe characters in `name` are replaced. If the name is taken, `mark` is added to it.
        """
        *folders, last = _steps(name)
        folder = self.root
        for step in folders:
            folder /= step
            while folder.is_symlink() or folder.is_file():
                folder = folder.with_name(folder.name + "~")
            folder.mkdir(exist_ok=True)
        stem, extension = os.path.splitext(last)
        path = folder / last
        if os.path.lexists(path):
            path = folder / f"{stem}~{mark}{extension}"
        while os.path.lexists(path):
            path = folder / f"{stem}~{mark}-{next(self._numbers)}{extension}"
        file = path.open("xb")
        try:
            with file:
                file.writelines(chunks)
        except BaseException:
            path.unlink()
            raise
        return path


def _steps(name: str) -> list[str]:
    steps = [step for step in re.split(r"[/\\]", name) if step not in ("", ".")] or ["unnamed"]
    if len(steps) > _DEEPEST:
        steps[_DEEPEST - 1 :] = ["_".join(steps[_DEEPEST - 1 :])]
    return [_UNSAFE.sub("_", _shortened(step)) for step in steps]


def _shortened(step: str) -> str:
    raw, half = step.encode(), _LONGEST_STEP_BYTES // 2
    if len(raw) <= _LONGEST_STEP_BYTES:
        return step
    return (raw[:half] + b"_" + raw[-half:]).decode(errors="ignore")
