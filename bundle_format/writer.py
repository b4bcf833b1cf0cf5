"""Making a bundle from its pieces, and writing it as a tar. The same pieces give the same bytes."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from bundle_format.archive import tar
from bundle_format.archive.members import Intake, Member, in_memory
from bundle_format.bundle import Bundle
from bundle_format.limits import DEFAULT_LIMITS, SEGMENT_BYTES, Limits
from bundle_format.manifest import BLOB_FOLDER, FORMAT, MANIFEST_NAME, Damage, Manifest, Part
from bundle_format.strict_json import encode


class Piece(NamedTuple):
    """A part and its content; the member's name becomes the part's."""

    role: str
    content: Member


def piece(role: str, name: str, content: bytes) -> Piece:
    """A part whose content is in memory."""
    return Piece(role, in_memory(name, content))


def json_lines(lines: Iterable[bytes]) -> bytes:
    """Join lines, with a line feed after each."""
    return b"\n".join([*lines, b""])


def receipt_segments(lines: Iterable[bytes]) -> Iterator[Piece]:
    """Split signed receipts into segments. Each ends with the line that takes it to 1 MiB."""
    segment: list[bytes] = []
    size = number = 0
    for line in lines:
        segment.append(line)
        size += len(line) + 1
        if size >= SEGMENT_BYTES:
            number += 1
            yield piece("receipts", f"receipts/{number:06}.jsonl", json_lines(segment))
            segment, size = [], 0
    if segment:
        yield piece("receipts", f"receipts/{number + 1:06}.jsonl", json_lines(segment))


def assemble(
    profile: str,
    pieces: Iterable[Piece],
    damage: Iterable[Damage] = (),
    limits: Limits = DEFAULT_LIMITS,
) -> Bundle:
    """The bundle of these pieces, which come in the order that replay reads them."""
    parts, blobs = [], {}
    for role, content in pieces:
        digest = content.digest()
        parts.append(Part(role=role, name=content.name, sha256=digest, size=content.size))
        blobs[digest] = Member(BLOB_FOLDER + digest, content.size, content.chunks, sha256=digest)
    manifest = Manifest(format=FORMAT, profile=profile, parts=parts, damage=list(damage))
    return Bundle(manifest, blobs.values(), Intake(limits))


def extended(bundle: Bundle, pieces: Iterable[Piece]) -> Bundle:
    """A new bundle, with a new id, that has these pieces after the parts of `bundle`."""
    old, added = bundle.manifest, assemble(bundle.manifest.profile, pieces)
    parts = old.parts + [part for part in added.manifest.parts if part not in old.parts]
    manifest = Manifest(format=FORMAT, profile=old.profile, parts=parts, damage=old.damage)
    return Bundle(manifest, chain(bundle.blobs(), added.blobs()), Intake(bundle.limits))


def write_tar(
    bundle: Bundle, write: Callable[[bytes], object], withhold: Collection[str] = ()
) -> None:
    """Write the manifest and every available part, except those whose digest is in `withhold`."""

    def write_member(name: str, size: int, chunks: Iterable[bytes]) -> None:
        write(tar.header(name, size))
        for chunk in chunks:
            write(chunk)
        write(tar.padding(size))

    manifest = encode(bundle.manifest)
    write_member(MANIFEST_NAME, len(manifest), [manifest])
    for blob in bundle.blobs():
        if blob.name.removeprefix(BLOB_FOLDER) not in withhold:
            write_member(blob.name, blob.size, blob.chunks())
    write(tar.END_OF_ARCHIVE)
