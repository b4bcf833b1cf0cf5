"""A quick test that rules out jobs which cannot cover a step.

An audit that verified every job of a busy file again for each direct push would take quadratic
time. A fingerprint is a Bloom filter: it can admit a job that does not fit, and covering decides.
It uses Python's `hash`, so it means nothing to another process.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Difference
from owp_verify.replay.candidate import GitChange
from owp_verify.repository.covering import Contents, proven_steps

_PATH_BITS, _LINE_BITS = 512, 4096
_MOST_FILES = 200  # whose lines are read
_EVERYTHING = -1


class Fingerprint(NamedTuple):
    """One bit for each changed path, and one for each changed line."""

    paths: int
    lines: int

    def admits(self, step: Fingerprint) -> bool:
        """Whether this fingerprint's job could cover a step, or make it in one commit."""
        return self.paths & step.paths == step.paths and self.lines & step.lines == step.lines


NO_JOB = Fingerprint(0, 0)


def of_step(step: Sequence[Difference], contents: Contents) -> Fingerprint:
    """The step's paths, and the lines that only one side of a file has."""
    lines = 0
    for difference in step[:_MOST_FILES]:
        if sides := _lines_of(difference, contents):
            lines |= _bits(set(sides[0]) ^ set(sides[1]), _LINE_BITS)
    return Fingerprint(_bits((one.path for one in step), _PATH_BITS), lines)


def of_job(change: GitChange, contents: Contents) -> Fingerprint:
    """Every path that the job or one of its commits changes, and every line that it could."""
    differences = set(chain(change.differences, *proven_steps(change)))
    paths, lines = _bits((one.path for one in differences), _PATH_BITS), 0
    if len(differences) > _MOST_FILES:
        return Fingerprint(paths, _EVERYTHING)
    for difference in differences:
        if (sides := _lines_of(difference, contents)) is None:
            return Fingerprint(paths, _EVERYTHING)
        # A merge takes no line from before the first difference, or from after the last.
        start = _equal_lines(*sides)
        old, new = (side[start:][::-1] for side in sides)
        end = _equal_lines(old, new)
        lines |= _bits(chain(old[end:], new[end:]), _LINE_BITS)
    return Fingerprint(paths, lines)


def _lines_of(difference: Difference, contents: Contents) -> list[list[bytes]] | None:
    """The lines of the old file and of the new one, or None if either is not at hand."""
    texts = [
        contents.read(entry.id) if entry and entry.mode != SUBMODULE_MODE else b""
        for entry in (difference.old, difference.new)
    ]
    sides = [text.split(b"\n") for text in texts if text is not None]
    return sides if len(sides) == len(texts) else None


def _equal_lines(old: list[bytes], new: list[bytes]) -> int:
    """How many lines two files have in common at their start."""
    unequal = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(unequal, min(len(old), len(new)))


def _bits(items: Iterable[Hashable], size: int) -> int:
    return sum(1 << position for position in {hash(item) % size for item in items})
