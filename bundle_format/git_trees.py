"""Comparing git trees. Equal ids prove equal folders, so only the folders that differ are read."""

import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from bundle_format.git_objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    format_of,
    object_id,
)
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.strict_json import digest_of

FOLDER_MODE = "40000"
_ROW = {size: re.compile(rb"(?s)([0-7]{1,7}) ([^/\0]+)\0(.{%d})" % size) for size in (20, 32)}


class InvalidTree(ValueError):
    """A tree object is absent, or git could not have written it."""


class Entry(NamedTuple):
    """What a tree holds under one name."""

    mode: str
    id: str


class Difference(NamedTuple):
    """One file, link or submodule that differs between two trees. None means that it is absent."""

    path: str  # bytes that are not UTF-8 appear as surrogates
    old: Entry | None
    new: Entry | None


def change_id(differences: Iterable[Difference]) -> str:
    """A digest that names exactly this change, whichever job or commit makes it."""
    return digest_of(list(differences))


def empty_tree(object_format: str) -> str:
    """The id of the tree that holds nothing."""
    return object_id("tree", b"", object_format)


class Trees:
    """Tree objects by id. `load` returns the body that has an id, or None if there is none.

    The limits apply to each comparison, or to all that add to the same `spent`.
    """

    def __init__(
        self,
        load: Callable[[str], bytes | None],
        limits: Limits = DEFAULT_LIMITS,
        most_cached: int | None = None,
        spent: Counter[str] | None = None,
    ) -> None:
        self._spent = spent
        self._most_cached = most_cached
        self._load = load
        self._limits = limits
        self._listings: dict[str, dict[str, Entry]] = {}

    def listing(self, tree: str) -> dict[str, Entry]:
        """A tree's entries by name. Raises InvalidTree."""
        if tree not in self._listings:
            body = b"" if tree == empty_tree(format_of(tree)) else self._load(tree)
            if body is None:
                raise InvalidTree(f"the git tree {tree} is missing")
            if len(self._listings) == self._most_cached:
                del self._listings[next(iter(self._listings))]
            self._listings[tree] = _parse(tree, body)
        return self._listings[tree]

    def entry_at(self, tree: str, path: str) -> Entry | None:
        """The file, link or submodule at a path. None if there is nothing, or a folder."""
        entry: Entry | None = Entry(FOLDER_MODE, tree)
        for name in path.split("/"):
            if entry is None or entry.mode != FOLDER_MODE:
                return None
            entry = self.listing(entry.id).get(name)
        return _file(entry)

    def differences(self, old_tree: str, new_tree: str) -> list[Difference]:
        """Every path whose entry differs, sorted. Renames are a removal and an addition."""
        found: list[Difference] = []
        folders: list[tuple[str, str | None, str | None]] = [("", old_tree, new_tree)]
        spent = Counter[str]() if self._spent is None else self._spent
        while folders:
            prefix, old_id, new_id = folders.pop()
            if old_id == new_id:
                continue
            old, new = (self.listing(tree) if tree else {} for tree in (old_id, new_id))
            # A few small objects can stand for billions of paths.
            spent["json_values"] += len(old) + len(new)
            self._limits.enforce("json_values", spent["json_values"], f"the git tree {new_tree}")
            for name in {name for name, _ in old.items() ^ new.items()}:
                path, before, after = prefix + name, old.get(name), new.get(name)
                spent["index_bytes"] += len(path)
                self._limits.enforce(
                    "index_bytes", spent["index_bytes"], f"the git tree {new_tree}"
                )
                if _folder(before) or _folder(after):
                    folders.append((f"{path}/", _folder(before), _folder(after)))
                if _file(before) or _file(after):
                    found.append(Difference(path, _file(before), _file(after)))
            self._limits.enforce("members", len(found), f"the git tree {new_tree}")
        return sorted(found, key=lambda difference: difference.path)


def usual_mode(mode: int) -> str:
    """A mode as git reads it. Old versions of git wrote others too, such as 100664."""
    if stat.S_ISREG(mode):
        return EXECUTABLE_MODE if mode & stat.S_IXUSR else FILE_MODE
    if stat.S_ISDIR(mode):
        return FOLDER_MODE
    return SYMLINK_MODE if stat.S_ISLNK(mode) else SUBMODULE_MODE


def _parse(tree: str, body: bytes) -> dict[str, Entry]:
    entries, position, row = {}, 0, _ROW[len(tree) // 2]
    while position < len(body):
        if (found := row.match(body, position)) is None:
            raise InvalidTree(f"the git tree {tree} is malformed")
        name, position = found[2].decode(errors="surrogateescape"), found.end()
        if name in (".", "..") or name in entries:
            raise InvalidTree(f"the git tree {tree} has an invalid or repeated name")
        entries[name] = Entry(usual_mode(int(found[1], 8)), found[3].hex())
    return entries


def _folder(entry: Entry | None) -> str | None:
    return entry.id if entry and entry.mode == FOLDER_MODE else None


def _file(entry: Entry | None) -> Entry | None:
    return None if _folder(entry) else entry
