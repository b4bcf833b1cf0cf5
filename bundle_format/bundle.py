"""An open bundle: its manifest, and access to its parts, each checked against its digest."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import sha256

from bundle_format.archive.members import Intake, Member
from bundle_format.errors import FormatError
from bundle_format.manifest import BLOB_FOLDER, MANIFEST_NAME, Manifest, Part
from bundle_format.strict_json import encode


class Bundle:
    """Gives access to the parts while it reads the archive once, from front to back.

    That lets a bundle come from a pipe. A member is buffered only if it arrives before it is asked
    for. Call `finish` at the end to learn of missing, altered and unlisted content.
    """

    def __init__(
        self, manifest: Manifest, members: Iterable[Member], intake: Intake, root: str = ""
    ) -> None:
        self.manifest = manifest
        self.id = "sha256:" + sha256(encode(manifest)).hexdigest()
        self.limits = intake.limits
        self._intake = intake
        self._members = iter(members)
        self._root = root
        self._listed = {part.sha256: part for part in reversed(manifest.parts)}
        self._reads_left = Counter(part.sha256 for part in manifest.parts)
        self._by_role: dict[str, list[Part]] = {}
        for part in manifest.parts:
            self._by_role.setdefault(part.role, []).append(part)
        self._buffered: dict[str, Member] = {}
        self._matches_digest: dict[str, bool] = {}
        self._bytes_read = 0

    def parts(self, role: str) -> list[Part]:
        """Return the manifest's parts with this role, in order."""
        return list(self._by_role.get(role, ()))

    def blobs(self) -> Iterator[Member]:
        """Yield each distinct content that is present, in the manifest's order."""
        for part in {part.sha256: part for part in self.manifest.parts}.values():
            if (chunks := self.chunks(part, last=True)) is not None:
                yield Member(
                    BLOB_FOLDER + part.sha256, part.size, chunks.__iter__, rereadable=False
                )

    def skim(self, roles: Collection[str], name_prefix: str = "") -> None:
        """Promise not to read these parts, so that they are only hashed and never buffered."""
        for part in self.manifest.parts:
            if part.role in roles and part.name.startswith(name_prefix):
                self._reads_left[part.sha256] -= 1

    def read(self, part: Part) -> bytes | None:
        """Return a part's content, or None if it is withheld or altered; `finish` says which.

        If the bundle is a stream, each part can be read only once.
        """
        if part.role == "receipts":  # never kept, so they do not count towards `parsed_bytes`
            self.limits.enforce("part_bytes", part.size, part.name)
        else:
            self._intake.count_parsed(part.name, part.size)
        if self._matches_digest.get(part.sha256) is False:
            return None
        try:
            chunks = self.chunks(part)
            return None if chunks is None else b"".join(chunks)
        except FormatError as fault:
            if fault.code != "part-altered":
                self._stop(fault)
            return None

    def chunks(self, part: Part, *, last: bool = False) -> Iterator[bytes] | None:
        """Return a part's content in chunks, or None if it is withheld.

        The iterator raises FormatError at its end if the content is altered. `last` promises that
        no other part with the same content will be read.
        """
        digest = part.sha256
        member = self._buffered.get(digest) or self._advance_to(digest)
        if member is None:
            return None
        # A manifest can list one content many times over.
        self._bytes_read += part.size
        self.limits.enforce("total_bytes", self._bytes_read, part.name)
        self._reads_left[digest] = 0 if last else self._reads_left[digest] - 1
        if member.rereadable or self._reads_left[digest] > 0:
            member = self._buffered[digest] = self._intake.hold(member)
        return self._checked(member, part)

    def tap(self, see: Callable[[Member], Member]) -> None:
        """Call `see` on each member that is still to be read. It must not change the content."""
        self._members = map(see, self._members)

    def is_sound(self, digest: str) -> bool | None:
        """After `finish`: whether the content with this digest matched it.

        None if it was missing.
        """
        return self._matches_digest.get(digest)

    def finish(self) -> list[FormatError]:
        """Read to the end, and return every fault of the container and its parts."""
        self._reads_left.clear()
        self._advance_to(None)
        for digest, member in self._buffered.items():
            if digest not in self._matches_digest:
                try:
                    self._matches_digest[digest] = member.digest() == digest
                except FormatError as fault:
                    self._stop(fault)
        faults = [FormatError(d.code, d.where, d.message) for d in self.manifest.damage]
        for digest, part in reversed(self._listed.items()):
            if digest not in self._matches_digest:
                problem = f"is listed, but {BLOB_FOLDER}{digest[:12]}… is not in the bundle"
                faults.append(FormatError("part-missing", part.name, problem))
            elif not self._matches_digest[digest]:
                faults.append(_altered(part))
        return self._intake.faults + faults

    def _checked(self, member: Member, part: Part) -> Iterator[bytes]:
        if member.sha256 is not None:
            self._matches_digest[part.sha256] = member.sha256 == part.sha256
            yield from member.chunks()
        else:
            hasher = sha256()
            for chunk in member.chunks():
                hasher.update(chunk)
                yield chunk
            self._matches_digest[part.sha256] = hasher.hexdigest() == part.sha256
        if not self._matches_digest[part.sha256]:
            raise _altered(part)

    def _advance_to(self, wanted: str | None) -> Member | None:
        """Read on to the content with this digest.

        On the way, buffer members that are still needed.
        """
        try:
            for member in self._members:
                digest = self._listed_digest(member)
                if digest is None:
                    continue
                if digest == wanted:
                    return member
                if self._reads_left[digest] > 0:
                    self._buffered[digest] = self._intake.hold(member)
                else:
                    self._matches_digest[digest] = member.digest() == digest
        except FormatError as fault:
            self._stop(fault)
        return None

    def _listed_digest(self, member: Member) -> str | None:
        """Return the digest under which the manifest lists a member.

        None if it is not as listed.
        """
        folder = self._root + BLOB_FOLDER
        part = self._listed.get(
            member.name[len(folder) :] if member.name.startswith(folder) else ""
        )
        if part is None:
            problem = f"is in the archive, but {MANIFEST_NAME} does not list it"
            self._intake.add_fault("member-unlisted", member.name, problem)
            return None
        if part.size != member.size:
            self._matches_digest[part.sha256] = False
            return None
        return part.sha256

    def _stop(self, fault: FormatError) -> None:
        """Stop reading after a fault in the container, and record that fault once."""
        if all(fault.args != known.args for known in self._intake.faults[-4:]):
            self._intake.faults.append(fault)
        self._members = iter(())


def _altered(part: Part) -> FormatError:
    return FormatError("part-altered", part.name, "does not have the size and digest listed for it")
