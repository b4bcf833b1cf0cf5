"""A job: one work order, and a method for each receipt that can be recorded under it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import LABEL_LENGTH
from bundle_format.signatures.signing import Bound, Signer
from bundle_format.strict_json import encode
from bundle_format.values import to_seconds, to_time
from bundle_format.wire import open_receipts as wire
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import ROOT_GRANT, TreeRef, WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.job.home_paths import hide_home, recorded_roots
from owp_verify.producer.job.job_folder import Content, Contents, JobFolder
from owp_verify.producer.job.journal import Answer
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.records import is_authentic
lazy from bundle_format.bundle import Bundle
lazy from owp_verify.producer.job.creation import create_ledger

_REASON_CHARACTERS = 2000
_masked_name = lru_cache(maxsize=1024)(secrets.mask_text)  # tools and paths recur


class Job(JobFolder):
    """An open job. Several threads and processes can use it at once.

    Each method returns once its receipt is on the disk, except inside `batch`.
    """

    @classmethod
    def start(
        cls,
        folder: PathName,
        order: WorkOrder,
        base_tree: bytes | None,
        sidecar: Signer,
        *,
        allow_secrets: bool = False,
        earlier: Bundle | None = None,
        confinement: str | None = None,
        client: str | None = None,
    ) -> Job:
        """Make a job for a signed work order, and record its start.

        `base_tree` is the base's manifest, which only version 1 has. `earlier` is the bundle of the
        rounds that the order follows. `confinement` and `client` say how the agent is run.
        `allow_secrets` skips the secret scan of the work order, for a caller that has scanned it.
        """
        start = {"confinement": confinement, "client": client} if base_tree is None else {}
        create_ledger(
            Path(folder),
            order,
            base_tree,
            sidecar,
            allow_secrets=allow_secrets,
            earlier=earlier,
            **start,
        )
        return cls(folder, sidecar)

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
        """Issue a grant to `holder`, signed by `issuer`, who holds the parent grant.

        By default the new grant is named after its holder, and gets all that its parent has left.
        """
        with self.batch():
            above = self.grant(parent)
            if (grant or holder) in self.state.grants:
                raise UsageError(f"the grant {grant or holder} exists; name the new one (--grant)")
            child = wire.Grant(
                **issuer.unsigned,
                work_order_digest=self.order.digest,
                id=grant or holder,
                parent=parent,
                holder=holder,
                tools=list(above.tools if tools is None else tools),
                read_roots=list(above.read_roots)
                if read_roots is None
                else self._roots(read_roots),
                write_roots=list(above.write_roots)
                if write_roots is None
                else self._roots(write_roots),
                quotas={**above.remaining, **(quotas or {})},
                may_delegate=may_delegate,
                issued_at=self._journal.now(),
                expires_at=expires_at or above.expires_at,
            )
            secrets.refuse(issuer.sign(child), "the grant")
            return self._append_claim(wire.Delegated, grant=child)

    def revoke(self, signer: Signer, grant: str) -> Answer:
        """End a grant and all grants below it. `signer` is the Manager, or holds the grant's
        parent.
        """
        with self.batch():
            parent = self.grant(grant).parent or ROOT_GRANT
            revocation = wire.Revocation(
                **signer.unsigned,
                work_order_digest=self.order.digest,
                grant=grant,
                under=ROOT_GRANT if signer.key_id == self.terms.manager else parent,
                revoked_at=self._journal.now(),
            )
            signer.sign(revocation)
            return self._append_claim(wire.Revoked, revocation=revocation)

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
        blocked: bool = False,
        paths_known: bool = True,
        subagent: str | None = None,
        programs: Sequence[str] = (),
    ) -> Answer:
        """Record whether a call may go ahead, before it runs. The answer is false for a denial.

        Paths are already resolved, and relative to the tree if they lie inside it. With `agent`
        the request is signed. With `origin` it is from a log: it has happened, so it is never
        denied. `label` lets `call_labelled` find the call again.

        `blocked` says that the log shows the client itself blocking the call. `paths_known` is
        False if the tool works on files and its arguments could not be read. `subagent` names the
        sub-agent that asked, and `programs` are what a shell command runs.
        """
        with self.batch():
            acting = self.acting_grant(grant, agent)
            tool = _masked_name(tool)
            reads, writes = list(map(self._path, reads)), list(map(self._path, writes))
            digest, evidence = self._digest_and_evidence(
                "arguments", arguments, self._approved_paths(tool, reads, writes)
            )
            fields: dict[str, Any] = {
                "actor": self.terms.name_of[agent.key_id if agent else acting.holder],
                "grant": acting.id,
                "tool": tool,
                "reads": reads,
                "writes": writes,
                "arguments": digest,
            }
            now = self._journal.now()
            request: wire.Request
            if origin:
                request = wire.ImportedRequest(**fields, origin=origin)
            elif agent:
                request = wire.SignedRequest(
                    **fields,
                    **agent.unsigned,
                    work_order_digest=self.order.digest,
                    nonce=os.urandom(16).hex(),
                    requested_at=now,
                )
                agent.sign(request)
            else:
                request = wire.ObservedRequest(**fields)
            members: dict[str, Any] = {"occurred_at": now, "request": request, "evidence": evidence}
            if self.terms.version is not V1:
                members["subagent"] = _masked_name(subagent)[:LABEL_LENGTH] if subagent else None
                members["programs"] = [
                    self._path(name)[:LABEL_LENGTH] for name in programs[:256] if name
                ]
                members["paths_unknown"] = not paths_known
                members["denial"] = wire.CLIENT_DENIED if blocked and origin else None
            elif blocked or not paths_known:
                raise _needs_version_2("a blocked call" if blocked else "a call with unknown paths")
            call = self._journal.next_receipt(wire.Called, **members)
            answer = self._journal.append(call, has_happened=origin is not None and not blocked)
            if label is not None and answer.sequence:
                self.store.label(label, answer.sequence)
            return answer

    def call_labelled(self, label: str) -> int | None:
        """The latest call with this label, if it was allowed and has no outcome yet."""
        with self.snapshot():
            call = self.store.labelled(label)
            return call if call in self.store.open_calls else None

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
        """Record how an allowed call ended.

        `reason` and `evidence` go into the bundle, with anything like a credential masked.
        Version 1 has no unknown outcome, so there the call is left without one.
        """
        with self.batch():
            if call not in self.store.open_calls:
                raise UsageError(f"receipt {call} is no allowed call that still lacks its outcome")
            if status == "unknown" and self.terms.version is V1:
                return Answer(call)
            digest, files = (
                (None, []) if output is None else self._digest_and_evidence("output", output)
            )
            files += [self.add_evidence(*named) for named in (evidence or {}).items()]
            if used:
                reads, writes = (
                    list(map(self._path, paths)) for paths in (used.reads, used.writes)
                )
                secrets.refuse(encode(used), "the permissions used")
                used = wire.Usage(used.tools, reads, writes)
            outcome = self._journal.next_receipt(
                wire.Finished,
                call=call,
                status=status,
                reason=reason and self._text(reason)[:_REASON_CHARACTERS],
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
            acting, at, evidence = self.acting_grant(grant), self._journal.now(), []
            if isinstance(content, bytes):
                wanted = self.order.record_content if keep is None else keep
                if wanted and secrets.mask(content) == content:
                    evidence.append(self._evidence(name, [content]))
                content = sha256(content).hexdigest(), len(content)
            now = None if origin else at
            read = self._journal.next_receipt(
                wire.DocumentRead,
                occurred_at=at,
                actor=self.terms.name_of[acting.holder],
                grant=acting.id,
                name=self._path(name),
                sha256=content[0],
                size=content[1],
                revision=revision and secrets.mask_text(revision),
                observed_at=observed_at or (None if origin else used_at or now),
                used_at=used_at or now,
                path=path and self._path(path),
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
        gaps: Sequence[str] = (),
    ) -> Answer:
        """Record an imported log's digest. Call it after the actions whose origin is `source`.

        Each of `gaps` says what the log shows to be missing, such as the calls of a sub-agent.
        """
        if gaps and self.terms.version is V1:
            raise _needs_version_2(f"an incomplete log ({gaps[0]})")
        more = {"gaps": [self._text(gap)[:LABEL_LENGTH] for gap in gaps[:256]]} if gaps else {}
        secrets.refuse(source.encode(errors="replace"), "the log's name")
        with self.batch():
            record = self._journal.next_receipt(
                wire.Imported,
                source=source,
                format=log_format,
                sha256=digest,
                size=size,
                records_read=records_read,
                records_skipped=records_skipped,
                **more,
                evidence=[self.add_evidence(*named) for named in (evidence or {}).items()],
            )
            return self._journal.append(record)

    def approve(self, maintainer: Signer, call: int, valid_seconds: int = 3600) -> Answer:
        """Approve the call that receipt `call` denied. It goes ahead once, if it is asked again."""
        return self.record_approval(self.sign_approval(maintainer, call, valid_seconds))

    def sign_approval(
        self, maintainer: Signer, call: int, valid_seconds: int = 3600
    ) -> wire.Approval:
        """Sign an approval without recording it. This needs no Sidecar key."""
        with self.snapshot():
            denied, now = self.call_awaiting_approval(call), self._journal.now()
        approval = (wire.Approval if self.terms.version is V1 else open_v2.Approval)(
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
        return approval

    def record_approval(self, approval: wire.Approval) -> Answer:
        """Record an approval. One that the Maintainer did not sign for this job is refused."""
        with self.batch():
            return self._append_claim(wire.Approved, approval=approval)

    def record_check(self, result: wire.CheckResult) -> Answer:
        """Record a Verifier's signed result. The job must already hold its evidence."""
        with self.batch():
            for file in result.evidence:
                if not self.store.has_blob(file.sha256, file.size):
                    raise UsageError(f"the result cites {file.name}, which the job does not hold")
            return self._append_claim(wire.Checked, result=result)

    def record_close(self, candidate: TreeRef, parts: Iterable[Contents], **members: Any) -> Answer:
        """End the history. `parts` prove the candidate: its trees, commit and changed files.

        `members` are those that `open_v2.Closed` adds.
        """
        with self.batch():
            for part in parts:
                self.add_part(part)
            closing = self._journal.next_receipt(wire.Closed, candidate=candidate, **members)
            return self._journal.append(closing)

    def _append_claim(self, event: type[Any], **member: Bound) -> Answer:
        """Verify the signature of the one record in `member`, and append its receipt."""
        [claim] = member.values()
        if not is_authentic(claim, encode(claim), self.terms.keys):
            raise UsageError(
                f"{claim.signer_key_id} is not a party to this job, or did not sign this"
            )
        return self._journal.append(self._journal.next_receipt(event, **member))

    def _path(self, path: str) -> str:
        """A path or name as it is recorded: without credentials, or the user's home folder."""
        return _masked_name(
            path if self.terms.version is V1 or path[:1] != "/" else hide_home(path)
        )

    def _text(self, text: str) -> str:
        return secrets.mask_text(text if self.terms.version is V1 else hide_home(text))

    def _roots(self, roots: Sequence[str]) -> list[str]:
        return list(roots) if self.terms.version is V1 else recorded_roots(roots)


def _needs_version_2(what: str) -> UsageError:
    return UsageError(f"this job is of version 1, which cannot record {what}; start a new job")
