"""The candidate that a history delivers, and the optional parts that show its files.

Those parts are the candidate's manifest and the source archive. SPEC 6.8.
"""

from bundle_format.bundle import Bundle
from bundle_format.strict_json import try_decode_canonical
from bundle_format.wire.owp_history_outcomes import WorkspaceManifest
from owp_verify.profiles.owp_history import workspace
from owp_verify.profiles.owp_history.ending import is_finished
from owp_verify.profiles.owp_history.history import History
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.candidate import Delivery, Tree
from owp_verify.replay.context import Context
lazy from owp_verify.profiles.owp_history.patch_replay import replay_patches


def check(bundle: Bundle, context: Context, terms: Terms, history: History | None) -> None:
    """Set `context.delivery` for a finished history, and rebuild the candidate if possible."""
    patch = history.patch if history and is_finished(history) else None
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
    if source is not None:
        # Even if the caller did not ask: only this ties the candidate's commit to its files.
        if history:
            replay_patches(source, context, terms, history)
    elif context.settings.replay:
        problem = "the bundle does not hold the source archive"
        context.findings.add("replay-unavailable", "source", problem)
    elif history and history.patches:
        context.findings.note(
            "That the patch gives the candidate: the bundle lacks the source archive, "
            "so it was not replayed."
        )


def _read_manifest(bundle: Bundle, context: Context, history: History) -> None:
    """Check each candidate manifest against the patch results, and keep the candidate's files."""
    results = [patch.result for patch in history.patches]
    for part in bundle.parts("candidate-manifest"):
        raw = bundle.read(part)
        if raw is None or not all(results):
            continue
        manifest = try_decode_canonical(raw, WorkspaceManifest)
        digest = workspace.manifest_digest(manifest) if manifest else None
        if manifest and context.delivery and digest == context.delivery.manifest_digest:
            files = workspace.files_of(manifest)
            # Keep the files only if they give this very manifest again. Otherwise a comparison
            # with the caller's folder could pass with this part and fail without it.
            if workspace.manifest_of(files, context.delivery.commit or "") == manifest:
                context.delivery.files = files
        elif not any(result and result.workspace_manifest_digest == digest for result in results):
            code = "evidence-altered" if is_finished(history) else "history-missing"
            context.findings.add(
                code, part.name, "is not the manifest that any patch's result names"
            )


def _read_source(bundle: Bundle, context: Context, terms: Terms) -> bytes | None:
    """Return the source archive, if the bundle has the one that the work order names."""
    ordered, source = terms.order.source_artifact, None
    for part in bundle.parts("source"):
        if (part.sha256, part.size) != (ordered.sha256, ordered.size_bytes):
            context.findings.add(
                "evidence-altered", part.name, "is not the archive that the work order names"
            )
        else:
            source = bundle.read(part)
    return source
