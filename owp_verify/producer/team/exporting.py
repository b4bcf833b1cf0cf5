"""Finding the job behind a branch or a landed commit, to hand its bundle to someone outside."""

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone
from owp_verify.git.remote import tracking_ref
from owp_verify.git.user_checkout import Target, UserCheckout
from owp_verify.producer.team.team_clone import TeamClone
from owp_verify.repository.evidence_branch import BRANCH, FETCH_COMMAND


def bundle_for(clone: Clone, revision: str) -> Bundle:
    """The bundle of the job that covers a branch or a landed commit, with all of its records.

    A landed commit's job is found by the trust file of its parent, as in an audit.
    """
    target = UserCheckout(clone.root).target()
    commit = clone.resolve(revision) or clone.resolve(tracking_ref(revision))
    if commit and clone.is_ancestor(commit, target.tip):
        parent, *_ = clone.describe(commit).parents or (commit,)
        team = TeamClone(clone, Target(f"the parent of {revision}", parent))
        job = team.jobs.for_commit(commit)
    else:
        team = TeamClone(clone, target)
        # A branch that has landed may be deleted, and its job still names it.
        jobs = team.jobs
        job = (
            jobs.for_branch(target.tip, commit) if commit else jobs.latest_on_branch(revision, None)
        )
    if job:
        return team.whole_bundle(job)
    if not team.jobs.evidence.tips:
        raise UsageError(f"this clone has no branch {BRANCH}; get it with `{FETCH_COMMAND}`")
    if commit is None:
        raise UsageError(f"the repository has no commit or branch {revision!r}; fetch it first")
    raise UsageError(
        f"no job on {BRANCH} covers {revision}; try `git fetch`, or `owp-bundle push` your work"
    )
