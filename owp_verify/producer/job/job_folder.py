"""An open job folder: reading its history, and keeping the content that receipts cite."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from hashlib import blake2b, sha256
from pathlib import Path
from typing import NamedTuple, Self

from bundle_format.errors import UsageError
from bundle_format.files import PathName, chunks_of
from bundle_format.signatures.signing import Signer
from bundle_format.wire import open_receipts as wire
from bundle_format.wire.open_order import WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.job import location
from owp_verify.producer.job.journal import Journal
from owp_verify.producer.job.store import Store, is_job, ledger_in
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.profiles.open.versions import decode_order
from owp_verify.replay.grants import Grant
from owp_verify.replay.records import MalformedRecord
lazy from bundle_format.bundle import Bundle
lazy from owp_verify.producer.packing.allowances import JobBundle

Content = bytes | Path | Iterable[bytes]


class Contents(NamedTuple):
    """A part that a job keeps for its bundle."""

    role: str
    name: str
    content: Content


class JobFolder:
    """The parts of a job that sign nothing. `Job` adds the methods that record receipts."""

    def __init__(self, folder: PathName, sidecar: Signer | None = None) -> None:
        """Open a job. Without the Sidecar's key it can be read and decided on, but not added to."""
        self.folder = Path(folder)
        if not is_job(folder):
            raise UsageError(f"{folder} is not a job folder; `owp-bundle start` makes one")
        try:
            self.store = Store(ledger_in(folder))
            order = decode_order(self.store.setting("work-order") or b"")
            self._salt_key = self.store.setting("salt-key") or b""
        except sqlite3.Error as error:
            raise UsageError(f"cannot read the job {folder}: {error}") from None
        except MalformedRecord as error:
            raise UsageError(f"the job {folder} has no readable work order: {error}") from None
        self.order: WorkOrder = order
        self.terms = Terms(order)
        self._journal = Journal(self.store, self.terms, sidecar)
        if sidecar:
            self._note_move()

    def _note_move(self) -> None:
        """Remember a new location, so that the next move or copy is judged from here."""
        # Whatever needs the workspace, or has to write, reports these errors itself.
        with suppress(UsageError, sqlite3.Error):
            if not location.is_location_current(self.store, self.folder) and (
                root := self.workspace
            ):
                with self.batch():
                    location.remember_location(self.store, self.folder, root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.sql.close()

    def batch(self) -> AbstractContextManager[None]:
        """Store everything that is recorded inside together at the end, or none of it."""
        return self._journal.transaction()

    def bulk(self) -> AbstractContextManager[None]:
        """The same as `batch`: one signature covers any number of receipts."""
        return self.batch()

    def snapshot(self) -> AbstractContextManager[None]:
        """Read everything inside as of one moment, without holding up a writer."""
        return self._journal.transaction(writes=False)

    @property
    def state(self) -> State:
        """What the receipts so far add up to: grants, approvals, check results and the closing.

        Its mappings read the ledger, so use them while the job is open.
        """
        with self.snapshot():
            return self._journal.tip.state

    @property
    def head(self) -> tuple[int, str]:
        """How many receipts the history has, and the digest that stands for them all."""
        with self.snapshot():
            return self._journal.tip.sequence, self._journal.tip.digest or ""

    def receipts(self, first: int = 1) -> Iterator[wire.Receipt]:
        """Yield the receipts in order, from the number `first` on."""
        for line in self.store.lines(first):
            try:
                yield self.terms.version.receipt.decode(line)
            except MalformedRecord as error:
                raise UsageError(
                    f"the job {self.folder} holds a damaged receipt: {error}"
                ) from None

    def call_awaiting_approval(self, sequence: int) -> wire.Called:
        """Return the call with this number, which must have been denied for lack of approval."""
        call = next(self.receipts(sequence), None) if 0 < sequence < 2**53 else None
        if not isinstance(call, wire.Called) or call.denial != "APPROVAL_DENIED":
            raise UsageError(f"receipt {sequence} is not a call that waits for an approval")
        return call

    def bundle(self) -> Bundle:
        """Return the history so far as a bundle. It reads from this job, which has to stay open."""

        return JobBundle.of(self)

    @property
    def workspace(self) -> str | None:
        """The absolute path of the repository or folder in which the work is done, if the job has
        one.

        Raises UsageError if it cannot be found after a move or a copy.
        """
        return location.find_workspace(self.store, self.folder)

    def required_workspace(self) -> str:
        """Return `workspace`, or raise UsageError if the job has none."""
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
        """Store a part of the bundle unmasked, because a signed record names its digest."""
        with self.batch():
            digest, _ = self.store.add_blob(_chunks(part.content))
            self.store.list_part(part.role, part.name, digest)

    def _evidence(self, name: str, chunks: Iterable[bytes]) -> wire.Evidence:
        digest, size = self.store.add_blob(chunks)
        return wire.Evidence(name=secrets.mask_text(name), sha256=digest, size=size)

    def known_arguments(self, call: wire.Called, given: object = None) -> str | None:
        """Return a call's arguments as text, or None if they are unknown.

        They are known if `given` matches the call's digest, or if the job records content.
        """
        request = call.request
        paths = self._approved_paths(request.tool, request.reads, request.writes)
        if sha256(self._salted(given, paths)).hexdigest() == request.arguments:
            return json.dumps(given, ensure_ascii=False)
        if given is not None:
            raise UsageError(f"those are not the arguments of receipt {call.sequence}")
        with self.snapshot():
            for part in self.store.parts("evidence") if call.evidence else ():
                if part.sha256 == request.arguments:
                    return b"".join(part.chunks()).decode(errors="replace")
        return None

    def _digest_and_evidence(
        self, name: str, value: object, paths: bytes = b""
    ) -> tuple[str, list[wire.Evidence]]:
        """Return the digest of arguments or an output, and evidence if content is recorded."""
        if not self.order.record_content:
            return sha256(self._salted(value, paths)).hexdigest(), []
        file = self._evidence(name, [self._salted(value, paths)])
        return file.sha256, [file]

    def _salted(self, value: object, paths: bytes) -> bytes:
        content = _digest_input(value)
        # An equal call gets an equal salt, so that an approved one is known when it comes again.
        salt = blake2b(paths + content, key=self._salt_key, digest_size=32).digest()
        if not self.order.record_content:
            return salt + content
        # The salt tells apart calls that differ only in their paths or in what is masked.
        return secrets.mask(content) + (f"\n[call {salt.hex()}]".encode() if paths else b"")

    def _approved_paths(self, tool: str, reads: Sequence[str], writes: Sequence[str]) -> bytes:
        """The paths of a call that needs approval, for the digest that the approval names."""
        _, needs_approval = self.terms.price_of(tool)
        return _digest_input([reads, writes]) if needs_approval else b""

    def grant(self, grant: str) -> Grant:
        """Return the grant with this id, or raise UsageError."""
        grants = self.state.grants
        if grant not in grants:
            raise UsageError(f"the job has no grant {grant}; it has {', '.join(list(grants)[:20])}")
        return grants[grant]

    def acting_grant(self, grant: str | None = None, agent: Signer | None = None) -> Grant:
        """Return the grant to act under: by default the one named after the agent, or after the
        only developer.
        """
        developers = self.terms.developers
        if agent and agent.key_id not in self.terms.name_of:
            raise UsageError(f"{agent.key_id} is not a party to this job")
        if grant is None and agent is None and len(developers) > 1:
            raise UsageError(f"say which grant acts; the job has the developers {list(developers)}")
        return self.grant(grant or (self.terms.name_of[agent.key_id] if agent else min(developers)))


def _digest_input(value: object) -> bytes:
    """Encode a value for hashing. Approvals in stored jobs depend on this exact form."""
    if isinstance(value, bytes):
        return value
    # ASCII escapes carry lone surrogates and integers of any size without loss.
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _chunks(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield content
    elif isinstance(content, Path):
        yield from chunks_of(content.open("rb"))
    else:
        yield from content
