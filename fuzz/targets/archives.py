"""Tar, zip, compression, manifests and ledgers, through `verify`."""

import bz2
import gzip
import io
import lzma
import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from compression import zstd
from contextlib import suppress

from bundle_format.archive.members import Intake, is_litter
from bundle_format.archive.tar import TarReader
from bundle_format.errors import FormatError
from bundle_format.limits import DEFAULT_LIMITS
from fixtures.builder import repository, shapes
from fixtures.builder.case import FIXTURES
from fuzz import genuine
from fuzz.resigning import signed_again
from fuzz.targets import dispatch, saved, seed

_NEXT, _FIELD = b"\n<next>\n", b"<field>"
_CHECKSUM, _MAGIC = slice(148, 156), slice(257, 262)


def _as_it_is(data: bytes) -> None:
    genuine.judge(data)


def _from_a_pipe(data: bytes) -> None:
    genuine.judge(_with_checksums(data), piped=True)


def _tar(data: bytes) -> None:
    genuine.judge(_with_checksums(data))


def _beside_tarfile(data: bytes) -> None:
    """What we read without a fault, another reader must read alike."""
    data, intake = _with_checksums(data), Intake(DEFAULT_LIMITS)
    with suppress(FormatError):
        members = TarReader(io.BytesIO(data).read, None, intake)
        ours = {member.name: b"".join(member.chunks()) for member in members}
        if ours and not intake.faults:
            theirs = {posixpath.normpath(name): file for name, file in _unpacked(data).items()}
            assert ours == {n: file for n, file in theirs.items() if not is_litter(n.split("/"))}


def _files(data: bytes) -> None:
    """Names and contents, which may change in length."""
    entries = (entry.partition(_FIELD) for entry in data.split(_NEXT))
    genuine.judge(shapes.tar({_text(name): content for name, _, content in entries}))


def _parts(data: bytes) -> None:
    """A profile and its parts, under a manifest that has the right digests."""
    profile, parts = _listed(data)
    genuine.judge(shapes.tar(shapes.members(parts, profile=profile)))


def _signed_parts(data: bytes) -> None:
    """The same, from signers who sign anything. Any verdict may be right."""
    profile, parts = _listed(data)
    bundle = shapes.tar(shapes.members(signed_again(parts), profile=profile))
    genuine.report_on(io.BytesIO(bundle), replay=True)


def _ledger(data: bytes) -> None:
    genuine.judge(saved("ledger.sqlite3", data))


_WAYS = (_as_it_is, _from_a_pipe, _tar, _files, _parts, _ledger, _signed_parts, _beside_tarfile)


def run(data: bytes) -> None:
    """Read one input as an archive, a set of files or parts, or a ledger."""
    dispatch(_WAYS, data)


def seeds() -> Iterator[bytes]:
    """Yield the fixtures in each container and form of compression."""
    small = (FIXTURES / "open-accepted/bundle.owp.tar").read_bytes()
    files = _unpacked(small)
    for pack in (shapes.gzipped, bz2.compress, lzma.compress):
        yield seed(_WAYS, _as_it_is, pack(small))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
        yield seed(_WAYS, _as_it_is, repository.zip_of(files, method))
    yield seed(_WAYS, _from_a_pipe, repository.zip_of({"bundle.owp.tar": small}))
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT):
        for way in (_tar, _from_a_pipe):
            yield seed(_WAYS, way, _tarred_again(files, form))
        few = {"a": b"1", "ä" * 40: b"", "b/" * 30 + "c": bytes(513)}
        yield seed(_WAYS, _beside_tarfile, _tarred_again(few, form))
    yield seed(_WAYS, _as_it_is, zstd.compress(small))
    yield seed(_WAYS, _tar, small)
    yield seed(_WAYS, _ledger, (FIXTURES / "accepted-ledger/ledger.sqlite3").read_bytes())
    packages = ("package-accepted", "package-v02", "agency-bundle")
    packed = [(FIXTURES / name / "package.tar.gz").read_bytes() for name in packages]
    for content in (small, *map(gzip.decompress, packed)):
        entries = (name.encode() + _FIELD + file for name, file in _unpacked(content).items())
        yield seed(_WAYS, _files, _NEXT.join(entries))
    for path in genuine.inputs():
        with suppress(FormatError):
            profile, parts = genuine.parts_of(path)
            entries = (_FIELD.join([r.encode(), n.encode(), content]) for r, n, content in parts)
            content = _NEXT.join([profile.encode(), *entries])
            signed_again(parts)  # learns each record's domain
            yield from (seed(_WAYS, way, content) for way in (_parts, _signed_parts))


def _listed(data: bytes) -> tuple[str, list[shapes.Part]]:
    profile, *entries = data.split(_NEXT)
    fields = ([*entry.split(_FIELD, 2), b"", b""][:3] for entry in entries)
    return _text(profile), [shapes.Part(_text(r), _text(n), content) for r, n, content in fields]


def _with_checksums(data: bytes) -> bytes:
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[_MAGIC] == b"ustar":
            block[_CHECKSUM] = b" " * 8
            block[_CHECKSUM] = b"%06o\0 " % sum(block)
    return b"".join(blocks)


def _unpacked(content: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {info.name: archive.extractfile(info).read() for info in archive if info.isfile()}


def _tarred_again(files: dict[str, bytes], form: int) -> bytes:
    """Backwards, under a folder whose name needs a prefix or an extended header."""
    written, folder = io.BytesIO(), "a-top-folder-with-rather-a-long-name"
    with tarfile.open(fileobj=written, mode="w", format=form) as archive:
        top = tarfile.TarInfo(folder)
        top.type = tarfile.DIRTYPE
        archive.addfile(top)
        for name, content in reversed(files.items()):
            info = tarfile.TarInfo(f"{folder}/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return written.getvalue()


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
