"""The evidence branch: how its files are named, and finding those about a change. SPEC 15.2.

Names are only an index. Nothing counts until its content has been verified.
"""

import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from copy import copy
from hashlib import sha256
from itertools import chain
from typing import NamedTuple, Self

from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.git.clone import Clone
from owp_verify.replay.candidate import GitChange
from owp_verify.repository.covering import proven_steps
from owp_verify.repository.fingerprints import Fingerprint
from owp_verify.repository.stored_records import StoredRecord, records_in
from owp_verify.verdict import Order

BRANCH = "owp/evidence"
REFS = (f"refs/heads/{BRANCH}", f"refs/remotes/origin/{BRANCH}")
FETCH_COMMAND = f"git fetch origin {BRANCH}:{REFS[1]}"

_CHANGES, _OBJECTIONS = "changes", "objections"
_SKETCH_BITS = 64
_ANY_PATHS = (1 << _SKETCH_BITS) - 1
_RECENT_COMMITS = 1000
_TAR_START, _JSON_START = b"manifest.json", b"{"
_NAME = re.compile(
    rf"(?:{_CHANGES}|({_OBJECTIONS}))/[0-9a-f]{{2}}/([0-9a-f]{{64}})-([0-9a-f]{{16}})/"
    r"(?:([0-9]{14})-([0-9a-f]{16})-[0-9a-f]{64}\.owp\.tar|[0-9a-f]{64}\.json)"
)


class StoredBundle(NamedTuple):
    """A bundle on the branch, with what its name says of it."""

    issued_at: str  # of its last work order, as digits
    order_prefix: str  # the start of that order's digest
    blob: str
    change_id: str | None  # None for a file that was added by hand
    sketch: int


class Folder(NamedTuple):
    """The files about one change. Each dict is a set of git ids that keeps its order."""

    bundles: dict[StoredBundle, None]
    records: dict[str, None]
    objections: dict[str, None]


def sketch_of(paths: Iterable[str]) -> int:
    """One bit for each path. A job can cover a step only if it has all of the step's bits."""
    bits = {
        sha256(path.encode(errors="surrogateescape")).digest()[0] % _SKETCH_BITS for path in paths
    }
    return sum(1 << bit for bit in bits)


def digits_of(time: str) -> str:
    """A time as the name of a bundle has it."""
    return re.sub("[^0-9]", "", time)


def bundle_path(change: GitChange, order: Order, content: bytes) -> str:
    """Where a job's bundle goes on the branch. `order` is its last work order."""
    issued_at, digest = digits_of(order.issued_at), sha256(content).hexdigest()
    return f"{_CHANGES}/{_folder_name(change)}/{issued_at}-{order.digest[:16]}-{digest}.owp.tar"


def record_path(change: GitChange, content: bytes, *, is_objection: bool) -> str:
    """Where a record about a change goes. An objection is a rejection, withdrawal or failure."""
    top = _OBJECTIONS if is_objection else _CHANGES
    return f"{top}/{_folder_name(change)}/{sha256(content).hexdigest()}.json"


def _folder_name(change: GitChange) -> str:
    paths = {one.path for one in chain(change.differences, *proven_steps(change))}
    return f"{change.id[:2]}/{change.id}-{sketch_of(paths):016x}"


class Evidence:
    """An index of the branch's files, by the change that they are about.

    The history of a long branch is slow to read. Unless `with_history` is set, the index of one
    has every objection that the branch ever had, all that recent commits added, and each folder
    that is asked for. That is enough to pass a change. Before failing one, call `read_history`.
    """

    def __init__(
        self, clone: Clone, tips: dict[str, str] | None = None, *, with_history: bool = False
    ) -> None:
        self.tips = clone.refs(*REFS) if tips is None else tips
        self.has_history = not self.tips
        self.unnamed_bundles: list[StoredBundle] = []
        self.unnamed_results: list[tuple[str, StoredRecord]] = []  # each with its blob
        self.fingerprints: dict[StoredBundle, Fingerprint] = {}  # filled in by searches
        self._clone, self._commits = clone, sorted(set(self.tips.values()))
        self._folders: dict[str, Folder] = {}
        self._objected: dict[str, int] = {}  # each change that has an objection, with its sketch
        self._unnamed_blobs: set[str] = set()
        self._listed: set[str] = set()  # the folders that were listed at the tips
        self._recent_blobs: set[str] = set()
        self._blobs_by_commit: dict[str, frozenset[str]] = {}
        self._bundles_by_bit: dict[int, list[StoredBundle]] = {}
        self._objected_by_bit: dict[int, list[tuple[str, int]]] = {}
        if (
            self.tips
            and not with_history
            and clone.has_more_commits(self._commits, _RECENT_COMMITS)
        ):
            self._index_without_history()
        elif self.tips:
            self._index_everything()

    def reading_from(self, clone: Clone) -> Self:
        """The same index and caches, for the same repository when it has been opened again."""
        other = copy(self)
        other._clone = clone
        return other

    @property
    def folders(self) -> dict[str, Folder]:
        """The folder of every change, by the change's id."""
        self._list(_CHANGES)
        return self._folders

    def folder(self, change_id: str) -> Folder:
        """The files about one change."""
        self._list(f"{_CHANGES}/{change_id[:2]}")
        return self._folders.get(change_id) or Folder({}, {}, {})

    def read_history(self, back_to: str | None = None) -> bool:
        """Add older files: first those at the tips, then deleted ones. False if there are no more.

        `back_to` is the blob of a job that covers the step in question. If a recent commit added
        it, then nothing older is read: that job is the one to accept, and its records follow it.
        """
        if self.has_history or back_to in self._recent_blobs:
            return False
        return self._list(_CHANGES) or self._index_everything()

    def matching(self, paths: Iterable[str], near: str) -> Iterator[StoredBundle]:
        """The indexed bundles whose names admit all of these paths.

        Work is usually ordered shortly before it lands. So those from before the time `near` come
        first, newest first, and then the later ones.
        """
        wanted, folders = sketch_of(paths), self._folders
        bit = wanted & -wanted
        if bit not in self._bundles_by_bit:
            every = (one for folder in folders.values() for one in folder.bundles)
            self._bundles_by_bit[bit] = sorted(one for one in every if one.sketch & bit == bit)
        bundles = self._bundles_by_bit[bit]
        middle = bisect_right(bundles, digits_of(near), key=lambda one: one.issued_at)
        for position in chain(reversed(range(middle)), range(middle, len(bundles))):
            if bundles[position].sketch & wanted == wanted:
                yield bundles[position]

    def objected(self, paths: Iterable[str]) -> list[str]:
        """The ids of the changes that have an objection, and may touch all of these paths."""
        wanted = sketch_of(paths)
        bit = wanted & -wanted
        if bit not in self._objected_by_bit:
            every = self._objected.items()
            self._objected_by_bit[bit] = [one for one in every if one[1] & bit == bit]
        return [name for name, sketch in self._objected_by_bit[bit] if sketch & wanted == wanted]

    def blobs_at(self, commit: str) -> frozenset[str]:
        """Every file that the branch had by one of its commits. Empty for an unknown commit."""
        if commit not in self._blobs_by_commit:
            files = self._clone.files_ever([commit]) if self._clone.tree_of(commit) else ()
            self._blobs_by_commit[commit] = frozenset(sys.intern(blob) for _, blob in files)
        return self._blobs_by_commit[commit]

    def _index_everything(self) -> bool:
        self.has_history = True
        return self._index(self._clone.files_ever(self._commits))

    def _index_without_history(self) -> None:
        clone = self._clone
        recent = list(clone.files_ever(self._commits, most_commits=_RECENT_COMMITS))
        self._recent_blobs = {blob for _, blob in recent}
        self._index(chain(recent, clone.files_ever(self._commits, _OBJECTIONS)))
        for commit in self._commits:
            self._index(clone.files_outside(commit, _CHANGES))

    def _list(self, folder: str) -> bool:
        if self.has_history or not self._listed.isdisjoint((folder, _CHANGES)):
            return False
        self._listed.add(folder)
        listings = (self._clone.files_at(commit, folder) for commit in self._commits)
        return self._index(chain.from_iterable(listings))

    def _index(self, files: Iterable[tuple[str, str]]) -> bool:
        """Add files, given by their paths and blobs. Returns whether any was new."""
        has_grown = False
        for path, blob in files:
            has_grown |= self._add(path, sys.intern(blob))
        if has_grown:
            self._bundles_by_bit.clear()
            self._objected_by_bit.clear()
        return has_grown

    def _add(self, path: str, blob: str) -> bool:
        if (name := _NAME.fullmatch(path)) is None:
            return self._add_unnamed(blob)
        is_objection, change_id, sketch, issued_at, order_prefix = name.groups()
        if not issued_at:
            return self._add_record(change_id, int(sketch, 16), blob, bool(is_objection))
        bundles = self._folder_to_fill(change_id).bundles
        bundle = StoredBundle(issued_at, order_prefix, blob, change_id, int(sketch, 16))
        is_new, bundles[bundle] = bundle not in bundles, None
        return is_new

    def _add_record(self, change_id: str, sketch: int, blob: str, is_objection: bool) -> bool:
        folder = self._folder_to_fill(change_id)
        if is_objection:
            self._objected[change_id] = self._objected.get(change_id, 0) | sketch
        blobs = folder.objections if is_objection else folder.records
        is_new, blobs[blob] = blob not in blobs, None
        return is_new

    def _add_unnamed(self, blob: str) -> bool:
        """Index a file by what it holds. It was added by hand, or is junk."""
        if blob in self._unnamed_blobs:
            return False
        self._unnamed_blobs.add(blob)
        starts = (_TAR_START, _JSON_START)
        content = self._clone.blob(blob, DEFAULT_LIMITS.buffer_bytes, starts) or b""
        if content.startswith(_TAR_START):
            self.unnamed_bundles.append(StoredBundle("", "", blob, None, _ANY_PATHS))
            return True
        for one in (records := records_in(content)):
            if one.change_id:
                self._add_record(one.change_id, _ANY_PATHS, blob, one.is_objection)
            else:
                self.unnamed_results.append((blob, one))
        return bool(records)

    def _folder_to_fill(self, change_id: str) -> Folder:
        if change_id not in self._folders:
            self._folders[change_id] = Folder({}, {}, {})
        return self._folders[change_id]
