"""A job's ledger as a bundle, without holding its receipts or evidence in memory."""

from collections.abc import Iterator
from typing import Protocol

from bundle_format.archive.members import Member
from bundle_format.bundle import Bundle
from bundle_format.wire.open_order import PROFILE
from bundle_format.writer import Piece, assemble, json_lines, piece, receipt_segments
from owp_verify.profiles.open import ROLES


class Stored(Protocol):
    """A store that holds a history of the open profile, with the methods of `Store`."""

    def setting(self, name: str, /) -> bytes | None: ...
    def lines(self, first: int = ..., last: int = ..., /) -> Iterator[bytes]: ...
    def parts(self, role: str, /) -> list[Member]: ...


def job_bundle(store: Stored) -> Bundle:
    """Make a bundle whose parts are read from `store` when they are needed."""
    return assemble(PROFILE, _pieces(store))


def _pieces(store: Stored) -> Iterator[Piece]:
    """Yield the parts, sorted by name within each role, so that one history always has one bundle
    id.
    """
    yield piece("work-order", "work-order.json", store.setting("work-order") or b"")
    first = 1
    for role, segment in receipt_segments(store.lines()):
        count = sum(chunk.count(b"\n") for chunk in segment.chunks())
        yield Piece(role, _read_again(store, segment, first, first + count - 1))
        first += count
    for role in ROLES:
        for member in sorted(store.parts(role), key=lambda member: member.name):
            yield Piece(role, member)


def _read_again(store: Stored, segment: Member, first: int, last: int) -> Member:
    def chunks() -> Iterator[bytes]:
        yield json_lines(store.lines(first, last))

    return Member(segment.name, segment.size, chunks, sha256=segment.digest())
