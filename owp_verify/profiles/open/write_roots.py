"""Whether the paths that the work changed were its to change. SPEC 7.5."""

from collections.abc import Iterable, Sequence

from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.replay.candidate import some_of
from owp_verify.replay.context import Context
from owp_verify.replay.policy import Policy
from owp_verify.replay.roots import WHOLE_TREE, covers, is_in_git_folder


def granted_roots(terms: Terms, state: State) -> list[str]:
    """The write roots of every grant that was issued to a developer."""
    developers = set(terms.developers.values())
    held = (grant for grant in state.grants.values() if grant.holder in developers)
    return sorted({root for grant in held for root in grant.write_roots})


def paths_outside_roots(terms: Terms, state: State, changed: Iterable[str]) -> list[str]:
    """The changed paths that the work order does not cover, or that no developer was granted."""
    ordered, granted = terms.order.write_roots, granted_roots(terms, state)
    return [
        path
        for path in changed
        if is_in_git_folder(path) or not (covers(ordered, path) and covers(granted, path))
    ]


def unordered_protected_paths(
    terms: Terms, policy: Policy | None, changed: Iterable[str]
) -> list[str]:
    """The changes to a team's trust file and workflows that no root names explicitly."""
    named = [root for root in terms.order.write_roots if root != WHOLE_TREE]
    return [
        path for path in changed if policy and policy.protects(path) and not covers(named, path)
    ]


def check_roots(context: Context, terms: Terms, state: State, changed: Sequence[str]) -> None:
    """Add a finding if the work changed a path outside its roots, whatever its receipts say."""
    outside = paths_outside_roots(terms, state, changed)
    if protected := unordered_protected_paths(terms, context.settings.policy, changed):
        problem = f"changes {some_of(protected)}, which only a root other than `.` covers"
        context.findings.add("change-outside-roots", "candidate", problem)
    if outside:
        # The candidate does not show which developer made a change, unless there is only one.
        actor, *others = terms.developers.values()
        context.findings.add(
            "change-outside-roots",
            "candidate",
            f"changes {some_of(outside)}, outside the write roots {granted_roots(terms, state)}",
            signer=terms.sidecar,
            actor=context.discredited or (None if others else actor),
        )
