"""Verifying a job's bundle together with the records that the evidence branch adds. SPEC 15.2."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.git_objects import format_of, object_id
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.wire import open_v2
from owp_verify.git.clone import Clone
from owp_verify.options import read_requirements
from owp_verify.pipeline import examine_bundle, new_context
from owp_verify.profiles.open.added_records import with_records
from owp_verify.replay.candidate import GitChange
from owp_verify.replay.context import Context
from owp_verify.repository.evidence_branch import Evidence, StoredBundle
from owp_verify.repository.stored_records import Objection, StoredRecord, records_in
from owp_verify.sources import open_bundle
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Claim, Verdict


class FoundJob(NamedTuple):
    """A job's bundle, the records that were added to it, and what verifying that showed."""

    content: bytes
    blob: str  # the git id of `content`, or empty if it is not from git
    records: list[StoredRecord]
    context: Context
    change: GitChange

    def bundle(self) -> Bundle:
        """The bundle with its added records. Each call gives a new one, to be read once."""
        return _open(self.content, self.records, self.context.settings.limits)

    @property
    def is_trusted(self) -> bool:
        """Whether it is intact, and people whom the trust file lists ordered every round."""
        return self.context.findings.verdict_on(Claim.INTACT) is Verdict.VERIFIED

    @property
    def objections(self) -> list[Objection]:
        """The rejections and withdrawals that stand against its change."""
        decisions = self.context.decisions
        standing = {one.digest for one in decisions if one.stands and one.decision != "accepted"}
        return [
            record
            for record in self.context.acceptor_records
            if record.digest in standing
            and isinstance(record, open_v2.Decision | open_v2.Withdrawal)
        ]


class JobContents(NamedTuple):
    """File contents for covering: from the clone, or else from a job's bundle."""

    clone: Clone
    job: FoundJob | None = None

    def read(self, git_id: str) -> bytes | None:
        """A blob's content, or None if neither has it."""
        limit = DEFAULT_LIMITS.part_bytes
        if (content := self.clone.blob(git_id, limit)) is not None or self.job is None:
            return content
        signed = self.job.change.contents.get(git_id)
        if signed is None or signed.size > limit:
            return None
        try:
            bundle = _open(self.job.content, [], self.job.context.settings.limits)
            part = next((one for one in bundle.parts("file") if one.sha256 == signed.sha256), None)
            content = bundle.read(part) if part else None
        except FormatError:
            return None
        if content is None or object_id("blob", content, format_of(git_id)) != git_id:
            return None
        return content

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """The three-way merge of some texts, or None for a conflict or a binary file."""
        return self.clone.merge_text(base, ours, theirs)


class JobLoader:
    """Verifies jobs under one trust file, which has a policy.

    `later_leavers` are the leavers of a later trust file. What they signed after they left cannot
    count for work, but their objections stand, since they had not left when this file held.
    """

    def __init__(
        self,
        clone: Clone,
        evidence: Evidence,
        trust: Trust,
        limits: Limits,
        later_leavers: Mapping[str, str],
    ) -> None:
        self.clone, self.evidence = clone, evidence
        self._trust, self._limits, self._later_leavers = trust, limits, later_leavers
        self._requirements = read_requirements(limits=limits, jobs=1)
        self._with_every_leaver = trust.with_leavers(trust.leavers)

    def content_of(self, stored: StoredBundle) -> bytes:
        """The bytes of a bundle on the branch. Empty if it is too large to hold."""
        return self.clone.blob(stored.blob, self._limits.buffer_bytes) or b""

    def load_stored(self, stored: StoredBundle, final_tree: str | None = None) -> FoundJob | None:
        """As `load`, for a bundle on the branch."""
        job = self.load(self.content_of(stored), stored.blob, stored.change_id, final_tree)
        if job is None or job.objections:
            return job
        late = (key for key in _signers_in_bundle(job) if self._left_later_before(key, job.blob))
        return None if any(late) else job

    def load(
        self, content: bytes, blob: str, change_id: str | None, final_tree: str | None = None
    ) -> FoundJob | None:
        """Verify a bundle with the branch's records. None unless it is a closed job of version 2.

        `change_id` is the change that it has to prove, if the caller knows one. `final_tree` is
        the tree that would land, for a policy with `retest`.
        """
        if change_id is None:
            if (alone := self._examine(content, blob, [], self._trust, None)) is None:
                return None
            change_id = alone.change.id
        records, leavers = self.records_about(change_id), set(self._trust.leavers)
        job = self._examine(content, blob, records, self._with_every_leaver, final_tree)
        if job and (late := {key for key in leavers if not self._still_counts(key, job)}):
            trust = self._trust.with_leavers(leavers - late)
            job = self._examine(content, blob, records, trust, final_tree)
        return job if job and job.change.id == change_id else None

    def records_about(self, change_id: str) -> list[StoredRecord]:
        """The records that listed keys signed. A leaver's count only from before they left."""
        folder = self.evidence.folder(change_id)
        found = [
            (blob, one)
            for blob in (*folder.records, *folder.objections)
            for one in records_in(self.clone.blob(blob, self._limits.part_bytes) or b"")
        ]
        kept = {
            one.record.digest: one
            for blob, one in (*found, *self.evidence.unnamed_results)
            if one.change_id in (None, change_id)
            and one.record.signer_key_id in self._trust.entries_by_id
            and self._is_from_before_leaving(one.record.signer_key_id, blob)
            and (one.is_objection or not self._left_later_before(one.record.signer_key_id, blob))
        }
        return [kept[digest] for digest in sorted(kept)]

    def _examine(
        self,
        content: bytes,
        blob: str,
        records: list[StoredRecord],
        trust: Trust,
        final_tree: str | None,
    ) -> FoundJob | None:
        requirements = structs.replace(self._requirements, trust=trust)
        context = new_context(requirements, has_own_files=True, final_tree=final_tree)
        try:
            examine_bundle(_open(content, records, self._limits), requirements, context)
        except FormatError:
            return None
        change = context.delivery.change if context.delivery else None
        return FoundJob(content, blob, records, context, change) if change else None

    def _is_from_before_leaving(self, key_id: str, blob: str) -> bool:
        left_at = self._trust.leavers.get(key_id)
        return left_at is None or blob in self.evidence.blobs_at(left_at)

    def _left_later_before(self, key_id: str, blob: str) -> bool:
        """Whether a later trust file says that a key's holder had left before a file was added."""
        left_at = self._later_leavers.get(key_id)
        return left_at is not None and blob not in self.evidence.blobs_at(left_at)

    def _still_counts(self, key_id: str, job: FoundJob) -> bool:
        """Whether all that a leaver's key signed in a job is from before they left.

        Their objection lapses when they leave, and takes their acceptance with it.
        """
        if any(record.signer_key_id == key_id for record in job.objections):
            return False
        is_in_bundle = key_id in _signers_in_bundle(job)
        return not is_in_bundle or self._is_from_before_leaving(key_id, job.blob)


def _signers_in_bundle(job: FoundJob) -> set[str]:
    """The keys whose signatures only the bundle's own file can date.

    Added records are dated by their own files, and earlier rounds by the order after them.
    """
    context, added = job.context, {one.record.digest for one in job.records}
    own = (*context.acceptor_records, *context.own_results)
    in_receipts = context.open_rounds[-1].state.runs.values()
    return {
        context.rounds[-1].ordered_by,
        *(record.signer_key_id for record in own if record.digest not in added),
        *(run.verifier for runs in in_receipts for run in runs.values()),
    }


def _open(content: bytes, records: Sequence[StoredRecord], limits: Limits) -> Bundle:
    with open_bundle(io.BytesIO(content), limits) as bundle:  # in memory, so it stays readable
        if bundle.manifest.profile != open_v2.PROFILE:
            raise FormatError("version-unsupported", "manifest.json", "is no job of version 2")
        return with_records(bundle, [one.record for one in records], [one.log for one in records])
