"""The signed records of either protocol, read one by one and without replay."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.wire import open_order, open_receipts, owp_history_outcomes
from owp_verify.profiles import owp_history
from owp_verify.profiles.open.order import read_order
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.context import Context
from owp_verify.replay.records import RecordKind, lines_of


class Dialect(NamedTuple):
    """A protocol's kinds of record."""

    work_order: RecordKind[Any]
    receipt: RecordKind[Any]
    decision: RecordKind[Any]
    withdrawal: RecordKind[Any]
    read_order: Callable[[Bundle, Context], Any]


OPEN = Dialect(
    V1.work_order, V1.receipt, V1.decision, V1.withdrawal, partial(read_order, version=V1)
)
V01 = Dialect(
    owp_history.order.WORK_ORDER,
    owp_history.RECEIPT,
    owp_history.decision.DECISION,
    owp_history.decision.WITHDRAWAL,
    owp_history.order.read_order,
)


class Decided(NamedTuple):
    """An acceptance or a rejection."""

    accepted: bool
    receipts: int
    head: str | None
    at: str
    reason: str


class Withdrawn(NamedTuple):
    acceptance: str
    at: str
    reason: str


def dialect_of(bundle: Bundle) -> Dialect | None:
    profile = bundle.manifest.profile
    if profile.startswith("openworkproof/"):
        return V01
    return OPEN if profile == open_order.PROFILE else None


def receipt_lines(bundle: Bundle) -> Iterator[bytes]:
    """One segment is in memory at a time. Those that are withheld or altered are passed over."""
    for part in bundle.parts("receipts"):
        yield from lines_of(bundle.read(part) or b"")


def meaning_of(record: object) -> Decided | Withdrawn | None:
    """What a record of the Acceptor's says."""
    match record:
        case open_receipts.Decision():
            accepted = record.decision == "accepted"
            return Decided(accepted, record.receipts, record.head, record.decided_at, record.reason)
        case owp_history_outcomes.Acceptance(receipt_digests=digests):
            return Decided(True, len(digests), _last(digests), record.accepted_at, "")
        case owp_history_outcomes.Rejection(receipt_digests=digests):
            reason = f"{record.reason_code} {record.reason_detail}".strip()
            return Decided(False, len(digests), _last(digests), record.rejected_at, reason)
        case open_receipts.Withdrawal():
            return Withdrawn(record.acceptance, record.decided_at, record.reason)
        case owp_history_outcomes.Withdrawal():
            return Withdrawn(record.target_acceptance_digest, record.decided_at, record.reason_code)
    return None


def _last(digests: list[str]) -> str | None:
    return digests[-1] if digests else None
