"""Comparing another bundle's receipts with the input's: forks, and histories that go on.

Each round has its own work order, Sidecar and chain, so each is compared by itself. SPEC 10.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.wire.open_receipts import Closed
from owp_verify.disputes.other import Conflict, Other, key_in_role
from owp_verify.disputes.records import Dialect, HistoryLine, history_lines
from owp_verify.profiles.registry import profile_named
from owp_verify.replay.context import Context
from owp_verify.replay.grants import Action, Ruling
from owp_verify.replay.records import Keys
from owp_verify.verdict import Finding, Kind

_DIGEST_BYTES = 32


class Chain:
    """The heads of one round's receipts, as far as they were replayed unbroken."""

    def __init__(self) -> None:
        self.length = 0
        self.is_closed = False
        self._heads = bytearray()

    def add(self, head: str, *, is_closing: bool) -> None:
        """Take in the next receipt."""
        self.length, self.is_closed = self.length + 1, is_closing
        self._heads += bytes.fromhex(head)

    def head_at(self, sequence: int) -> str | None:
        """The head after the receipt with this number, if that was replayed."""
        end = sequence * _DIGEST_BYTES
        return self._heads[max(end - _DIGEST_BYTES, 0) : end].hex() or None


class KnownRound(NamedTuple):
    """One round of the input."""

    chain: Chain
    sidecar: str
    keys: Keys  # only the Sidecar's
    prefix: str  # of a finding's place; empty for the last round


class Trail:
    """Watches the replay of the input, and keeps each round's chain."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._chains = defaultdict[str, Chain](Chain)
        self._next_watcher, context.watcher = context.watcher, self._watch

    def rounds(self) -> dict[str, KnownRound]:
        """After replay: the input's rounds, by the digests of their work orders."""
        context, found = self._context, {}
        assert context.order
        orders = [
            (one.terms.order.digest, one.terms.sidecar, one.terms.keys)
            for one in context.open_rounds
        ] or [(context.order.digest, key_in_role(context, "sidecar"), context.keys)]
        earlier = {one.work_order: f"round {one.number}, " for one in context.rounds[:-1]}
        for digest, sidecar, keys in orders:
            chain, prefix = self._chains[digest], earlier.get(digest, "")
            found[digest] = KnownRound(chain, sidecar, {sidecar: keys[sidecar]}, prefix)
        return found

    def _watch(self, receipt: Any, action: Action, ruling: Ruling) -> None:
        order, head = self._context.order, self._context.history.head
        assert order and head
        chain = self._chains[order.digest]
        if receipt.sequence == chain.length + 1:  # a bundle can list one round twice
            chain.add(head, is_closing=isinstance(receipt, Closed))
        if self._next_watcher:
            self._next_watcher(receipt, action, ruling)


def compare(
    context: Context, rounds: dict[str, KnownRound], dialect: Dialect, bundle: Bundle, other: Other
) -> dict[str, HistoryLine]:
    """Add each round's first fork or receipt after the close to `other.conflicts`.

    Returns, for each round that goes on in the other bundle, the last receipt with which it does.
    """
    latest: dict[str, HistoryLine] = {}
    highest = dict.fromkeys(rounds, 0)  # of the rounds in which no conflict was found yet
    for line in history_lines(bundle, dialect):
        if other.refused > context.settings.limits.findings_per_code:
            other.leave("Its further receipts: reading stopped after so many refused ones.")
            break
        if line.receipt is None or line.order is None:
            other.refused += 1
            continue
        if line.order not in highest:
            if line.order not in rounds:
                other.leave("Its receipts under another work order.")
            continue
        ours, sequence = rounds[line.order], line.receipt.sequence
        is_shared = line.head == ours.chain.head_at(sequence)
        if not (is_shared or line.is_signed_by(ours.keys)):
            other.refused += 1
        elif not is_shared and (conflict := _conflict_with(ours, line)):
            other.conflicts.append(conflict)
            latest.pop(line.order, None)
            del highest[line.order]
            if not highest:
                break
        elif sequence <= highest[line.order]:
            other.refused += 1
        else:
            highest[line.order] = sequence
            # What the input withholds might show the other history to be a fork.
            if not (is_shared or context.is_cut_short):
                latest[line.order] = line
    return latest


def _conflict_with(ours: KnownRound, line: HistoryLine) -> Conflict | None:
    chain, sequence = ours.chain, line.receipt.sequence
    position, theirs = sequence, line.head
    if position == chain.length + 1 and chain.length:
        position, theirs = chain.length, line.previous
    head = chain.head_at(position)
    if head and theirs and head != theirs:
        code = "history-forked"
        message = f"the Sidecar signed both {head} (here) and {theirs} (there) for this place"
    elif chain.is_closed:
        code, position = "receipt-after-close", chain.length
        message = f"closes the history, yet the Sidecar signed a receipt {sequence}"
    else:
        return None
    where, at = f"{ours.prefix}receipt {position}", line.receipt.occurred_at
    receipt = None if ours.prefix else position  # a number alone refers to the last round
    return Conflict(code, where, message, "sidecar", ours.sidecar, at, receipt=receipt)


def later_faults(
    context: Context, rounds: dict[str, KnownRound], latest: dict[str, HistoryLine], bundle: Bundle
) -> Iterator[Conflict]:
    """Replay the other bundle, and yield the faults in the receipts that the input lacks."""
    theirs = Context(structs.replace(context.aside().settings, policy=context.settings.policy))
    if profile := profile_named(bundle.manifest.profile):
        profile.check(bundle, theirs)
    for order, line in latest.items():
        ours = rounds[order]
        for found in _findings_on(theirs, order, is_earlier_round=bool(ours.prefix)):
            place = found.where.removeprefix(f"round {found.round}, ")
            # The input's round is not closed, so only a later receipt can name a candidate.
            if (found.receipt or 0) > ours.chain.length or place == "candidate":
                where = f"{ours.prefix}later {place}"
                key = ("sidecar", ours.sidecar, line.receipt.occurred_at)
                blame = (found.signer, found.actor)
                yield Conflict(found.code, where, found.message, *key, *blame, claims=found.claims)


def _findings_on(theirs: Context, order: str, *, is_earlier_round: bool) -> list[Finding]:
    """The signed faults that the other bundle's replay found under one work order.

    For an earlier round of the input, a failed check no longer matters, but a breach does even if
    the other bundle overrides it: the input's next work order has not seen that breach.
    """
    numbers: set[int | None] = {one.number for one in theirs.rounds if one.work_order == order}
    if theirs.order and theirs.order.digest == order:
        numbers.add(None)
    findings = list(theirs.findings.listed)
    kinds = {Kind.VIOLATION} if is_earlier_round else {Kind.VIOLATION, Kind.REJECTED}
    if is_earlier_round:
        findings += [found for one in theirs.rounds for found in one.overridden]
    return [found for found in findings if found.round in numbers and found.kind in kinds]
