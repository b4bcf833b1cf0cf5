"""A workspace's base and candidate: its files as `git add -A` sees them, with their own bytes."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE, commit_names_tree, tree_id
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeEntry, TreeManifest, TreeRef
from owp_verify.git.object_reader import Listing
from owp_verify.git.repository import Repository, is_repository, open_repository
from owp_verify.producer.workspace.entries import (
    entry_of,
    entry_on_disk,
    id_when_committed,
    submodule_entry,
)
from owp_verify.profiles.open.trees import Entries


class Snapshot(NamedTuple):
    entries: Entries
    manifest: bytes
    ref: TreeRef
    commit_object: bytes | None


@contextmanager
def open_workspace(
    root: Path, excludes: bytes | None = None, without: Path | None = None
) -> Iterator[Workspace]:
    """`excludes` stands in for git's ignore rules outside the tree; `without` is a job folder."""
    if not root.is_dir():
        raise UsageError(f"the workspace {root} is no folder")
    root = root.resolve()
    with open_repository(root) if is_repository(root) else nullcontext() as repository:
        yield Workspace(root, repository, excludes, without)


class Workspace:
    def __init__(
        self, root: Path, git: Repository | None, excludes: bytes | None, without: Path | None
    ) -> None:
        self.root = str(root)
        self.git = git
        self.object_format = git.object_format if git else "sha1"
        self.excludes = (git.local_excludes() if git else b"") if excludes is None else excludes
        self.untracked: list[str] = []  # as of the latest snapshot
        self.job_prefix: str | None = None
        if without and without.resolve().is_relative_to(root):
            self.job_prefix = f"{without.resolve().relative_to(root).as_posix()}/"

    def base(self, revision: str | None = None) -> tuple[Snapshot, list[str]]:
        """The tree of a revision, or else the files as they stand; and those that git lacks."""
        entries = self._entries()
        commit = self.git.resolve(revision or "HEAD") if self.git else None
        if revision and not commit:
            raise UsageError(f"{self.root} has no commit {revision}")
        committed = self.git.objects.files_of(commit) if self.git and commit else {}
        differing = [
            path
            for path, entry in entries.items()
            if committed.get(path) != (entry.mode, entry.object_id)
        ]
        if commit and differing:
            self._recognise_conversions(commit, committed, entries, differing)
        if revision:
            entries = {
                path: self._committed_entry(path, *listed, entries.get(path))
                for path, listed in committed.items()
            }
            differing = []
        return self._snapshot(entries, commit), differing

    def candidate(self, base: Entries) -> Snapshot:
        entries = self._entries()
        for path, entry in entries.items():
            # An unchanged file keeps the id that the base gives it, converted at checkout or not.
            if (old := base.get(path)) and (old.sha256, old.mode) == (entry.sha256, entry.mode):
                entries[path] = old
        return self._snapshot(entries, self.git.resolve("HEAD") if self.git else None)

    def untracked_in(self, snapshot: Snapshot) -> list[str]:
        paths = (path.removesuffix("/") for path in self.untracked)
        return [path for path in paths if path in snapshot.entries]

    def is_head(self, entries: Entries) -> bool:
        head = self.git.resolve("HEAD") if self.git else None
        return self._snapshot(entries, head).ref.commit is not None

    def _snapshot(self, entries: Entries, commit: str | None) -> Snapshot:
        files = [entries[path] for path in sorted(entries)]
        try:
            manifest = encode(TreeManifest(self.object_format, files))  # type: ignore[arg-type]
        except UnicodeEncodeError as error:
            name = printable(error.object)
            raise UsageError(f"the name {name} is not UTF-8; rename or ignore it") from None
        raw = self.git.objects.whole(commit, "commit") if self.git and commit else None
        listed = ((entry.path, entry.mode, entry.object_id) for entry in files)
        if not (raw and commit_names_tree(raw, tree_id(listed, self.object_format))):
            commit = raw = None
        return Snapshot(entries, manifest, TreeRef(sha256(manifest).hexdigest(), commit), raw)

    def _entries(self) -> dict[str, TreeEntry]:
        tracked: Listing = {}
        if self.git:
            tracked, self.untracked = self.git.tracked_and_untracked(self.excludes)
        paths = [*tracked, *self.untracked] if self.git else _every_file(self.root)
        entries, real_folders = {}, {"": True}
        for path in paths:
            if self.job_prefix and path.startswith(self.job_prefix):
                continue
            path = path.removesuffix("/")
            if self._is_real(path.rpartition("/")[0], real_folders) and (
                entry := self._entry(path, tracked.get(path))
            ):
                entries[path] = entry
        return entries

    def _is_real(self, folder: str, known: dict[str, bool]) -> bool:
        """A link in a folder's place would lend the tree files from elsewhere."""
        if folder not in known:
            above = self._is_real(folder.rpartition("/")[0], known)
            known[folder] = above and not os.path.islink(f"{self.root}/{folder}")
        return known[folder]

    def _entry(self, path: str, staged: tuple[str, str] | None) -> TreeEntry | None:
        try:
            status = os.lstat(f"{self.root}/{path}")
        except FileNotFoundError, NotADirectoryError:
            return None
        if not stat.S_ISDIR(status.st_mode):
            entry = entry_on_disk(self.root, path, status, self.object_format)
            if entry and staged and os.name == "nt":  # only the index has the executable bit there
                entry.mode = staged[0]  # type: ignore[assignment]
            return entry
        if is_repository(folder := Path(self.root, path)):
            with open_repository(folder) as nested:
                commit = nested.resolve("HEAD")
            if commit is None or nested.object_format != self.object_format:
                problem = f"is a repository without a {self.object_format} commit"
                raise UsageError(f"{path} {problem}; commit there, or ignore it")
            return submodule_entry(path, commit)
        return submodule_entry(path, staged[1]) if staged and staged[0] == SUBMODULE_MODE else None

    def _recognise_conversions(
        self, commit: str, committed: Listing, entries: Entries, differing: list[str]
    ) -> None:
        """A file that is just what checking out the commit gives has the id of its blob."""
        assert self.git
        suspects = [p for p in differing if p in committed and entries[p].mode != SUBMODULE_MODE]
        if not suspects:
            return
        for path, conversion in self.git.conversions(commit, suspects).items():
            stored = id_when_committed(self.root, entries[path], conversion, self.object_format)
            if (entries[path].mode, stored) == committed[path]:
                entries[path].object_id = stored

    def _committed_entry(
        self, path: str, mode: str, entry_id: str, on_disk: TreeEntry | None
    ) -> TreeEntry:
        assert self.git
        if on_disk and (on_disk.mode, on_disk.object_id) == (mode, entry_id):
            return on_disk
        if mode == SUBMODULE_MODE:
            return submodule_entry(path, entry_id)
        content = self.git.objects.whole(entry_id)
        return entry_of(path, mode, len(content), [content], self.object_format)


def _every_file(root: str) -> Iterator[str]:
    prefixes = [""]
    for prefix in prefixes:
        with os.scandir(f"{root}/{prefix}") as found:
            for item in found:
                if item.is_dir(follow_symlinks=False):
                    prefixes.append(f"{prefix}{item.name}/")
                else:
                    yield prefix + item.name
