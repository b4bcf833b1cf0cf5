"""Publishing a branch and the bundle of its job."""

import os
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone
from owp_verify.git.remote import NAME, Remote
from owp_verify.git.user_checkout import UserCheckout
from owp_verify.producer.packing.pack import write_copies
from owp_verify.producer.rounds.branch_store import BranchStore
from owp_verify.producer.team.team_clone import TeamClone
from owp_verify.replay.candidate import some_of
from owp_verify.repository.evidence_branch import BRANCH
from owp_verify.repository.job_loading import FoundJob
from owp_verify.sources import open_bundle

_RUN = '`owp-bundle run "OBJECTIVE"`'


class Push(NamedTuple):
    """What a push is going to publish."""

    branch: str
    head: str
    replacing: str | None  # the remote's commit that a rebased branch overwrites
    job: FoundJob | None  # None if every changed path is exempt


class _Authorship(NamedTuple):
    """What a rebase leaves as it is in a commit."""

    email: str
    seconds: str
    subject: str


def plan_push(team: TeamClone, remote: Remote, allow_secrets: Sequence[str] = ()) -> Push:
    """Work out what to publish for the branch that is checked out. This changes nothing.

    Raises UsageError if no job covers the branch, or if the push would lose someone's commits.
    """
    clone, target = team.clone, team.target
    branch = None if clone.is_bare else UserCheckout(clone.root).branch()
    if branch is None or branch in (target.name, BRANCH):
        raise UsageError(f"check out the branch that holds the work, or make one with {_RUN}")
    store, head = BranchStore.of(clone.root, branch), clone.commit(f"refs/heads/{branch}")
    if store.has_open_round():
        raise UsageError(f"the last round on {branch} is running or was cut off; {_RUN} goes on")
    job = None
    if stored := store.closed_bundle():
        job = team.jobs.load(_scanned(stored, allow_secrets), "", None)
    if not (job and team.is_covered_by(job, head)):
        job = team.jobs.for_branch(target.tip, head)
    if job is None and (paths := team.paths_needing_evidence(head)):
        raise UsageError(
            f"no recorded job makes {branch}'s change to {some_of(paths, 5)}; "
            f"record it with {_RUN}, then push again"
        )
    return Push(branch, head, _lease(remote, branch, head, target.tip), job)


def push_branch(remote: Remote, push: Push) -> None:
    """Publish the code, and make the remote's branch the upstream if there is none."""
    remote.push_code(push.head, push.branch, replacing=push.replacing)
    section = f"branch.{push.branch}"
    if not remote.clone.git("config", "--get", f"{section}.merge", no=1):
        remote.clone.git("config", f"{section}.remote", NAME)
        remote.clone.git("config", f"{section}.merge", f"refs/heads/{push.branch}")


def _scanned(path: Path, allow_secrets: Sequence[str]) -> bytes:
    """A stored bundle, if the scan finds nothing. Nothing can be taken off the branch again."""
    with open_bundle(path) as bundle:
        packed = write_copies({"": bundle}, file := BytesIO(), allow_secrets=allow_secrets)
    for part, secrets in packed.withheld:
        raise UsageError(
            f"the bundle's part {part.name} holds {secrets[0]}, so nothing was pushed; "
            f"after a false alarm, pass --allow-secret {part.name}"
        )
    return file.getvalue()


def _lease(remote: Remote, branch: str, head: str, target: str) -> str | None:
    """The remote commit that a push of `head` has to overwrite, or None for a fast-forward.

    Raises UsageError if that would lose work: anything that this clone's branch never had, or a
    commit by another author that `head` does not have in rebased form.
    """
    clone, tip = remote.clone, remote.heads(branch).tips.get(branch)
    if tip and clone.tree_of(tip) is None:
        remote.fetch_objects(branch)
    if tip is None or clone.is_ancestor(tip, head):
        return None
    had = clone.git("rev-list", "--walk-reflogs", f"refs/heads/{branch}", "--").decode().split()
    if lost := list(_commits(clone, tip, [head, target, *had]).values()):
        raise UsageError(
            f"{NAME} has commits on {branch} that you do not have ({some_of(lost, 3)}); "
            f"run `git pull --rebase {NAME} {branch}` first. Nothing was pushed"
        )
    own = os.fsdecode(clone.git("config", "--get", "user.email", no=1)).strip()
    own = os.environ.get("GIT_AUTHOR_EMAIL", own)
    kept = _commits(clone, head, [tip], "--no-merges")
    dropped = _commits(clone, tip, [head, target], "--no-merges")
    if lost := [c for key, c in dropped.items() if key not in kept and key.email != own]:
        raise UsageError(
            f"this would remove other people's commits from {branch} ({some_of(lost, 3)}); if you "
            f"mean to, run `git push --force-with-lease {NAME} {branch}` first. Nothing was pushed"
        )
    return tip


def _commits(
    clone: Clone, tip: str, without: Sequence[str], *options: str
) -> dict[_Authorship, str]:
    """Describe each commit that `tip` has, and that the commits in `without` lack."""
    revisions = "".join([f"{tip}\n", *(f"^{commit}\n" for commit in without)])
    options += ("--no-commit-header", "--format=%h%x00%ae%x00%at%x00%s", "--stdin")
    listed = os.fsdecode(clone.git("rev-list", *options, given=revisions.encode()))
    rows = (line.split("\0", 3) for line in listed.split("\n") if line)
    return {
        _Authorship(email, at, subject): f"{id_} by {email}" for id_, email, at, subject in rows
    }
