"""A bundle: a manifest, and parts that are handed out only as their digests say."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import sha256

from bundle_format.archive.members import Intake, Member
from bundle_format.errors import FormatError
from bundle_format.manifest import BLOB_FOLDER, MANIFEST_NAME, Manifest, Part
from bundle_format.strict_json import encode


class Bundle:
    """Reads its members once, front to back, holding only what comes before its turn."""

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
        self._passed: dict[str, Member] = {}
        self._sound: dict[str, bool] = {}
        self._bytes_read = 0

    def parts(self, role: str) -> list[Part]:
        return list(self._by_role.get(role, ()))

    def blobs(self) -> Iterator[Member]:
        """Each content that is at hand, once, in the manifest's order."""
        for part in {part.sha256: part for part in self.manifest.parts}.values():
            if (chunks := self.chunks(part, last=True)) is not None:
                yield Member(
                    BLOB_FOLDER + part.sha256, part.size, chunks.__iter__, rereadable=False
                )

    def skim(self, roles: Collection[str], name_prefix: str = "") -> None:
        """Promise not to ask for these parts, so that they are hashed in passing and not held."""
        for part in self.manifest.parts:
            if part.role in roles and part.name.startswith(name_prefix):
                self._reads_left[part.sha256] -= 1

    def read(self, part: Part) -> bytes | None:
        """A part's content, or None where it is withheld or altered; `finish` says which.

        From a stream, each part can be asked for once.
        """
        if part.role == "receipts":  # any number of these pass through, and none is kept
            self.limits.enforce("part_bytes", part.size, part.name)
        else:
            self._intake.count_parsed(part.name, part.size)
        if self._sound.get(part.sha256) is False:
            return None
        try:
            chunks = self.chunks(part)
            return None if chunks is None else b"".join(chunks)
        except FormatError as fault:
            if fault.code != "part-altered":
                self._stop(fault)
            return None

    def chunks(self, part: Part, *, last: bool = False) -> Iterator[bytes] | None:
        """Content of any size, or None where it is withheld. Raises at the end if it is altered.

        `last` promises not to ask for the same content under another part's name.
        """
        digest = part.sha256
        member = self._passed.get(digest) or self._advance_to(digest)
        if member is None:
            return None
        # A manifest can list one content many times over.
        self._bytes_read += part.size
        self.limits.enforce("total_bytes", self._bytes_read, part.name)
        self._reads_left[digest] = 0 if last else self._reads_left[digest] - 1
        if member.rereadable or self._reads_left[digest] > 0:
            member = self._passed[digest] = self._intake.hold(member)
        return self._checked(member, part)

    def tap(self, see: Callable[[Member], Member]) -> None:
        """Pass each member that is still to come through `see`, which must not change it."""
        self._members = map(see, self._members)

    def is_sound(self, digest: str) -> bool | None:
        """After `finish`: whether this content was as listed, or None if it was not there."""
        return self._sound.get(digest)

    def finish(self) -> list[FormatError]:
        """Read to the end, and return every fault of the container and its parts."""
        self._reads_left.clear()
        self._advance_to(None)
        for digest, member in self._passed.items():
            if digest not in self._sound:
                try:
                    self._sound[digest] = member.digest() == digest
                except FormatError as fault:
                    self._stop(fault)
        faults = [FormatError(d.code, d.where, d.message) for d in self.manifest.damage]
        for digest, part in reversed(self._listed.items()):
            if digest not in self._sound:
                problem = f"is listed, but {BLOB_FOLDER}{digest[:12]}… is not in the bundle"
                faults.append(FormatError("part-missing", part.name, problem))
            elif not self._sound[digest]:
                faults.append(_altered(part))
        return self._intake.faults + faults

    def _checked(self, member: Member, part: Part) -> Iterator[bytes]:
        if member.sha256 is not None:
            self._sound[part.sha256] = member.sha256 == part.sha256
            yield from member.chunks()
        else:
            hasher = sha256()
            for chunk in member.chunks():
                hasher.update(chunk)
                yield chunk
            self._sound[part.sha256] = hasher.hexdigest() == part.sha256
        if not self._sound[part.sha256]:
            raise _altered(part)

    def _advance_to(self, wanted: str | None) -> Member | None:
        try:
            for member in self._members:
                digest = self._listed_digest(member)
                if digest is None:
                    continue
                if digest == wanted:
                    return member
                if self._reads_left[digest] > 0:
                    self._passed[digest] = self._intake.hold(member)
                else:
                    self._sound[digest] = member.digest() == digest
        except FormatError as fault:
            self._stop(fault)
        return None

    def _listed_digest(self, member: Member) -> str | None:
        folder = self._root + BLOB_FOLDER
        part = self._listed.get(
            member.name[len(folder) :] if member.name.startswith(folder) else ""
        )
        if part is None:
            problem = f"is in the archive, but {MANIFEST_NAME} does not list it"
            self._intake.add_fault("member-unlisted", member.name, problem)
            return None
        if part.size != member.size:
            self._sound[part.sha256] = False
            return None
        return part.sha256

    def _stop(self, fault: FormatError) -> None:
        if all(fault.args != known.args for known in self._intake.faults[-4:]):
            self._intake.faults.append(fault)
        self._members = iter(())


def _altered(part: Part) -> FormatError:
    return FormatError("part-altered", part.name, "does not have the size and digest listed for it")
