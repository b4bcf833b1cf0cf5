"""Compares two bundles: are they the same, does one extend the other, or do they fork?"""

from collections import deque
from collections.abc import Iterator
from enum import Enum
from itertools import chain, zip_longest
from typing import Any

import msgspec

from bundle_format.bundle import Bundle
from owp_verify.disputes.records import OPEN_V2, HistoryLine, dialect_of, history_lines, rounds_of
from owp_verify.inspection import differences
from owp_verify.inspection.differences import Work
from owp_verify.inspection.entries import entry_of
from owp_verify.inspection.show import AcceptorRecord, acceptor_records, damage_rows, line_of, row
from owp_verify.profiles.open.own_records import stated_key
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
    OTHER_ROUNDS = "DIVERGED: the same earlier rounds, and then different work orders"
    SEPARATE = "SEPARATE: not under one work order"
    UNCLEAR = "UNCLEAR: parts are missing or damaged, and what is left shows no fork"


class Side:
    """One of the two bundles. It is read once from front to back, so it can be a stream."""

    def __init__(self, label: str, bundle: Bundle) -> None:
        self.label = label
        self.bundle = bundle
        self.dialect = dialect_of(bundle)
        self.orders: dict[str, Any] = {}  # the terms of each valid work order so far, by digest
        self.terms: Any = None  # of the round that is being read, and afterwards of the last
        self.work = Work(bundle)
        self.is_gapless = True  # every line so far is a receipt that follows the one before it
        self.decisions: list[AcceptorRecord] = []  # those with a valid signature
        self.receipts: Iterator[HistoryLine] = iter(())  # of the round that is being read
        self._rounds = iter(rounds_of(bundle, self.dialect) if self.dialect else ())

    def next_round(self) -> bool:
        """Read the rest of this round, and begin the next. Returns False if there is none."""
        deque(self.receipts, maxlen=0)
        if not (self.dialect and (found := next(self._rounds, None))):
            return False
        part, segments = found
        context = Context(Settings(self.bundle.limits))
        self.terms = self.dialect.read_order(
            self.bundle, context, part if self.dialect is OPEN_V2 else None
        )
        if self.terms:
            self.orders[self.terms.order.digest] = self.terms
        self.receipts = self._receipts(history_lines(self.bundle, self.dialect, segments))
        return True

    def _receipts(self, lines: Iterator[HistoryLine]) -> Iterator[HistoryLine]:
        unreadable, head = 0, None
        for line in lines:
            if line.receipt is None:
                self.is_gapless, unreadable = False, unreadable + 1
                if unreadable > self.bundle.limits.findings_per_code:
                    return
                continue
            self.is_gapless &= line.head is not None and line.previous == head
            head = line.head
            self.work.note(entry_of(line.receipt))
            yield line


def compare(first: Bundle, second: Bundle) -> tuple[Relation, list[str]]:
    """Return how two bundles are related, and the lines that explain it."""
    a, b = Side("A", first), Side("B", second)
    lines = [row("A", first.id), row("B", second.id)]
    relation = _compare_rounds(a, b, lines)
    for side in (a, b):
        while side.next_round():
            pass
    for side in (a, b):
        lines += _read_summary(side, side.orders or a.orders | b.orders)
    decisions = list(_decision_difference(a, b, is_one_order=relation is not Relation.SEPARATE))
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


def _compare_rounds(a: Side, b: Side, lines: list[str]) -> Relation:
    """Compare the two bundles round by round, up to the first round that differs."""
    shared = 0
    while True:
        in_a, in_b = a.next_round(), b.next_round()
        if shared and not (in_a and in_b):
            if in_a == in_b:
                return Relation.SAME_HISTORY
            lines.append(row("Shared", f"the first {shared:,} round(s)"))
            return Relation.A_EXTENDS_B if in_a else Relation.B_EXTENDS_A
        digests = {side.terms.order.digest for side in (a, b) if side.terms}
        if shared and len(digests) > 1:
            lines.append(row("Shared", f"the first {shared:,} round(s)"))
            return Relation.OTHER_ROUNDS
        if len(digests) != 1 or a.dialect is not b.dialect:
            return Relation.SEPARATE if digests or not a.dialect else Relation.UNCLEAR
        differing: list[str] = []
        relation = _compare_histories(a, b, a.terms or b.terms, differing)
        if relation is not Relation.SAME_HISTORY:
            lines += [row("Round", f"{shared + 1:,}, after equal ones")] * bool(shared) + differing
            shorter = {Relation.A_EXTENDS_B: b, Relation.B_EXTENDS_A: a}.get(relation)
            # A later order that follows only the shorter history leads somewhere else.
            return Relation.OTHER_ROUNDS if shorter and shorter.next_round() else relation
        shared += 1


def _compare_histories(a: Side, b: Side, terms: Any, lines: list[str]) -> Relation:
    """Find where two histories part, and add that to `lines`.

    Equal lines need no signature check. After the first difference only validly signed receipts
    count, since anyone could otherwise make an honest Sidecar seem to have forked.
    """
    shared = 0
    for ours, theirs in zip_longest(a.receipts, b.receipts):
        if ours is None or theirs is None or ours.raw != theirs.raw:
            break
        shared += 1
    else:
        return Relation.SAME_HISTORY
    lines.append(row("Shared", f"the first {shared:,} receipts"))
    signed_a, signed_b = _signed(a, ours, terms), _signed(b, theirs, terms)
    one, other = next(signed_a, None), next(signed_b, None)
    while one and other:
        if one.receipt.sequence == other.receipt.sequence and one.head != other.head:
            lines += _fork(one.receipt, other.receipt, terms)
            return Relation.FORK
        if one.receipt.sequence <= other.receipt.sequence:
            one = next(signed_a, None)
        else:
            other = next(signed_b, None)
    if ours and theirs:
        return Relation.UNCLEAR
    if further := one or other:
        lines.append(
            row(
                "Continues", f"with a valid signature: {line_of(entry_of(further.receipt)).strip()}"
            )
        )
    return Relation.A_EXTENDS_B if ours else Relation.B_EXTENDS_A


def _signed(side: Side, first: HistoryLine | None, terms: Any) -> Iterator[HistoryLine]:
    keys = {terms.sidecar: terms.keys[terms.sidecar]}
    for line in chain([first] if first else [], side.receipts):
        if line.order == terms.order.digest and line.is_signed_by(keys):
            yield line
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


def _read_summary(side: Side, orders: dict[str, Any]) -> Iterator[str]:
    """Describe a side, and collect its validly signed decisions in `side.decisions`."""
    if side.dialect is None:
        return
    order = f"work order {side.terms.order.digest[:12]}" if side.terms else "no valid work order"
    rounds = f" in {len(side.orders):,} rounds" * (len(side.orders) > 1)
    yield row(f"In {side.label}", f"{order}, {side.work.receipts:,} receipts{rounds}")
    for each in acceptor_records(side.bundle, side.dialect):
        terms = orders.get(each.record.work_order_digest)
        if terms and is_authentic(each.record, each.raw, _acceptor_keys(terms)):
            side.decisions.append(each)
            yield row("", f"with a valid signature, the Acceptor {each.sentence}")
        elif side.dialect is OPEN_V2 and is_authentic(
            each.record, each.raw, stated_key(each.record)
        ):
            yield row("", f"with a valid signature, but NOT NAMED by this order: {each.sentence}")
        else:
            yield row("", f"NOT SIGNED for this order: {each.sentence}")


def _acceptor_keys(terms: Any) -> dict[str, bytes]:
    acceptors = terms.acceptors if hasattr(terms, "acceptors") else [terms.acceptor]
    return {key_id: terms.keys[key_id] for key_id in acceptors}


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
