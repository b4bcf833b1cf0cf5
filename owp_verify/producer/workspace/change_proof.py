"""Building a round's change proof: the git trees that show which paths differ, and no others."""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from bundle_format.change_proofs import pack_trees
from bundle_format.git_objects import SUBMODULE_MODE, parents_of
from bundle_format.git_trees import Trees
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from owp_verify.producer.workspace.change import refuse_odd_names
from owp_verify.producer.workspace.snapshots import Workspace
from owp_verify.profiles.open.changes import derive_change

_MOST_STEPS = 10_000


class Proven(NamedTuple):
    """A proof, with what the caller needs to choose the files that go with it."""

    proof: open_v2.ChangeProof
    step_files: dict[str, set[str]]  # the paths of each content that only a step has, by git id
    names: Collection[str]  # of every file and folder that its trees show


def prove_change(
    workspace: Workspace, order: open_v2.WorkOrder, fork: TreeRef, candidate: TreeRef
) -> Proven:
    """Derive the change as a verifier will, and keep each tree that this reads."""
    read: dict[str, bytes] = {}
    trees = Trees(lambda tree: read.setdefault(tree, workspace.tree_body(tree)))
    change = derive_change(trees, order.fork.tree, order.base.tree, fork.tree, candidate.tree)
    refuse_odd_names([difference.path for difference in change.at_start])
    sides = [(path, entry) for path, old, new in change.at_end for entry in (old, new) if entry]
    in_change = {entry.id for _, entry in sides}
    steps, step_files = _steps(workspace, fork, candidate), dict[str, set[str]]()
    for before, after in pairwise([fork.tree, *steps, candidate.tree]):
        for path, _, new in trees.differences(before, after):
            if new and new.mode != SUBMODULE_MODE and new.id not in in_change:
                sides.append((path, new))
                step_files.setdefault(new.id, set()).add(path)
    contents = {}
    for path, entry in sides:
        if entry.mode != SUBMODULE_MODE and entry.id not in contents:
            contents[entry.id] = workspace.content_of(path, entry)
    names = {name for tree in read for name in trees.listing(tree)}
    return Proven(
        open_v2.ChangeProof(pack_trees(read.values()), contents, steps), step_files, names
    )


def _steps(workspace: Workspace, fork: TreeRef, candidate: TreeRef) -> list[str]:
    """The trees of the commits between the two, oldest first. None unless they form one line."""
    if not (workspace.git and fork.commit and candidate.commit) or fork.commit == candidate.commit:
        return []
    objects, commits = workspace.git.objects, [candidate.commit]
    while len(commits) <= _MOST_STEPS and (found := objects.find(commits[-1], "commit")):
        parents = parents_of(b"".join(found.chunks))
        if parents == [fork.commit]:
            return [objects.tree_of(commit) for commit in reversed(commits[1:])]
        if len(parents) != 1:
            break
        commits += parents
    return []
