"""Signing a long run of receipts on another core. The chain itself needs only their digests."""

from contextlib import ExitStack

from msgspec import msgpack

from bundle_format.signing import SIGNATURE_BYTES, Draft, Signer
from owp_verify.producer.recorder.store import Store
from owp_verify.replay.forks import Fork

_AT_ONCE = 256


class BulkSigner:
    def __init__(self, sidecar: Signer, store: Store, stack: ExitStack) -> None:
        self._sidecar = sidecar
        self._store = store
        self._fork = Fork(self._signatures, stack)
        self._filling: list[tuple[int, Draft]] = []
        self._sent: list[tuple[int, Draft]] = []

    def add(self, sequence: int, draft: Draft) -> None:
        self._filling.append((sequence, draft))
        if len(self._filling) == _AT_ONCE:
            self._send()

    def finish(self) -> None:
        self._send()
        self._store_sent()

    def _send(self) -> None:
        self._store_sent()
        self._sent, self._filling = self._filling, []
        if self._sent:
            self._fork.ask(self._question())

    def _store_sent(self) -> None:
        if not self._sent:
            return
        signatures = self._fork.next_answer() or self._signatures(self._question())
        for index, (sequence, draft) in enumerate(self._sent):
            start = index * SIGNATURE_BYTES
            self._store.append(sequence, draft.line(signatures[start : start + SIGNATURE_BYTES]))
        self._sent = []

    def _question(self) -> bytes:
        return msgpack.encode([draft.signed_bytes for _, draft in self._sent])

    def _signatures(self, question: bytes) -> bytes:
        return b"".join(map(self._sidecar.signature, msgpack.decode(question)))
