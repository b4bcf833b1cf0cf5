"""Auditing a commit by the bundle file that it adds, as the gate judged it. SPEC 15.5."""

import io

from msgspec import structs

from bundle_format.limits import Limits
from bundle_format.wire import open_v2
from owp_verify.git.clone import Clone
from owp_verify.options import read_requirements
from owp_verify.pipeline import build_report, examine, new_context
from owp_verify.repository.history import Change, History
from owp_verify.repository.landing import Step
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Report


def judge_by_file(
    clone: Clone, step: Step, path: str, blob: str, trust: Trust, limits: Limits
) -> Report | None:
    """Verify that the bundle at `path` delivers a step of one commit.

    Returns None for a job of version 2 under a policy. Covering judges that, with the records on
    the evidence branch.
    """
    requirements = structs.replace(read_requirements(limits=limits, jobs=1), trust=trust)
    context = new_context(requirements, has_own_files=True)
    examine(io.BytesIO(clone.blob(blob) or b""), path, requirements, context, None)
    if trust.policy and context.profile in (None, open_v2.PROFILE):
        return None
    if context.bundle_id:
        change = Change(head=_reviewed_commit(clone, step), target=step.parent, trusted=step.parent)
        history = History(clone, change, limits)
        history.check({name: one for name, one in history.entries.items() if name != path}, context)
    return build_report(context, step.label, requirements.required)


def _reviewed_commit(clone: Clone, step: Step) -> str:
    """The branch that a merge commit merged, if it adds nothing of its own. Else the commit."""
    commit = step.commits[0]
    is_merge = len(commit.parents) == 2 and clone.merge_bases(*commit.parents)
    is_plain = is_merge and clone.merged_tree(*commit.parents) == commit.tree
    return commit.parents[1] if is_plain else commit.id
