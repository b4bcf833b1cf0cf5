"""Finding the jobs that cover a step, each with the records that the evidence branch adds."""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.git_objects import format_of, object_id
from bundle_format.git_trees import Difference, change_id
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.wire import open_v2
from bundle_format.writer import extended
from owp_verify.git.clone import Clone
from owp_verify.options import read_requirements
from owp_verify.pipeline import examine_bundle, new_context
from owp_verify.replay.candidate import GitChange
from owp_verify.replay.context import Context
from owp_verify.repository.covering import Covering
from owp_verify.repository.evidence_branch import Evidence
from owp_verify.repository.stored_records import StoredRecord, records_in
from owp_verify.sources import open_bundle
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Claim, Verdict

type Objection = open_v2.Decision | open_v2.Withdrawal

_REMEMBERED_CHANGES = 2048


class FoundJob(NamedTuple):
    """A job's bundle, the records that were added to it, and what verifying that showed."""

    content: bytes
    records: list[StoredRecord]
    context: Context
    change: GitChange

    def bundle(self) -> Bundle:
        """The bundle with its added records. Each call gives a new one, to be read once."""
        return _with_records(self.content, self.records, self.context.settings.limits)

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


class Jobs:
    """The jobs of one repository, as one trust file sees them. That file has a policy."""

    def __init__(
        self, clone: Clone, evidence: Evidence, trust: Trust, limits: Limits = DEFAULT_LIMITS
    ) -> None:
        assert trust.policy
        self.clone, self.evidence, self.policy = clone, evidence, trust.policy
        self._trust, self._limits = trust, limits
        self._requirements = structs.replace(read_requirements(limits=limits, jobs=1), trust=trust)
        self._changes: dict[str, GitChange | None] = {}  # by blob, to rule a job out unread
        self._with_every_leaver = trust.with_leavers(set(trust.leavers))
        self._before_leaving = lru_cache(evidence.blobs_at)

    def covering(self, job: FoundJob | None = None, exempt: Sequence[str] = ()) -> Covering:
        """Compares with the clone's trees. `job` has contents too, and `exempt` further paths."""

        def is_exempt(path: str) -> bool:
            return path in exempt or self.policy.exempts(path)

        return Covering(self.clone.trees, _Contents(self.clone, job), is_exempt)

    def candidates(
        self, step: Sequence[Difference], final_tree: str | None = None, near: str = "9"
    ) -> Iterator[FoundJob]:
        """The jobs that change at least a step's paths, the likeliest first.

        `near` is the step's time. Work is usually ordered shortly before it lands.
        """
        tried: set[tuple[str, str]] = set()
        paths, near = [one.path for one in step], "".join(filter(str.isdigit, near))
        exact = change_id(step) if all(path.isprintable() for path in paths) else ""
        yield from self._in_folders([exact], paths, final_tree, near, tried)
        yield from self._in_folders(self.evidence.matching(paths), paths, final_tree, near, tried)
        for blob in self._unnamed_bundles:
            if job := self.load(self.clone.blob(blob) or b"", blob, None, final_tree):
                yield job

    def objections_to(
        self, old_tree: str, new_tree: str, exempt: Sequence[str] = ()
    ) -> list[Objection]:
        """The standing rejections and withdrawals of any job whose change covers a step."""
        paths = [one.path for one in self.covering(None, exempt).step(old_tree, new_tree)]
        found: dict[str, Objection] = {}
        for objected in self.evidence.objected(paths):
            jobs = list(self._in_folders([objected], paths, None, "9", set()))
            if not jobs and self.evidence.read_history():
                jobs = list(self._in_folders([objected], paths, None, "9", set()))
            for job in jobs:
                covering = self.covering(job, exempt)
                if job.objections and covering.covered_part(job.change, old_tree, new_tree):
                    found |= {record.digest: record for record in job.objections}
        return list(found.values())

    def for_branch(self, target: str, head: str) -> FoundJob | None:
        """The latest trusted job that covers what a branch adds to its target."""
        return self._latest_covering(*self.branch_step(target, head), self.clone.tree_of(head))

    def for_commit(self, commit: str) -> FoundJob | None:
        """The latest trusted job that covers a commit's change, or has it as one of its steps."""
        landed = self.clone.describe(commit)
        old_tree = self.clone.tree_of(landed.parents[0]) if landed.parents else None
        if old_tree is None:
            return None
        if job := self._latest_covering(old_tree, landed.tree):
            return job
        for job in self.candidates(self.covering().step(old_tree, landed.tree)):
            if job.is_trusted and self.covering(job).is_step_of(job.change, old_tree, landed.tree):
                return job
        return None

    def objections(self, target: str, head: str) -> list[Objection]:
        """The standing rejections and withdrawals that stop what a branch adds to its target."""
        return self.objections_to(*self.branch_step(target, head))

    def latest_on_branch(self, name: str, target: str | None) -> FoundJob | None:
        """The latest trusted job whose last order names this branch, unless `target` has it."""
        stored = [
            (bundle, folder_id)
            for folder_id, folder in self.evidence.folders.items()
            for bundle in folder.bundles
        ]
        marker = b'"branch":"%b"' % name.encode(errors="replace")
        for bundle, folder_id in sorted(stored, reverse=True)[:_REMEMBERED_CHANGES]:
            content = self.clone.blob(bundle.blob, self._limits.buffer_bytes) or b""
            job = self.load(content, bundle.blob, folder_id) if marker in content else None
            if job and job.is_trusted and job.change.branch == name:
                return None if target and self.has_landed(job, target) else self._last_round_of(job)
        return None

    def starts_in(self, job: FoundJob, target: str) -> bool:
        """Whether the job's change starts from a tree of the target's history."""
        history = self.clone.trees_since(job.change.fork.commit or "", target)
        return history is not None and history[:1] == [job.change.fork.tree]

    def has_landed(self, job: FoundJob, target: str) -> bool:
        """Whether some commit of the target since the job's fork contains the job's change."""
        trees = self.clone.trees_since(job.change.fork.commit or "", target) or []
        covering = self.covering(job)
        return any(covering.contains(tree, job.change.differences) for tree in trees[1:])

    def load(
        self, content: bytes, blob: str, folder_id: str | None, final_tree: str | None = None
    ) -> FoundJob | None:
        """Verify a bundle with the branch's records. None unless it proves its folder's change."""
        if folder_id is None:
            bare = self._examine(content, [], self._trust, None)
            if bare is None:
                return None
            folder_id = bare.change.id
        records = self._records_about(folder_id)
        leavers = set(self._trust.leavers)
        job = self._examine(content, records, self._with_every_leaver, final_tree)
        if job and (late := {key for key in leavers if not self._still_counts(key, job, blob)}):
            job = self._examine(
                content, records, self._trust.with_leavers(leavers - late), final_tree
            )
        return job if job and job.change.id == folder_id else None

    def _in_folders(
        self,
        folder_ids: Iterable[str],
        paths: Sequence[str],
        final_tree: str | None,
        near: str,
        tried: set[tuple[str, str]],
    ) -> Iterator[FoundJob]:
        folders = self.evidence.folders
        stored = [(b, one) for one in folder_ids if one in folders for b in folders[one].bundles]
        stored.sort(key=lambda found: (found[0].issued_at <= near, found[0]), reverse=True)
        for bundle, folder_id in stored:
            key = f"{folder_id} {bundle.blob}"
            if (folder_id, bundle.blob) in tried or not _may_touch(
                self._changes.get(key, ...), paths
            ):
                continue
            tried.add((folder_id, bundle.blob))
            content = self.clone.blob(bundle.blob, self._limits.buffer_bytes) or b""
            job = self.load(content, bundle.blob, folder_id, final_tree)
            if len(self._changes) >= _REMEMBERED_CHANGES:
                del self._changes[next(iter(self._changes))]
            self._changes[key] = job.change if job else None
            if job:
                yield job

    def _latest_covering(
        self, old_tree: str, new_tree: str, head_tree: str | None = None
    ) -> FoundJob | None:
        while True:
            step = self.covering().step(old_tree, new_tree)
            jobs = [
                job
                for job in self.candidates(step or self.clone.trees.differences(old_tree, new_tree))
                if job.is_trusted
                and self.covering(job).covered_part(job.change, old_tree, new_tree) is not None
            ]
            if jobs or not self.evidence.read_history():
                return max(jobs, key=lambda job: _recency(job, head_tree), default=None)

    def _last_round_of(self, job: FoundJob) -> FoundJob:
        """Rounds can be ordered within one second, so look for one that goes on from this."""
        issued_at = "".join(filter(str.isdigit, job.context.rounds[-1].issued_at))
        digest = job.context.rounds[-1].work_order
        for folder_id, folder in self.evidence.folders.items():
            for bundle in folder.bundles:
                if bundle.issued_at == issued_at and not digest.startswith(bundle.order_prefix):
                    content = self.clone.blob(bundle.blob, self._limits.buffer_bytes) or b""
                    later = self.load(content, bundle.blob, folder_id)
                    if (
                        later
                        and later.is_trusted
                        and digest in [r.work_order for r in later.context.rounds[:-1]]
                    ):
                        return self._last_round_of(later)
        return job

    def branch_step(self, target: str, head: str) -> tuple[str, str]:
        """The tree at which a branch leaves its target, and the branch's own."""
        forks = self.clone.merge_bases(target, head) or [target]
        return self.clone.describe(forks[0]).tree, self.clone.describe(head).tree

    def _examine(
        self, content: bytes, records: list[StoredRecord], trust: Trust, final_tree: str | None
    ) -> FoundJob | None:
        requirements = structs.replace(self._requirements, trust=trust)
        context = new_context(requirements, has_own_files=True, final_tree=final_tree)
        try:
            examine_bundle(_with_records(content, records, self._limits), requirements, context)
        except FormatError:
            return None
        change = context.delivery.change if context.delivery else None
        return FoundJob(content, records, context, change) if change else None

    def _records_about(self, folder_id: str) -> list[StoredRecord]:
        """The records that listed people signed. A leaver's count only from before they left."""
        folder = self.evidence.folders.get(folder_id)
        blobs = [*folder.records, *folder.objections] if folder else []
        found = [(blob, record) for blob in blobs for record in self._records_in(blob)]
        found += [
            (blob, one)
            for blob, one in self._unnamed_records
            if getattr(one.record, "change", folder_id) == folder_id
        ]
        kept = {
            one.record.digest: one
            for blob, one in found
            if one.record.signer_key_id in self.policy.people
            and self._is_from_before_leaving(one.record.signer_key_id, blob)
        }
        return [kept[digest] for digest in sorted(kept)]

    def _records_in(self, blob: str) -> list[StoredRecord]:
        return records_in(self.clone.blob(blob, self._limits.part_bytes) or b"")

    def _is_from_before_leaving(self, key_id: str, blob: str) -> bool:
        left_at = self._trust.leavers.get(key_id)
        return left_at is None or blob in self._before_leaving(left_at)

    def _still_counts(self, key_id: str, job: FoundJob, blob: str) -> bool:
        """Whether all that a leaver's key signed in a job is from before they left.

        Their objection lapses when they leave, and takes their acceptance with it.
        """
        if any(record.signer_key_id == key_id for record in job.objections):
            return False
        if self._is_from_before_leaving(key_id, blob):
            return True
        context, added = job.context, {one.record.digest for one in job.records}
        signed = [*context.acceptor_records, *context.own_results]
        return context.rounds[-1].ordered_by != key_id and all(
            record.digest in added for record in signed if record.signer_key_id == key_id
        )

    @cached_property
    def _unnamed_records(self) -> list[tuple[str, StoredRecord]]:
        return [(blob, one) for blob in self.evidence.unnamed for one in self._records_in(blob)]

    @cached_property
    def _unnamed_bundles(self) -> list[str]:
        return [
            blob
            for blob in self.evidence.unnamed
            if (self.clone.blob(blob, self._limits.buffer_bytes) or b"").startswith(
                b"manifest.json"
            )
        ]


class _Contents(NamedTuple):
    """File contents from the clone, or else from a job's bundle."""

    clone: Clone
    job: FoundJob | None

    def read(self, git_id: str) -> bytes | None:
        limit = DEFAULT_LIMITS.part_bytes
        if (content := self.clone.blob(git_id, limit)) is not None or self.job is None:
            return content
        signed, bundle = self.job.change.contents.get(git_id), self.job.bundle()
        for part in bundle.parts("file"):
            if signed and part.sha256 == signed.sha256 and part.size <= limit:
                content = bundle.read(part)
                is_right = (
                    content is not None and object_id("blob", content, format_of(git_id)) == git_id
                )
                return content if is_right else None
        return None

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        return self.clone.merge_text(base, ours, theirs)


def _with_records(content: bytes, records: Sequence[StoredRecord], limits: Limits) -> Bundle:
    with open_bundle(io.BytesIO(content), limits) as bundle:  # in memory, so it stays readable
        listed = {(part.role, part.name) for part in bundle.manifest.parts}
        pieces = {
            (one.role, one.content.name): one
            for record in records
            for one in record.pieces
            if (one.role, one.content.name) not in listed or one.role != "evidence"
        }
        return extended(bundle, pieces.values()) if pieces else bundle


def _may_touch(change: object, paths: Sequence[str]) -> bool:
    """Whether a job is worth reading, given its change if that is remembered."""
    if not isinstance(change, GitChange):
        return change is not None
    return len(change.steps) > 2 or {one.path for one in change.differences}.issuperset(paths)


def _recency(job: FoundJob, head_tree: str | None) -> tuple[str, int, bool]:
    rounds = job.context.rounds
    return rounds[-1].issued_at, len(rounds), job.change.steps[-1] == head_tree
