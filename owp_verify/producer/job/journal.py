"""Appending receipts to a ledger, one at a time across threads and processes.

Each receipt goes through the verifier's own rules first, so that the recorder signs nothing that a
verifier would blame on it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock, get_ident
from typing import Any, NamedTuple

import msgspec

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time, shape_problem, to_seconds
from bundle_format.wire import open_receipts as wire
from owp_verify.producer.job.chain import Tip, chain_for
from owp_verify.producer.job.clock import current_boot, seconds_set_forward
from owp_verify.producer.job.store import FORMAT_VERSION, Store
from owp_verify.producer.job.stored_state import StoredState
from owp_verify.profiles.open.consistency import evidence_in
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.rules import Rules, evidence_part_name
from owp_verify.profiles.open.state import State
from owp_verify.replay.fold import Unreplayable, derive, is_stale, settle
from owp_verify.replay.grants import Action, allowance

# Findings that blame the agent are recorded, since they say what happened. Any other finding would
# blame the recorder, so such a receipt is refused.
_AGENTS_BREACHES = {
    "calls-unknown",
    "not-authorized",
    "outside-roots",
    "quota-exceeded",
    "read-not-admitted",
    "read-undated",
}
_INSIDE = nullcontext()
_MOST_PARTS = DEFAULT_LIMITS.members * 9 // 10  # leaves room for the parts that closing adds


class Breach(NamedTuple):
    """A finding that verification will report, about something that has already happened."""

    code: str
    message: str


class Answer(NamedTuple):
    """The ruling on an action, and the number of its receipt. It is false for a denial.

    The receipt is on the disk, or will be when its batch ends. The number is 0 for a denial that
    was not recorded because the clock had jumped.
    """

    sequence: int
    denial: str | None = None
    reason: str = ""  # for the denial
    breaches: tuple[Breach, ...] = ()

    @property
    def allowed(self) -> bool:
        """Whether the action may go ahead."""
        return self.denial is None

    def __bool__(self) -> bool:
        return self.allowed


class Journal:
    """The writer of one job's history. Without the Sidecar's key it only reads."""

    def __init__(self, store: Store, terms: Terms, sidecar: Signer | None) -> None:
        if sidecar and sidecar.key_id != terms.sidecar:
            raise UsageError(f"that is not this job's Sidecar key, which is {terms.sidecar}")
        self._store = store
        self._terms = terms
        self._chain = chain_for(store, terms, sidecar) if sidecar else None
        self._lock = Lock()
        self._owner: int | None = None
        self._stored_tip: bytes | None = None
        self._is_spoiled = False
        self._findings: list[Breach] = []
        self._rows = StoredState(store.sql, lambda: self._owner == get_ident())
        self._use(Tip(State()))

    def transaction(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """Store all that is appended inside together, or none of it. Transactions can be nested."""
        return _INSIDE if self._owner == get_ident() else self._outermost(writes)

    @contextmanager
    def _outermost(self, writes: bool) -> Iterator[None]:
        sql = self._store.sql
        with self._lock:
            self._owner = get_ident()
            try:
                sql.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._load()
                start = self.tip.sequence
                yield
                self._save(start)
                sql.execute("COMMIT")
            except BaseException as error:
                self._stored_tip, self._is_spoiled = b"", False
                self._store.forget_unsaved()
                if sql.in_transaction:
                    sql.execute("ROLLBACK")
                if isinstance(error, sqlite3.Error):
                    raise UsageError(
                        f"the job's ledger failed, and is unchanged: {error}"
                    ) from None
                raise
            finally:
                self._rows.forget()
                self._owner = None

    def now(self) -> str:
        """The time for the next receipt: the clock's, but never before the last receipt or the work
        order.
        """
        return max(current_time(), self.tip.occurred_at, self._terms.order.issued_at)

    def next_receipt[R: wire.Event](self, event: type[R], **members: Any) -> R:
        """Make the next receipt, of this job's version of the shared type `event`."""
        if self._chain is None:
            raise UsageError("recording needs the Sidecar's private key")
        if self.tip.state.closing:
            raise UsageError("the job is closed, so nothing more can be recorded")
        members.setdefault("occurred_at", self.now())
        receipt: R = self._terms.version.events[event](
            sequence=self.tip.sequence + 1, **self._chain.members(self.tip), **members
        )
        return receipt

    def append(self, receipt: wire.Receipt, *, has_happened: bool = False) -> Answer:
        """Rule on a receipt from `next_receipt`, replay it as a verifier would, and store it.

        With `has_happened` it comes from a log, so it is never denied; the answer lists its
        breaches.
        """
        self._findings.clear()
        try:
            action, due = derive(self.rules, receipt, self._flag)
        except Unreplayable:
            self._refuse_own_faults()
            raise
        except ValueError, IndexError, TypeError:
            self._checked_line(receipt)  # names the member that the rules could not read
            raise
        if due.denial and not has_happened and (doubt := self._clock_doubt(action)):
            return Answer(0, due.denial, f"{due.reason}; {doubt}")
        ruling = allowance(self.rules.grants, action) if has_happened and due.denial else due
        receipt.parents = list(ruling.parents)
        if isinstance(receipt, wire.Ruled):
            receipt.denial = ruling.denial  # type: ignore[assignment]
            receipt.remaining = dict(ruling.remaining)
        line = self._checked_line(receipt)
        cited = list(evidence_in(receipt))
        if cited and self._store.part_count() > _MOST_PARTS:
            raise UsageError(
                "this cannot be recorded: a bundle has no room for more evidence files"
            )
        self.rules.check_alone(receipt, self._flag)
        self._refuse_own_faults()
        was_spoiled, self._is_spoiled = self._is_spoiled, True
        settle(self.rules, receipt, action, due, self._flag)
        breaches = self._refuse_own_faults()
        assert self._chain
        self.tip.sequence = receipt.sequence
        self._chain.append(receipt, line, self.tip)
        for file in cited:
            self._store.list_part("evidence", evidence_part_name(file.sha256), file.sha256)
        self._is_spoiled, tip = was_spoiled, self.tip
        if tip.occurred_at != receipt.occurred_at:  # so at most once a second
            tip.occurred_at, tip.boot = receipt.occurred_at, current_boot()
        reason = ruling.reason
        if (
            ruling.denial
            and tip.occurred_at > (now := current_time())
            and is_stale(now, tip.occurred_at)
        ):
            reason += (
                f"; the clock says {now}, but an earlier receipt is dated {tip.occurred_at}, and "
                "a history cannot go back in time (if that clock was wrong, start a new job)"
            )
        return Answer(receipt.sequence, ruling.denial, reason, breaches)

    def _clock_doubt(self, action: Action) -> str | None:
        """Say why a denial is not recorded, if the grant has expired only by a jump of the clock.

        The action is denied either way. But its receipt would outlast a correction of the clock.
        """
        expiry = self.rules.grants[action.grant].expires_at if action.grant else None
        if not (expiry and action.until and self.tip.occurred_at <= expiry < action.until):
            return None
        jump = seconds_set_forward(self.tip.boot)
        if jump < 60 or to_seconds(action.until) - jump > to_seconds(expiry):
            return None
        return (
            f"the clock has jumped forward by {jump} s since the last receipt, so this denial is "
            "not recorded; if the clock is wrong, correct it and ask again"
        )

    def _checked_line(self, receipt: wire.Receipt) -> bytes:
        """Encode a receipt. Refuse one that a verifier could not read."""
        assert self._chain
        try:
            self._terms.version.receipt.parse(line := self._chain.line_of(receipt))
        except (UnicodeEncodeError, TypeError, msgspec.DecodeError) as error:
            raise UsageError(f"this cannot be recorded: {shape_problem(error)}") from None
        if len(line) > DEFAULT_LIMITS.record_bytes:
            raise UsageError(
                f"this cannot be recorded: its receipt would have {len(line)} bytes, and a "
                f"verifier reads at most {DEFAULT_LIMITS.record_bytes}; split the call up"
            )
        return line

    def _flag(self, code: str, message: str, actor: str | None = None) -> None:
        self._findings.append(Breach(code, message))

    def _refuse_own_faults(self) -> tuple[Breach, ...]:
        """Raise if a finding would blame the recorder. Return those that blame the agent."""
        for code, message in self._findings:
            if code not in _AGENTS_BREACHES:
                raise UsageError(f"not recorded, as it would be {code}: the receipt {message}")
        return tuple(self._findings)

    def _load(self) -> None:
        stored = self._store.setting("tip")
        if stored != self._stored_tip:
            try:
                self._use(msgspec.json.decode(stored, type=Tip) if stored else Tip(State()))
            except msgspec.DecodeError as error:
                raise UsageError(f"the job's ledger is damaged: {error}") from None
            self._stored_tip = stored

    def _use(self, tip: Tip) -> None:
        if tip.has_rows:
            tip.state = self._rows.attach(tip.state)
        self.tip = tip
        self.rules = Rules(self._terms, tip.state, self._store.seen_claims, self._store.open_calls)

    def _save(self, start: int) -> None:
        if self._is_spoiled:
            raise UsageError("a receipt of this batch was refused, so none of it was recorded")
        if self.tip.sequence == start:
            return
        if not self.tip.has_rows:
            self._rows.create(self.tip.state)
            self._store.sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._use(msgspec.structs.replace(self.tip, has_rows=True))
        assert self._chain
        self._chain.sign_tip(self.tip)
        self._store.save()
        self._rows.save()
        rest = msgspec.structs.replace(self.tip, state=self._rows.detach(self.tip.state))
        self._stored_tip = msgspec.json.encode(rest)
        self._store.set("tip", self._stored_tip)
