"""Appending receipts: one at a time across processes, and each through the verifier's own rules."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from threading import Lock, get_ident
from typing import NamedTuple

import msgspec

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import SIGNATURE_BYTES, Draft, Signer, Unsigned
from bundle_format.values import current_time, shape_problem
from bundle_format.wire import open_receipts as wire
from owp_verify.concurrency.forks import can_fork
from owp_verify.producer.job.bulk import BulkSigner
from owp_verify.producer.job.store import Store
from owp_verify.profiles.open.consistency import evidence_in
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.rules import RECEIPT, Rules, evidence_part_name
from owp_verify.profiles.open.state import State
from owp_verify.replay.fold import Unreplayable, derive, settle
from owp_verify.replay.grants import allowance

# What an agent did is recorded as it happened. Any other finding would be the recorder's own.
_AGENTS_BREACHES = {
    "not-authorized",
    "outside-roots",
    "quota-exceeded",
    "read-not-admitted",
    "read-undated",
}
_NO_SIGNATURE = bytes(SIGNATURE_BYTES)
_INSIDE = nullcontext()


class Breach(NamedTuple):
    """What verification will find in something that has happened."""

    code: str
    message: str


class Answer(NamedTuple):
    """A receipt that is on the disk, or will be when its batch ends."""

    sequence: int
    denial: str | None = None
    reason: str = ""  # for the denial
    breaches: tuple[Breach, ...] = ()

    @property
    def allowed(self) -> bool:
        return self.denial is None

    def __bool__(self) -> bool:
        return self.allowed


class Link(Unsigned):
    """The members that tie the next receipt into the chain."""

    work_order_digest: str
    sequence: int
    previous_receipt_digest: str | None
    occurred_at: str
    parents: list[int]


class Tip(msgspec.Struct):
    """Replay's state after the last receipt, stored with it so that no call reads the history."""

    state: State
    sequence: int = 0
    digest: str | None = None
    occurred_at: str = ""


class Journal:
    def __init__(self, store: Store, terms: Terms, sidecar: Signer | None) -> None:
        if sidecar and sidecar.key_id != terms.sidecar:
            raise UsageError(f"that is not this job's Sidecar key, which is {terms.sidecar}")
        self._store = store
        self._terms = terms
        self._sidecar = sidecar
        self._lock = Lock()
        self._owner: int | None = None
        self._stored_tip: bytes | None = None
        self._is_spoiled = False
        self._bulk: BulkSigner | None = None
        self._findings: list[Breach] = []
        self._use(Tip(State()))

    def transaction(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """All that is appended inside reaches the disk together, or not at all. Nests."""
        return _INSIDE if self._owner == get_ident() else self._outermost(writes)

    @contextmanager
    def bulk(self) -> Iterator[None]:
        """A transaction whose receipts a forked process signs. They can be read once it ends."""
        with self.transaction(), ExitStack() as stack:
            if self._bulk or not (self._sidecar and can_fork()):
                yield
                return
            self._bulk = BulkSigner(self._sidecar, self._store, stack)
            try:
                yield
                self._bulk.finish()
            except BaseException:
                self._is_spoiled = True  # the tip is ahead of what was stored
                raise
            finally:
                self._bulk = None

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
                self._owner = None

    def now(self) -> str:
        """Never before the tip, whatever the clock does."""
        return max(current_time(), self.tip.occurred_at, self._terms.order.issued_at)

    def link(self) -> Link:
        if self._sidecar is None:
            raise UsageError("recording needs the Sidecar's private key")
        if self.tip.state.closing:
            raise UsageError("the job is closed, so nothing more can be recorded")
        return {
            **self._sidecar.unsigned,
            "work_order_digest": self._terms.order.digest,
            "sequence": self.tip.sequence + 1,
            "previous_receipt_digest": self.tip.digest,
            "occurred_at": self.now(),
            "parents": [],
        }

    def append(self, receipt: wire.Receipt, *, has_happened: bool = False) -> Answer:
        """Rule on a receipt made with `link()`, sign it, and replay it as a verifier would."""
        self._findings.clear()
        try:
            action, due = derive(self.rules, receipt, self._flag)
        except Unreplayable:
            self._refuse_own_faults()
            raise
        except ValueError, IndexError, TypeError:
            self._drafted(receipt)  # names the member that the rules could not read
            raise
        ruling = allowance(self.rules.grants, action) if has_happened and due.denial else due
        receipt.parents = list(ruling.parents)
        if isinstance(receipt, wire.Ruled):
            receipt.denial = ruling.denial  # type: ignore[assignment]
            receipt.remaining = dict(ruling.remaining)
        draft = self._drafted(receipt)
        self.rules.check_alone(receipt, self._flag)
        self._refuse_own_faults()
        was_spoiled, self._is_spoiled = self._is_spoiled, True
        settle(self.rules, receipt, action, due, self._flag)
        breaches = self._refuse_own_faults()
        if self._bulk:
            self._bulk.add(receipt.sequence, draft)
        else:
            assert self._sidecar is not None
            self._store.append(receipt.sequence, self._sidecar.finish(receipt, draft))
        for file in evidence_in(receipt):
            self._store.list_part("evidence", evidence_part_name(file.sha256), file.sha256)
        self._is_spoiled, tip = was_spoiled, self.tip
        tip.sequence, tip.digest = receipt.sequence, receipt.digest
        tip.occurred_at = receipt.occurred_at
        return Answer(receipt.sequence, ruling.denial, ruling.reason, breaches)

    def _drafted(self, receipt: wire.Receipt) -> Draft:
        try:
            draft = Draft.of(receipt)
            RECEIPT.parse(draft.line(_NO_SIGNATURE))
        except (UnicodeEncodeError, TypeError, msgspec.DecodeError) as error:
            raise UsageError(f"this cannot be recorded: {shape_problem(error)}") from None
        return draft

    def _flag(self, code: str, message: str, actor: str | None = None) -> None:
        self._findings.append(Breach(code, message))

    def _refuse_own_faults(self) -> tuple[Breach, ...]:
        """Returns the agent's."""
        for code, message in self._findings:
            if code not in _AGENTS_BREACHES:
                raise UsageError(f"not recorded, as it would be {code}: the receipt {message}")
        return tuple(self._findings)

    def _load(self) -> None:
        stored = self._store.setting("tip")
        if stored != self._stored_tip:
            self._use(msgspec.json.decode(stored, type=Tip) if stored else Tip(State()))
            self._stored_tip = stored

    def _use(self, tip: Tip) -> None:
        self.tip = tip
        self.rules = Rules(self._terms, tip.state, self._store.seen_claims, self._store.open_calls)

    def _save(self, start: int) -> None:
        if self._is_spoiled:
            raise UsageError("a receipt of this batch was refused, so none of it was recorded")
        if self.tip.sequence != start:
            self._store.save()
            self._stored_tip = msgspec.json.encode(self.tip)
            self._store.set("tip", self._stored_tip)
