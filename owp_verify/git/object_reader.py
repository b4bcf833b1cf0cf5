"""Reading git's objects, and checking each against its id. Git itself does not check that."""

import os
import re
import subprocess
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import object_hasher
from bundle_format.git_trees import FOLDER_MODE, Entry, InvalidTree, Trees
from bundle_format.limits import CHUNK_BYTES, DEFAULT_LIMITS, Limits

Listing = dict[str, Entry]  # by path

NO_NAMES = frozenset(("", ".", "..", ".git"))
_IDS_AT_ONCE = 60  # they fit into any pipe, so asking never waits for an answer to be read
_LARGE_BYTES = 8 * CHUNK_BYTES
_ROW_BYTES = 128  # about what a listed file takes in memory, besides its path


class Object(NamedTuple):
    """An object's size and content."""

    size: int
    chunks: Iterator[bytes]  # raises UsageError at its end if it is not what its id says


class ObjectReader:
    """Talks to `git cat-file --batch`. Taking an object ends the reading of the one before."""

    def __init__(
        self, batch: subprocess.Popen[bytes], object_format: str, root: Path, folder: Path
    ) -> None:
        assert batch.stdin and batch.stdout
        self._questions, self._answers = batch.stdin.fileno(), batch.stdout
        self._object_format = object_format
        self._root, self._folder = root, folder
        self._unread: Iterator[bytes] = iter(())
        self._bodies: dict[str, bytes] = {}  # two commits share most of their trees
        self.trees = Trees(self.tree_body)

    def find(self, object_id: str, kind: str = "blob", *, any_kind: bool = False) -> Object | None:
        """An object, or None if it is absent. With `any_kind`, so is one of another kind."""
        if large := self._large_loose_blob(object_id, kind):
            return large
        self._ask([object_id])
        return self._answer(object_id, kind, any_kind=any_kind)

    def each(self, ids: Sequence[str], kind: str = "blob") -> Iterator[Object]:
        """Yield many objects, faster than `find` would. Use the reader for nothing else meanwhile.

        Raises UsageError for one that the repository lacks.
        """
        for start in range(0, len(ids), _IDS_AT_ONCE):
            batch = [
                (one, self._large_loose_blob(one, kind))
                for one in ids[start : start + _IDS_AT_ONCE]
            ]
            self._ask([object_id for object_id, large in batch if not large])
            for object_id, large in batch:
                if (found := large or self._answer(object_id, kind)) is None:
                    problem = f"lacks the git object {object_id}; is it a partial clone?"
                    raise UsageError(f"{self._root} {problem}")
                yield found

    def whole(self, object_id: str, kind: str = "blob") -> bytes:
        """An object's content, in memory."""
        return b"".join(next(self.each([object_id], kind)).chunks)

    def tree_body(self, tree: str) -> bytes | None:
        """A tree object's content, or None if the repository lacks it."""
        if tree not in self._bodies and (found := self.find(tree, "tree")):
            self._bodies[tree] = b"".join(found.chunks)
        return self._bodies.get(tree)

    def tree_of(self, commit: str) -> str:
        """The id of a commit's tree."""
        if (tree := re.match(rb"tree ([0-9a-f]+)\n", self.whole(commit, "commit"))) is None:
            raise self._damaged(commit)
        return tree[1].decode()

    def files_of(self, commit: str, limits: Limits = DEFAULT_LIMITS) -> Listing:
        """Every file of a commit."""
        return self.files_in(self.tree_of(commit), limits)

    def files_in(self, tree: str, limits: Limits = DEFAULT_LIMITS) -> Listing:
        """Every file of a tree. A few small trees can stand for billions, so there is a limit."""
        files, folders, listed_bytes = {}, [("", tree)], 0
        while folders:
            level, folders = folders, []
            unread = list({tree_id for _, tree_id in level} - self._bodies.keys())
            for tree_id, (_, chunks) in zip(unread, self.each(unread, "tree"), strict=True):
                self._bodies[tree_id] = b"".join(chunks)
            for prefix, tree_id in level:
                for name, entry in self._listing(tree_id).items():
                    listed_bytes += len(path := prefix + name) + _ROW_BYTES
                    if entry.mode == FOLDER_MODE:
                        folders.append((f"{path}/", entry.id))
                    else:
                        files[path] = entry
                limits.enforce("part_bytes", listed_bytes, f"the files of the git tree {tree}")
        return files

    def _listing(self, tree: str) -> dict[str, Entry]:
        try:
            listing = self.trees.listing(tree)
        except InvalidTree as error:
            raise UsageError(f"in {self._root}, {error}; see `git fsck`") from None
        if ".git" in listing:
            raise UsageError(f"the git tree {tree} in {self._root} has the invalid name .git")
        return listing

    def _ask(self, ids: Sequence[str]) -> None:
        os.write(self._questions, "".join(f"{object_id}\n" for object_id in ids).encode())

    def _answer(self, object_id: str, kind: str, *, any_kind: bool = False) -> Object | None:
        deque(self._unread, maxlen=0)
        header = self._answers.readline().split()
        if header[1:] == [b"missing"]:
            return None
        if len(header) != 3:
            raise self._damaged(object_id)
        self._unread = self._chunks(object_id, header[1].decode(), int(header[2]))
        if header[1] != kind.encode():
            if any_kind:
                return None
            raise self._damaged(object_id)
        # A caller that stops early must not close the generator, which `yield from` would do.
        return Object(int(header[2]), iter(self._unread.__next__, None))

    def _chunks(self, object_id: str, kind: str, size: int) -> Iterator[bytes]:
        def answered(left: int) -> Iterator[bytes]:
            while left and (chunk := self._answers.read(min(left, CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            self._answers.read(1)

        return self._checked(object_id, kind, size, answered(size))

    def _large_loose_blob(self, object_id: str, kind: str) -> Object | None:
        """Read a large blob that has a file of its own. Git would map all of it into memory."""
        path = f"{self._folder}/{object_id[:2]}/{object_id[2:]}"
        with suppress(OSError):
            if kind == "blob" and os.path.getsize(path) > _LARGE_BYTES:
                start = next(chunks := self._inflated(object_id, path), b"")
                if header := re.match(rb"blob (\d{1,15})\0", start):
                    size, content = int(header[1]), chain([start[header.end() :]], chunks)
                    return Object(size, self._checked(object_id, kind, size, content))
        return None

    def _inflated(self, object_id: str, path: str) -> Iterator[bytes]:
        inflater = zlib.decompressobj()
        with open(path, "rb") as file:
            while not inflater.eof:
                packed = inflater.unconsumed_tail or file.read(CHUNK_BYTES)
                try:
                    chunk = inflater.decompress(packed, CHUNK_BYTES)
                except zlib.error:
                    raise self._damaged(object_id) from None
                if not (packed or chunk):
                    return
                yield chunk

    def _checked(
        self, object_id: str, kind: str, size: int, chunks: Iterator[bytes]
    ) -> Iterator[bytes]:
        hasher = object_hasher(kind, size, self._object_format)
        for chunk in chunks:
            if (size := size - len(chunk)) < 0:
                raise self._damaged(object_id)
            hasher.update(chunk)
            yield chunk
        if hasher.hexdigest() != object_id:
            raise self._damaged(object_id)

    def _damaged(self, object_id: str) -> UsageError:
        return UsageError(f"the git object {object_id} in {self._root} is damaged; see `git fsck`")
