"""What git knows of the change under review, as further demands on its bundle. SPEC 14."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec import Struct, structs

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Entry
from bundle_format.limits import Limits
from bundle_format.wire.open_order import TreeEntry
from owp_verify.checkout.comparison import NO_CANDIDATE, check_candidate
from owp_verify.checkout.walker import hash_content, submodule_at
from owp_verify.git.object_reader import Listing, Object
from owp_verify.git.repository import Repository
from owp_verify.replay.candidate import (
    Delivery,
    File,
    GitChange,
    Listed,
    Tree,
    differing_paths,
    some_of,
)
from owp_verify.replay.context import Context, report_wrong_ids

_ORDER_AGAIN = "record a new job from the target branch as it stands"


class Change(Struct, kw_only=True):
    """The commits that the gate is given, by id."""

    head: str  # under review
    target: str  # what it is to be merged into
    trusted: str  # has the trust file
    merged: bool = False  # compare with the result of the merge, not with `head`


class History:
    """The commits of a change. `entries` are the files that it would deliver."""

    def __init__(self, repository: Repository, change: Change, limits: Limits) -> None:
        self._repository, self._change, self._limits = repository, change, limits
        self._forks = repository.merge_bases(change.target, change.head)
        self._is_merged_already = self._forks == [change.head]
        starts = self._forks
        if self._is_merged_already:
            self._forks, starts = [], list(filter(None, [repository.resolve(f"{change.head}^")]))
        if change.merged and not self._is_merged_already:
            if (tree := repository.merged_tree(change.target, change.head)) is None:
                raise UsageError(f"{change.head} conflicts with {change.target}")
            self.entries, starts = repository.objects.files_in(tree, limits), [change.target]
        else:
            self.entries = self._listing(change.head)
        # What the change starts from. A merge can take any one of several forks for that.
        self.starts = list(map(self._listing, starts)) or [{}]

    def check(self, entries: Listing, context: Context) -> None:
        """Compare the bundle that `context` has read with `entries`, the tree to be delivered."""
        if context.delivery is None:
            context.findings.add("candidate-unknown", "candidate", NO_CANDIDATE)
            return
        change, delivery = self._change, context.delivery
        assert context.order
        named = delivery.change.fork.commit if delivery.change else context.order.base_commit
        base = named and self._repository.resolve(named)
        # Equal files are not enough then: a change could undo all that came after the job.
        is_older = any(base and not self._repository.descends(base, fork) for fork in self._forks)
        objections = {}
        if is_older and delivery.commit != change.head:
            objections["commit-mismatch"] = (
                f"is not the very commit {change.head}, and was ordered from a commit that lacks "
                f"some of the history that the change starts from; {_ORDER_AGAIN}"
            )
        if self._is_merged_already:
            context.findings.note("What the commit changed: the target branch holds it already.")
        elif delivery.tree and not delivery.change:
            pass  # its change proof is missing, which is a finding already
        elif delivery.base_files is None and not base:
            context.findings.note(
                "That the work began where the change does: its base commit is not here."
            )
        else:
            touched = self._touched_from_elsewhere(entries, delivery, base or "")
            if paths := sorted(touched):
                objections["candidate-mismatch"] = (
                    f"the change also touches {some_of(paths)}, from other content than the work "
                    f"began with; {_ORDER_AGAIN}"
                )
        if not change.merged and self._forks not in ([], [change.target]):
            context.findings.note(
                "That the merge passes the checks: the target branch has moved on."
            )
        what = "the merge of" if change.merged else "commit"
        own = _CommitFiles(f"{what} {change.head}", self._repository, entries, delivery.base_files)
        context.candidate = check_candidate(context, commit=None, checkout=own)
        if context.candidate and "candidate" in context.candidate.compared:
            for code, problem in objections.items():
                context.findings.add(code, "candidate", printable(problem))
            if delivery.change and not objections and not self._is_merged_already:
                report_wrong_ids(context, self._with_wrong_old_content(delivery.change))

    def _touched_from_elsewhere(self, entries: Listing, delivery: Delivery, base: str) -> set[str]:
        """The paths that the change touches, and in which the work began with other content."""
        listed, found = delivery.base_files, set[str]()
        for start in self.starts:
            touched = differing_paths(start, entries)
            if delivery.change:
                # A path that the job did not change began as it is delivered, so not as in `start`.
                began = {one.path: one.old for one in delivery.change.differences}
                found.update(p for p in touched if p not in began or began[p] != start.get(p))
            elif listed is None:
                ordered = self._listing(base)
                found.update(path for path in touched if ordered.get(path) != start.get(path))
            else:
                before = {path: start[path] for path in touched if path in start}
                files = _CommitFiles("", self._repository, before, listed).files
                signed = {path: File.of(listed[path]) for path in touched if path in listed}
                found.update(differing_paths(files, signed))
        return found

    def _with_wrong_old_content(self, change: GitChange) -> list[str]:
        """The changed paths whose old side, which a reviewer was shown, is not the one in git."""
        old = {
            path: entry
            for path, entry, _ in change.differences
            if entry and entry.mode != SUBMODULE_MODE and entry == self.starts[0].get(path)
        }
        files = _CommitFiles("", self._repository, old, None).files
        return [
            path
            for path, file in files.items()
            if (file.sha256, file.size) != structs.astuple(change.contents[old[path].id])
        ]

    def _listing(self, commit: str) -> Listing:
        return self._repository.objects.files_of(commit, self._limits)


class _CommitFiles:
    """A tree in git's objects, as `OwnFiles`. `base` is the manifest that the Maintainer signed."""

    def __init__(
        self, root: str, repository: Repository, entries: Listing, base: Mapping[str, Listed] | None
    ) -> None:
        self.root, self.passed_over = root, list[str]()
        self._repository, self._entries, self._base = repository, entries, base or {}

    @cached_property
    def files(self) -> Tree:
        # A blob that the base lists counts as the Maintainer signed it: as git checks it out.
        files, unread = {}, {}
        for path, entry in self._entries.items():
            listed = self._base.get(path)
            if entry.mode == SUBMODULE_MODE:
                files[path] = File.of(submodule_at(entry.id))
            elif isinstance(listed, TreeEntry) and listed.object_id == entry.id:
                files[path] = File(entry.mode, listed.sha256, listed.size)
            else:
                unread[path] = entry
        blobs = self._repository.objects.each([entry.id for entry in unread.values()])
        for (path, entry), blob in zip(unread.items(), blobs, strict=True):
            files[path] = self._file(entry, blob)
        return files

    def git_id(self, path: str, object_format: str) -> str:
        return self._entries[path].id

    def git_trees(self, object_format: str, wanted: Mapping[str, str]) -> Iterator[Listing]:
        yield self._entries

    def stored_file(self, path: str, entry: Entry, object_format: str) -> File:
        return self._file(entry, next(self._repository.objects.each([entry.id])))

    def unstaged(self, entries: Mapping[str, Entry]) -> Listing:
        return {}

    def differs_in_line_endings_only(self, path: str, other: File) -> bool:
        return False

    def _file(self, entry: Entry, blob: Object) -> File:
        return File.of(hash_content(entry.mode, *blob, self._repository.object_format))
