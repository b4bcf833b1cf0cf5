"""The evidence branch: how its files are named, and finding those about a change. SPEC 15.2.

Names are only an index. Nothing counts until its content has been verified.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from bundle_format.git_trees import InvalidTree
from owp_verify.git.clone import Clone
from owp_verify.replay.candidate import GitChange
from owp_verify.verdict import Order

BRANCH = "owp/evidence"
REFS = (f"refs/heads/{BRANCH}", f"refs/remotes/origin/{BRANCH}")
FETCH_COMMAND = f"git fetch origin {BRANCH}:{REFS[1]}"

_CHANGES, _OBJECTIONS = "changes", "objections"
_SKETCH_BITS = 64
_NAME = re.compile(
    rf"(?:{_CHANGES}|({_OBJECTIONS}))/[0-9a-f]{{2}}/([0-9a-f]{{64}})-([0-9a-f]{{16}})/"
    r"(?:([0-9]{14})-([0-9a-f]{16})-[0-9a-f]{64}\.owp\.tar|[0-9a-f]{64}\.json)"
)


class StoredBundle(NamedTuple):
    """A bundle on the branch, with what its name says of it."""

    issued_at: str  # of its last work order, as digits
    order_prefix: str  # the start of that order's digest
    blob: str


class Folder(NamedTuple):
    """The files about one change. Each dict is a set of git ids that keeps its order."""

    sketches: set[int]
    bundles: dict[StoredBundle, None]
    records: dict[str, None]
    objections: dict[str, None]


def sketch_of(paths: Iterable[str]) -> int:
    """One bit for each path. A job can cover a step only if it has all of the step's bits."""
    bits = {
        sha256(path.encode(errors="surrogateescape")).digest()[0] % _SKETCH_BITS for path in paths
    }
    return sum(1 << bit for bit in bits)


def bundle_path(change: GitChange, order: Order, content: bytes) -> str:
    """Where a job's bundle goes on the branch. `order` is its last work order."""
    issued_at, digest = re.sub("[^0-9]", "", order.issued_at), sha256(content).hexdigest()
    return f"{_CHANGES}/{_folder_name(change)}/{issued_at}-{order.digest[:16]}-{digest}.owp.tar"


def record_path(change: GitChange, content: bytes, *, is_objection: bool) -> str:
    """Where a record about a change goes. An objection is a rejection, withdrawal or failure."""
    top = _OBJECTIONS if is_objection else _CHANGES
    return f"{top}/{_folder_name(change)}/{sha256(content).hexdigest()}.json"


def _folder_name(change: GitChange) -> str:
    paths = {difference.path for difference in change.differences}
    for old, new in pairwise(change.steps):
        try:
            paths.update(difference.path for difference in change.trees.differences(old, new))
        except InvalidTree:
            continue
    return f"{change.id[:2]}/{change.id}-{sketch_of(paths):016x}"


class Evidence:
    """An index of the branch's files, by the change that they are about.

    It starts with the files at the tips, and every objection that the branch ever had. That is
    enough to pass a change safely. Before failing one, call `read_history` and look again.
    """

    def __init__(self, clone: Clone, tips: dict[str, str] | None = None) -> None:
        self.tips = clone.refs(*REFS) if tips is None else tips
        self.folders: dict[str, Folder] = {}
        self.unnamed: dict[str, None] = {}  # files that were added by hand, or junk
        self.clone = clone
        self._commits = sorted(set(self.tips.values()))
        self._has_history = not self._commits
        if self._commits:
            self._index(clone.files_ever(self._commits, _OBJECTIONS))
        for commit in self._commits:
            self._index(clone.files_at(commit))

    def read_history(self) -> bool:
        """Add every file that was deleted from the branch. Returns whether there were any."""
        if self._has_history:
            return False
        self._has_history, before = True, self._size()
        self._index(self.clone.files_ever(self._commits))
        return self._size() > before

    def matching(self, paths: Iterable[str]) -> Iterator[str]:
        """The ids of the changes that may touch all of these paths."""
        wanted = sketch_of(paths)
        for sketch, change_ids in self._by_sketch.items():
            if sketch & wanted == wanted:
                yield from change_ids

    def objected(self, paths: Iterable[str]) -> list[str]:
        """As `matching`, for the changes that have an objection."""
        wanted = sketch_of(paths)
        return [
            change_id
            for change_id in self._objected
            if any(sketch & wanted == wanted for sketch in self.folders[change_id].sketches)
        ]

    def blobs_at(self, commit: str) -> frozenset[str]:
        """Every file that the branch had by one of its commits. Empty for an unknown commit."""
        if self.clone.tree_of(commit) is None:
            return frozenset()
        return frozenset(blob for _, blob in self.clone.files_ever([commit]))

    @cached_property
    def _by_sketch(self) -> dict[int, list[str]]:
        grouped: dict[int, list[str]] = {}
        for change_id, folder in self.folders.items():
            for sketch in folder.sketches:
                grouped.setdefault(sketch, []).append(change_id)
        return grouped

    @cached_property
    def _objected(self) -> list[str]:
        return [change_id for change_id, folder in self.folders.items() if folder.objections]

    def _index(self, files: Iterable[tuple[str, str]]) -> None:
        vars(self).pop("_by_sketch", None)
        vars(self).pop("_objected", None)
        for path, blob in files:
            if (name := _NAME.fullmatch(path)) is None:
                self.unnamed[blob] = None
                continue
            is_objection, change_id, sketch, issued_at, order_prefix = name.groups()
            if (folder := self.folders.get(change_id)) is None:
                folder = self.folders[change_id] = Folder(set(), {}, {}, {})
            folder.sketches.add(int(sketch, 16))
            if issued_at:
                folder.bundles[StoredBundle(issued_at, order_prefix, blob)] = None
            else:
                (folder.objections if is_objection else folder.records)[blob] = None

    def _size(self) -> int:
        return len(self.unnamed) + sum(sum(map(len, folder)) for folder in self.folders.values())
