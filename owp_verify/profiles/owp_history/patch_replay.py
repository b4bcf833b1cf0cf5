"""Rebuilding each candidate from the source archive and its patch. SPEC 6.8."""

import io
import zipfile
from hashlib import sha256

from bundle_format.archive.containers import open_zip
from bundle_format.errors import shortened
from bundle_format.git_objects import commit_names_tree, object_id, tree_id
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.strict_json import decode, encode
from bundle_format.values import to_seconds
from bundle_format.wire.owp_history_outcomes import SourceEntry, SourceManifest
from owp_verify.profiles.owp_history import workspace
from owp_verify.profiles.owp_history.history import History, Patch
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.patches import Files, PatchError, apply_patch
from owp_verify.replay.candidate import File, Tree
from owp_verify.replay.context import Context

_SIDECAR = "OpenWorkProof Sidecar <sidecar@openworkproof.invalid>"


def replay_patches(archive: bytes, context: Context, terms: Terms, history: History) -> None:
    """Apply each patch to the source, and compare the commit and manifest with its result file."""
    base_commit = terms.order.source_commit
    try:
        source = _unpack(archive, base_commit)
    except ValueError as error:
        context.findings.flag_for("work order", terms.maintainer)(
            "replay-failed", f"its source {error}"
        )
        return
    base_digest = workspace.manifest_digest(workspace.manifest_of(_tree(source), base_commit))
    for patch in history.patches:
        if patch.diff is None or patch.result is None:
            continue
        sequence, result = patch.call.sequence, patch.result
        flag = context.findings.flag_for(f"receipt {sequence}", terms.sidecar, sequence)
        try:
            files = apply_patch(source, patch.diff, patch.targets)
        except PatchError as error:
            flag("replay-failed", f"its patch does not apply to the source: {error}")
            continue
        commit, tree = _commit(files, base_commit, patch), _tree(files)
        digest = workspace.manifest_digest(workspace.manifest_of(tree, commit))
        stated = (
            result.parent_manifest_digest,
            result.candidate_commit,
            result.workspace_manifest_digest,
        )
        if stated != (base_digest, commit, digest):
            problem = f"replay gives commit {commit[:12]} with the manifest {digest[:12]}"
            flag("replay-failed", f"{problem}, which is not what its result file states")
        elif patch is history.patch and context.delivery:
            context.delivery.files, context.delivery.replayed = tree, context.settings.replay


def _unpack(archive: bytes, base_commit: str) -> Files:
    """Return the source archive's files. Raises ValueError unless they are the base commit's."""
    try:
        with open_zip(io.BytesIO(archive), DEFAULT_LIMITS) as source:
            infos = source.infolist()
            if len(infos) > 128 or any(info.compress_type != zipfile.ZIP_STORED for info in infos):
                raise ValueError("it is compressed, or has too many files")
            members = {info.filename: source.read(info) for info in infos}
        listing = members.pop("source-manifest.json")
        entries = decode(listing, SourceManifest).entries
        files = {entry.path: (entry.mode, members.pop(f"files/{entry.path}")) for entry in entries}
        commit = members.pop("commit.raw")
    except Exception as error:  # zipfile alone has a dozen kinds
        raise ValueError(f"archive cannot be read: {shortened(str(error), 200)}") from None
    expected = SourceManifest(
        schema_version="openworkproof-source-manifest/0.1",
        source_commit=object_id("commit", commit),
        tree_oid=_tree_id(files),
        commit_path="commit.raw",
        entries=[
            SourceEntry(
                path=path,
                mode=mode,
                size_bytes=len(content),
                sha256=sha256(content).hexdigest(),
                blob_oid=object_id("blob", content),
            )
            for path, (mode, content) in sorted(files.items())
        ],
    )
    if len(infos) != len(files) + 2 or encode(expected) != listing:
        raise ValueError("archive does not hold what its own manifest lists")
    if expected.source_commit != base_commit or not commit_names_tree(commit, expected.tree_oid):
        raise ValueError(f"archive is not the tree of commit {base_commit}")
    return dict(files)


def _tree(files: Files) -> Tree:
    return {
        path: File(mode, sha256(content).hexdigest(), len(content))
        for path, (mode, content) in files.items()
    }


def _tree_id(files: Files) -> str:
    return tree_id(
        (path, mode, object_id("blob", content)) for path, (mode, content) in files.items()
    )


def _commit(files: Files, parent: str, patch: Patch) -> str:
    """Return the id of the commit that OpenWorkProof's Sidecar makes for a patch."""
    stamp = f"{_SIDECAR} {to_seconds(patch.call.occurred_at)} +0000"
    body = (
        f"tree {_tree_id(files)}\nparent {parent}\nauthor {stamp}\ncommitter {stamp}\n\n"
        f"OpenWorkProof patch {sha256(patch.diff or b'').hexdigest()}\n"
    )
    return object_id("commit", body.encode())
