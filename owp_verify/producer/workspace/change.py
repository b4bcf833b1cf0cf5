"""The work so far: how the candidate differs from where the job's change starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Difference, Entry
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from owp_verify.git.repository import is_repository
from owp_verify.producer.job.job_folder import JobFolder
from owp_verify.producer.workspace.kept import Kept
from owp_verify.producer.workspace.snapshots import Snapshot, Workspace, open_workspace
from owp_verify.profiles.open.changes import derive_change
from owp_verify.profiles.open.trees import BASE
lazy from owp_verify.producer.workspace.manifest_change import ManifestChange

UNNAMED_BASE_SETTING = "unnamed-base"  # in a git repository, the base is the files at the start
COMMITTED_SETTING = "committed-candidate"  # the candidate is HEAD, whatever the files are


class Change:
    """A candidate, and its differences from the fork. `ManifestChange` is version 1's variant."""

    is_stored_form = True  # the entries name content as git stores it, not as it is checked out

    def __init__(
        self, workspace: Workspace, candidate: Snapshot, differences: list[Difference]
    ) -> None:
        self.workspace, self.candidate, self.differences = workspace, candidate, differences
        self.paths = [difference.path for difference in differences]  # of the job's whole change
        self.own_paths = self.paths  # those that this round's roots have to cover
        refuse_odd_names(self.paths)

    def chunks(self, path: str, entry: Entry) -> Iterator[bytes] | None:
        """Read a file of either side, or return None if neither the job nor git has it."""
        return self.workspace.chunks(path, entry)

    def is_current(self) -> bool:
        """Whether the workspace still holds this candidate."""
        return self._present_tree() == self.candidate.ref.tree and not self.edited_submodules()

    def untracked_paths(self) -> list[str]:
        """The candidate's files that git does not track yet."""
        return [path for path in self.workspace.untracked if path in self.candidate.files]

    def edited_submodules(self) -> list[str]:
        """List the submodules whose tracked files differ from the candidate's commit of them."""
        return list(_edited_submodules(Path(self.workspace.root), self.candidate.files))

    def _present_tree(self) -> str:
        return self.workspace.snapshot().ref.tree


def change_since(workspace: Workspace, fork: str, tree: str | None = None) -> Change:
    """Compare the tree `fork` with another of the repository, or with the files as they stand."""
    workspace.require_format_of(fork)
    if tree is None:
        candidate = workspace.snapshot()
    elif workspace.git:
        candidate = Snapshot(workspace.git.objects.files_in(tree), TreeRef(tree, None), None)
    else:
        raise UsageError(f"{workspace.root} is no git repository, so it has no tree {tree}")
    return Change(workspace, candidate, workspace.trees.differences(fork, candidate.ref.tree))


def refuse_odd_names(paths: list[str]) -> None:
    """Raise UsageError for a name that a bundle cannot hold."""
    for path in paths:
        try:
            path.encode()
        except UnicodeEncodeError:
            name = printable(path)
            raise UsageError(f"the name {name} is not UTF-8; rename or ignore it") from None


@contextmanager
def open_job_workspace(job: JobFolder) -> Iterator[Workspace]:
    """Open a job's workspace, with what the job has kept of it."""
    root, kept = Path(job.required_workspace()), Kept.of(job)
    if kept.excludes is not None and not is_repository(root):
        raise UsageError(f"{root} was a git repository at the start, and is none now")
    if kept.excludes is None and is_repository(root):
        raise UsageError(f"{root} was a plain folder at the start; move its .git away")
    with open_workspace(root, kept, job.folder) as workspace:
        yield workspace


def change_of(job: JobFolder, workspace: Workspace, fork: TreeRef | None = None) -> Change:
    """Read the workspace's files, and compare them with `fork`: by default, the job's own."""
    order, closing = job.order, job.state.closing
    if not isinstance(order, open_v2.WorkOrder):
        with job.snapshot():
            base = next(p for p in job.store.parts("tree") if p.name == f"{BASE}.tree.json")
            manifest = b"".join(base.chunks())
        return ManifestChange(workspace, manifest)
    fork = fork or (closing and closing.fork) or order.fork
    head = workspace.committed("HEAD") if job.store.setting(COMMITTED_SETTING) else None
    change = change_since(workspace, fork.tree, head.tree if head else None)
    if head and (found := workspace.head_with(head.tree)):
        change.candidate = Snapshot(change.candidate.files, TreeRef(head.tree, found[0]), found[1])
    trees = (order.fork.tree, order.base.tree, fork.tree, change.candidate.ref.tree)
    change.own_paths = derive_change(workspace.trees, *trees).own_paths
    return change


@contextmanager
def open_change(job: JobFolder) -> Iterator[Change]:
    """Open a job's workspace, and compare its files with the job's fork."""
    with open_job_workspace(job) as workspace:
        yield change_of(job, workspace)


def _edited_submodules(root: Path, files: Mapping[str, Entry]) -> Iterator[str]:
    for path, entry in files.items():
        if entry.mode != SUBMODULE_MODE or not is_repository(root / path):
            continue
        with open_workspace(root / path) as submodule:
            assert submodule.git
            committed = submodule.git.objects.files_of(entry.id)
            on_disk = submodule.snapshot().files
        is_edited = any(on_disk.get(name) != file for name, file in committed.items())
        if is_edited or any(_edited_submodules(root / path, committed)):
            yield path
