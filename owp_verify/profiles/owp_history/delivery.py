"""The candidate that a history delivers, and the optional parts that show what is in it.

SPEC 6.8.
"""

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.strict_json import encode
from bundle_format.wire.owp_history_outcomes import WorkspaceManifest
from owp_verify.profiles.owp_history import workspace
from owp_verify.profiles.owp_history.ending import is_over
from owp_verify.profiles.owp_history.history import History
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.candidate import Delivery, Tree
from owp_verify.replay.context import Context
lazy from owp_verify.profiles.owp_history.patch_replay import replay_patches


def check(bundle: Bundle, context: Context, terms: Terms, history: History | None) -> None:
    patch = history.patch if history and is_over(history) else None
    if patch and patch.result and not patch.is_contradicted:
        commit, digest = patch.result.candidate_commit, patch.result.workspace_manifest_digest

        def is_tree(tree: Tree) -> bool:
            return workspace.manifest_digest(workspace.manifest_of(tree, commit)) == digest

        context.delivery = Delivery(
            commit=commit,
            manifest_digest=digest,
            changed_paths=patch.targets,
            is_tree=is_tree,
        )
    if history:
        _read_manifest(bundle, context, history)
    source = _read_source(bundle, context, terms)
    if not context.settings.replay:
        if history and history.patches:
            context.findings.note(
                "That the patch gives the candidate: it was not replayed (see --replay)."
            )
    elif source is None:
        context.findings.add(
            "replay-unavailable", "source", "the bundle does not hold the source archive"
        )
    elif history:
        replay_patches(source, context, terms, history)


def _read_manifest(bundle: Bundle, context: Context, history: History) -> None:
    results = [patch.result for patch in history.patches]
    for part in bundle.parts("candidate-manifest"):
        raw = bundle.read(part)
        if raw is None or not all(results):
            continue
        try:
            manifest = msgspec.json.decode(raw, type=WorkspaceManifest)
            digest = workspace.manifest_digest(manifest) if encode(manifest) == raw else None
        except msgspec.DecodeError, UnicodeDecodeError:
            digest = None
        if digest and context.delivery and digest == context.delivery.manifest_digest:
            files = workspace.files_of(manifest)
            # The files only explain a mismatch, which must be one without this part too.
            if workspace.manifest_of(files, context.delivery.commit or "") == manifest:
                context.delivery.files = files
        elif not any(result and result.workspace_manifest_digest == digest for result in results):
            code = "evidence-altered" if is_over(history) else "history-missing"
            context.findings.add(
                code, part.name, "is not the manifest that any patch's result names"
            )


def _read_source(bundle: Bundle, context: Context, terms: Terms) -> bytes | None:
    ordered, source = terms.order.source_artifact, None
    for part in bundle.parts("source"):
        if (part.sha256, part.size) != (ordered.sha256, ordered.size_bytes):
            context.findings.add(
                "evidence-altered", part.name, "is not the archive that the work order names"
            )
        elif context.settings.replay:
            source = bundle.read(part)
    return source
