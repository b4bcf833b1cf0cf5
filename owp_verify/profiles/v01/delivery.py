"""The candidate that a history delivers, and the optional parts that show what is in it.

SPEC 6.8.
"""

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.strict_json import encode
from bundle_format.wire.v01_outcomes import WorkspaceManifest
from owp_verify.profiles.v01 import workspace
from owp_verify.profiles.v01.ending import is_over
from owp_verify.profiles.v01.history import History
from owp_verify.profiles.v01.order import Terms
from owp_verify.replay.audit import Audit
from owp_verify.replay.candidate import Delivery, Tree


def check(bundle: Bundle, audit: Audit, terms: Terms, history: History | None) -> None:
    patch = history.patch if history and is_over(history) else None
    if patch and patch.result and not patch.is_contradicted:
        commit, digest = patch.result.candidate_commit, patch.result.workspace_manifest_digest

        def is_tree(tree: Tree) -> bool:
            return workspace.manifest_digest(workspace.manifest_of(tree, commit)) == digest

        audit.delivery = Delivery(
            commit=commit,
            manifest_digest=digest,
            changed_paths=patch.targets,
            is_tree=is_tree,
        )
    if history:
        _read_manifest(bundle, audit, history)
    source = _read_source(bundle, audit, terms)
    if not audit.replay_demanded:
        if history and history.patches:
            audit.note("That the patch gives the candidate: it was not replayed (see --replay).")
    elif source is None:
        audit.add("replay-unavailable", "source", "the bundle does not hold the source archive")
    elif history:
        from owp_verify.profiles.v01.patch_replay import replay_patches

        replay_patches(source, audit, terms, history)


def _read_manifest(bundle: Bundle, audit: Audit, history: History) -> None:
    results = [patch.result for patch in history.patches]
    for part in bundle.parts("candidate-manifest"):
        raw = bundle.read(part)
        if raw is None or not all(results):
            continue
        try:
            manifest = msgspec.json.decode(raw, type=WorkspaceManifest)
            digest = workspace.manifest_digest(manifest) if encode(manifest) == raw else None
        except (msgspec.DecodeError, UnicodeDecodeError):
            digest = None
        if digest and audit.delivery and digest == audit.delivery.manifest_digest:
            files = workspace.files_of(manifest)
            # The files only explain a mismatch, which must be one without this part too.
            if workspace.manifest_of(files, audit.delivery.commit or "") == manifest:
                audit.delivery.files = files
        elif not any(result and result.workspace_manifest_digest == digest for result in results):
            code = "evidence-altered" if is_over(history) else "history-missing"
            audit.add(code, part.name, "is not the manifest that any patch's result names")


def _read_source(bundle: Bundle, audit: Audit, terms: Terms) -> bytes | None:
    ordered, source = terms.order.source_artifact, None
    for part in bundle.parts("source"):
        if (part.sha256, part.size) != (ordered.sha256, ordered.size_bytes):
            audit.add("evidence-altered", part.name, "is not the archive that the work order names")
        elif audit.replay_demanded:
            source = bundle.read(part)
    return source
