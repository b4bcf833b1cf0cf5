"""The work so far: a base, the candidate that the workspace now holds, and their files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from bundle_format.archive.members import Member
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.wire.open_order import TreeEntry, TreeManifest
from owp_verify.git.repository import is_repository
from owp_verify.producer.job import Job
from owp_verify.producer.job.location import EXCLUDES_SETTING
from owp_verify.producer.workspace.snapshots import Workspace, open_workspace
from owp_verify.profiles.open.trees import BASE, Entries
from owp_verify.replay.candidate import differing_paths

UNNAMED_BASE_SETTING = "unnamed-base"  # in a git repository, the base is the files at the start
KEPT_ROLE = "kept"  # files of the base that git does not hold; no bundle has this role


class Change:
    """A base and the workspace's present candidate. `paths` are those in which they differ."""

    def __init__(
        self, workspace: Workspace, base_manifest: bytes, kept: Mapping[str, Member]
    ) -> None:
        listed = msgspec.json.decode(base_manifest, type=TreeManifest)
        if listed.object_format != workspace.object_format:
            raise UsageError(f"{workspace.root} is not the {listed.object_format} tree of the base")
        self.workspace = workspace
        self.base = {entry.path: entry for entry in listed.files}
        self.candidate = workspace.candidate(self.base)
        self.paths = differing_paths(self.base, self.candidate.entries)
        self._kept = kept

    def base_content(self, entry: TreeEntry) -> bytes | None:
        """Return a file as it was in the base, or None if neither the job nor git has it."""
        git = self.workspace.git
        if kept := self._kept.get(entry.path):
            return b"".join(kept.chunks())
        found = git and git.objects.find(entry.object_id)
        content = b"".join(found.chunks) if found else b""
        return content if sha256(content).hexdigest() == entry.sha256 else None

    def is_current(self) -> bool:
        """Whether the workspace still holds this candidate."""
        is_same = self.workspace.candidate(self.base).ref.tree == self.candidate.ref.tree
        return is_same and not self.edited_submodules()

    def edited_submodules(self) -> list[str]:
        """List the submodules whose tracked files differ from the candidate's commit of them."""
        return list(_edited_submodules(Path(self.workspace.root), self.candidate.entries))


def _edited_submodules(root: Path, entries: Entries) -> Iterator[str]:
    for path, entry in entries.items():
        if entry.mode != SUBMODULE_MODE or not is_repository(root / path):
            continue
        with open_workspace(root / path) as submodule:
            committed = submodule.base(entry.object_id)[0].entries
            on_disk = submodule.candidate(committed).entries
        is_edited = any(on_disk.get(name) != file for name, file in committed.items())
        if is_edited or any(_edited_submodules(root / path, committed)):
            yield path


@contextmanager
def open_change(job: Job) -> Iterator[Change]:
    """Read a job's workspace, and compare it with the job's base."""
    with job.snapshot():
        root, excludes = Path(job.required_workspace()), job.store.setting(EXCLUDES_SETTING)
        base = next(part for part in job.store.parts("tree") if part.name == f"{BASE}.tree.json")
        manifest = b"".join(base.chunks())
        kept = {part.name: part for part in job.store.parts(KEPT_ROLE)}
    with open_workspace(root, excludes or b"", job.folder) as workspace:
        if excludes is not None and workspace.git is None:
            raise UsageError(f"{root} was a git repository at the start, and is none now")
        if excludes is None and workspace.git:
            raise UsageError(f"{root} was a plain folder at the start; move its .git away")
        yield Change(workspace, manifest, kept)
