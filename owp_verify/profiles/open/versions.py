"""What differs between the two versions of the open profile. The rules are the same for both."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bundle_format.wire import open_order, open_receipts, open_v1, open_v2
from bundle_format.wire.open_order import domain
from owp_verify.replay.records import RecordKind


class Version(NamedTuple):
    """One version's name, its roles of parts, and its kinds of record."""

    number: int
    profile: str
    roles: tuple[str, ...]  # in the order in which they are read
    events: Mapping[type[Any], type[Any]]  # its own type for each shared type of receipt
    work_order: RecordKind[open_order.WorkOrder]
    receipt: RecordKind[open_receipts.Receipt]
    result: RecordKind[open_receipts.CheckResult]
    decision: RecordKind[open_receipts.Decision]
    withdrawal: RecordKind[open_receipts.Withdrawal]


V1 = Version(
    1,
    open_v1.PROFILE,
    ("work-order", "receipts", "decision", "withdrawal", "tree", "commit", "file", "evidence"),
    open_v1.EVENTS,
    RecordKind(open_order.WorkOrder, [domain("work-order")], ["1"]),
    RecordKind(open_v1.Receipt, [domain("receipt")]),
    RecordKind(open_receipts.CheckResult, [domain("check-result")]),
    RecordKind(open_receipts.Decision, [domain("decision")]),
    RecordKind(open_receipts.Withdrawal, [domain("withdrawal")]),
)
V2 = Version(
    2,
    open_v2.PROFILE,
    (
        "work-order",
        "receipts",
        "change",
        "commit",
        "file",
        "result",
        "decision",
        "withdrawal",
        "evidence",
    ),
    open_v2.EVENTS,
    RecordKind(open_v2.WorkOrder, [domain("work-order", 2)], ["2"]),
    RecordKind(open_v2.Receipt, []),
    RecordKind(open_v2.CheckResult, [domain("check-result", 2)]),
    RecordKind(open_v2.Decision, [domain("decision", 2)]),
    RecordKind(open_v2.Withdrawal, [domain("withdrawal", 2)]),
)
VERSIONS = frozendict({version.profile: version for version in (V1, V2)})


def version_of(order: open_order.WorkOrder) -> Version:
    """The version that a work order belongs to."""
    return V2 if isinstance(order, open_v2.WorkOrder) else V1


def decode_order(raw: bytes) -> open_order.WorkOrder:
    """Decode a work order of either version, or raise MalformedRecord. Checks no signature."""
    return V1.work_order.try_decode(raw) or V2.work_order.decode(raw)
