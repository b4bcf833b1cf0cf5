"""Storing a job's changed files for its bundle: at the close, or after a later allowance."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.manifest import MANIFEST_NAME
from owp_verify.producer.job import Contents
from owp_verify.producer.job.job_folder import JobFolder
from owp_verify.producer.packing import allowances
from owp_verify.producer.packing.changed_files import LeftOut, Version, screen_changes
from owp_verify.producer.packing.screen import FalseAlarms, refuse_unmatched
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.producer.workspace.entries import content_on_disk
from owp_verify.profiles.open.trees import BASE, CANDIDATE


def store_changed_files(job: JobFolder, change: Change, paths: Iterable[str]) -> list[LeftOut]:
    """Store both sides of each path, except those with a credential that the job does not allow.

    The job keeps only the names of those, so that closing makes no new copy of a credential.
    """
    screened = screen_changes(_versions(change, paths), allowances.remembered(job))
    for version in screened.carried:
        job.add_part(Contents("file", version.name, version.chunks()))
    return screened.left_out


def allow(job: JobFolder, given: Sequence[str], parts: Sequence[str]) -> None:
    """Remember allowances for a job with these parts, and add the left-out files that they free."""
    with job.batch():
        left_out = allowances.remembered(job, allowances.LEFT_OUT_SETTING)
        refuse_unmatched(given, [MANIFEST_NAME, *parts, *left_out])
        # One that the job has already was applied then, and needs no workspace now.
        named = FalseAlarms(set(given) - set(allowances.remembered(job)), left_out).named()
        allowances.remember(job, given)
        if not (paths := sorted({name.partition("/")[2] for name in named})):
            return
        with open_change(job) as change:  # type: ignore[arg-type]
            closing = job.state.closing
            if not closing or closing.candidate.tree != change.candidate.ref.tree:
                raise UsageError(
                    f"{min(named)} was left out at the close, and the workspace has changed since; "
                    "restore the candidate, or write the bundle without that --allow-secret"
                )
            still_out = {part.name for part in store_changed_files(job, change, paths)}
        tried = {f"{side}/{path}" for side in (BASE, CANDIDATE) for path in paths}
        allowances.note_left_out(job, sorted(set(left_out) - tried | still_out))


def _versions(
    change: Change, paths: Iterable[str]
) -> Iterator[tuple[Version | None, Version | None]]:
    def base_chunks(path: str) -> list[bytes]:
        return [change.base_content(change.base[path]) or b""]

    for path in paths:
        old, new = change.base.get(path), change.candidate.entries.get(path)
        base = candidate = None
        if old and old.mode != SUBMODULE_MODE and change.base_content(old) is not None:
            base = Version(f"{BASE}/{path}", partial(base_chunks, path))
        if new and new.mode != SUBMODULE_MODE:
            read = partial(content_on_disk, change.workspace.root, new)
            candidate = Version(f"{CANDIDATE}/{path}", read)
        yield base, candidate
