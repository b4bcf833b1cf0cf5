"""What a round of version 2 changed, proven from git's tree ids. SPEC 7.7."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.change_proofs import unpack_trees
from bundle_format.git_objects import SUBMODULE_MODE, format_of
from bundle_format.git_trees import Difference, Entry, InvalidTree, Trees, change_id
from bundle_format.strict_json import encode, try_decode
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeEntry, TreePath
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import Closing
from owp_verify.profiles.open.trees import BASE, CANDIDATE, blob_id_of, check_commit, report_absent
from owp_verify.replay.candidate import Delivery, GitChange
from owp_verify.replay.context import Context, report_wrong_ids
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag
lazy from owp_verify.profiles.open.rounds import ReplayedRound

OBJECT = "object"  # the folder of parts that hold a file as one of the job's commits had it


class RoundChange(NamedTuple):
    """The job's whole change before and after a round, and the paths that the round changed."""

    at_start: list[Difference]
    at_end: list[Difference]
    own_paths: list[str]
    trees: Trees
    proof: open_v2.ChangeProof | None = None

    def paths_changed_since(self, earlier: RoundChange | None) -> list[str]:
        """The paths that changed between the end of an earlier round and the start of this one."""
        before = set(earlier.at_end if earlier else ())
        return sorted({difference.path for difference in before ^ set(self.at_start)})


def change_part_name(sha256: str) -> str:
    """The name under which a bundle lists a change proof."""
    return f"changes/{sha256}.json"


def derive_change(
    trees: Trees, old_fork: str, base: str, new_fork: str, candidate: str
) -> RoundChange:
    """Work out what a round changed. The recorder calls this too, to learn which trees to prove.

    A round that merged the target, or was rebased, has a new fork. What it took from there
    unchanged is not its own work. Keeping the old file where the target has a new one is, since
    that undoes the target's change.
    """
    at_start, at_end = trees.differences(old_fork, base), trees.differences(new_fork, candidate)
    before, after = ({one.path: one for one in side} for side in (at_start, at_end))
    own = []
    for path in sorted(before.keys() | after.keys()):
        if path in after:
            is_own = after[path] != before.get(path)
        else:  # the round put the file back, unless the target has changed it
            is_own = trees.entry_at(new_fork, path) == before[path].old
        if is_own:
            own.append(path)
    return RoundChange(at_start, at_end, own, trees)


def read(
    bundle: Bundle,
    context: Context,
    terms: Terms,
    closing: Closing,
    proofs: Citations,
    spent: Counter[str],
) -> RoundChange | None:
    """Read a closed round's change proof. Returns None, with a finding, if it proves nothing.

    `spent` is what the job's proofs have used of each limit. A tiny proof can cost seconds, so
    the limits apply to all rounds together.
    """
    order, flag = terms.order, _flag_for(context, terms, closing)
    assert isinstance(order, open_v2.WorkOrder) and closing.change and closing.fork
    part = proofs.cite(change_part_name(closing.change), closing.change, None, flag)
    if part is None or (raw := bundle.read(part)) is None:
        return None
    ids = (order.fork.tree, order.base.tree, closing.fork.tree, closing.candidate.tree)
    limits = context.settings.limits
    try:
        proof = try_decode(raw, open_v2.ChangeProof)
        if proof is None or encode(proof) != raw:
            raise InvalidTree("it is malformed, or not in its RFC 8785 form")
        if len({len(tree) for tree in (*ids, *proof.steps)}) > 1:
            raise InvalidTree("its trees are not all in one object format")
        if closing.fork != order.fork and order.target is None:
            raise InvalidTree("it moves the fork of a job that has no target")
        bodies = unpack_trees(proof.trees, format_of(ids[0]), limits, spent)
        change = derive_change(Trees(bodies.get, limits, spent=spent), *ids)
        _check_listed(change, proof)
    except InvalidTree as error:
        flag("tree-invalid", f"its change proof is not valid: {error}")
        return None
    return change._replace(proof=proof, trees=Trees(bodies.get, limits))


def _check_listed(change: RoundChange, proof: open_v2.ChangeProof) -> None:
    try:
        paths = [one.path for one in (*change.at_start, *change.at_end)]
        msgspec.json.decode(msgspec.json.encode(paths), type=list[TreePath])
    except UnicodeError, msgspec.ValidationError:
        raise InvalidTree("a changed path is not UTF-8, or is too long") from None
    for _, path, entry in _changed_files(change.at_end):
        if entry.id not in proof.contents:
            raise InvalidTree(f"it gives no SHA-256 for {path}")


def deliver(
    bundle: Bundle, context: Context, last: ReplayedRound, cited: Mapping[str, Citations]
) -> None:
    """Set the job's delivery from its last round, and check its commit and its carried files."""
    closing, change, order = last.state.closing, last.change, last.terms.order
    if not (closing and closing.fork and last.is_whole and isinstance(order, open_v2.WorkOrder)):
        return
    stated, flag = closing.candidate, _flag_for(context, last.terms, closing)
    context.delivery = delivery = Delivery(
        commit=stated.commit, manifest_digest=None, tree=stated.tree
    )
    check_commit(bundle, cited["commit"], delivery, stated.tree, closing.fork.commit, flag)
    if change is None or change.proof is None:
        return
    contents = change.proof.contents
    delivery.changed_paths = [one.path for one in change.at_end]
    delivery.base_files = {d.path: _listed(d.path, d.old, contents) for d in change.at_end if d.old}
    delivery.files = {d.path: _listed(d.path, d.new, contents) for d in change.at_end if d.new}
    delivery.change = GitChange(
        id=change_id(change.at_end),
        fork=closing.fork,
        differences=change.at_end,
        steps=[closing.fork.tree, *change.proof.steps, stated.tree],
        trees=change.trees,
        contents=contents,
        target=order.target,
        branch=order.branch,
    )
    if order.target:
        context.findings.note(
            f"That the change starts from a tree of {order.target}: `owp-bundle gate` checks that."
        )
    _check_carried(bundle, context, delivery.change, cited["file"], flag)


def _check_carried(
    bundle: Bundle, context: Context, change: GitChange, files: Citations, flag: Flag
) -> None:
    """Changed files are optional. Each one that is listed must be the signed content."""
    changed = {
        f"{side}/{path}": entry.id for side, path, entry in _changed_files(change.differences)
    }
    expected = changed | {f"{OBJECT}/{git_id}": git_id for git_id in change.contents}
    checked, wrong = set[str](), []
    for name in [name for name in files.uncited() if name in expected]:  # in the bundle's order
        git_id = expected[name]
        part = files.cite(name, change.contents[git_id].sha256, change.contents[git_id].size, flag)
        if not context.settings.reads_carried_files:
            continue
        if found := blob_id_of(bundle, part, format_of(git_id)):
            checked.add(name)
            wrong += [name.partition("/")[2]] if found != git_id else []
    if context.settings.reads_carried_files:
        needed = (name for name in changed if name.startswith(f"{CANDIDATE}/"))
        absent = [name.partition("/")[2] for name in needed if name not in checked]
        report_wrong_ids(context, wrong)
        report_absent(context, absent, is_wrong=bool(wrong))


def _changed_files(differences: Sequence[Difference]) -> Iterator[tuple[str, str, Entry]]:
    """Each side of each changed path that has content: the side's name, the path and its entry."""
    for path, old, new in differences:
        for side, entry in ((BASE, old), (CANDIDATE, new)):
            if entry and entry.mode != SUBMODULE_MODE:
                yield side, path, entry


def _listed(path: str, entry: Entry, contents: Mapping[str, open_v2.Content]) -> TreeEntry:
    if entry.mode == SUBMODULE_MODE:
        content = open_v2.Content(hashlib.sha256(entry.id.encode()).hexdigest(), len(entry.id))
    else:
        content = contents[entry.id]
    return TreeEntry(path, entry.mode, content.size, content.sha256, entry.id)  # type: ignore[arg-type]


def _flag_for(context: Context, terms: Terms, closing: Closing) -> Flag:
    return context.findings.flag_for(f"receipt {closing.sequence}", terms.sidecar, closing.sequence)
