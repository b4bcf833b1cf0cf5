"""A job: one work order, and the ledger of what was done under it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from hashlib import blake2b, sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bundle_format.errors import UsageError
from bundle_format.limits import CHUNK_BYTES
from bundle_format.signing import Bound, Signer
from bundle_format.strict_json import encode
from bundle_format.values import to_seconds, to_time
from bundle_format.wire import open_receipts as wire
from bundle_format.wire.open_order import ROOT_GRANT, TreeRef, WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.recorder.journal import Answer, Journal, Link
from owp_verify.producer.recorder.store import LEDGER_NAME, Store, is_job
from owp_verify.profiles.open.order import WORK_ORDER, Terms
from owp_verify.profiles.open.rules import RECEIPT
from owp_verify.profiles.open.state import State
from owp_verify.replay.grants import Grant
from owp_verify.replay.records import is_authentic

if TYPE_CHECKING:
    from bundle_format.bundle import Bundle

Content = bytes | Path | Iterable[bytes]
_REASON_CHARACTERS = 2000
_masked_name = lru_cache(maxsize=1024)(secrets.mask_text)  # tools and paths recur


class Contents(NamedTuple):
    """A part that a job keeps for its bundle."""

    role: str
    name: str
    content: Content


class Job:
    """Safe to use from several threads and processes. Each method returns once it is durable."""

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
        if isinstance(order, str):
            raise UsageError(f"the job {folder} has no readable work order: {order}")
        self.order: WorkOrder = order
        self.terms = Terms(order)
        self._journal = Journal(self.store, self.terms, sidecar)

    @classmethod
    def start(
        cls, folder: str | os.PathLike[str], order: WorkOrder, base_tree: bytes, sidecar: Signer
    ) -> "Job":
        """Make a job for a signed work order and the manifest of its base."""
        from owp_verify.producer.recorder.creation import create_ledger

        create_ledger(Path(folder), order, base_tree, sidecar)
        return cls(folder, sidecar)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.store.sql.close()

    def batch(self) -> AbstractContextManager[None]:
        """Everything recorded inside is stored together at the end, or not at all."""
        return self._journal.transaction()

    def snapshot(self) -> AbstractContextManager[None]:
        """Everything read inside is from one moment, and no writer is held up."""
        return self._journal.transaction(writes=False)

    @property
    def state(self) -> State:
        with self.snapshot():
            return self._journal.tip.state

    def receipts(self, first: int = 1) -> Iterator[wire.Receipt]:
        for line in self.store.lines(first):
            if isinstance(receipt := RECEIPT.decode(line), str):
                raise UsageError(f"the job {self.folder} holds a damaged receipt: {receipt}")
            yield receipt

    def bundle(self) -> "Bundle":
        """The history so far. It reads from this job, which has to stay open."""
        from owp_verify.producer.recorder.export import job_bundle

        with self.snapshot():
            return job_bundle(self.store)

    def delegate(
        self,
        issuer: Signer,
        holder: str,
        *,
        grant: str | None = None,
        parent: str = ROOT_GRANT,
        tools: Sequence[str] | None = None,
        read_roots: Sequence[str] | None = None,
        write_roots: Sequence[str] | None = None,
        quotas: Mapping[str, int] | None = None,
        expires_at: str | None = None,
        may_delegate: bool = True,
    ) -> Answer:
        """The new grant is named after its holder, and has all that its parent has left, unless
        said otherwise. `issuer` holds the parent."""
        with self.batch():
            above = self._grant(parent)
            if (grant or holder) in self.state.grants:
                raise UsageError(f"the grant {grant or holder} exists; give the new one another id")
            child = wire.Grant(
                **issuer.unsigned,
                work_order_digest=self.order.digest,
                id=grant or holder,
                parent=parent,
                holder=holder,
                tools=list(above.tools if tools is None else tools),
                read_roots=list(above.read_roots if read_roots is None else read_roots),
                write_roots=list(above.write_roots if write_roots is None else write_roots),
                quotas={**above.remaining, **(quotas or {})},
                may_delegate=may_delegate,
                issued_at=self._journal.now(),
                expires_at=expires_at or above.expires_at,
            )
            secrets.refuse(issuer.sign(child), "the grant")
            return self._journal.append(wire.Delegated(**self._link(child), grant=child))

    def revoke(self, signer: Signer, grant: str) -> Answer:
        """`signer` is the Manager, or holds the grant's parent. Its descendants fall with it."""
        with self.batch():
            parent = self._grant(grant).parent or ROOT_GRANT
            revocation = wire.Revocation(
                **signer.unsigned,
                work_order_digest=self.order.digest,
                grant=grant,
                under=ROOT_GRANT if signer.key_id == self.terms.manager else parent,
                revoked_at=self._journal.now(),
            )
            signer.sign(revocation)
            return self._journal.append(
                wire.Revoked(**self._link(revocation), revocation=revocation)
            )

    def ask(
        self,
        tool: str,
        arguments: object = None,
        *,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
        grant: str | None = None,
        agent: Signer | None = None,
        label: str | None = None,
        origin: wire.Origin | None = None,
    ) -> Answer:
        """Record whether a call may go ahead, before it runs. The answer is false for a denial.

        Paths are already resolved, and relative to the tree if they lie inside it. With `agent`
        the request is signed. With `origin` it is from a log: it has happened, so it is never
        denied. `label` lets `call_labelled` find the call again.
        """
        with self.batch():
            acting = self.acting_grant(grant, agent)
            digest, evidence = self._seal("arguments", arguments)
            fields: dict[str, Any] = {
                "actor": self.terms.name_of[agent.key_id if agent else acting.holder],
                "grant": acting.id,
                "tool": _masked_name(tool),
                "reads": [_masked_name(path) for path in reads],
                "writes": [_masked_name(path) for path in writes],
                "arguments": digest,
            }
            link = self._journal.link()
            request: wire.Request
            if origin:
                request = wire.ImportedRequest(**fields, origin=origin)
            elif agent:
                request = wire.SignedRequest(
                    **fields,
                    **agent.unsigned,
                    work_order_digest=self.order.digest,
                    nonce=os.urandom(16).hex(),
                    requested_at=link["occurred_at"],
                )
                agent.sign(request)
            else:
                request = wire.ObservedRequest(**fields)
            call = wire.Called(**link, request=request, evidence=evidence)
            answer = self._journal.append(call, has_happened=origin is not None)
            if label is not None:
                row = (label, answer.sequence)
                self.store.sql.execute("INSERT OR REPLACE INTO labels VALUES (?, ?)", row)
            return answer

    def call_labelled(self, label: str) -> int | None:
        """The latest call with this label, if it was allowed and has no outcome yet."""
        with self.snapshot():
            call = self.store.value("SELECT sequence FROM labels WHERE label = ?", label)
            return call if isinstance(call, int) and call in self.store.open_calls else None

    def record_outcome(
        self,
        call: int,
        status: wire.Status = "succeeded",
        *,
        output: object = None,
        reason: str | None = None,
        evidence: Mapping[str, Content] | None = None,
        used: wire.Usage | None = None,
    ) -> Answer:
        """`reason` and `evidence` go into the bundle, with anything like a credential masked."""
        with self.batch():
            if call not in self.store.open_calls:
                raise UsageError(f"receipt {call} is no allowed call that still lacks its outcome")
            digest, files = (None, []) if output is None else self._seal("output", output)
            files += [self.add_evidence(*named) for named in (evidence or {}).items()]
            if used:
                secrets.refuse(encode(used), "the permissions used")
            outcome = wire.Finished(
                **self._journal.link(),
                call=call,
                status=status,
                reason=reason and secrets.mask_text(reason)[:_REASON_CHARACTERS],
                output=digest,
                used=used,
                evidence=files,
            )
            return self._journal.append(outcome)

    def record_read(
        self,
        name: str,
        content: bytes | tuple[str, int],
        *,
        revision: str | None = None,
        observed_at: str | None = None,
        used_at: str | None = None,
        path: str | None = None,
        grant: str | None = None,
        call: int | None = None,
        slot: str | None = None,
        origin: wire.Origin | None = None,
        keep: bool | None = None,
    ) -> Answer:
        """Record whether a document, given as its bytes or its digest and size, may be used.

        The times default to now, except from a log. The bytes go into the bundle with `keep`,
        which defaults to the work order's `record_content`, unless they hold a credential.
        """
        with self.batch():
            acting, link, evidence = self.acting_grant(grant), self._journal.link(), []
            if isinstance(content, bytes):
                wanted = self.order.record_content if keep is None else keep
                if wanted and secrets.mask(content) == content:
                    evidence.append(self._evidence(name, [content]))
                content = sha256(content).hexdigest(), len(content)
            now = None if origin else link["occurred_at"]
            read = wire.DocumentRead(
                **link,
                actor=self.terms.name_of[acting.holder],
                grant=acting.id,
                name=secrets.mask_text(name),
                sha256=content[0],
                size=content[1],
                revision=revision and secrets.mask_text(revision),
                observed_at=observed_at or (None if origin else used_at or now),
                used_at=used_at or now,
                path=path and secrets.mask_text(path),
                call=call,
                slot=slot,
                origin=origin,
                evidence=evidence,
            )
            return self._journal.append(read, has_happened=origin is not None)

    def record_import(
        self,
        source: str,
        log_format: str,
        digest: str,
        size: int,
        *,
        records_read: int,
        records_skipped: int,
        evidence: Mapping[str, Content] | None = None,
    ) -> Answer:
        """Follows the actions whose origin is `source`, and signs the log's digest."""
        secrets.refuse(source.encode(errors="replace"), "the log's name")
        with self.batch():
            record = wire.Imported(
                **self._journal.link(),
                source=source,
                format=log_format,
                sha256=digest,
                size=size,
                records_read=records_read,
                records_skipped=records_skipped,
                evidence=[self.add_evidence(*named) for named in (evidence or {}).items()],
            )
            return self._journal.append(record)

    def approve(self, maintainer: Signer, call: int, valid_seconds: int = 3600) -> Answer:
        """Let the call that receipt `call` denied go ahead once, if it is asked for again."""
        with self.batch():
            denied = next(self.receipts(call), None) if call > 0 else None
            if not isinstance(denied, wire.Called) or denied.denial != "APPROVAL_DENIED":
                raise UsageError(f"receipt {call} is no call that waits for an approval")
            now = self._journal.now()
            approval = wire.Approval(
                **maintainer.unsigned,
                work_order_digest=self.order.digest,
                actor=denied.request.actor,
                tool=denied.request.tool,
                arguments=denied.request.arguments,
                nonce=os.urandom(16).hex(),
                decided_at=now,
                expires_at=to_time(to_seconds(now) + valid_seconds),
            )
            maintainer.sign(approval)
            return self._journal.append(wire.Approved(**self._link(approval), approval=approval))

    def record_check(self, result: wire.CheckResult) -> Answer:
        """A Verifier's signed result, whose evidence has gone through `add_evidence`."""
        with self.batch():
            for file in result.evidence:
                if (
                    self.store.value("SELECT size FROM blobs WHERE sha256 = ?", file.sha256)
                    != file.size
                ):
                    raise UsageError(f"the result cites {file.name}, which the job does not hold")
            return self._journal.append(wire.Checked(**self._link(result), result=result))

    def record_close(self, candidate: TreeRef, parts: Iterable[Contents]) -> Answer:
        """End the history. `parts` are the candidate's manifest, its commit and the change."""
        with self.batch():
            for part in parts:
                self.add_part(part)
            return self._journal.append(wire.Closed(**self._journal.link(), candidate=candidate))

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

    def digest_of(self, value: object) -> str:
        """The digest that a receipt has for these arguments, or this output."""
        content = _as_bytes(value)
        if self.order.record_content:
            return sha256(secrets.mask(content)).hexdigest()
        # Equal content gets an equal salt, so that an approved call is known when it comes again.
        salt = blake2b(content, key=self._salt_key, digest_size=32).digest()
        return sha256(salt + content).hexdigest()

    def _seal(self, name: str, value: object) -> tuple[str, list[wire.Evidence]]:
        if not self.order.record_content:
            return self.digest_of(value), []
        file = self.add_evidence(name, _as_bytes(value))
        return file.sha256, [file]

    def _link(self, claim: Bound) -> Link:
        if not is_authentic(claim, encode(claim), self.terms.keys):
            raise UsageError(f"{claim.signer_key_id} is no party to this job, or did not sign this")
        return self._journal.link()

    def _grant(self, grant: str) -> Grant:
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
        return self._grant(
            grant or (self.terms.name_of[agent.key_id] if agent else min(developers))
        )


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    import json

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
