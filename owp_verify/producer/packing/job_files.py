"""Storing a job's changed files for its bundle: at the close, or after a later allowance."""

from collections.abc import Iterable, Iterator, Sequence

from bundle_format.errors import UsageError
from bundle_format.git_objects import FILE_MODE, SUBMODULE_MODE
from bundle_format.git_trees import Entry
from bundle_format.manifest import MANIFEST_NAME
from owp_verify.producer.job import Contents
from owp_verify.producer.job.job_folder import JobFolder
from owp_verify.producer.packing import allowances
from owp_verify.producer.packing.changed_files import LeftOut, Version, screen_changes
from owp_verify.producer.packing.screen import FalseAlarms, refuse_unmatched
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.profiles.open.changes import OBJECT
from owp_verify.profiles.open.trees import BASE, CANDIDATE


def store_changed_files(
    job: JobFolder, change: Change, paths: Iterable[str], objects: Iterable[str]
) -> list[LeftOut]:
    """Store both sides of each path, except those with a credential that the job does not allow.

    `objects` are the git ids of contents that only a commit between the two sides has.
    The job keeps only the names of those, so that closing makes no new copy of a credential.
    """
    screened = screen_changes(_versions(change, paths, objects), allowances.remembered(job))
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
        if not named:
            return
        pairs = sorted(name.split("/", 1) for name in named)
        paths = [path for folder, path in pairs if folder != OBJECT]
        objects = [git_id for folder, git_id in pairs if folder == OBJECT]
        with open_change(job) as change:
            closing = job.state.closing
            if not closing or closing.candidate.tree != change.candidate.ref.tree:
                raise UsageError(
                    f"{min(named)} was left out at the close, and the workspace has changed since; "
                    "restore the candidate, or write the bundle without that --allow-secret"
                )
            still_out = {part.name for part in store_changed_files(job, change, paths, objects)}
        tried = named | {f"{side}/{path}" for side in (BASE, CANDIDATE) for path in paths}
        allowances.note_left_out(job, sorted(set(left_out) - tried | still_out))


def _versions(
    change: Change, paths: Iterable[str], objects: Iterable[str]
) -> Iterator[tuple[Version | None, Version | None]]:
    def version(folder: str, path: str, entry: Entry | None) -> Version | None:
        if entry is None or entry.mode == SUBMODULE_MODE or change.chunks(path, entry) is None:
            return None
        return Version(f"{folder}/{path}", lambda: change.chunks(path, entry) or ())

    wanted = set(paths)
    for path, old, new in change.differences:
        if path in wanted:
            yield version(BASE, path, old), version(CANDIDATE, path, new)
    for git_id in objects:
        yield None, version(OBJECT, git_id, Entry(FILE_MODE, git_id))
