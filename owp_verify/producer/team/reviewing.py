"""A reviewer's decision on a branch: finding its job, and signing and publishing the decision."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.wire import open_v2
from owp_verify.credentials import refuse
from owp_verify.git.remote import NAME, Remote
from owp_verify.producer.steps.own_records import sign_decision, sign_withdrawal
from owp_verify.producer.steps.reviewing import Review, review_under
from owp_verify.producer.team.team_clone import TeamClone, publish
from owp_verify.replay.candidate import some_of
from owp_verify.repository.evidence_branch import record_path
from owp_verify.repository.job_loading import FoundJob
from owp_verify.repository.stored_records import Objection


class Proposal(NamedTuple):
    """A branch of the remote, and the verified job that covers it."""

    branch: str
    head: str
    job: FoundJob
    seen: Review
    objections: list[Objection]  # that stop this change, from any job


def find_proposal(team: TeamClone, branch: str) -> Proposal | None:
    """Find and verify the job of a branch that was just fetched. None if the change is exempt."""
    target = team.target
    if (head := team.tips.get(branch)) is None:
        raise UsageError(f"{NAME} has no branch {branch}; its author runs `owp-bundle push`")
    if team.clone.is_ancestor(head, target.tip):
        raise UsageError(f"{target.name} has all of {branch} already, so it is too late to decide")
    if not (paths := team.paths_needing_evidence(head)):
        return None
    if (job := team.jobs.for_branch(target.tip, head)) is None:
        raise UsageError(
            f"no job by a listed person makes {branch}'s change to {some_of(paths, 5)}; on that "
            'branch, run `owp-bundle run "OBJECTIVE"` and then `owp-bundle push`'
        )
    objections = team.jobs.objections(target.tip, head)
    return Proposal(branch, head, job, _verified(team, job), objections)


def decide(
    team: TeamClone,
    remote: Remote,
    proposal: Proposal,
    signer: Signer,
    *,
    accept: bool,
    reason: str,
    confirm: Callable[[], object],
) -> None:
    """Sign an acceptance or a rejection of exactly the proposal's job, and publish it.

    `confirm` is called after every reason to refuse and before signing, and raises to stop.
    """
    if accept:
        _refuse_useless_acceptance(team, proposal, signer)
    record = sign_decision(
        proposal.seen,
        signer,
        accept=accept,
        reason=reason,
        target=open_v2.Target(*team.target),
        supersedes=[one.digest for one in own_objections(team, proposal, signer)],
        confirm=confirm,
    )
    what = "an acceptance" if accept else "a rejection"
    _publish_record(remote, proposal.job, record, what, is_objection=not accept)


def own_objections(team: TeamClone, proposal: Proposal, signer: Signer) -> list[Objection]:
    """The signer's own rejections and withdrawals, which their acceptance would supersede."""
    person = team.jobs.policy.person
    return [
        one for one in proposal.objections if person(one.signer_key_id) == person(signer.key_id)
    ]


def find_acceptances(team: TeamClone, name: str, signer: Signer) -> list[tuple[FoundJob, Review]]:
    """Each round of a job that the signer's acceptance still stands for.

    `name` is a branch, which may have moved on, landed or been deleted, or a commit.
    """
    jobs, target = team.jobs, team.target.tip
    head = team.tips.get(name) or team.clone.resolve(name)
    has_landed = head is not None and team.clone.is_ancestor(head, target)
    latest = jobs.latest_on_branch(name, None)
    covering = head and (jobs.for_commit(head) if has_landed else jobs.for_branch(target, head))
    if not (latest or covering):
        raise UsageError(f"no job covers {name}; name a branch, or a commit that has landed")
    rounds = {
        one.context.rounds[-1].work_order: one
        for job in (covering, latest)
        if job
        for one in (*team.earlier_rounds(job), job)
    }
    verified = ((job, _verified(team, job)) for job in rounds.values())
    return [(job, seen) for job, seen in verified if seen.is_accepted_by(signer.key_id)]


def withdraw(
    remote: Remote,
    job: FoundJob,
    seen: Review,
    signer: Signer,
    *,
    reason: str,
    confirm: Callable[[], object],
) -> None:
    """Sign the withdrawal of the signer's acceptance of a job, and publish it."""
    record = sign_withdrawal(seen, signer, reason, confirm=confirm)
    _publish_record(remote, job, record, "a withdrawal", is_objection=True)


def _verified(team: TeamClone, job: FoundJob) -> Review:
    return review_under(team.whole_bundle(job), team.requirements_for(job))


def _refuse_useless_acceptance(team: TeamClone, proposal: Proposal, signer: Signer) -> None:
    """Raise UsageError with the reason why the gate would not count this acceptance."""
    policy, job, target = team.jobs.policy, proposal.job, team.target
    person = policy.person(signer.key_id)
    if policy.independent and any(
        policy.person(r.ordered_by) == person for r in job.context.rounds
    ):
        raise UsageError(
            f"you ({person}) ordered a round of this job, so your acceptance would not count; "
            f"ask someone else to run `owp-bundle review {shlex.quote(proposal.branch)}`"
        )
    if obstacles := proposal.seen.obstacles:
        causes = "; ".join(f"{f.code}: {f.where}: {f.message}" for f in obstacles[:5])
        raise UsageError(
            f"not accepted, as the job does not verify ({causes}); it needs another "
            "`owp-bundle run`, which you can ask for with --reject --reason TEXT"
        )
    if not team.jobs.starts_in(job, target.tip):
        raise UsageError(
            f"not accepted, as the job starts from a tree that {target.name} never had; "
            "its author rebases, and runs `owp-bundle run` again"
        )
    tip_tree = team.clone.describe(target.tip).tree
    if team.jobs.covering(job).contains(tip_tree, job.change.differences):
        raise UsageError(f"{target.name} has this change already, so it is too late to accept it")


def _publish_record(
    remote: Remote, job: FoundJob, record: bytes, what: str, *, is_objection: bool
) -> None:
    refuse(record, what)
    path = record_path(job.change, record, is_objection=is_objection)
    publish(remote, job, {path: record}, f"Add {what} of the change {job.change.id[:12]}")
