"""Replay: one pass over the receipts, comparing what each records with what it had to record.

A receipt's signature commits to every receipt before it. So while the chain is unbroken, a
fault that follows from the history is its signer's. After a break, only what a receipt says by
itself can be held against anyone. SPEC 5.1.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import NoReturn, Protocol

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.signatures.signing import Chained, SignatureCheck, Signed
from bundle_format.strict_json import encode
from bundle_format.values import to_seconds
from owp_verify.codes import CODES
from owp_verify.concurrency.signatures import checked_ahead
from owp_verify.replay import records
from owp_verify.replay.context import Context
from owp_verify.replay.findings import NOBODY, Flag
from owp_verify.replay.grants import Action, Grants, Ruling, allowance, carry_out, decide
from owp_verify.replay.records import Keys, RecordKind, signature_check
from owp_verify.verdict import Kind

REQUEST_SECONDS = 300  # how long a signed request or human decision stays usable
_BATCH_BYTES = 128 * 1024  # of receipts whose signatures go to one worker together
_LINE_OVERHEAD = 256


class Unreplayable(Exception):
    """Replay cannot go past this receipt. Whoever raises this has reported why."""


class Rules[R: Chained](Protocol):
    """What a profile tells the fold."""

    grants: Grants

    def claim(self, receipt: R, /) -> tuple[Signed, str] | None:
        """The record that someone else signed inside this receipt, and the time it states."""

    def check_alone(self, receipt: R, flag: Flag, /) -> None:
        """Rules that need only the receipt and the work order."""

    def action(self, receipt: R, flag: Flag, /) -> Action:
        """What the receipt asks for, given the history so far."""

    def recorded(self, receipt: R, /) -> Ruling:
        """The decision, charge and parents that the receipt states."""

    def advance(self, receipt: R, action: Action, flag: Flag, /) -> None:
        """The remaining rules, and the profile's own state."""


def is_stale(claimed_at: str, now: str) -> bool:
    """Whether two times are further apart, either way, than clocks are allowed to differ."""
    return claimed_at != now and abs(to_seconds(now) - to_seconds(claimed_at)) > REQUEST_SECONDS


def is_postdated(claimed_at: str, now: str) -> bool:
    """Whether a claim is dated later than `now` by more than clocks are allowed to differ."""
    return claimed_at > now and is_stale(claimed_at, now)


def stop_replay[R: Chained](
    rules: Rules[R], receipt: R, flag: Flag, code: str, problem: str
) -> NoReturn:
    """Report a request that replay cannot follow. A Sidecar that denied it is not at fault."""
    flag(code, problem, None if rules.recorded(receipt).denial is None else NOBODY)
    raise Unreplayable


def derive[R: Chained](rules: Rules[R], receipt: R, flag: Flag) -> tuple[Action, Ruling]:
    """Work out what a receipt asks for, and the answer that it should have recorded."""
    action = rules.action(receipt, flag)
    if action.grant is not None and action.grant not in rules.grants:
        problem = f"acts under the grant {action.grant}, which was never issued"
        stop_replay(rules, receipt, flag, "cause-absent", problem)
    if action.issues and action.issues.id in rules.grants:
        problem = f"uses the grant id {action.issues.id} a second time"
        stop_replay(rules, receipt, flag, "grant-invalid", problem)
    return action, decide(rules.grants, action, receipt.sequence)


def settle[R: Chained](
    rules: Rules[R], receipt: R, action: Action, derived: Ruling, flag: Flag
) -> Ruling:
    """Compare a receipt with the derived answer, update the state, and return what it recorded."""
    recorded = rules.recorded(receipt)
    went_ahead = recorded.denial is None
    if went_ahead and derived.denial is not None:
        what = action.what or action.tool or "the action"
        # A signed request shows only that its actor asked. Allowing it was the Sidecar's doing.
        culprit = action.actor if action.is_imported else None
        flag(derived.breach, f"{what} went ahead although {derived.reason}", culprit)
        derived = allowance(rules.grants, action)
    if recorded.denial != derived.denial:
        due = f"{derived.denial} was due: {derived.reason}" if derived.denial else "it was allowed"
        flag("denial-unfounded", f"records {recorded.denial}, but {due}")
    else:
        if recorded.remaining != derived.remaining:
            problem = f"leaves the quota {recorded.remaining}; replay leaves {derived.remaining}"
            flag("charge-wrong", problem)
        if recorded.parents != derived.parents:
            problem = f"names the parents {recorded.parents}; its causes are {derived.parents}"
            flag("parents-wrong", problem)
    if went_ahead:
        grant = rules.grants.get(action.grant or "")
        if grant and grant.single_use and grant.uses:
            flag("not-authorized", "uses a single-use grant a second time")
        carry_out(rules.grants, action, receipt.sequence, receipt.occurred_at, derived.remaining)
    rules.advance(receipt, action, flag)
    return recorded


class _Line[R: Chained](Struct, gc=False):
    raw: bytes | None  # None stands for a segment that is not at hand
    receipt: R | None = None  # None if it is malformed
    signature: SignatureCheck | None = None
    claim: tuple[Signed, str] | None = None
    claim_signature: SignatureCheck | None = None


class Replay[R: Chained]:
    """Runs the fold over a bundle's receipts."""

    def __init__(
        self, context: Context, kind: RecordKind[R], rules: Rules[R], sidecar: str, keys: Keys
    ) -> None:
        self._context = context
        self._kind = kind
        self._rules = rules
        self._keys = keys
        self._sidecar = sidecar
        self._sidecar_keys = {sidecar: keys[sidecar]}
        self._previous: R | None = None
        self._follows_previous = True  # nothing was lost between `_previous` and the next line
        self._unbroken = True
        self._refused = 0
        self._sequence = 0

    def run(self, bundle: Bundle) -> bool:
        """True if every receipt was there, authentic and in its place, and was replayed."""
        context = self._context
        with closing(
            checked_ahead(self._batches(bundle), context.settings.cores, context.settings.may_fork)
        ) as batches:
            for line in chain.from_iterable(batches):
                self._take(line)
                if self._refused > context.settings.limits.findings_per_code:
                    context.findings.note(
                        "Anything after a flood of refused receipts: reading stopped."
                    )
                    break
        context.is_cut_short = not self._unbroken
        return self._unbroken

    def _batches(self, bundle: Bundle) -> Iterator[tuple[list[_Line[R]], list[SignatureCheck]]]:
        decode, claim_of, limits = (
            self._kind.try_decode,
            self._rules.claim,
            self._context.settings.limits,
        )
        lines: list[_Line[R]] = []
        checks: list[SignatureCheck] = []
        size = 0
        for raw in _raw_receipts(bundle, self._context):
            receipt = None if raw is None else decode(raw, limits)
            line = _Line(raw, receipt)
            if raw is not None and receipt is not None:
                line.signature = signature_check(receipt, raw, self._sidecar_keys)
                checks.append(line.signature)
                if claim := claim_of(receipt):
                    line.claim, signed = claim, claim[0]
                    line.claim_signature = signature_check(signed, encode(signed), self._keys)
                    checks.append(line.claim_signature)
            lines.append(line)
            size += _LINE_OVERHEAD + len(raw or b"")
            if size >= _BATCH_BYTES:
                yield lines, checks
                lines, checks, size = [], [], 0
        yield lines, checks

    def _take(self, line: _Line[R]) -> None:
        context = self._context
        receipt = self._authentic(line)
        if receipt is None:
            self._unbroken = self._follows_previous = False
            return
        self._sequence = receipt.sequence
        context.signed(self._sidecar, receipt.occurred_at)
        context.history.receipts += 1
        context.history.head = receipt.digest
        if line.claim and line.claim_signature:
            claim, at = line.claim
            if not line.claim_signature.is_valid():
                self._flag("claim-invalid", "holds a claim that its actor did not sign")
            elif getattr(claim, "work_order_digest", None) == receipt.work_order_digest:
                context.signed(claim.signer_key_id, at)
        self._link(receipt)
        self._rules.check_alone(receipt, self._flag)
        if self._unbroken:
            try:
                action, derived = derive(self._rules, receipt, self._flag)
            except Unreplayable:
                self._unbroken = False
                return
            recorded = settle(self._rules, receipt, action, derived, self._flag)
            context.history.denied += recorded.denial is not None
            if context.watcher:
                context.watcher(receipt, action, recorded)

    def _authentic(self, line: _Line[R]) -> R | None:
        context, receipt = self._context, line.receipt
        if line.raw is None:
            return None
        if receipt is None:
            keys = self._sidecar_keys
            where = f"receipt {self._sequence + 1}"
            records.explain_unreadable(context, line.raw, self._kind, lambda _: keys, where)
        elif not (line.signature and line.signature.is_valid()):
            where = f"receipt {self._sequence + 1}"
            records.explain_unsigned(
                context, receipt, self._sidecar_keys, where, self._sequence + 1
            )
        elif context.order and receipt.work_order_digest != context.order.digest:
            records.is_foreign(context, receipt.work_order_digest, f"receipt {self._sequence + 1}")
        else:
            return receipt
        self._sequence += 1
        self._refused += 1
        return None

    def _link(self, receipt: R) -> None:
        previous, follows = self._previous, self._follows_previous
        self._previous, self._follows_previous = receipt, True
        if not follows:
            return
        if receipt.previous_receipt_digest != (previous.digest if previous else None):
            before = f"receipt {previous.sequence}" if previous else "the start of the history"
            self._flag("chain-broken", f"does not follow {before}, which stands before it here")
            self._unbroken = False
            self._refused += 1
        elif receipt.sequence != (previous.sequence if previous else 0) + 1:
            self._flag("chain-invalid", "does not have the next number in its chain")
            self._unbroken = False
        elif previous and receipt.occurred_at < previous.occurred_at:
            self._flag("chain-invalid", "is dated earlier than the receipt before it")

    def _flag(self, code: str, message: str, actor: str | None = None) -> None:
        context, sidecar = self._context, self._sidecar
        actor = context.discredited or actor
        context.findings.flag_for(f"receipt {self._sequence}", sidecar, self._sequence)(
            code, message, actor
        )
        if actor in (None, sidecar) and CODES[code].kind is Kind.VIOLATION:
            context.discredited = sidecar


def _raw_receipts(bundle: Bundle, context: Context) -> Iterator[bytes | None]:
    for part in bundle.parts("receipts"):
        try:
            segment = bundle.read(part)
        except FormatError as fault:
            # Raising would drop the receipts read ahead, which are more with more cores.
            context.findings.add_fault(fault)
            segment = None
        yield from [None] if segment is None else records.lines_of(segment)
