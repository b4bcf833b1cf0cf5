"""Compares two bundles: are they the same, does one extend the other, or do they fork?"""

from collections.abc import Iterator
from enum import Enum
from itertools import chain, zip_longest
from typing import Any

import msgspec

from bundle_format.bundle import Bundle
from owp_verify.disputes.records import Dialect, dialect_of, receipt_lines
from owp_verify.inspection import differences
from owp_verify.inspection.differences import Work
from owp_verify.inspection.entries import entry_of
from owp_verify.inspection.show import AcceptorRecord, acceptor_records, damage_rows, line_of, row
from owp_verify.replay.context import Context, Settings
from owp_verify.replay.records import is_authentic

CAVEAT = "Only signatures that are called valid here were checked; owp-verify gives the verdict."


class Relation(Enum):
    """How two bundles are related. The value is the first line that `diff` prints."""

    SAME = "SAME: one bundle"
    SAME_ID = "SAME ID: two copies of one bundle, which differ in what is withheld or damaged"
    SAME_HISTORY = "SAME HISTORY: the same receipts, with other parts around them"
    OTHER_DECISION = "SAME HISTORY: the same receipts, but THE DECISIONS DIFFER"
    A_EXTENDS_B = "A EXTENDS B"
    B_EXTENDS_A = "B EXTENDS A"
    FORK = "FORK: one Sidecar signed two histories for one work order"
    SEPARATE = "SEPARATE: not under one work order"
    UNCLEAR = "UNCLEAR: parts are missing or damaged, and what is left shows no fork"


class Side:
    """One of the two bundles. It is read once from front to back, so it can be a stream."""

    def __init__(self, label: str, bundle: Bundle) -> None:
        self.label = label
        self.bundle = bundle
        self.dialect = dialect_of(bundle)
        self.terms = self.dialect and self.dialect.read_order(
            bundle, Context(Settings(bundle.limits))
        )
        self.work = Work(bundle)
        self.is_gapless = True  # every line so far is a receipt that follows the one before it
        self.last: Any = None
        self.decisions: list[AcceptorRecord] = []  # those with a valid signature
        self.receipts = self._receipts(self.dialect) if self.dialect else iter(())

    def _receipts(self, dialect: Dialect) -> Iterator[tuple[bytes, Any]]:
        unreadable = 0
        for raw in receipt_lines(self.bundle):
            if (receipt := dialect.receipt.try_decode(raw, self.bundle.limits)) is None:
                self.is_gapless, unreadable = False, unreadable + 1
                if unreadable > self.bundle.limits.findings_per_code:
                    return
                continue
            self.is_gapless &= receipt.previous_receipt_digest == (self.last and self.last.digest)
            self.last = receipt
            self.work.note(entry_of(receipt))
            yield raw, receipt


def compare(first: Bundle, second: Bundle) -> tuple[Relation, list[str]]:
    """Return how two bundles are related, and the lines that explain it."""
    a, b = Side("A", first), Side("B", second)
    lines = [row("A", first.id), row("B", second.id)]
    terms = a.terms or b.terms
    digests = {side.terms.order.digest for side in (a, b) if side.terms}
    if len(digests) == 1 and a.dialect is b.dialect:
        relation = _compare_histories(a, b, terms, lines)
    else:
        relation = Relation.SEPARATE if digests or not a.dialect else Relation.UNCLEAR
    for side in (a, b):
        for _ in side.receipts:
            pass
        lines += _read_summary(side, side.terms or terms)
    decisions = list(_decision_difference(a, b, is_one_order=len(digests) == 1))
    lines += decisions
    if a.terms and b.terms:
        lines += differences.in_orders(a.terms.order, b.terms.order)
    lines += differences.in_work(a.work, b.work)
    if relation is Relation.SAME_HISTORY or not (a.dialect and b.dialect):
        lines += differences.in_parts(first, second)
    damage = [*damage_rows(first, "Damage in A"), *damage_rows(second, "Damage in B")]
    if first.id == second.id:
        faults = [{fault.args for fault in side.finish()} for side in (first, second)]
        relation = Relation.SAME if faults[0] == faults[1] else Relation.SAME_ID
    elif relation not in (Relation.FORK, Relation.SEPARATE) and _lacks_receipts(a, b):
        relation = Relation.UNCLEAR
    elif relation is Relation.SAME_HISTORY and decisions:
        relation = Relation.OTHER_DECISION
    return relation, [relation.value, *lines, *([""] * bool(damage)), *damage, "", CAVEAT]


def _lacks_receipts(*sides: Side) -> bool:
    for side in sides:
        segments = {part.name for part in side.bundle.parts("receipts")}
        if not side.is_gapless or any(fault.where in segments for fault in side.bundle.finish()):
            return True
    return False


def _compare_histories(a: Side, b: Side, terms: Any, lines: list[str]) -> Relation:
    """Find where two histories part, and add that to `lines`.

    Equal lines need no signature check. After the first difference only validly signed receipts
    count, since anyone could otherwise make an honest Sidecar seem to have forked.
    """
    shared = 0
    for ours, theirs in zip_longest(a.receipts, b.receipts):
        if ours is None or theirs is None or ours[0] != theirs[0]:
            break
        shared += 1
    else:
        return Relation.SAME_HISTORY
    lines.append(row("Shared", f"the first {shared:,} receipts"))
    signed_a, signed_b = _signed(a, ours, terms), _signed(b, theirs, terms)
    one, other = next(signed_a, None), next(signed_b, None)
    while one and other:
        if one.sequence == other.sequence and one.digest != other.digest:
            lines += _fork(one, other, terms)
            return Relation.FORK
        if one.sequence <= other.sequence:
            one = next(signed_a, None)
        else:
            other = next(signed_b, None)
    if ours and theirs:
        return Relation.UNCLEAR
    if further := one or other:
        lines.append(
            row("Continues", f"with a valid signature: {line_of(entry_of(further)).strip()}")
        )
    return Relation.A_EXTENDS_B if ours else Relation.B_EXTENDS_A


def _signed(side: Side, first: tuple[bytes, Any] | None, terms: Any) -> Iterator[Any]:
    keys = {terms.sidecar: terms.keys[terms.sidecar]}
    for raw, receipt in chain([first] if first else [], side.receipts):
        if receipt.work_order_digest == terms.order.digest and is_authentic(receipt, raw, keys):
            yield receipt
        else:
            side.is_gapless = False


def _fork(one: Any, other: Any, terms: Any) -> Iterator[str]:
    signer = f"{terms.name_of[terms.sidecar]} (sidecar, {terms.sidecar})"
    yield row("Fork", f"two receipts numbered {one.sequence}, both with a valid signature")
    yield row("Signer", signer)
    for label, receipt in (("A", one), ("B", other)):
        yield ""
        yield f"In {label}: {line_of(entry_of(receipt)).strip()}"
        yield "  " + msgspec.json.encode(receipt, order="sorted").decode()
    yield ""


def _read_summary(side: Side, terms: Any) -> Iterator[str]:
    """Describe a side, and collect its validly signed decisions in `side.decisions`."""
    if side.dialect is None:
        return
    order = f"work order {side.terms.order.digest[:12]}" if side.terms else "no valid work order"
    yield row(f"In {side.label}", f"{order}, {side.work.receipts:,} receipts")
    keys = {terms.acceptor: terms.keys[terms.acceptor]} if terms else {}
    for each in acceptor_records(side.bundle, side.dialect):
        record = each.record
        if is_authentic(record, each.raw, keys) and record.work_order_digest == terms.order.digest:
            side.decisions.append(each)
            yield row("", f"with a valid signature, the Acceptor {each.sentence}")
        else:
            yield row("", f"NOT SIGNED for this order: {each.sentence}")


def _decision_difference(a: Side, b: Side, *, is_one_order: bool) -> Iterator[str]:
    """Show both sides' validly signed decisions if they differ.

    Decisions on two work orders are never the same record, so only their results are compared.
    """
    ours, theirs = (
        {each.record.digest if is_one_order else each.result for each in side.decisions}
        for side in (a, b)
    )
    if ours != theirs:
        yield from ("", "The decisions differ")
        for side in (a, b):
            results = ", then ".join(each.result for each in side.decisions)
            yield f"  {side.label}: {results or 'no decision with a valid signature'}"
        if [each.result for each in a.decisions] == [each.result for each in b.decisions]:
            yield "  The result is the same, but the Acceptor signed different records."
