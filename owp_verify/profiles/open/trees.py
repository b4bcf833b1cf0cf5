"""The base and the candidate: their manifests, their difference, and the files that make it.

SPEC 7.5.
"""

import hashlib
from collections.abc import Mapping
from itertools import pairwise

import msgspec

from bundle_format.archive.members import files_used_as_folders
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.git_objects import SUBMODULE_MODE, commit_names_tree, object_id, tree_id
from bundle_format.manifest import Part
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeEntry, TreeManifest
from bundle_format.wire.open_receipts import Closed
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import Delivery, differing_paths, some_of
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag
from owp_verify.replay.grants import covers

BASE, CANDIDATE = "base", "candidate"
Entries = Mapping[str, TreeEntry]


class ListedTree:
    """A tree manifest that is well formed."""

    def __init__(self, raw: bytes) -> None:
        """Raises ValueError, with the cause, for anything else."""
        try:
            manifest = msgspec.json.decode(raw, type=TreeManifest)
        except msgspec.DecodeError as error:
            raise ValueError(str(error)[:200]) from None
        if encode(manifest) != raw:
            raise ValueError("it is not in its RFC 8785 form")
        self.object_format = manifest.object_format
        self.entries: Entries = {entry.path: entry for entry in manifest.files}
        if any(one.path >= other.path for one, other in pairwise(manifest.files)):
            raise ValueError("its paths are not sorted, or one stands twice")
        id_length = 2 * hashlib.new(self.object_format).digest_size
        if any(len(entry.object_id) != id_length for entry in manifest.files):
            raise ValueError("an object id is not in its object format")
        if any(files_used_as_folders(list(self.entries))):
            raise ValueError("a path is both a file and a folder")

    def git_tree_id(self) -> str:
        files = ((entry.path, entry.mode, entry.object_id) for entry in self.entries.values())
        return tree_id(files, self.object_format)


def check(bundle: Bundle, context: Context, terms: Terms, closing: Closed | None) -> list[str]:
    """Returns the names of the parts that nothing signed cites."""
    trees, commits, files = (
        Citations(bundle, context, role) for role in ("tree", "commit", "file")
    )
    flag_order = context.findings.flag_for("work order", terms.maintainer)
    base = _read_tree(bundle, trees, BASE, terms.order.base.tree, flag_order)
    if closing is None:
        return trees.uncited() + commits.uncited() + files.uncited()
    flag = context.findings.flag_for(f"receipt {closing.sequence}", terms.sidecar, closing.sequence)
    stated = closing.candidate
    candidate = _read_tree(bundle, trees, CANDIDATE, stated.tree, flag)
    context.delivery = delivery = Delivery(commit=stated.commit, manifest_digest=stated.tree)
    if stated.commit:
        _check_commit(bundle, commits, stated.commit, candidate, flag)
    if base is None or candidate is None:
        return trees.uncited() + commits.uncited()
    delivery.files, delivery.base_files = candidate.entries, base.entries
    delivery.changed_paths = changed = differing_paths(base.entries, candidate.entries)
    if outside := [path for path in changed if not covers(terms.order.write_roots, path)]:
        # Which agent made a change is unknown, unless there is only one.
        actor, *others = terms.developers.values()
        context.findings.add(
            "change-outside-roots",
            "candidate",
            f"changes {some_of(outside)}, outside the write roots {terms.order.write_roots}",
            signer=terms.sidecar,
            actor=context.discredited or (None if others else actor),
        )
    _carried(files, BASE, base, changed, flag)
    carried = _carried(files, CANDIDATE, candidate, changed, flag)
    if context.settings.replay:
        delivery.replayed = _replay(bundle, context, candidate, changed, carried, flag)
    elif changed:
        context.findings.note(
            "That the changed files give the candidate: not replayed (see --replay)."
        )
    return trees.uncited() + commits.uncited() + files.uncited()


def _read_tree(
    bundle: Bundle, trees: Citations, side: str, digest: str, flag: Flag
) -> ListedTree | None:
    part = trees.cite(f"{side}.tree.json", digest, None, flag)
    raw = bundle.read(part) if part else None
    try:
        return None if raw is None else ListedTree(raw)
    except ValueError as error:
        flag("tree-invalid", f"the manifest of its {side} is none: {error}")
        return None


def _check_commit(
    bundle: Bundle, commits: Citations, commit: str, candidate: ListedTree | None, flag: Flag
) -> None:
    """The commit object ties the id that a caller asks for to the tree that was tested."""
    name = f"{CANDIDATE}.commit"
    part = commits.optional(name)
    if part is None:
        flag("evidence-missing", f"{name} is not in the bundle")
    elif (raw := bundle.read(part)) is None:
        return
    elif object_id("commit", raw, "sha1" if len(commit) == 40 else "sha256") != commit:
        flag("evidence-altered", f"{name} is not the commit {commit}")
    elif candidate and not commit_names_tree(raw, candidate.git_tree_id()):
        flag("tree-invalid", f"its manifest does not list the tree of its commit {commit}")


def _carried(
    files: Citations, side: str, tree: ListedTree, changed: list[str], flag: Flag
) -> dict[str, Part]:
    """The changed files are optional, but each that is listed must be the signed one."""
    carried = {}
    for path in changed:
        entry, name = tree.entries.get(path), f"{side}/{path}"
        if (
            entry
            and files.optional(name)
            and (part := files.cite(name, entry.sha256, entry.size, flag))
        ):
            carried[path] = part
    return carried


def _replay(
    bundle: Bundle,
    context: Context,
    candidate: ListedTree,
    changed: list[str],
    carried: Mapping[str, Part],
    flag: Flag,
) -> bool:
    absent, wrong = [], []
    for entry in filter(None, map(candidate.entries.get, changed)):
        if entry.mode == SUBMODULE_MODE:
            fits = hashlib.sha256(entry.object_id.encode()).hexdigest() == entry.sha256
        elif blob_id := _blob_id(bundle, carried.get(entry.path), candidate.object_format):
            fits = blob_id == entry.object_id
        else:
            absent.append(entry.path)
            continue
        if not fits:
            wrong.append(entry.path)
    if absent:
        context.findings.add(
            "replay-unavailable", "candidate", f"the bundle lacks {some_of(absent)}"
        )
    if wrong:
        flag("replay-failed", f"its manifest has the wrong object id for {some_of(wrong)}")
    return not absent and not wrong


def _blob_id(bundle: Bundle, part: Part | None, object_format: str) -> str | None:
    try:
        if part is None or (chunks := bundle.chunks(part)) is None:
            return None
        hasher = hashlib.new(object_format, b"blob %d\0" % part.size)
        for chunk in chunks:
            hasher.update(chunk)
    except FormatError as fault:
        if fault.code != "part-altered":  # the bundle reports that one when it is finished
            raise
        return None
    return hasher.hexdigest()
