"""Reading the signed records of any protocol one by one, without replay."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.wire import open_receipts, owp_history_outcomes
from owp_verify.profiles import owp_history
from owp_verify.profiles.open.order import read_order
from owp_verify.profiles.open.rounds import rounds_in
from owp_verify.profiles.open.versions import V1, V2, Version
from owp_verify.replay.checkpoints import CHECKPOINT, authentic_segment, next_head, split_segment
from owp_verify.replay.context import Context, Settings
from owp_verify.replay.records import Keys, RecordKind, is_authentic, lines_of


class Dialect(NamedTuple):
    """A protocol's kinds of record."""

    work_order: RecordKind[Any]
    receipt: RecordKind[Any]
    decision: RecordKind[Any]
    withdrawal: RecordKind[Any]
    result: RecordKind[Any] | None  # of a check, where one can travel by itself
    read_order: Callable[[Bundle, Context, Part | None], Any]


def _open(version: Version) -> Dialect:
    kinds = (version.work_order, version.receipt, version.decision, version.withdrawal)
    return Dialect(
        *kinds,
        version.result,
        lambda bundle, context, part: read_order(bundle, context, version, part),
    )


OPEN_V1, OPEN_V2 = _open(V1), _open(V2)
OWP_HISTORY = Dialect(
    owp_history.order.WORK_ORDER,
    owp_history.RECEIPT,
    owp_history.decision.DECISION,
    owp_history.decision.WITHDRAWAL,
    None,
    lambda bundle, context, _: owp_history.order.read_order(bundle, context),
)


class HistoryLine(NamedTuple):
    """A line of a history, and its place there. Only `is_signed_by` verifies any of it."""

    raw: bytes
    receipt: Any = None  # None if the line is not a receipt
    order: str | None = None  # the work order's digest
    head: str | None = None  # the digest that stands for the history up to this receipt
    previous: str | None = None  # the head before it; None at the start of a round
    is_signed_by: Callable[[Keys], bool] = lambda _: False


class Decided(NamedTuple):
    """An acceptance or a rejection."""

    accepted: bool
    receipts: int
    head: str | None
    at: str
    reason: str


class Withdrawn(NamedTuple):
    """A withdrawal of the acceptance with the digest `acceptance`."""

    acceptance: str
    at: str
    reason: str


def dialect_of(bundle: Bundle) -> Dialect | None:
    """The kinds of record in a bundle, or None if its profile has no history."""
    profile = bundle.manifest.profile
    if profile.startswith("openworkproof/"):
        return OWP_HISTORY
    return {V1.profile: OPEN_V1, V2.profile: OPEN_V2}.get(profile)


def rounds_of(bundle: Bundle, dialect: Dialect) -> list[tuple[Part | None, list[Part]]]:
    """Each round's work order and segments. A protocol without rounds has exactly one."""
    if dialect is OPEN_V2:
        return list(rounds_in(bundle))
    return [(next(iter(bundle.parts("work-order")), None), bundle.parts("receipts"))]


def history_lines(
    bundle: Bundle, dialect: Dialect, segments: Sequence[Part] | None = None
) -> Iterator[HistoryLine]:
    """Yield the lines of these segments, or of all. Withheld and altered ones are passed over."""
    read = _under_checkpoint if dialect is OPEN_V2 else _signed_one_by_one
    for part in bundle.parts("receipts") if segments is None else segments:
        if content := bundle.read(part):
            yield from read(content, dialect, Settings(bundle.limits))


def _signed_one_by_one(
    content: bytes, dialect: Dialect, settings: Settings
) -> Iterator[HistoryLine]:
    for raw in lines_of(content):
        if (receipt := dialect.receipt.try_decode(raw, settings.limits)) is None:
            yield HistoryLine(raw)
        else:
            place = (receipt.work_order_digest, receipt.digest, receipt.previous_receipt_digest)
            yield HistoryLine(raw, receipt, *place, partial(is_authentic, receipt, raw))


def _under_checkpoint(
    content: bytes, dialect: Dialect, settings: Settings
) -> Iterator[HistoryLine]:
    settings.limits.enforce("json_values", content.count(b"\n"), "receipts")
    lines, last = split_segment(content)
    decode = partial(dialect.receipt.try_decode, limits=settings.limits)
    if (checkpoint := CHECKPOINT.try_decode(last, settings.limits)) is None:
        yield from (HistoryLine(raw, decode(raw)) for raw in [*lines, last])
        return
    answers: dict[tuple[str, ...], bool] = {}  # one signature covers all the lines

    def is_signed_by(keys: Keys) -> bool:
        if (ids := tuple(keys)) not in answers:
            answers[ids] = bool(authentic_segment(Context(settings), content, keys, "receipts"))
        return answers[ids]

    order, head = checkpoint.work_order_digest, checkpoint.previous
    for raw in lines:
        previous = None if head == order else head
        head = next_head(bytes.fromhex(head), raw).hex()
        yield HistoryLine(raw, decode(raw), order, head, previous, is_signed_by)


def meaning_of(record: object) -> Decided | Withdrawn | None:
    """What an Acceptor's record says, in a form that all protocols share."""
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
