"""Ending a job with its candidate."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.wire.open_order import TreeRef
from owp_verify.producer import secrets
from owp_verify.producer.job import Contents, Job
from owp_verify.producer.orders.terms import tidy_root
from owp_verify.producer.packing.screen import FalseAlarms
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
    job: Job,
    *,
    anyway: bool = False,
    files: bool = True,
    withhold: Collection[str] = (),
    allow_secrets: Collection[str] = (),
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
        withheld = [_withheld_root(given, change) for given in withhold]
        carried = [path for path in change.paths if files and not covers(withheld, path)]
        job.record_close(change.candidate.ref, _parts(change, carried, allow_secrets))
    untracked = change.workspace.untracked_in(change.candidate)
    return Closing(change.candidate.ref, change.paths, untracked, found)


def _withheld_root(given: str, change: Change) -> str:
    """A root that is misspelt would withhold nothing, and closing is final."""
    top = change.workspace.root
    root = tidy_root(given, Path(top), "close", "--withhold")
    if not any(covers([root], path) for path in (*change.base, *change.candidate.entries)):
        raise UsageError(
            f"not closed: --withhold {given} names no file of the base or the candidate; "
            f"a root starts at the top of {top}"
        )
    return root


def objections(job: Job, change: Change) -> list[str]:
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
    runs = list(job.state.runs.get(candidate.tree, {}).values())
    return [problem for check in job.order.checks for _, _, problem in shortfalls(check, runs)]


def _left_over(change: Change) -> list[str]:
    """The untracked files that alone keep committed work from naming its commit."""
    untracked = set(change.workspace.untracked_in(change.candidate))
    if not untracked or untracked.issuperset(change.paths):
        return []
    rest = {path: e for path, e in change.candidate.entries.items() if path not in untracked}
    return sorted(untracked) if change.workspace.is_head(rest) else []


def _parts(change: Change, carried: list[str], allowed: Collection[str]) -> Iterator[Contents]:
    candidate, root = change.candidate, change.workspace.root
    secrets.refuse("\n".join(carried).encode(), "the name of a changed file")
    yield Contents("tree", f"{CANDIDATE}.tree.json", candidate.manifest)
    if commit := candidate.commit_object:
        _refuse_secret(name := f"{CANDIDATE}.commit", [commit], allowed, "")
        yield Contents("commit", name, commit)
    for path in carried:
        old, new = change.base.get(path), candidate.entries.get(path)
        if old and old.mode != SUBMODULE_MODE:
            content = change.base_content(old)
            # Replay does without the old file, and taking a secret out of it may have been the job.
            if content is not None and not any(secrets.find([content])):
                yield Contents("file", f"{BASE}/{path}", content)
        if new and new.mode != SUBMODULE_MODE:
            name = f"{CANDIDATE}/{path}"
            _refuse_secret(name, content_on_disk(root, new), allowed, f", or --withhold {path}")
            yield Contents("file", name, content_on_disk(root, new))


def _refuse_secret(part: str, chunks: Iterable[bytes], allowed: Collection[str], more: str) -> None:
    for secret in FalseAlarms(allowed, [part]).without([part], secrets.find(chunks)):
        raise UsageError(
            f"not closed: {part} holds {secret}; take it out{more}, "
            f"or after a false alarm pass --allow-secret {part}"
        )
