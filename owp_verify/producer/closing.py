"""Ending a job with its candidate."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.wire.open_order import TreeEntry, TreeRef
from owp_verify.producer import secrets
from owp_verify.producer.recorder import Contents, Job
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.producer.workspace.entries import content_on_disk
from owp_verify.profiles.open.checks import shortfalls
from owp_verify.profiles.open.trees import BASE, CANDIDATE
from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import covers


class Closing(NamedTuple):
    candidate: TreeRef
    changed_paths: list[str]
    untracked_paths: list[str]  # in the candidate, and not yet known to git
    objections: list[str]  # what verification will hold against it


def close_job(
    job: Job, *, anyway: bool = False, files: bool = True, withhold: Collection[str] = ()
) -> Closing:
    """Close with the workspace as the candidate. It is final, so any objection stops it unless
    `anyway`. The changed files go into the bundle with `files`, but for the roots in `withhold`."""
    if job.state.closing:
        raise UsageError("the job is closed already")
    with open_change(job) as change, job.batch():
        found = objections(job, change)
        if found and not anyway:
            advice = "closing is final, so mend that first, or pass --anyway"
            raise UsageError(f"not closed: {'; '.join(found)}; {advice}")
        carried = [path for path in change.paths if files and not covers(list(withhold), path)]
        job.record_close(change.candidate.ref, _parts(change, carried))
    untracked = [path for path in change.workspace.untracked if path in change.candidate.entries]
    return Closing(change.candidate.ref, change.paths, untracked, found)


def objections(job: Job, change: Change) -> list[str]:
    found, roots = [], job.order.write_roots
    if outside := [path for path in change.paths if not covers(roots, path)]:
        found.append(f"the candidate changes {some_of(outside)}, outside the write roots {roots}")
    runs = list(job.state.runs.get(change.candidate.ref.tree, {}).values())
    return found + [
        problem for check in job.order.checks for _, _, problem in shortfalls(check, runs)
    ]


def _parts(change: Change, carried: list[str]) -> Iterator[Contents]:
    candidate, root = change.candidate, change.workspace.root
    secrets.refuse("\n".join(change.paths).encode(), "the name of a changed file")
    yield Contents("tree", f"{CANDIDATE}.tree.json", candidate.manifest)
    if candidate.commit_object:
        secrets.refuse(candidate.commit_object, f"the message of the commit {candidate.ref.commit}")
        yield Contents("commit", f"{CANDIDATE}.commit", candidate.commit_object)
    for path in carried:
        old, new = change.base.get(path), candidate.entries.get(path)
        if old and old.mode != SUBMODULE_MODE:
            content = change.base_content(old)
            # Replay does without the old file, and taking a secret out of it may have been the job.
            if content is not None and not any(secrets.find([content])):
                yield Contents("file", f"{BASE}/{path}", content)
        if new and new.mode != SUBMODULE_MODE:
            _refuse_secret(change, new)
            yield Contents("file", f"{CANDIDATE}/{path}", content_on_disk(root, new))


def _refuse_secret(change: Change, entry: TreeEntry) -> None:
    for secret in secrets.find(content_on_disk(change.workspace.root, entry)):
        raise UsageError(
            f"not closed: {entry.path} holds {secret}, and the bundle would carry it; "
            f"take it out, or pass --withhold {entry.path}"
        )
