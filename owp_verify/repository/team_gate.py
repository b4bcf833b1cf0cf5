"""The gate under a policy: may this head land on its target? SPEC 15.5."""

from collections.abc import Callable

from bundle_format.errors import UsageError
from bundle_format.git_trees import InvalidTree
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.git.clone import Clone
from owp_verify.repository.evidence_branch import Evidence
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.judging import Judge, JudgedChange, exception_report
from owp_verify.repository.landing import Step
from owp_verify.repository.team_trust import trust_at
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Claim


def gate(
    clone: Clone,
    target: str,
    head: str = "HEAD",
    *,
    trust_of: Callable[[str], Trust | None] | None = None,
    target_name: str | None = None,
    bundle: bytes | None = None,
    required: tuple[Claim, ...] = tuple(Claim),
    limits: Limits = DEFAULT_LIMITS,
) -> list[JudgedChange]:
    """Judge what landing `head` would do to `target`: one change, or several for a merge queue.

    `trust_of` gives the trust for a change that lands on a commit; by default, that commit's trust
    file. `target_name` is the target's branch, if `target` is a commit id. `bundle` is a job
    besides those on the branch.
    """
    evidence, name = Evidence(clone), target_name or clone.branch_name(target)

    def judge_at(parent: str) -> Judge:
        trust = trust_of(parent) if trust_of else trust_at(clone, parent)
        if trust is None or trust.policy is None:
            raise UsageError(
                f"the commit {parent[:12]} has no trust file with a [policy]; run `owp-bundle init`"
            )
        return Judge(Jobs(clone, evidence, trust, limits), name, required, bundle)

    try:
        return _judged(clone, target, head, judge_at, required)
    except InvalidTree as error:
        raise UsageError(f"the trees of {head} and {target} cannot be compared: {error}") from None


def _judged(
    clone: Clone,
    target: str,
    head: str,
    judge_at: Callable[[str], Judge],
    required: tuple[Claim, ...],
) -> list[JudgedChange]:
    target_commit, head_commit = clone.commit(target), clone.commit(head)
    tip = clone.describe(head_commit)
    if clone.is_ancestor(head_commit, target_commit):  # it has landed, so judge it as it did
        if not tip.parents:
            raise UsageError(f"{head} is the repository's first commit, so it changes nothing")
        return [judge_at(tip.parents[0]).judge_from(tip.parents[0], [tip])]
    judge = judge_at(target_commit)
    line = clone.first_parent_line(head_commit, target_commit)
    # What a forge would make of it. Covering then holds that to the change that was accepted.
    is_ahead = clone.is_ancestor(target_commit, head_commit)
    landed = tip.tree if is_ahead else clone.merged_tree(target_commit, head_commit)
    step = Step(target_commit, clone.describe(target_commit).tree, landed or tip.tree, line)
    if landed is None:
        problem = f"it conflicts with {target}; rebase or merge, then record that as a new round"
        report = exception_report(step, "change-uncovered", problem, required)
        return [JudgedChange(commits=line, paths=[], report=report)]
    whole = judge.judge(step)
    if whole.exit_code == 0 or len(line) < 2 or line[0].parents[:1] != (target_commit,):
        return [whole]
    queue, parent = [], target_commit
    while line:
        queue.append(change := judge.judge_from(parent, line))
        parent, line = change.commits[-1].id, line[len(change.commits) :]
        # Only a change that passes may alter the rules for those behind it.
        if line and not any(one.exit_code for one in queue):
            judge = judge_at(parent)
    # A pull request of several commits is one change. Only a queue has several that are covered.
    is_covered = whole.report is not None and whole.report.work_order is not None
    if is_covered and (whole.exit_code == 4 or any(change.exit_code for change in queue)):
        return [whole]
    return queue if any(change.ordered_by for change in queue) else [whole]
