"""An open job folder: reading its history, and keeping the content that receipts cite."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from hashlib import blake2b, sha256
from pathlib import Path
from typing import NamedTuple, Self

from bundle_format.errors import UsageError
from bundle_format.limits import CHUNK_BYTES
from bundle_format.signatures.signing import Signer
from bundle_format.wire import open_receipts as wire
from bundle_format.wire.open_order import WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.job.journal import Journal
from owp_verify.producer.job.store import LEDGER_NAME, Store, is_job
from owp_verify.profiles.open.order import WORK_ORDER, Terms
from owp_verify.profiles.open.rules import RECEIPT
from owp_verify.profiles.open.state import State
from owp_verify.replay.grants import Grant
from owp_verify.replay.records import MalformedRecord
lazy from bundle_format.bundle import Bundle
lazy from owp_verify.producer.job.export import job_bundle

WORKSPACE_SETTING = "workspace"

Content = bytes | Path | Iterable[bytes]


class Contents(NamedTuple):
    """A part that a job keeps for its bundle."""

    role: str
    name: str
    content: Content


class JobFolder:
    """All of a job that signs nothing."""

    def __init__(self, folder: str | os.PathLike[str], sidecar: Signer | None = None) -> None:
        """Open a job. Without the Sidecar's key it can be read and decided on, but not added to."""
        self.folder = Path(folder)
        if not is_job(folder):
            raise UsageError(f"{folder} is no job folder; `owp-bundle start` makes one")
        try:
            self.store = Store(self.folder / LEDGER_NAME)
            order = WORK_ORDER.decode(self.store.setting("work-order") or b"")
            self._salt_key = self.store.setting("salt-key") or b""
        except sqlite3.Error as error:
            raise UsageError(f"cannot read the job {folder}: {error}") from None
        except MalformedRecord as error:
            raise UsageError(f"the job {folder} has no readable work order: {error}") from None
        self.order: WorkOrder = order
        self.terms = Terms(order)
        self._journal = Journal(self.store, self.terms, sidecar)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.sql.close()

    def batch(self) -> AbstractContextManager[None]:
        """Everything recorded inside is stored together at the end, or not at all."""
        return self._journal.transaction()

    def bulk(self) -> AbstractContextManager[None]:
        """As `batch`, for thousands of receipts: on Linux a forked process signs them."""
        return self._journal.bulk()

    def snapshot(self) -> AbstractContextManager[None]:
        """Everything read inside is from one moment, and no writer is held up."""
        return self._journal.transaction(writes=False)

    @property
    def state(self) -> State:
        with self.snapshot():
            return self._journal.tip.state

    def receipts(self, first: int = 1) -> Iterator[wire.Receipt]:
        for line in self.store.lines(first):
            try:
                yield RECEIPT.decode(line)
            except MalformedRecord as error:
                raise UsageError(
                    f"the job {self.folder} holds a damaged receipt: {error}"
                ) from None

    def call_awaiting_approval(self, sequence: int) -> wire.Called:
        call = next(self.receipts(sequence), None) if 0 < sequence < 2**53 else None
        if not isinstance(call, wire.Called) or call.denial != "APPROVAL_DENIED":
            raise UsageError(f"receipt {sequence} is no call that waits for an approval")
        return call

    def bundle(self) -> Bundle:
        """The history so far. It reads from this job, which has to stay open."""

        with self.snapshot():
            return job_bundle(self.store)

    @property
    def workspace(self) -> str | None:
        """The absolute path of the repository or folder in which the work is done."""
        root = self.store.setting(WORKSPACE_SETTING)
        return None if root is None else os.fsdecode(root)

    def required_workspace(self) -> str:
        if (root := self.workspace) is None:
            raise UsageError(f"the job {self.folder} was started without a workspace")
        return root

    def add_evidence(self, name: str, content: Content) -> wire.Evidence:
        """Store a file for a receipt to cite, with anything like a credential masked."""
        with self.batch():
            if isinstance(content, bytes):
                return self._evidence(name, [secrets.mask(content)])
            return self._evidence(name, secrets.mask_stream(_chunks(content)))

    def add_part(self, part: Contents) -> None:
        """Keep bytes that something signed commits to, just as they are."""
        with self.batch():
            digest, _ = self.store.add_blob(_chunks(part.content))
            self.store.list_part(part.role, part.name, digest)

    def _evidence(self, name: str, chunks: Iterable[bytes]) -> wire.Evidence:
        digest, size = self.store.add_blob(chunks)
        return wire.Evidence(name=secrets.mask_text(name), sha256=digest, size=size)

    def known_arguments(self, call: wire.Called, told: object = None) -> str | None:
        """A call's arguments as text, if they are just what one was `told`, or the job has them."""
        request = call.request
        place = self._place(request.tool, request.reads, request.writes)
        if sha256(self._sealed(told, place)).hexdigest() == request.arguments:
            return json.dumps(told, ensure_ascii=False)
        if told is not None:
            raise UsageError(f"those are not the arguments of receipt {call.sequence}")
        with self.snapshot():
            for part in self.store.parts("evidence") if call.evidence else ():
                if part.sha256 == request.arguments:
                    return b"".join(part.chunks()).decode(errors="replace")
        return None

    def _seal(
        self, name: str, value: object, place: bytes = b""
    ) -> tuple[str, list[wire.Evidence]]:
        """The digest that a receipt has for arguments or an output, and its evidence if any."""
        if not self.order.record_content:
            return sha256(self._sealed(value, place)).hexdigest(), []
        file = self._evidence(name, [self._sealed(value, place)])
        return file.sha256, [file]

    def _sealed(self, value: object, place: bytes) -> bytes:
        content = _as_bytes(value)
        # An equal call gets an equal salt, so that an approved one is known when it comes again.
        salt = blake2b(place + content, key=self._salt_key, digest_size=32).digest()
        if not self.order.record_content:
            return salt + content
        # The salt tells apart calls that differ only in their paths or in what is masked.
        return secrets.mask(content) + (f"\n[call {salt.hex()}]".encode() if place else b"")

    def _place(self, tool: str, reads: Sequence[str], writes: Sequence[str]) -> bytes:
        """An approval names only the arguments' digest, which so has to cover the paths too."""
        _, needs_approval = self.terms.price_of(tool)
        return _as_bytes([reads, writes]) if needs_approval else b""

    def grant(self, grant: str) -> Grant:
        grants = self.state.grants
        if grant not in grants:
            raise UsageError(f"the job has no grant {grant}; it has {', '.join(list(grants)[:20])}")
        return grants[grant]

    def acting_grant(self, grant: str | None = None, agent: Signer | None = None) -> Grant:
        """By default, the grant that is named after the agent, or after the only developer."""
        developers = self.terms.developers
        if agent and agent.key_id not in self.terms.name_of:
            raise UsageError(f"{agent.key_id} is no party to this job")
        if grant is None and agent is None and len(developers) > 1:
            raise UsageError(f"say which grant acts; the job has the developers {list(developers)}")
        return self.grant(grant or (self.terms.name_of[agent.key_id] if agent else min(developers)))


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    # ASCII escapes carry lone surrogates and integers of any size without loss.
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _chunks(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield content
    elif isinstance(content, Path):
        with content.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    else:
        yield from content
