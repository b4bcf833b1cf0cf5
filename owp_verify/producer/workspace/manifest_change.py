"""The change of a job of version 1, whose trees are manifests of each file's bytes on the disk."""

from collections.abc import Iterator
from hashlib import sha256

import msgspec

from bundle_format.errors import UsageError
from bundle_format.git_trees import Difference, Entry
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeEntry, TreeManifest, TreeRef
from owp_verify.checkout.walker import checked_chunks, read_chunks
from owp_verify.producer.workspace.change import Change, refuse_odd_names
from owp_verify.producer.workspace.snapshots import Snapshot, Workspace
from owp_verify.replay.candidate import differing_paths


class ManifestChange(Change):
    """Compares the workspace with the manifest of a base. `manifest` is the candidate's."""

    is_stored_form = False

    def __init__(self, workspace: Workspace, base_manifest: bytes) -> None:
        listed = msgspec.json.decode(base_manifest, type=TreeManifest)
        if workspace.git and listed.object_format != workspace.object_format:
            raise UsageError(f"{workspace.root} is not the {listed.object_format} tree of the base")
        self.workspace, self._object_format = workspace, listed.object_format
        self._base = {entry.path: entry for entry in listed.files}
        self._files, self.manifest = self._read()
        files = {path: Entry(file.mode, file.object_id) for path, file in self._files.items()}
        head = workspace.head_with(workspace.tree_with(files, self._object_format))
        commit, commit_object = head or (None, None)
        candidate = Snapshot(
            files, TreeRef(sha256(self.manifest).hexdigest(), commit), commit_object
        )
        before = {path: Entry(file.mode, file.object_id) for path, file in self._base.items()}
        paths = differing_paths(self._base, self._files)
        differences = [Difference(path, before.get(path), files.get(path)) for path in paths]
        super().__init__(workspace, candidate, differences)

    def chunks(self, path: str, entry: Entry) -> Iterator[bytes] | None:
        """Read a file of either side, or return None if neither the job nor git has its bytes."""
        if entry == self.candidate.files.get(path):
            file = self._files[path]
            on_disk = read_chunks(self.workspace.root, path, file.mode, file.size)
            return checked_chunks(path, on_disk, sha256(), file.sha256)
        if kept := self.workspace.kept.blobs.get(path):
            return kept.chunks()
        # If the checkout converted the file, git's content is not the one that was signed.
        if (chunks := self.workspace.chunks(path, entry)) is None:
            return None
        hasher = sha256()
        for chunk in chunks:
            hasher.update(chunk)
        is_signed = hasher.hexdigest() == self._base[path].sha256
        return self.workspace.chunks(path, entry) if is_signed else None

    def _present_tree(self) -> str:
        return sha256(self._read()[1]).hexdigest()

    def _read(self) -> tuple[dict[str, TreeEntry], bytes]:
        found = self.workspace.read_files(self._object_format, with_sha256=True)
        refuse_odd_names(paths := sorted(found))
        files = {}
        for path in paths:
            file, old = found[path], self._base.get(path)
            # An unchanged file keeps the id that the base gives it, converted at checkout or not.
            if old and (old.sha256, old.mode) == (file.sha256, file.mode):
                files[path] = old
            else:
                files[path] = TreeEntry(path, file.mode, file.size, file.sha256, file.id)  # type: ignore[arg-type]
        return files, encode(TreeManifest(self._object_format, list(files.values())))
