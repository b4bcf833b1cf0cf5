"""`owp-bundle push`: publish the branch, and its job's bundle on the evidence branch."""

import shlex
from collections.abc import Iterator

from owp_verify.cli.file_options import AllowedSecrets
from owp_verify.cli.printing import print_lines, print_rows
from owp_verify.cli.program import print_message
from owp_verify.git.clone import open_clone
from owp_verify.git.remote import NAME, Remote
from owp_verify.producer.team.pushing import Push, plan_push, push_branch
from owp_verify.producer.team.team_clone import TeamClone, publish
from owp_verify.reports.wording import counted
from owp_verify.repository.evidence_branch import BRANCH
from owp_verify.repository.job_loading import FoundJob
from owp_verify.verdict import Kind


def push_command(*, allow_secret: AllowedSecrets = None) -> None:
    """Publish the branch that is checked out, and the evidence of its job.

    After a rebase it overwrites the remote's branch, unless that would lose someone's commits.
    Whoever can read the repository can read the evidence, and nothing is ever taken off it.
    """
    with open_clone() as clone:
        remote = Remote(clone)
        team = TeamClone.fetch(remote, warn=print_message)
        push = plan_push(team, remote, allow_secret or ())
        print_rows(_rows(push), 10)
        push_branch(remote, push)
        if push.job is None:
            print_lines([f"Pushed {push.branch}. It needs no evidence and no review."])
            return
        added = publish(remote, push.job, {}, f"Add a job for the change {push.job.change.id[:12]}")
    state = "now has" if added.is_new else "already had"
    print_lines([f"Pushed {push.branch}. {BRANCH} {state} its job, at {added.tip[:12]}."])
    is_exempt = all(team.jobs.policy.exempts(one.path) for one in push.job.change.differences)
    print_lines(["It needs no review."] if is_exempt else _next_steps(push.branch, push.job))


def _rows(push: Push) -> Iterator[tuple[str, str]]:
    replacing = f", in place of {push.replacing[:12]}" if push.replacing else ""
    yield "Branch", f"{push.branch} at {push.head[:12]}, to {NAME}{replacing}"
    if push.job is None:
        return
    rounds, bundle = push.job.context.rounds, push.job.bundle()
    yield "Evidence", f"{len(push.job.content):,} bytes, to {BRANCH}. All readers of {NAME} see:"
    yield from (("", f"the objective of round {one.number}: {one.objective}") for one in rounds)
    calls, denied = sum(one.calls for one in rounds), sum(one.denied for one in rounds)
    yield "", f"{counted(calls, 'call')} and {denied:,} denied, with tools, programs and paths"
    yield "", f"{counted(len(bundle.parts('file')), 'version')} of changed files"
    yield "", f"{counted(len(bundle.parts('evidence')), 'log')}, such as the output of checks"


def _next_steps(branch: str, job: FoundJob) -> Iterator[str]:
    findings = job.context.findings.listed
    faults = [one for one in findings if one.kind is not Kind.UNFINISHED]
    yield from (f"The gate will refuse it: {one.message}" for one in faults[:5])
    if any(one.code == "not-accepted" for one in findings):
        yield f"A reviewer now runs: owp-bundle review {shlex.quote(branch)}"
