"""What git knows of the change under review, as further demands on its bundle. SPEC 14."""

import os
from collections.abc import Iterable, Mapping
from hashlib import sha256

from msgspec import Struct

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.limits import Limits
from bundle_format.wire.open_order import TreeEntry
from owp_verify.checkout.comparison import NO_CANDIDATE, check_candidate
from owp_verify.checkout.working_tree import Checkout, submodule
from owp_verify.git.object_reader import Listing
from owp_verify.git.repository import Repository
from owp_verify.replay.candidate import Delivery, File, Listed, Tree, differing_paths, some_of
from owp_verify.replay.context import Context

_ORDER_AGAIN = "record a new job from the target branch as it stands"


class Change(Struct, kw_only=True):
    """Commits, by id."""

    head: str  # under review
    target: str  # what it is to be merged into
    trusted: str  # has the trust file
    merged: bool = False  # compare with the result of the merge, not with `head`


class History:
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
        base = context.order.base_commit and self._repository.resolve(context.order.base_commit)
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
        git_ids = {_as_in_manifest(path): git_id for path, (_, git_id) in entries.items()}
        files = self._tree(entries, delivery.base_files)
        checkout = Checkout(f"{what} {change.head}", files, git_ids)
        context.candidate = check_candidate(context, commit=None, checkout=checkout)
        if context.candidate and "candidate" in context.candidate.compared:
            for code, problem in objections.items():
                context.findings.add(code, "candidate", printable(problem))

    def _touched_from_elsewhere(self, entries: Listing, delivery: Delivery, base: str) -> set[str]:
        """The paths that the change touches, and that the work found otherwise."""
        listed, found = delivery.base_files, set[str]()
        ordered = self._listing(base) if listed is None else {}
        for start in self.starts:
            touched = differing_paths(start, entries)
            if listed is None:
                found.update(_as_in_manifest(p) for p in touched if ordered.get(p) != start.get(p))
                continue
            files = self._tree({path: start[path] for path in touched if path in start}, listed)
            for path in map(_as_in_manifest, touched):
                if files.get(path) != (File.of(listed[path]) if path in listed else None):
                    found.add(path)
        return found

    def _tree(self, entries: Listing, base: Mapping[str, Listed] | None) -> Tree:
        """A blob that the base lists counts as the Maintainer signed it: as git checks it out."""
        files, unread = {}, {}
        for name, (mode, object_id) in entries.items():
            listed = (base or {}).get(path := _as_in_manifest(name))
            if mode == SUBMODULE_MODE:
                files[path] = submodule(object_id)
            elif isinstance(listed, TreeEntry) and listed.object_id == object_id:
                files[path] = File(mode, listed.sha256, listed.size)
            else:
                unread[path] = mode, object_id
        contents = self._contents({object_id for _, object_id in unread.values()})
        return files | {path: File(mode, *contents[one]) for path, (mode, one) in unread.items()}

    def _contents(self, object_ids: Iterable[str]) -> dict[str, tuple[str, int]]:
        ids, contents = list(object_ids), {}
        for object_id, (size, chunks) in zip(ids, self._repository.objects.each(ids), strict=True):
            hasher = sha256()
            for chunk in chunks:
                hasher.update(chunk)
            contents[object_id] = hasher.hexdigest(), size
        return contents

    def _listing(self, commit: str) -> Listing:
        return self._repository.objects.files_of(commit, self._limits)


def _as_in_manifest(path: str) -> str:
    """A manifest's names are UTF-8, whatever the locale."""
    return os.fsencode(path).decode(errors="surrogateescape")
