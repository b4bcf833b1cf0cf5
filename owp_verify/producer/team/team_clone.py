"""What the team commands share: the target branch, its trust file, and the jobs that it trusts."""

from collections.abc import Callable, Mapping
from typing import Self

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.values import current_time
from bundle_format.wire import open_v2
from owp_verify.git.clone import Clone
from owp_verify.git.evidence_writer import Added, add_files
from owp_verify.git.remote import NAME, Remote, tracking_ref
from owp_verify.git.user_checkout import Target, UserCheckout
from owp_verify.options import Requirements, read_requirements
from owp_verify.profiles.open.added_records import with_records
from owp_verify.repository.evidence_branch import BRANCH, Evidence, bundle_path
from owp_verify.repository.job_loading import FoundJob
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at


class TeamClone:
    """A clone, as the trust file on `target` sees it."""

    def __init__(self, clone: Clone, target: Target, tips: Mapping[str, str] | None = None) -> None:
        trust = trust_at(clone, target.tip)
        if trust is None or trust.policy is None:
            raise UsageError(
                f"{target.name} has no {DEFAULT_TRUST} with a [policy]; "
                f"run `owp-bundle init`, and push its files to {target.name}"
            )
        self.clone, self.target = clone, target
        self.tips = tips or {}  # of the branches that were just fetched
        self.trust = trust.as_of(current_time())
        self.jobs = Jobs(clone, Evidence(clone), self.trust)

    @classmethod
    def fetch(cls, remote: Remote, *branches: str, warn: Callable[[str], object]) -> Self:
        """Fetch the target, the evidence branch and these branches, and read their trust file."""
        clone = remote.clone
        had = clone.refs(tracking_ref(BRANCH)).get(tracking_ref(BRANCH))
        default, tips = remote.fetch(BRANCH, *branches, with_default=True)
        if default is None:  # the remote's HEAD names a branch that it does not have
            default = UserCheckout(clone.root).target().name
            tips |= remote.fetch(default).tips
        if default not in tips:
            raise UsageError(f"{NAME} has no branch {default}; run `git push {NAME} {default}`")
        if had and not (BRANCH in tips and clone.is_ancestor(had, tips[BRANCH])):
            warn(
                f"Someone rewrote or deleted {BRANCH} on {NAME}, so records may be lost. "
                f"Its tip was {had}. Protect that branch from force pushes."
            )
        return cls(clone, Target(default, tips[default]), tips)

    def paths_needing_evidence(self, head: str) -> list[str]:
        """The paths that a branch changes, apart from exempt ones."""
        step = self.jobs.covering().step(*self.jobs.branch_step(self.target.tip, head))
        return [difference.path for difference in step]

    def is_covered_by(self, job: FoundJob, head: str) -> bool:
        """Whether a job makes exactly the change of a branch."""
        step = self.jobs.branch_step(self.target.tip, head)
        return self.jobs.covering(job).covered_part(job.change, *step) is not None

    def earlier_rounds(self, job: FoundJob) -> list[FoundJob]:
        """The job as the evidence branch has it after each earlier round, oldest first."""
        orders = [one.work_order for one in job.context.rounds[:-1]]
        prefixes, found = {digest[:16] for digest in orders}, {}
        for change_id, folder in self.jobs.evidence.folders.items() if orders else ():
            for stored in folder.bundles:
                if stored.order_prefix in prefixes:
                    content = self.clone.blob(stored.blob, DEFAULT_LIMITS.buffer_bytes) or b""
                    earlier = self.jobs.load(content, stored.blob, change_id)
                    if earlier and earlier.is_trusted:
                        found[earlier.context.rounds[-1].work_order] = earlier
        return [found[digest] for digest in orders if digest in found]

    def whole_bundle(self, job: FoundJob) -> Bundle:
        """A job's bundle with its records, and the decisions on its earlier rounds."""
        records = [
            record
            for earlier in self.earlier_rounds(job)
            for record in earlier.context.acceptor_records
            if isinstance(record, open_v2.Decision | open_v2.Withdrawal)
        ]
        return with_records(job.bundle(), records)

    def blob_reader(self, job: FoundJob) -> Callable[[str], bytes | None]:
        """Reads a file's content from the clone, or else from a bundle of any of a job's rounds."""
        sources = [self.jobs.covering(one).contents for one in (job, *self.earlier_rounds(job))]

        def read(git_id: str) -> bytes | None:
            found = (source.read(git_id) for source in sources)
            return next((content for content in found if content is not None), None)

        return read

    def requirements_for(self, job: FoundJob) -> Requirements:
        """The trust under which a job was found. A leaver's key may still count in it."""
        policy = job.context.settings.policy
        assert policy
        counting = policy.maintainers | policy.acceptors | (policy.verifiers or frozenset())
        trust = self.trust.with_leavers(counting & self.trust.leavers.keys())
        return structs.replace(read_requirements(), trust=trust)


def publish(remote: Remote, job: FoundJob, records: Mapping[str, bytes], message: str) -> Added:
    """Put a job's bundle on the evidence branch, with records that are given by their paths.

    The bundle goes along with every record, so that nobody can hide it from one by moving it.
    """
    assert job.context.order
    path = bundle_path(job.change, job.context.order, job.content)
    return add_files(remote, BRANCH, {path: job.content, **records}, f"{message}\n")
