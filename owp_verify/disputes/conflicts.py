"""Holding a bundle against another party's.

Nothing is believed of the other bundle but records that the first one's own parties signed for
the first one's work order. They can add findings, and establish nothing. SPEC 10.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bundle_format.archive.members import printable
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.wire.open_receipts import Closed
from owp_verify.codes import CODES
from owp_verify.disputes.records import (
    V01,
    Decided,
    Dialect,
    Withdrawn,
    dialect_of,
    meaning_of,
    receipt_lines,
)
from owp_verify.options import Requirements
from owp_verify.profiles.registry import profile_named
from owp_verify.replay.context import Context
from owp_verify.replay.findings import shortened
from owp_verify.replay.grants import Action, Ruling
from owp_verify.replay.records import RecordKind, is_authentic
from owp_verify.sources import open_bundle
from owp_verify.trust import timestamps
from owp_verify.trust.keys import is_unlisted, key_faults
from owp_verify.verdict import TIMESTAMP_ROLE, Claim, Kind, OtherBundle
lazy from owp_verify.disputes import packages

_DIGEST_BYTES = 32
_LATER_ROLES = ("verification-decision", "retraction")


class Trail:
    """The digests of the receipts that an audit replays, which form an unbroken chain."""

    def __init__(self, context: Context) -> None:
        self.length = 0
        self.is_closed = False
        self._digests = bytearray()
        self._next_watcher, context.watcher = context.watcher, self._watch

    def digest_at(self, sequence: int) -> str | None:
        end = sequence * _DIGEST_BYTES
        return self._digests[max(end - _DIGEST_BYTES, 0) : end].hex() or None

    def _watch(self, receipt: Any, action: Action, ruling: Ruling) -> None:
        self.length += 1
        self.is_closed = isinstance(receipt, Closed)
        self._digests += bytes.fromhex(receipt.digest)
        if self._next_watcher:
            self._next_watcher(receipt, action, ruling)


class Conflict(NamedTuple):
    """What a record in the other bundle shows, if its key counts."""

    code: str
    where: str
    message: str
    role: str  # of the key that this rests on
    signed_at: str
    signer: str | None = None  # where that is not the holder of `role`
    actor: str | None = None
    receipt: int | None = None
    claims: tuple[Claim, ...] | None = None


def check(
    bundle: Bundle, trail: Trail, context: Context, requirements: Requirements
) -> list[OtherBundle]:
    dialect, results = dialect_of(bundle), []
    for name, path in requirements.against.items():
        results.append(result := OtherBundle(input=printable(name)))
        if dialect is None or context.order is None:
            result.left.append("All of it: the input has no valid work order to hold it to.")
        else:
            _Dispute(bundle, dialect, trail, context, requirements, result).settle(path)
    return results


class _Dispute:
    def __init__(
        self,
        bundle: Bundle,
        dialect: Dialect,
        trail: Trail,
        context: Context,
        requirements: Requirements,
        result: OtherBundle,
    ) -> None:
        self._bundle = bundle
        self._dialect = dialect
        self._trail = trail
        self._context = context
        self._requirements = requirements
        self._result = result
        self._order = context.order and context.order.digest
        # The work order's parties stand first, before any verifier that a profile adds.
        self._key_of = {party.role: party.key_id for party in reversed(context.parties)}
        self._refused = 0
        self._latest: Any = None  # the last receipt with which the other history goes on
        self._existed_by: str | None = None

    def settle(self, path: str) -> None:
        conflicts: list[Conflict] = []
        try:
            with open_bundle(path, self._context.settings.limits) as other:
                self._result.bundle_id = other.id
                self._read(other, conflicts)
            if self._dialect is V01 and any(map(other.parts, _LATER_ROLES)):
                with open_bundle(path, self._context.settings.limits) as other:
                    conflicts += self._in_verification(other)
            if self._latest and not self._trail.is_closed:
                with open_bundle(path, self._context.settings.limits) as other:
                    conflicts += self._in_later_receipts(other)
        except FormatError as fault:
            self._leave(f"What could not be read: {fault}.")
        if self._refused:
            self._leave(f"{self._refused} record(s) out of order, or not signed for this work.")
        for conflict in conflicts:
            self._weigh(conflict)
        if not conflicts:
            self._leave("Nothing that was read in it conflicts with the input.")

    def _read(self, other: Bundle, conflicts: list[Conflict]) -> None:
        wanted = {"receipts", "decision", "withdrawal", TIMESTAMP_ROLE}
        other.skim({part.role for part in other.manifest.parts} - wanted)
        conflicts += self._in_receipts(other)
        other.skim(["receipts"])
        conflicts += self._in_decisions(other)
        aside = self._context.aside()
        timestamps.check(other, aside, self._requirements.trust.authorities)
        self._existed_by = aside.existed_by
        if faults := other.finish():
            self._leave(f"What is damaged or withheld in it, first of all {faults[0]}.")

    def _in_receipts(self, other: Bundle) -> Iterator[Conflict]:
        """Rules 1 and 2."""
        highest = 0
        for raw in receipt_lines(other):
            if self._refused > self._context.settings.limits.findings_per_code:
                self._leave("Its further receipts: reading stopped after so many refused ones.")
                return
            receipt: Any = self._dialect.receipt.try_decode(raw, other.limits)
            is_shared = receipt and receipt.digest == self._trail.digest_at(receipt.sequence)
            if not (is_shared or self._is_signed(receipt, raw, "sidecar")):
                continue
            if not is_shared and (conflict := self._against_trail(receipt)):
                self._latest = None
                yield conflict
                return
            if receipt.sequence <= highest:
                self._refused += 1
                continue
            highest = receipt.sequence
            # What this bundle withholds might show the other one to be a fork.
            if not (is_shared or self._context.is_cut_short):
                self._latest = receipt

    def _against_trail(self, receipt: Any) -> Conflict | None:
        trail, position, theirs = self._trail, receipt.sequence, receipt.digest
        if position == trail.length + 1 and trail.length:
            position, theirs = trail.length, receipt.previous_receipt_digest
        ours = trail.digest_at(position)
        if ours and theirs and ours != theirs:
            code = "history-forked"
            message = f"the Sidecar signed both {ours} (here) and {theirs} (there) for this place"
        elif trail.is_closed:
            code, position = "receipt-after-close", trail.length
            message = f"closes the history, yet the Sidecar signed a receipt {receipt.sequence}"
        else:
            return None
        where = f"receipt {position}"
        return Conflict(code, where, message, "sidecar", receipt.occurred_at, receipt=position)

    def _in_later_receipts(self, other: Bundle) -> Iterator[Conflict]:
        """Rule 3: a history that can go on answers for how it went on."""
        theirs, latest = self._context.aside(), self._latest
        if profile := profile_named(other.manifest.profile):
            profile.check(other, theirs)
        self._leave(f"That it goes on to receipt {latest.sequence}: verify it for what that adds.")
        if theirs.order is None or theirs.order.digest != self._order:
            return
        for found in theirs.findings.listed:
            is_signed_fault = found.kind in (Kind.VIOLATION, Kind.REJECTED)
            if is_signed_fault and (found.receipt or 0) > self._trail.length:
                said = (found.code, f"later {found.where}", found.message)
                blame = (found.signer, found.actor)
                yield Conflict(*said, "sidecar", latest.occurred_at, *blame, claims=found.claims)

    def _in_verification(self, other: Bundle) -> Iterator[Conflict]:
        """Rules 7 and 8."""

        self._leave("Whether its verification decisions follow from their results: verify it.")
        for objection in packages.objections(self._bundle, self._context, other):
            yield Conflict(**objection._asdict())

    def _in_decisions(self, other: Bundle) -> Iterator[Conflict]:
        """Rules 4 to 6."""
        own = {record.digest: meaning_of(record) for record in self._context.acceptor_records}
        theirs = {
            **self._acceptor_records(other, "decision", self._dialect.decision),
            **self._acceptor_records(other, "withdrawal", self._dialect.withdrawal),
        }
        decisions = {
            digest: said
            for digest, said in (own | theirs).items()
            if isinstance(said, Decided) and (digest in own or self._is_on_this_history(said))
        }
        heads = {said.head for digest, said in decisions.items() if digest in own}
        for digest, said in theirs.items():
            if digest in own or said is None:
                continue
            when = f"at {said.at}: {said.reason}"
            if (said.acceptance if isinstance(said, Withdrawn) else digest) not in decisions:
                self._leave("The Acceptor's word on another history or acceptance.")
            elif isinstance(said, Withdrawn):
                message = f"the Acceptor withdrew the acceptance {when}"
                yield Conflict("withdrawn", "withdrawal", message, "acceptor", said.at)
            else:
                yield from self._in_decision(said, when, is_second=said.head in heads)

    def _in_decision(self, said: Decided, when: str, *, is_second: bool) -> Iterator[Conflict]:
        if said.accepted:
            self._leave("Its acceptance: another bundle can only count against the input.")
        else:
            message = f"the Acceptor rejected the work {when}"
            yield Conflict("rejected", "decision", message, "acceptor", said.at)
        if is_second and self._dialect is V01:
            message = "the Acceptor decided twice on the same history"
            yield Conflict("decision-invalid", "decision", message, "acceptor", said.at)

    def _acceptor_records(
        self, other: Bundle, role: str, kind: RecordKind[Any]
    ) -> dict[str, Decided | Withdrawn | None]:
        found = {}
        for part in other.parts(role):
            if part.size <= other.limits.record_bytes and (raw := other.read(part)):
                record: Any = kind.try_decode(raw, other.limits)
                if self._is_signed(record, raw, "acceptor"):
                    found[record.digest] = meaning_of(record)
        return found

    def _is_on_this_history(self, said: Decided) -> bool:
        known = (self._trail.digest_at(said.receipts), self._latest and self._latest.digest)
        return said.head is not None and said.head in known

    def _is_signed(self, record: Any, raw: bytes, role: str) -> bool:
        key_id = self._key_of[role]
        is_ours = record is not None and record.work_order_digest == self._order
        if is_ours and is_authentic(record, raw, {key_id: self._context.keys[key_id]}):
            return True
        self._refused += 1
        return False

    def _weigh(self, conflict: Conflict) -> None:
        """Rule 9: a stolen key could have made either side, so both must be from its own time."""
        context, key_id, at = self._context, self._key_of[conflict.role], conflict.signed_at
        proven = [self._existed_by, context.existed_by]
        both_by = max(filter(None, proven)) if all(proven) else None
        message = f"{conflict.message} (shown by {self._result.input})"
        doubts = key_faults(self._requirements.trust, conflict.role, key_id, at, at, both_by)
        doubt = next((problem for _, problem in doubts), None)
        # Otherwise taking an expired key out of the trust file would turn UNKNOWN into REFUTED.
        if is_unlisted(self._requirements.trust, conflict.role, key_id):
            doubt = doubt or "is not one that you gave"
        if doubt:
            claims = conflict.claims or CODES[conflict.code].claims
            message += f"; but the {conflict.role} key {doubt}"
            context.findings.add("conflict-undated", conflict.where, message, claims=claims)
        else:
            signer = conflict.signer or key_id
            context.findings.add(
                conflict.code,
                conflict.where,
                message,
                signer=signer,
                actor=conflict.actor or signer,
                receipt=conflict.receipt,
                claims=conflict.claims,
            )
        if len(self._result.taken) < context.settings.limits.findings_per_code:
            self._result.taken.append(shortened(f"{conflict.where}: {conflict.message}"))

    def _leave(self, what: str) -> None:
        if what not in self._result.left:
            self._result.left.append(what)
