"""The diff that a reviewer reads, made from the blobs that the signed change names.

Git's own diff is not used, because an attribute, a textconv filter or an external diff could hide
a file. Lines are returned as they are. Whoever prints them has to escape them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from bundle_format.git_objects import EXECUTABLE_MODE, SUBMODULE_MODE, SYMLINK_MODE
from bundle_format.git_trees import Difference, Entry
from owp_verify.reports.line_diff import Differ

type ReadBlob = Callable[[str], bytes | None]

_DIFF_STEPS = 5_000_000
_KINDS = {EXECUTABLE_MODE: "executable file", SYMLINK_MODE: "link", SUBMODULE_MODE: "submodule"}
# Control characters other than white space, and bytes that are not UTF-8.
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\udc80-\udcff]")
_BINARY_SHARE = 0.3  # git gives up at one NUL, which a source file could hide behind
_ALWAYS_SHOWN_BYTES = 2048


class FileDiff(NamedTuple):
    """One changed path. If its content cannot be shown, `not_shown` says why."""

    path: str
    summary: str  # such as "new link"
    lines: Iterable[str] = ()  # hunks of a unified diff
    not_shown: str | None = None


def file_diffs(differences: Iterable[Difference], read: ReadBlob) -> Iterator[FileDiff]:
    """Yield a diff for each changed path."""
    differ = Differ(_DIFF_STEPS)
    for path, old, new in differences:
        summary = _summary(old, new)
        if old and new and old.id == new.id:
            yield FileDiff(path, summary)
            continue
        before, after = _text(old, read), _text(new, read)
        if before is None or after is None:
            problem = "one of its versions is too large, or in neither this clone nor the bundle"
            yield FileDiff(path, summary, not_shown=problem)
        elif (entry := new or old) and _is_binary(after if new else before):
            problem = f"it is binary; `git cat-file blob {entry.id}` prints it"
            yield FileDiff(path, summary, not_shown=problem)
        else:
            before = "" if _is_binary(before) else before
            yield FileDiff(path, summary, list(differ.unified(before, after)))


def changed_since(earlier: Sequence[Difference], later: Sequence[Difference]) -> list[Difference]:
    """What differs between two versions of a change: from the earlier result to the later one.

    A path that only the target changed in between is left out.
    """
    before, after = ({one.path: one for one in side} for side in (earlier, later))
    found = []
    for path in sorted(before.keys() | after.keys()):
        old = before[path].new if path in before else after[path].old
        new = after[path].new if path in after else before[path].old
        if old != new:
            found.append(Difference(path, old, new))
    return found


def _summary(old: Entry | None, new: Entry | None) -> str:
    before, after = (_KINDS.get(entry.mode, "file") if entry else None for entry in (old, new))
    if before is None or after is None:
        return f"new {after}" if after else f"deleted {before}"
    return f"changed {after}" if before == after else f"{before}, now {after}"


def _text(entry: Entry | None, read: ReadBlob) -> str | None:
    if entry is None:
        return ""
    if entry.mode == SUBMODULE_MODE:
        return f"commit {entry.id}\n"
    content = read(entry.id)
    return None if content is None else content.decode(errors="surrogateescape")


def _is_binary(text: str) -> bool:
    if len(text) <= _ALWAYS_SHOWN_BYTES:
        return False
    return _NOT_TEXT.subn("", text)[1] > len(text) * _BINARY_SHARE
