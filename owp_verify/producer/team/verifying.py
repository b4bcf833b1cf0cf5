"""Acting as a Verifier, usually in CI: running a job's checks, and publishing signed results."""

from collections.abc import Iterator, Sequence

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from owp_verify.credentials import refuse
from owp_verify.git.remote import Remote
from owp_verify.git.restoring import restore_tree
from owp_verify.producer.steps.checks import CheckOptions, CheckRun, check_tree
from owp_verify.producer.steps.remote_checks import results_file
from owp_verify.producer.team.reviewing import Proposal
from owp_verify.producer.team.team_clone import TeamClone, publish
from owp_verify.profiles.open.checks import counting_verifiers
from owp_verify.repository.evidence_branch import record_path


def run_as_verifier(
    team: TeamClone, proposal: Proposal, verifier: Signer, options: CheckOptions
) -> Iterator[CheckRun]:
    """Run the checks on the candidate, and under `retest` on the merge with the target too."""
    clone, job, seen = team.clone, proposal.job, proposal.seen
    if verifier.key_id not in counting_verifiers(seen.context, seen.context.open_rounds[-1]):
        raise UsageError(f"{verifier.key_id} took part in the work, so it cannot be its Verifier")
    trees = {seen.candidate.tree: job.change.trees}
    if team.jobs.policy.retest:
        if (merged := clone.merged_tree(team.target.tip, proposal.head)) is None:
            raise UsageError(f"{proposal.branch} conflicts with {team.target.name}")
        trees.setdefault(merged, clone.trees)
    for tree, listings in trees.items():
        restore_tree(clone, tree, listings, team.jobs.covering(job).contents.read)
        yield from check_tree(
            seen.terms.order,
            clone.root,
            verifier,
            options,
            tree=tree,
            fork=job.change.fork.tree,
            failures=seen.all_results,
        )


def publish_results(remote: Remote, proposal: Proposal, runs: Sequence[CheckRun]) -> None:
    """Put the signed results and their logs on the evidence branch, one file for each."""
    change, files = proposal.job.change, {}
    for run in runs:
        if run.result:
            refuse(run.output, f"the output of {run.check}")
            content = results_file([run])
            files[record_path(change, content, is_objection=not run.is_as_required)] = content
    publish(remote, proposal.job, files, f"Add check results for the change {change.id[:12]}")
