"""Git's objects, each held to its id. Git hands out whatever is stored there, unhashed."""

import hashlib
import os
import re
import stat
import subprocess
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE, SYMLINK_MODE
from bundle_format.limits import CHUNK_BYTES, DEFAULT_LIMITS, Limits

Listing = dict[str, tuple[str, str]]  # a mode and an object id, by path
_Row = tuple[str, int, str]  # of a tree: a name, a mode and an object id

NO_NAMES = frozenset(("", ".", "..", ".git"))
_IDS_AT_ONCE = 60  # they fit into any pipe, so asking never waits for an answer to be read
_MANIFEST_ROW_BYTES = 128  # less than any file takes in a manifest, besides its path


class Object(NamedTuple):
    size: int
    chunks: Iterator[bytes]  # raises at its end if it is not what its id says


class ObjectReader:
    """Talks to `git cat-file --batch`. Read each object to its end before taking another."""

    def __init__(self, batch: subprocess.Popen[bytes], object_format: str, root: Path) -> None:
        assert batch.stdin and batch.stdout
        self._questions, self._answers = batch.stdin.fileno(), batch.stdout
        self._object_format = object_format
        self._root = root
        self._trees: dict[str, list[_Row]] = {}  # two commits share most of theirs
        id_bytes = hashlib.new(object_format).digest_size
        self._row = re.compile(rb"(?s)([0-7]{1,7}) ([^/\0]+)\0(.{%d})" % id_bytes)

    def find(self, object_id: str, kind: str = "blob", *, any_kind: bool = False) -> Object | None:
        """An object, or None if it is absent. With `any_kind`, so is one of another kind."""
        self._ask([object_id])
        return self._answer(object_id, kind, any_kind=any_kind)

    def each(self, ids: Sequence[str], kind: str = "blob") -> Iterator[Object]:
        for start in range(0, len(ids), _IDS_AT_ONCE):
            self._ask(asked := ids[start : start + _IDS_AT_ONCE])
            for object_id in asked:
                if (found := self._answer(object_id, kind)) is None:
                    problem = f"lacks the git object {object_id}; is it a partial clone?"
                    raise UsageError(f"{self._root} {problem}")
                yield found

    def whole(self, object_id: str, kind: str = "blob") -> bytes:
        return b"".join(next(self.each([object_id], kind)).chunks)

    def files_of(self, commit: str, limits: Limits = DEFAULT_LIMITS) -> Listing:
        if (tree := re.match(rb"tree ([0-9a-f]+)\n", self.whole(commit, "commit"))) is None:
            raise self._damaged(commit)
        return self.files_in(tree[1].decode(), limits)

    def files_in(self, tree: str, limits: Limits = DEFAULT_LIMITS) -> Listing:
        """A few small trees can stand for billions of paths, so no more than a manifest holds."""
        files, folders, listed_bytes = {}, [("", tree)], 0
        while folders:
            level, folders = folders, []
            self._read_trees(list({tree_id for _, tree_id in level} - self._trees.keys()))
            for prefix, tree_id in level:
                for name, mode, object_id in self._trees[tree_id]:
                    listed_bytes += len(path := prefix + name) + _MANIFEST_ROW_BYTES
                    if stat.S_ISDIR(mode):
                        folders.append((f"{path}/", object_id))
                    else:
                        files[path] = (_usual_mode(mode), object_id)
                limits.enforce("part_bytes", listed_bytes, f"the files of the git tree {tree}")
        return files

    def _read_trees(self, ids: list[str]) -> None:
        for tree, (_, chunks) in zip(ids, self.each(ids, "tree"), strict=True):
            self._trees[tree] = list(self._rows(tree, b"".join(chunks)))

    def _rows(self, tree: str, content: bytes) -> Iterator[_Row]:
        position, names = 0, set()
        while position < len(content):
            if (found := self._row.match(content, position)) is None:
                raise self._damaged(tree)
            name, position = os.fsdecode(found[2]), found.end()
            if name in NO_NAMES or name in names:
                problem = "twice" if name in names else "although that is an invalid path"
                raise UsageError(f"the git tree {tree} in {self._root} lists {name} {problem}")
            names.add(name)
            yield name, int(found[1], 8), found[3].hex()

    def _ask(self, ids: Sequence[str]) -> None:
        os.write(self._questions, "".join(f"{object_id}\n" for object_id in ids).encode())

    def _answer(self, object_id: str, kind: str, *, any_kind: bool = False) -> Object | None:
        header = self._answers.readline().split()
        if header[1:] == [b"missing"]:
            return None
        if any_kind and len(header) == 3 and header[1] != kind.encode():
            deque(self._chunks(object_id, header[1], int(header[2])), maxlen=0)
            return None
        if len(header) != 3 or header[1] != kind.encode():
            raise self._damaged(object_id)
        return Object(int(header[2]), self._chunks(object_id, header[1], int(header[2])))

    def _chunks(self, object_id: str, kind: bytes, size: int) -> Iterator[bytes]:
        hasher = hashlib.new(self._object_format, b"%b %d\0" % (kind, size))
        while size and (chunk := self._answers.read(min(size, CHUNK_BYTES))):
            size -= len(chunk)
            hasher.update(chunk)
            yield chunk
        self._answers.read(1)
        if hasher.hexdigest() != object_id:
            raise self._damaged(object_id)

    def _damaged(self, object_id: str) -> UsageError:
        return UsageError(f"the git object {object_id} in {self._root} is damaged; see `git fsck`")


def _usual_mode(mode: int) -> str:
    """As git reads the modes that old versions of it wrote, such as 100664."""
    if stat.S_ISREG(mode):
        return EXECUTABLE_MODE if mode & stat.S_IXUSR else FILE_MODE
    return SYMLINK_MODE if stat.S_ISLNK(mode) else SUBMODULE_MODE
