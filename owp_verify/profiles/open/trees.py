"""The base and the candidate of version 1, as manifests of all their files. SPEC 7.5."""

import hashlib
from collections.abc import Mapping
from itertools import pairwise

import msgspec

from bundle_format.archive.members import files_used_as_folders
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, shortened
from bundle_format.git_objects import (
    SUBMODULE_MODE,
    commit_names_tree,
    format_of,
    object_id,
    parents_of,
    tree_id,
)
from bundle_format.manifest import Part
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeEntry, TreeManifest
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.profiles.open.write_roots import check_roots
from owp_verify.replay.candidate import Delivery, differing_paths, some_of
from owp_verify.replay.context import Context, report_wrong_ids
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag

BASE, CANDIDATE = "base", "candidate"
Entries = Mapping[str, TreeEntry]


class ListedTree:
    """A tree manifest that is well formed."""

    def __init__(self, raw: bytes) -> None:
        """Parse a tree manifest. Raises ValueError, with the cause, if it is malformed."""
        try:
            manifest = msgspec.json.decode(raw, type=TreeManifest)
        except msgspec.DecodeError as error:
            raise ValueError(shortened(str(error), 200)) from None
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
        """The id of the git tree that has these files."""
        files = ((entry.path, entry.mode, entry.object_id) for entry in self.entries.values())
        return tree_id(files, self.object_format)


def check(
    bundle: Bundle, context: Context, terms: Terms, state: State, cited: Mapping[str, Citations]
) -> None:
    """Check both manifests, the commit and the changed files, and set the job's delivery."""
    closing, trees, files = state.closing, cited["tree"], cited["file"]
    flag_order = context.findings.flag_for("work order", terms.maintainer)
    base = _read_tree(bundle, trees, BASE, terms.order.base.tree, flag_order)
    if closing is None:
        return
    flag = context.findings.flag_for(f"receipt {closing.sequence}", terms.sidecar, closing.sequence)
    stated = closing.candidate
    candidate = _read_tree(bundle, trees, CANDIDATE, stated.tree, flag)
    context.delivery = delivery = Delivery(commit=stated.commit, manifest_digest=stated.tree)
    git_tree = candidate.git_tree_id() if candidate and stated.commit else None
    check_commit(bundle, cited["commit"], delivery, git_tree, terms.order.base.commit, flag)
    if base is None or candidate is None:
        return
    delivery.files, delivery.base_files = candidate.entries, base.entries
    delivery.changed_paths = changed = differing_paths(base.entries, candidate.entries)
    _carried(files, BASE, base, changed, flag)
    carried = _carried(files, CANDIDATE, candidate, changed, flag)
    if context.settings.reads_carried_files:
        absent, wrong = _check_git_ids(bundle, candidate, changed, carried)
        report_wrong_ids(context, wrong)
        report_absent(context, absent, is_wrong=bool(wrong))
    check_roots(context, terms, state, changed)


def _read_tree(
    bundle: Bundle, trees: Citations, side: str, digest: str, flag: Flag
) -> ListedTree | None:
    part = trees.cite(f"{side}.tree.json", digest, None, flag)
    raw = bundle.read(part) if part else None
    try:
        return None if raw is None else ListedTree(raw)
    except ValueError as error:
        flag("tree-invalid", f"the manifest of its {side} is malformed: {error}")
        return None


def report_absent(context: Context, absent: list[str], *, is_wrong: bool) -> None:
    """Say whether the bundle's files rebuild the candidate. `absent` are those that it lacks."""
    assert context.delivery
    context.delivery.replayed = context.settings.replay and not (absent or is_wrong)
    if absent and context.settings.replay:
        context.findings.add(
            "replay-unavailable", "candidate", f"the bundle lacks {some_of(absent)}"
        )
    elif absent:
        context.findings.note("That the changed files give the candidate: some are left out.")


def check_commit(
    bundle: Bundle,
    commits: Citations,
    delivery: Delivery,
    tree: str | None,
    base_commit: str | None,
    flag: Flag,
) -> None:
    """Check that the bundle holds the delivered commit, and that the commit has this git tree."""
    if (commit := delivery.commit) is None:
        return
    name = f"{CANDIDATE}.commit"
    part = commits.optional(name)
    if part is None:
        flag("evidence-missing", f"{name} is not in the bundle")
    elif (raw := bundle.read(part)) is None:
        pass  # reported with the bundle's other missing parts
    elif object_id("commit", raw, format_of(commit)) != commit:
        flag("evidence-altered", f"{name} is not the commit {commit}")
    elif tree and not commit_names_tree(raw, tree):
        flag("tree-invalid", f"its candidate is not the tree of its commit {commit}")
    else:
        delivery.follows_base = commit == base_commit or parents_of(raw) == [base_commit]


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


def _check_git_ids(
    bundle: Bundle, candidate: ListedTree, changed: list[str], carried: Mapping[str, Part]
) -> tuple[list[str], list[str]]:
    """The changed files that the bundle lacks, and those whose git id is not their entry's."""
    absent, wrong = [], []
    for entry in filter(None, map(candidate.entries.get, changed)):
        if entry.mode == SUBMODULE_MODE:
            fits = hashlib.sha256(entry.object_id.encode()).hexdigest() == entry.sha256
        elif blob_id := blob_id_of(bundle, carried.get(entry.path), candidate.object_format):
            fits = blob_id == entry.object_id
        else:
            absent.append(entry.path)
            continue
        if not fits:
            wrong.append(entry.path)
    return absent, wrong


def blob_id_of(bundle: Bundle, part: Part | None, object_format: str) -> str | None:
    """The git id of a part's content, or None if it is withheld or altered."""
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
