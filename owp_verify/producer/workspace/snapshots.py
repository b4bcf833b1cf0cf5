"""A workspace's trees: its commits, and its files as `git add -A` would store them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import (
    SUBMODULE_MODE,
    commit_names_tree,
    format_of,
    object_hasher,
    tree_id,
)
from bundle_format.git_trees import Entry, Trees
from bundle_format.wire.open_order import TreeRef
from bundle_format.wire.open_v2 import Content
from owp_verify.checkout import walker
from owp_verify.checkout.settings import Settings, is_on
from owp_verify.checkout.stored_files import StoredFiles
from owp_verify.checkout.walker import Found, Staged
from owp_verify.git.repository import Repository, is_repository, open_repository
from owp_verify.producer.workspace.kept import Kept
from owp_verify.replay.candidate import some_of

_FILTER = re.compile(r"filter\.(?!lfs\.)(.+)\.(?:clean|process)")
_PLAIN_FORMAT = "sha256"


class Snapshot(NamedTuple):
    """A tree with all its files. It names a commit only if that has exactly this tree."""

    files: Mapping[str, Entry]
    ref: TreeRef
    commit_object: bytes | None


@contextmanager
def open_workspace(
    root: Path, kept: Kept | None = None, without: Path | None = None
) -> Iterator[Workspace]:
    """Open a git repository or plain folder.

    `kept` is what a job remembers of it from the start. `without` is a job folder to leave out.
    """
    if not root.is_dir():
        raise UsageError(f"the workspace {root} is no folder")
    root = root.resolve()
    with open_repository(root) if is_repository(root) else nullcontext() as repository:
        yield Workspace(root, repository, kept or Kept(), without)


class Workspace:
    """An open workspace. It finds content on the disk, in the job or in git, and writes nothing."""

    def __init__(
        self, root: Path, git: Repository | None, kept: Kept, without: Path | None
    ) -> None:
        self.root, self.git, self.kept = str(root), git, kept
        self.object_format = git.object_format if git else _PLAIN_FORMAT
        if git and kept.excludes is None:
            kept.excludes = git.local_excludes()
        if git and kept.settings is None:
            kept.settings = Settings.read(self.root, git.info_folder, git.config.get)
            kept.filters = [found[1] for name in git.config if (found := _FILTER.fullmatch(name))]
        self.trees = Trees(self.tree_body)
        self.untracked: list[str] = []  # as of the latest reading of the files
        self.job_prefix: str | None = None
        if without and without.resolve().is_relative_to(root):
            self.job_prefix = f"{without.resolve().relative_to(root).as_posix()}/"
        self._bodies: dict[str, bytes] = {}  # of the trees that were worked out here
        self._staged: dict[str, Staged] = {}
        self._on_disk: dict[str, Entry] = {}
        self._stored: StoredFiles | None = None

    # Trees

    def snapshot(self) -> Snapshot:
        """Read the files as they stand."""
        found, git = self.read_files(self.object_format), self.git
        self._stored = stored = StoredFiles(
            self.root,
            found,
            self._staged,
            self.object_format,
            self.kept.settings,
            staged_content=self._staged_content,
        )
        self._on_disk = {path: stored.entry(path) for path in found}
        filtered = self._filtered(stored) if self.kept.filters else {}
        for path in filtered:
            del self._on_disk[path]
        files, absent = self._on_disk | filtered, walker.sparse_absences(self.root, self._staged)
        if absent and git and is_on(git.config.get("core.sparsecheckout")):
            files |= {path: Entry(*self._staged[path][:2]) for path in absent}
        tree = self.tree_with(files)
        commit, commit_object = self.head_with(tree) or (None, None)
        return Snapshot(files, TreeRef(tree, commit), commit_object)

    def committed(self, revision: str) -> TreeRef:
        """The commit that a revision names, and its tree."""
        if self.git is None or (commit := self.git.resolve(revision)) is None:
            raise UsageError(f"{self.root} has no commit {revision}")
        return TreeRef(self.git.objects.tree_of(commit), commit)

    def tree_with(self, files: Mapping[str, Entry], object_format: str | None = None) -> str:
        """The id of the tree that has these files."""
        rows = ((path, *entry) for path, entry in files.items())
        return tree_id(rows, object_format or self.object_format, self._bodies)

    def head_with(self, tree: str) -> tuple[str, bytes] | None:
        """The id and content of the commit at HEAD, if it has this tree."""
        if self.git is None or (head := self.git.resolve("HEAD")) is None:
            return None
        raw = self.git.objects.whole(head, "commit")
        return (head, raw) if commit_names_tree(raw, tree) else None

    def tree_body(self, tree: str) -> bytes:
        """A tree object's content. Raises UsageError if neither the job nor git has it."""
        body = self._bodies.get(tree, self.kept.trees.get(tree))
        if body is None and self.git:
            body = self.git.objects.tree_body(tree)
        if body is None:
            advice = "fetch the commit that has it" if self.git else "it changed between two rounds"
            raise UsageError(f"{self.root} lacks the git tree {tree}; {advice}")
        return body

    def keep_trees(self) -> None:
        """Have the job keep the trees of the snapshots so far, which git may not hold."""
        self.kept.trees |= self._bodies

    def require_format_of(self, tree: str) -> None:
        """Raise UsageError if a job's tree cannot be compared with this workspace's."""
        if format_of(tree) != self.object_format:
            here = f"a {self.object_format} repository" if self.git else "a plain folder"
            raise UsageError(f"{self.root} is {here}, and the job's trees are {format_of(tree)}")

    # Content

    def read_files(self, object_format: str, *, with_sha256: bool = False) -> dict[str, Found]:
        """Hash the own bytes of the tracked files, and of the untracked ones that git would add."""
        if self.git:
            self._staged, untracked = self.git.tracked_and_untracked(self.kept.excludes or b"")
            self.untracked = [path.removesuffix("/") for path in untracked]
        paths = [*self._staged, *self.untracked] if self.git else walker.every_path(self.root)
        if prefix := self.job_prefix:
            paths = (path for path in paths if not f"{path}/".startswith(prefix))
        found = walker.hash_files(
            self.root, paths, self._staged, object_format, self._commit_in, with_sha256=with_sha256
        )
        for path in [path for path, file in found.items() if file.mode == walker.SPECIAL_MODE]:
            del found[path]
            if (staged := self._staged.get(path)) and staged.mode == SUBMODULE_MODE:
                found[path] = walker.submodule_at(staged.id)
        return found

    def ignored(self) -> list[str]:
        """The top-most ignored paths. A plain folder has none."""
        if self.git is None:
            return []
        if not self._staged:
            self._staged = self.git.tracked_and_untracked(self.kept.excludes or b"")[0]
        return [path for path in self.git.ignored() if f"{path}/" != self.job_prefix]

    def _is_on_disk(self, path: str, entry: Entry) -> bool:
        """Whether the latest snapshot found this content at `path`."""
        return (found := self._on_disk.get(path)) is not None and found.id == entry.id

    def chunks(self, path: str, entry: Entry) -> Iterator[bytes] | None:
        """Read the content that an entry names, or return None if it is not at hand."""
        if self._stored and self._is_on_disk(path, entry):
            size, chunks = self._stored.content(path)
            hasher = object_hasher("blob", size, self.object_format)
            return walker.checked_chunks(path, chunks, hasher, entry.id)
        if kept := self.kept.blobs.get(entry.id):
            return kept.chunks()
        found = self.git.objects.find(entry.id) if self.git else None
        return found.chunks if found else None

    def content_of(self, path: str, entry: Entry) -> Content:
        """The SHA-256 and size of an entry's content. Raises UsageError if it is not at hand."""
        if known := self.kept.contents.get(entry.id):
            return known
        if (chunks := self.chunks(path, entry)) is None:
            raise UsageError(f"{self.root} lacks an earlier version of {path} (git id {entry.id})")
        hasher, size = sha256(), 0
        for chunk in chunks:
            hasher.update(chunk)
            size += len(chunk)
        return Content(hasher.hexdigest(), size)

    def _filtered(self, stored: StoredFiles) -> dict[str, Entry]:
        """The staged entries of files that git passes through a filter program, such as git-crypt.

        We run no such program. Taking the file's own bytes would put what it hides in the bundle.
        """
        assert self.git
        staged = {path: Entry(one.mode, one.id) for path, one in self._staged.items()}
        paths = {
            path
            for path, entry in self._on_disk.items()
            if entry != staged.get(path) and stored.filter_of(path) in self.kept.filters
        }
        if paths and (stale := sorted(paths - self.git.unchanged_since_staged(paths))):
            raise UsageError(
                f"git stores {some_of(stale)} through a filter, which only git may run; "
                "`git add` it, then try again"
            )
        return {path: staged[path] for path in paths}

    def _staged_content(self, blob_id: str) -> bytes:
        found = self.git.objects.find(blob_id) if self.git else None
        return b"".join(found.chunks) if found else b""

    def _commit_in(self, path: str) -> str | None:
        if not is_repository(folder := Path(self.root, path)):
            return None
        with open_repository(folder) as nested:
            commit = nested.resolve("HEAD")
        if commit is None or nested.object_format != self.object_format:
            problem = f"is a repository without a {self.object_format} commit"
            raise UsageError(f"{path} {problem}; commit there, or ignore it")
        return commit
