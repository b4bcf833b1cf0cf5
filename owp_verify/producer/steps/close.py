"""Closing a job: signing its candidate, and storing the changed files for its bundle."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.manifest import MANIFEST_NAME
from bundle_format.wire.open_order import TreeRef
from owp_verify import credentials
from owp_verify.producer.job import Contents, Job
from owp_verify.producer.orders.terms import tidy_root
from owp_verify.producer.packing import allowances
from owp_verify.producer.packing.changed_files import LeftOut
from owp_verify.producer.packing.job_files import store_changed_files
from owp_verify.producer.packing.screen import FalseAlarms
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.profiles.open.check_runs import shortfalls
from owp_verify.profiles.open.trees import CANDIDATE
from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import covers


class Closing(NamedTuple):
    """What closing a job did."""

    candidate: TreeRef
    changed_paths: list[str]
    untracked_paths: list[str]  # in the candidate, and not yet known to git
    objections: list[str]  # why the job will not verify
    left_out: Sequence[LeftOut] = ()  # changed files that seem to hold credentials


def close_job(
    job: Job,
    *,
    anyway: bool = False,
    files: bool = True,
    commit: bool = True,
    withhold: Collection[str] = (),
    allow_secrets: Collection[str] = (),
) -> Closing:
    """Close the job with the workspace as its candidate.

    Closing is final, so a job that would not verify is refused unless `anyway` is set.
    With `files`, the changed files go into the bundle, except those under the roots in `withhold`
    and those that hold a credential. With `commit`, so does the candidate's git commit, which
    has its author and message. The job remembers `allow_secrets` for its bundles.
    """
    if job.state.closing:
        raise UsageError("the job is closed already")
    with open_change(job) as change, job.batch():
        found = objections(job, change)
        if found and not anyway:
            advice = "closing is final, so fix that first, or pass --anyway"
            raise UsageError(f"not closed: {'; '.join(found)}; {advice}")
        withheld = [_withheld_root(given, change) for given in withhold]
        carried = [path for path in change.paths if files and not covers(withheld, path)]
        allowed = allowances.remember(job, allow_secrets)
        _refuse_secret_names(carried, allowed)
        left_out = store_changed_files(job, change, carried)
        allowances.note_left_out(job, [part.name for part in left_out])
        candidate = change.candidate.ref
        if not commit:
            candidate = TreeRef(tree=candidate.tree, commit=None)
        job.record_close(candidate, _candidate_parts(change, candidate, allowed))
    untracked = change.workspace.untracked_in(change.candidate)
    return Closing(candidate, change.paths, untracked, found, left_out)


def _withheld_root(given: str, change: Change) -> str:
    """Normalize a root, and refuse one that names no file: it would withhold nothing."""
    top = change.workspace.root
    root = tidy_root(given, Path(top), "close", "--withhold")
    if not any(covers([root], path) for path in (*change.base, *change.candidate.entries)):
        raise UsageError(
            f"not closed: --withhold {given} names no file of the base or the candidate; "
            f"a root starts at the top of {top}"
        )
    return root


def objections(job: Job, change: Change) -> list[str]:
    """The reasons why the job would not verify if it were closed now."""
    found, roots = [], job.order.write_roots
    if outside := [path for path in change.paths if not covers(roots, path)]:
        found.append(f"the candidate changes {some_of(outside)}, outside the write roots {roots}")
    if left := _left_over(change):
        found.append(
            f"the work is committed but for {some_of(left)}, so --commit would not match; "
            "commit or delete what git does not track"
        )
    return found + unmet_checks(job, change.candidate.ref)


def unmet_checks(job: Job, candidate: TreeRef) -> list[str]:
    """What is missing or failed among the required checks of this candidate."""
    runs = list(job.state.runs.get(candidate.tree, {}).values())
    return [problem for check in job.order.checks for _, _, problem in shortfalls(check, runs)]


def _left_over(change: Change) -> list[str]:
    """The untracked files, if they are the only difference between the candidate and HEAD."""
    untracked = set(change.workspace.untracked_in(change.candidate))
    if not untracked or untracked.issuperset(change.paths):
        return []
    rest = {path: e for path, e in change.candidate.entries.items() if path not in untracked}
    return sorted(untracked) if change.workspace.is_head(rest) else []


def _refuse_secret_names(paths: list[str], allowed: Collection[str]) -> None:
    """A file's name is in the candidate's manifest, without which the job cannot verify."""
    if FalseAlarms(allowed, [MANIFEST_NAME]).whole:
        return
    for path in paths:
        if (masked := credentials.mask_text(path)) != path:
            raise UsageError(
                f"not closed: the name of {masked} holds what looks like a credential; rename the "
                f"file, or after a false alarm pass --allow-secret {MANIFEST_NAME} "
                "--allow-secret '*.tree.json'"
            )


def _candidate_parts(change: Change, ref: TreeRef, allowed: Collection[str]) -> Iterator[Contents]:
    yield Contents("tree", f"{CANDIDATE}.tree.json", change.candidate.manifest)
    if ref.commit and (commit := change.candidate.commit_object):
        name = f"{CANDIDATE}.commit"
        for secret in FalseAlarms(allowed, [name]).without([name], credentials.find([commit])):
            raise UsageError(
                f"not closed: {name} holds {secret}; amend the commit's message, "
                f"or after a false alarm pass --allow-secret {name}"
            )
        yield Contents("commit", name, commit)
