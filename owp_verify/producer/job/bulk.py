"""Signing a long run of receipts on another core. The chain itself needs only their digests."""

from contextlib import ExitStack

from bundle_format.signatures.signing import SIGNATURE_BYTES, Draft, Signer
from owp_verify.concurrency.ordered import Pending, Workers
from owp_verify.producer.job.store import Store

_AT_ONCE = 256


class BulkSigner:
    """Signs receipts in groups in a forked process, and stores them in order."""

    def __init__(self, sidecar: Signer, store: Store, stack: ExitStack) -> None:
        self._sidecar = sidecar
        self._store = store
        self._worker = Workers.start(self._signatures, 1, stack, may_fork=True)
        self._pending: Pending[bytes] | None = None
        self._filling: list[tuple[int, Draft]] = []
        self._sent: list[tuple[int, Draft]] = []

    def add(self, sequence: int, draft: Draft) -> None:
        """Queue a receipt for signing."""
        self._filling.append((sequence, draft))
        if len(self._filling) == _AT_ONCE:
            self._send()

    def finish(self) -> None:
        """Wait until every queued receipt is signed and stored."""
        self._send()
        self._store_sent()

    def _send(self) -> None:
        self._store_sent()
        self._sent, self._filling = self._filling, []
        if self._sent:
            self._pending = self._worker.submit(self._messages())

    def _store_sent(self) -> None:
        if not self._sent:
            return
        signatures = self._worker.result(self._messages(), self._pending)
        for index, (sequence, draft) in enumerate(self._sent):
            start = index * SIGNATURE_BYTES
            self._store.append(sequence, draft.line(signatures[start : start + SIGNATURE_BYTES]))
        self._sent = []

    def _messages(self) -> list[bytes]:
        return [draft.signed_bytes for _, draft in self._sent]

    def _signatures(self, messages: list[bytes]) -> bytes:
        return b"".join(map(self._sidecar.signature, messages))
