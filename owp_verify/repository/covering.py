"""Whether a job's change covers a step from one tree to another. SPEC 15.3.

The gate and the audit share these functions. They only compare: content and text merges come
from the caller's `Contents`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

from bundle_format.errors import FormatError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, format_of, object_id
from bundle_format.git_trees import Difference, Entry, InvalidTree, Trees
from owp_verify.replay.candidate import GitChange
from owp_verify.repository.line_distance import lies_between

_TEXT_MODES = (FILE_MODE, EXECUTABLE_MODE)


class Contents(Protocol):
    """Where covering gets file contents and three-way merges from."""

    def read(self, git_id: str) -> bytes | None:
        """A blob's content, or None if it is not at hand."""

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """The three-way merge of some texts, or None for a conflict or a binary file."""


def proven_steps(change: GitChange, start: int = 0) -> list[list[Difference]]:
    """What each of a job's commits changed, from one of them on. Empty if any is not proven."""
    try:
        return [change.trees.differences(old, new) for old, new in pairwise(change.steps[start:])]
    except InvalidTree, FormatError:
        return []


class Covering(NamedTuple):
    """Compares changes with the trees of one repository. Exempt paths are left out everywhere."""

    trees: Trees
    contents: Contents
    is_exempt: Callable[[str], bool]
    if_missing: bool = False  # what to assume of a file whose content is not at hand

    def step(self, old_tree: str, new_tree: str) -> list[Difference]:
        """What differs between two of the repository's trees, and needs evidence."""
        return self._needing_evidence(self.trees.differences(old_tree, new_tree))

    def gives(self, change: Sequence[Difference], old_tree: str, new_tree: str) -> bool:
        """Whether applying `change` to the old tree gives exactly the new one."""
        change = self._needing_evidence(change)
        paths = {difference.path for difference in change}
        if any(difference.path not in paths for difference in self.step(old_tree, new_tree)):
            return False
        return self._gives_paths(change, old_tree, new_tree)

    def _gives_paths(self, change: Sequence[Difference], old_tree: str, new_tree: str) -> bool:
        """As `gives`, but only at the change's own paths."""
        entry_at = self.trees.entry_at
        return all(
            self._gives_entry(one, entry_at(old_tree, one.path), entry_at(new_tree, one.path))
            for one in change
        )

    def contains(self, tree: str, change: Sequence[Difference]) -> bool:
        """Whether a tree already has a change, so that applying it would alter nothing."""
        return self.gives(change, tree, tree)

    def was_applied(self, trees: Iterable[str], change: Sequence[Difference], steps: int) -> bool:
        """Whether a change was applied somewhere along `trees`, by at most `steps` commits.

        A tree need not contain a change that was merged into it: among repeated lines, merging it
        again can conflict.
        """
        change = self._needing_evidence(change)
        line = self._distinct(trees, change)
        return any(
            self._gives_paths(change, old, new)
            for position, old in enumerate(line)
            for new in line[position : position + steps + 1]
        )

    def _distinct(self, trees: Iterable[str], change: Sequence[Difference]) -> list[str]:
        """The trees that differ from the one before them at a change's paths. Most do not."""
        paths = [one.path for one in change]
        runs = groupby(trees, lambda tree: [self.trees.entry_at(tree, path) for path in paths])
        return [next(run) for _, run in runs]

    def covered_part(
        self, change: GitChange, old_tree: str, new_tree: str
    ) -> list[Difference] | None:
        """The part of a job's change that turns the old tree into the new one, if there is one.

        That is all of it, or what follows one of its commits that the old tree already contains.
        """
        for _, rest in self._remainders(change, old_tree):
            if self.gives(rest, old_tree, new_tree):
                return rest
        return None

    def series_length(self, change: GitChange, trees: Sequence[str]) -> int:
        """How many steps along `trees` match the job's remaining commits one for one, or 0.

        Steps that change only exempt paths are passed over on both sides.
        """
        for start, _ in self._remainders(change, trees[0]):
            wanted = list(filter(None, map(self._needing_evidence, proven_steps(change, start))))
            for length, (old, new) in enumerate(pairwise(trees), 1):
                if not self.step(old, new):
                    continue
                if not (wanted and self.gives(wanted.pop(0), old, new)):
                    break
                if not wanted:
                    return length
        return 0

    def is_step_of(self, change: GitChange, old_tree: str, new_tree: str) -> bool:
        """Whether one of a job's commits makes the step from the old tree to the new one."""
        return any(self.gives(step, old_tree, new_tree) for step in proven_steps(change))

    def _remainders(self, change: GitChange, tree: str) -> Iterator[tuple[int, list[Difference]]]:
        """The whole change, then what follows each of its commits that `tree` contains."""
        yield 0, change.differences
        fork, *between, candidate = change.steps
        for position, step in reversed(list(enumerate(between, 1))):
            try:
                done = change.trees.differences(fork, step)
                rest = change.trees.differences(step, candidate)
            except InvalidTree, FormatError:  # a job need not prove its steps
                continue
            if self.contains(tree, done) and self._shows(change.differences, rest):
                yield position, rest

    def _shows(self, whole: Sequence[Difference], rest: Sequence[Difference]) -> bool:
        """Whether every edit in the rest of a change is also an edit of the whole change.

        Reviewers accept the whole change. Without this rule, a job could copy a fix from the
        target in one commit and undo it in the next: they would see neither, and the undoing
        would land. A stacked job that rewrites the lines of the job below looks just the same, and
        so takes a new round.
        """
        at_fork = {one.path: one.old for one in whole}
        return all(
            path in at_fork and self._shows_entry(at_fork[path], step, final)
            for path, step, final in self._needing_evidence(rest)
        )

    def _shows_entry(self, fork: Entry | None, step: Entry | None, final: Entry | None) -> bool:
        if not (fork and final):  # a file that is added or removed is shown whole
            return True
        if step is None or fork.mode == final.mode != step.mode:
            return False
        if step.id in (fork.id, final.id):
            return True
        old, between, new = (self.contents.read(entry.id) for entry in (fork, step, final))
        if old is None or between is None or new is None:
            return self.if_missing
        return self.contents.merge(old, between, new) == new or lies_between(old, between, new)

    def _needing_evidence(self, differences: Sequence[Difference]) -> list[Difference]:
        return [one for one in differences if not self.is_exempt(one.path)]

    def _gives_entry(self, change: Difference, ours: Entry | None, result: Entry | None) -> bool:
        """Whether applying one path's change to the target's entry, `ours`, gives `result`."""
        _, base, theirs = change
        if ours in (base, theirs):
            return result == theirs
        if not (base and ours and theirs and result):
            return False
        if any(entry.mode not in _TEXT_MODES for entry in (base, ours, theirs)):
            return False
        if result.mode != (theirs.mode if ours.mode == base.mode else ours.mode):
            return False
        if ours.id in (base.id, theirs.id) or theirs.id == base.id:
            return result.id == (ours.id if theirs.id == base.id else theirs.id)
        return self._merges_to(base.id, ours.id, theirs.id, result.id)

    def _merges_to(self, base: str, ours: str, theirs: str, result: str) -> bool:
        texts = [self.contents.read(git_id) for git_id in (base, ours, theirs, result)]
        old, current, new, wanted = texts
        if old is None or current is None or new is None or wanted is None:
            return self.if_missing
        # Most files fail this test, which spares them a merge: a line that only the job has must
        # be in the result, and the result has no line of its own.
        old_lines, current_lines, new_lines, wanted_lines = (
            set(text.split(b"\n")) for text in (old, current, new, wanted)
        )
        if not new_lines - old_lines <= wanted_lines <= current_lines | new_lines:
            return False
        merged = self.contents.merge(old, current, new)
        return merged is not None and object_id("blob", merged, format_of(result)) == result
