"""A job's ledger as a bundle, without holding its receipts or evidence in memory."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from bundle_format.archive.members import Member, in_memory
from bundle_format.bundle import Bundle
from bundle_format.writer import Piece, assemble, json_lines, piece, receipt_segments
from owp_verify.profiles.open.versions import V1, V2
from owp_verify.replay.checkpoints import CHECKPOINT

ROUND_ROLES = ("work-order", "receipts")  # an earlier round's are named `round-NNNN/...`


class Stored(Protocol):
    """A store that holds a job of the open profile, with the methods of `Store`."""

    def setting(self, name: str, /) -> bytes | None: ...
    def lines(self, first: int = ..., last: int = ..., /) -> Iterator[bytes]: ...
    def parts(self, role: str, /) -> list[Member]: ...


def job_bundle(store: Stored, checkpoints: Iterable[bytes] | None = None) -> Bundle:
    """Make a bundle whose parts are read from `store` when they are needed.

    `checkpoints` are those of the last round, in order; a job of version 1 has none. Parts are
    sorted by name within each role, so that one history always has one bundle id.
    """
    version = V1 if checkpoints is None else V2
    others = [role for role in version.roles if role not in ROUND_ROLES]
    # A reader needs each change proof as soon as it has replayed that round.
    pieces = _sorted_pieces(store, [role for role in others if role == "change"])
    earlier = _sorted_pieces(store, ROUND_ROLES)
    pieces += sorted(earlier, key=lambda one: one.content.name.partition("/")[0])
    pieces.append(piece("work-order", "work-order.json", store.setting("work-order") or b""))
    pieces += (
        _signed_segments(store)
        if checkpoints is None
        else _checkpointed_segments(store, checkpoints)
    )
    pieces += _sorted_pieces(store, [role for role in others if role != "change"])
    return assemble(version.profile, pieces)


def _sorted_pieces(store: Stored, roles: Iterable[str]) -> list[Piece]:
    return [
        Piece(role, member)
        for role in roles
        for member in sorted(store.parts(role), key=lambda member: member.name)
    ]


def _signed_segments(store: Stored) -> Iterator[Piece]:
    first = 1
    for role, segment in receipt_segments(store.lines()):
        count = sum(chunk.count(b"\n") for chunk in segment.chunks())
        yield Piece(role, _read_again(store, segment, first, first + count - 1, []))
        first += count


def _checkpointed_segments(store: Stored, checkpoints: Iterable[bytes]) -> Iterator[Piece]:
    first = 1
    for number, checkpoint in enumerate(checkpoints, 1):
        last = CHECKPOINT.decode(checkpoint).sequence
        content = json_lines([*store.lines(first, last), checkpoint])
        segment = in_memory(f"receipts/{number:06}.jsonl", content)
        yield Piece("receipts", _read_again(store, segment, first, last, [checkpoint]))
        first = last + 1


def _read_again(store: Stored, segment: Member, first: int, last: int, end: list[bytes]) -> Member:
    def chunks() -> Iterator[bytes]:
        yield json_lines([*store.lines(first, last), *end])

    return Member(segment.name, segment.size, chunks, sha256=segment.digest())
