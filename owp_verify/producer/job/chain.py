"""Chaining receipts in a ledger, as each version of the open profile does it (SPEC.md 13)."""

from typing import Any, Protocol

from msgspec import Struct

from bundle_format.limits import SEGMENT_BYTES
from bundle_format.signatures.ed25519 import SIGNATURE_BYTES
from bundle_format.signatures.signing import Draft, Signer
from bundle_format.strict_json import encode
from bundle_format.wire.open_v2 import Checkpoint
from owp_verify.producer.job.clock import Boot
from owp_verify.producer.job.store import Store
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.checkpoints import next_head


class Tip(Struct):
    """The replay state after the last receipt. It is stored, so no call has to read the history."""

    state: State
    sequence: int = 0
    digest: str | None = None  # the head of the history
    occurred_at: str = ""
    has_rows: bool = False  # the mappings of `state` are in a table of their own
    boot: Boot | None = None  # as of the last receipt
    # The segment that is being filled, in version 2.
    segment_number: int = 1
    segment_bytes: int = 0
    segment_previous: str | None = None


class Chain(Protocol):
    """Turns receipts into the lines of a signed history."""

    def members(self, tip: Tip) -> dict[str, Any]:
        """The members that this version adds to the next receipt."""

    def line_of(self, receipt: Any) -> bytes:
        """The receipt as a verifier would read it, except for any signature."""

    def append(self, receipt: Any, line: bytes, tip: Tip) -> None:
        """Store the receipt, and move the tip's head. `line` is from `line_of`."""

    def sign_tip(self, tip: Tip) -> None:
        """Make sure that a signature covers every receipt. Called before each commit."""


def chain_for(store: Store, terms: Terms, sidecar: Signer) -> Chain:
    """The chain of a job's version."""
    return (_SignedReceipts if terms.version is V1 else _Checkpoints)(store, terms, sidecar)


class _SignedReceipts:
    def __init__(self, store: Store, terms: Terms, sidecar: Signer) -> None:
        self._store, self._order, self._sidecar = store, terms.order.digest, sidecar

    def members(self, tip: Tip) -> dict[str, Any]:
        link = {"work_order_digest": self._order, "previous_receipt_digest": tip.digest}
        return {**self._sidecar.unsigned, **link}

    def line_of(self, receipt: Any) -> bytes:
        return Draft.of(receipt).line(bytes(SIGNATURE_BYTES))

    def append(self, receipt: Any, line: bytes, tip: Tip) -> None:
        self._store.append(receipt.sequence, self._sidecar.sign(receipt))
        tip.digest = receipt.digest

    def sign_tip(self, tip: Tip) -> None:
        """Each receipt has its own signature."""


class _Checkpoints:
    """A segment's checkpoint is signed again with each commit, until the segment is full."""

    def __init__(self, store: Store, terms: Terms, sidecar: Signer) -> None:
        self._store, self._order, self._sidecar = store, terms.order.digest, sidecar

    def members(self, tip: Tip) -> dict[str, Any]:
        return {}

    def line_of(self, receipt: Any) -> bytes:
        return encode(receipt)

    def append(self, receipt: Any, line: bytes, tip: Tip) -> None:
        self._store.append(receipt.sequence, line)
        tip.digest = next_head(bytes.fromhex(tip.digest or self._order), line).hex()
        tip.segment_bytes += len(line) + 1
        if tip.segment_bytes >= SEGMENT_BYTES:
            self.sign_tip(tip)
            tip.segment_number += 1
            tip.segment_bytes, tip.segment_previous = 0, tip.digest

    def sign_tip(self, tip: Tip) -> None:
        if not (tip.segment_bytes and tip.digest):
            return
        checkpoint = Checkpoint(
            **self._sidecar.unsigned,
            work_order_digest=self._order,
            previous=tip.segment_previous or self._order,
            head=tip.digest,
            sequence=tip.sequence,
        )
        self._store.set_checkpoint(tip.segment_number, self._sidecar.sign(checkpoint))
