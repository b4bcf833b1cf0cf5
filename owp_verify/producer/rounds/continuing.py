"""Finding the job that a branch goes on with: in this clone's store, or on the evidence branch."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import structs

from bundle_format.git_trees import Difference, change_id
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.values import to_seconds
from bundle_format.wire.open_receipts import CheckResult
from owp_verify.options import read_requirements
from owp_verify.pipeline import examine, new_context
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.rounds.branch_store import BranchStore
from owp_verify.producer.rounds.project import Project
from owp_verify.profiles.open.added_records import with_records
from owp_verify.replay.context import Context
from owp_verify.repository.evidence_branch import Evidence
from owp_verify.repository.job_loading import FoundJob
from owp_verify.repository.jobs import Jobs
from owp_verify.sources import open_bundle
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Claim

_UNTRUSTED = "is damaged, or was ordered with a key that no longer counts"


class JobSoFar(NamedTuple):
    """A job's bundle, and what verifying it under the team's trust file showed."""

    content: bytes
    context: Context

    @classmethod
    def read(cls, content: bytes, trust: Trust) -> Self:
        """Verify a stored bundle."""
        requirements = structs.replace(read_requirements(jobs=1), trust=trust)
        context = new_context(requirements, has_own_files=True)
        examine(io.BytesIO(content), "", requirements, context, None)
        return cls(content, context)

    @property
    def can_be_followed(self) -> bool:
        """Whether it is whole, and every round was ordered by someone who is still trusted."""
        findings = self.context.findings.listed
        return bool(self.context.rounds) and all(Claim.INTACT not in f.claims for f in findings)

    @property
    def orders(self) -> list[str]:
        """The digest of each round's work order."""
        return [one.work_order for one in self.context.rounds]

    @property
    def commit(self) -> str | None:
        """The last commit that the job knows: its candidate, or a cut-off round's base."""
        last = self.context.open_rounds[-1]
        closing = last.state.closing
        commit: str | None = (closing and closing.candidate.commit) or last.terms.order.base.commit
        return commit

    @property
    def differences(self) -> list[Difference]:
        """The job's whole change, as of its last closed round."""
        changes = [one.change.at_end for one in self.context.open_rounds if one.change]
        return changes[-1] if changes else []


def find_earlier(
    project: Project, store: BranchStore, scratch: str, tell: Callable[[str], object]
) -> tuple[JobSoFar, Path] | None:
    """Return the job that the branch continues, and its bundle with the team's later decisions.

    The bundle is written to the folder `scratch`. None means that the branch starts a new job.
    """
    jobs = Jobs(project.clone, Evidence(project.clone), project.trust)
    job = _local_job(project, store, jobs, tell)
    if found := jobs.latest_on_branch(store.branch, None):
        job = _local_or_pushed(job, found, project, store, jobs, tell)
    if job is None:
        return None
    return job, _with_decisions(job, jobs, Path(scratch, "earlier.owp.tar"))


def follow_rename(project: Project, store: BranchStore) -> None:
    """Move a job to this store from that of a name which its branch had before `git branch -m`."""
    if store.latest_bundle():
        return
    checkout = project.checkout
    for name in checkout.former_names(store.branch):
        former = BranchStore.of(checkout.top, name)
        if former.folder.exists() and not checkout.resolve(f"refs/heads/{name}"):
            store.take_over(former)
            return


def _local_job(
    project: Project, store: BranchStore, jobs: Jobs, tell: Callable[[str], object]
) -> JobSoFar | None:
    """The job in the store, unless it is over."""
    if (latest := store.latest_bundle()) is None:
        return None
    job, closed_file = JobSoFar.read(latest.read_bytes(), project.trust), store.closed_bundle()
    if not job.can_be_followed:
        reason = _UNTRUSTED
    elif (
        closed_file
        and job.context.open_rounds[0].terms.order.fork.commit != project.target.tip
        and _has_landed(jobs.load(closed_file.read_bytes(), "", None), project, jobs)
    ):
        reason = f"has landed on {project.target.name}"
    elif not _belongs_to_branch(job, project, store.branch, is_local=True):
        reason = "was for other work"
    else:
        return job
    _end_job(store, reason, tell)
    return None


def _local_or_pushed(
    local: JobSoFar | None,
    found: FoundJob,
    project: Project,
    store: BranchStore,
    jobs: Jobs,
    tell: Callable[[str], object],
) -> JobSoFar | None:
    """Choose between the two. Pushed rounds come first, since others may have decided on them."""
    if local and found.context.rounds[-1].work_order in local.orders:
        return local
    is_same_job = local is not None and local.orders[0] == found.context.rounds[0].work_order
    if _has_landed(found, project, jobs):
        if is_same_job:
            _end_job(store, f"has landed on {project.target.name}", tell)
        return None if is_same_job else local
    pushed = JobSoFar.read(found.content, project.trust)
    if not pushed.can_be_followed:
        tell(f"The pushed job on {store.branch} is not continued, since it {_UNTRUSTED}.")
        return local
    if not (is_same_job or _belongs_to_branch(pushed, project, store.branch, is_local=False)):
        return local
    if local and local.orders[-1] not in pushed.orders:
        tell(
            "The evidence branch has other rounds for this branch than this clone. This run "
            "follows those, and what your unpushed rounds changed counts as your own work."
        )
        store.set_aside()
    return pushed


def _has_landed(job: FoundJob | None, project: Project, jobs: Jobs) -> bool:
    """Any commit contains an empty change, so a job that has changed nothing yet goes on."""
    return bool(job and job.change.differences and jobs.has_landed(job, project.target.tip))


def _end_job(store: BranchStore, reason: str, tell: Callable[[str], object]) -> None:
    tell(f"This is a new job, since the earlier one on {store.branch} {reason}.")
    store.set_aside()


def _belongs_to_branch(job: JobSoFar, project: Project, branch: str, *, is_local: bool) -> bool:
    """Whether the branch still holds this job's work, and was not made again for other work.

    A rebase or a squash changes every commit, so this also asks git's reflog and the files.
    """
    checkout, tip, commit = project.checkout, project.target.tip, job.commit
    if commit and checkout.contains("HEAD", commit) and not checkout.contains(tip, commit):
        return True
    made = checkout.creation(branch)
    is_newer = made is not None and made.seconds > to_seconds(job.context.rounds[-1].issued_at)
    if is_local and not is_newer:
        return True
    changed = branch_change(project)
    if made and checkout.contains(tip, made.commit) and is_newer:  # made afresh from the target
        return not {(d.path, d.new) for d in changed}.isdisjoint(
            (d.path, d.new) for d in job.differences
        )
    return not {d.path for d in changed}.isdisjoint(d.path for d in job.differences)


def branch_change(project: Project) -> list[Difference]:
    """What the checked-out commit changes, from where it leaves the target."""
    clone = project.clone
    fork, head = clone.describe(project.fork()), clone.describe(clone.commit("HEAD"))
    return clone.trees.differences(fork.tree, head.tree)


def _with_decisions(job: JobSoFar, jobs: Jobs, output: Path) -> Path:
    """Write the job's bundle with the evidence branch's decisions about any of its rounds.

    Results stay behind: each is about one round's work order, and a new round needs its own.
    """
    orders = set(job.orders)
    changes = {change_id(one.change.at_end) for one in job.context.open_rounds if one.change}
    records = [
        one.record
        for change in sorted(changes)
        for one in jobs.records_about(change)
        if one.record.work_order_digest in orders and not isinstance(one.record, CheckResult)
    ]
    if not records:
        output.write_bytes(job.content)
        return output
    with open_bundle(io.BytesIO(job.content), DEFAULT_LIMITS) as bundle:
        # This copy is not published, and the scan must not take a part out of it.
        write_bundle(with_records(bundle, records), output, allow_secrets=["*"])
    return output
