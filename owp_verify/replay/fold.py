"""Replay: one pass over the receipts, comparing what each records with what it had to record.

A signature of a receipt, or of a checkpoint, covers every receipt before it. So while the chain is
unbroken, the Sidecar answers for anything that follows from the history. After a break, only rules
that need nothing but the receipt itself still apply. SPEC 5.1.
"""

from typing import NamedTuple, NoReturn, Protocol

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.manifest import Part
from bundle_format.signatures.signing import SignatureCheck, Signed
from bundle_format.values import to_seconds
from owp_verify.codes import CODES
from owp_verify.replay.context import Context
from owp_verify.replay.findings import NOBODY, Flag
from owp_verify.replay.grants import Action, Grants, Ruling, allowance, carry_out, decide
from owp_verify.verdict import Kind

REQUEST_SECONDS = 300  # how long a signed request or human decision stays usable


class Unreplayable(Exception):
    """Replay cannot go past this receipt. Whoever raises this has reported why."""


class Sequenced(Protocol):
    """What the fold needs of any receipt."""

    @property
    def sequence(self) -> int: ...
    @property
    def occurred_at(self) -> str: ...


class NestedClaim(NamedTuple):
    """A record that another party signed inside a receipt."""

    record: Signed
    at: str  # the time that it states
    signature: SignatureCheck


class Rules[R](Protocol):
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


def stop_replay[R: Sequenced](
    rules: Rules[R], receipt: R, flag: Flag, code: str, problem: str
) -> NoReturn:
    """Report a request that replay cannot follow. A Sidecar that denied it is not at fault."""
    flag(code, problem, None if rules.recorded(receipt).denial is None else NOBODY)
    raise Unreplayable


def derive[R: Sequenced](rules: Rules[R], receipt: R, flag: Flag) -> tuple[Action, Ruling]:
    """Work out what a receipt asks for, and the answer that it should have recorded."""
    action = rules.action(receipt, flag)
    if action.grant is not None and action.grant not in rules.grants:
        problem = f"acts under the grant {action.grant}, which was never issued"
        stop_replay(rules, receipt, flag, "cause-absent", problem)
    if action.issues and action.issues.id in rules.grants:
        problem = f"uses the grant id {action.issues.id} a second time"
        stop_replay(rules, receipt, flag, "grant-invalid", problem)
    return action, decide(rules.grants, action, receipt.sequence)


def settle[R: Sequenced](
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
    if went_ahead and (action.grant or action.issues):
        grant = rules.grants.get(action.grant or "")
        if grant and grant.single_use and grant.uses:
            flag("not-authorized", "uses a single-use grant a second time")
        carry_out(rules.grants, action, receipt.sequence, receipt.occurred_at, derived.remaining)
    rules.advance(receipt, action, flag)
    return recorded


class Fold[R: Sequenced]:
    """Takes the receipts of one history in order, after their signatures were verified."""

    def __init__(self, context: Context, rules: Rules[R], sidecar: str) -> None:
        self.rules = rules
        self.sidecar = sidecar
        self.sequence = 0  # of the receipt in hand
        self.is_unbroken = True
        self._context = context
        self._history = context.history
        self._follows_previous = True  # no receipt was lost since the last one that was taken
        self._previous_time = ""
        self._refused = 0
        self._flag = self.flag  # bound once, and not for each receipt

    def take(self, receipt: R, head: str, claim: NestedClaim | None) -> None:
        """Check one receipt. `head` is the digest that stands for the history up to it."""
        context, history, rules, flag = self._context, self._history, self.rules, self._flag
        expected, self.sequence, at = self.sequence + 1, receipt.sequence, receipt.occurred_at
        context.signed(self.sidecar, at)
        history.receipts += 1
        history.head = head
        if claim:
            self._check_claim(claim)
        if self._follows_previous:
            if self.sequence != expected:
                flag("chain-invalid", "does not have the next number in its chain")
                self.is_unbroken = False
            elif at < self._previous_time:
                flag("chain-invalid", "is dated earlier than the receipt before it")
        self._follows_previous, self._previous_time = True, at
        rules.check_alone(receipt, flag)
        if not self.is_unbroken:
            return
        try:
            action, derived = derive(rules, receipt, flag)
        except Unreplayable:
            self.is_unbroken = False
            return
        recorded = settle(rules, receipt, action, derived, flag)
        if recorded.denial is not None:
            history.denied += 1
        if context.watcher:
            context.watcher(receipt, action, recorded)

    def skip(self, *, is_refused: bool = False) -> None:
        """Note a gap: receipts are withheld here, or one was refused and reported."""
        self.is_unbroken = self._follows_previous = False
        self._refused += is_refused

    def is_flooded(self) -> bool:
        """Whether so many receipts were refused that reading should stop."""
        if self._refused <= self._context.settings.limits.findings_per_code:
            return False
        self._context.findings.note("Anything after a flood of refused receipts: reading stopped.")
        return True

    def finish(self) -> bool:
        """Whether every receipt was there, authentic and in its place, and was replayed."""
        self._context.is_cut_short |= not self.is_unbroken
        return self.is_unbroken

    def flag(self, code: str, message: str, actor: str | None = None) -> None:
        """Report a fault of the receipt in hand. A violation of its own discredits the Sidecar."""
        context, sidecar = self._context, self.sidecar
        actor = context.discredited or actor
        flag = context.findings.flag_for(f"receipt {self.sequence}", sidecar, self.sequence)
        flag(code, message, actor)
        if actor in (None, sidecar) and CODES[code].kind is Kind.VIOLATION:
            context.discredited = sidecar

    def _check_claim(self, claim: NestedClaim) -> None:
        order = self._context.order
        if not claim.signature.is_valid():
            self.flag("claim-invalid", "holds a claim that its actor did not sign")
        elif order and getattr(claim.record, "work_order_digest", None) == order.digest:
            self._context.signed(claim.record.signer_key_id, claim.at)


def read_segment(bundle: Bundle, context: Context, part: Part) -> bytes | None:
    """A segment's content, or None if it is withheld, altered or past a limit."""
    try:
        return bundle.read(part)
    except FormatError as fault:
        # Raising would drop the receipts read ahead, and there are more of those with more cores.
        context.findings.add_fault(fault)
        return None
