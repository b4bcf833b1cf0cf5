"""What changed on a branch outside any round. Whoever orders the next round answers for it."""

from collections.abc import Sequence

from bundle_format.errors import UsageError
from owp_verify.git.user_checkout import Authored
from owp_verify.producer.rounds.continuing import JobSoFar, branch_change
from owp_verify.producer.rounds.project import Project
from owp_verify.replay.candidate import some_of
from owp_verify.replay.roots import WHOLE_TREE, covers


def commits_by_others(project: Project, earlier: JobSoFar | None) -> list[Authored]:
    """The branch's commits since its last round whose author is not the user."""
    checkout = project.checkout
    email = checkout.user_email().casefold()
    commits = checkout.commits_since(earlier and earlier.commit, project.target.tip)
    return [commit for commit in commits if commit.email.casefold() != email]


def refuse_outside_roots(project: Project, earlier: JobSoFar | None, roots: Sequence[str]) -> None:
    """Refuse to record own work that the roots do not cover. Undoing a change needs no root."""
    known = set(earlier.differences if earlier else ())
    paths = [one.path for one in branch_change(project) if one not in known]
    if outside := [path for path in paths if not covers(roots, path)]:
        raise UsageError(
            f"nothing was signed: the branch changes {some_of(outside)}, outside the write roots; "
            "undo that, or add a --write"
        )
    named = [root for root in roots if root != WHOLE_TREE]
    protected = [p for p in paths if project.policy.protects(p) and not covers(named, p)]
    if protected and project.is_trust_on_target:
        raise UsageError(
            f"nothing was signed: the branch changes {some_of(protected)}, which `.` does not "
            f"cover; if you mean that, add --write . --write {protected[0].split('/')[0]}"
        )
