"""The workspace manifest, in which protocol 0.1 lists the candidate's files. SPEC 6.8."""

from bundle_format.values import from_base64url, to_base64url
from bundle_format.wire.owp_history_outcomes import WorkspaceEntry, WorkspaceManifest
from owp_verify.profiles.owp_history.digests import domain_digest
from owp_verify.replay.candidate import File, Tree


def folders_of(path: str) -> list[str]:
    """Return the folders above a path, outermost first: `a` and `a/b` for `a/b/c`."""
    return [path[:index] for index, letter in enumerate(path) if letter == "/"]


def manifest_of(tree: Tree, commit: str) -> WorkspaceManifest:
    """Build the manifest for these files at this commit. It lists their folders too."""
    everything: dict[str, File | None] = {f: None for path in tree for f in folders_of(path)}
    everything.update(tree)
    encoded = {path.encode(errors="surrogateescape"): file for path, file in everything.items()}
    entries = [
        WorkspaceEntry(
            path_bytes_b64url=to_base64url(path),
            type="regular" if file else "directory",
            posix_mode=file.mode if file else "040755",
            size_bytes=file.size if file else None,
            sha256=file.sha256 if file else None,
            symlink_target_b64url=None,
        )
        for path, file in sorted(encoded.items())
    ]
    return WorkspaceManifest(
        schema_version="openworkproof-workspace-manifest/0.1", head_commit=commit, entries=entries
    )


def manifest_digest(manifest: WorkspaceManifest) -> str:
    """Return the digest by which results and decisions name a manifest."""
    return domain_digest("workspace-manifest/v0.1", manifest=manifest)


def files_of(manifest: WorkspaceManifest) -> Tree:
    """Return a manifest's entries by path, without the folders."""
    return {
        from_base64url(entry.path_bytes_b64url).decode(errors="surrogateescape"): File(
            entry.posix_mode, entry.sha256 or "", entry.size_bytes or 0
        )
        for entry in manifest.entries
        if entry.type != "directory"
    }
