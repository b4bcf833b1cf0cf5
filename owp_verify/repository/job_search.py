"""Narrowing the evidence branch down to the jobs that may cover a step."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from bundle_format.git_trees import Difference, change_id
from owp_verify.repository import fingerprints
from owp_verify.repository.evidence_branch import StoredBundle, digits_of
from owp_verify.repository.job_loading import FoundJob, JobContents, JobLoader

LATEST = "9"  # sorts after every time


class JobSearch:
    """A search for one step. It may yield jobs that do not cover it, and misses no indexed one."""

    def __init__(self, loader: JobLoader, step: Sequence[Difference]) -> None:
        self._loader, self._evidence, self._step = loader, loader.evidence, step
        self._paths = [one.path for one in step]

    def candidates(self, final_tree: str | None = None, near: str = LATEST) -> Iterator[FoundJob]:
        """The jobs that may cover the step, the likeliest first. `near` is the step's time."""
        same_change: list[StoredBundle] = []
        if all(path.isprintable() for path in self._paths):  # a change id needs valid Unicode
            same_change += self._evidence.folder(change_id(self._step)).bundles
        time = digits_of(near)
        same_change.sort(key=lambda one: (one.issued_at <= time, one), reverse=True)
        yield from filter(None, (self._loader.load_stored(one, final_tree) for one in same_change))
        others = chain(self._evidence.matching(self._paths, near), self._evidence.unnamed_bundles)
        tried = set(same_change)
        yield from self._fitting((one for one in others if one not in tried), final_tree)

    def objected(self) -> Iterator[FoundJob]:
        """The jobs that may cover the step, and whose change has an objection."""
        objected = self._evidence.objected(self._paths)
        for one in objected:
            while not (self._evidence.has_history or self._has_objected_jobs(one)):
                self._evidence.read_history()
            yield from self._fitting(list(self._evidence.folder(one).bundles))
        if objected:
            yield from self._fitting(self._evidence.unnamed_bundles)

    def _has_objected_jobs(self, change_id: str) -> bool:
        """Whether the index has the very jobs that people objected to.

        Otherwise someone could lift an objection by deleting its job, or swapping it for another.
        """
        records = self._loader.records_about(change_id)
        wanted = {one.record.work_order_digest for one in records if one.is_objection}
        bundles = list(self._evidence.folder(change_id).bundles) if wanted else []
        jobs = filter(None, map(self._loader.load_stored, bundles))
        return wanted <= {job.context.rounds[-1].work_order for job in jobs}

    def _fitting(
        self, bundles: Iterable[StoredBundle], final_tree: str | None = None
    ) -> Iterator[FoundJob]:
        """Verify each bundle, unless an earlier search has shown that it cannot fit the step."""
        known = self._evidence.fingerprints
        for stored in bundles:
            fingerprint = known.get(stored)
            if fingerprint and not fingerprint.admits(self._fingerprint):
                continue
            if (job := self._loader.load_stored(stored, final_tree)) is None:
                # Under another trust file, an objection can make a leaver's late job count.
                if not (stored.change_id and self._evidence.folder(stored.change_id).objections):
                    known[stored] = fingerprints.NO_JOB
                continue
            yield job
            if fingerprint is None:  # the caller went on, so this job may well come up again
                contents = JobContents(self._loader.clone, job)
                known[stored] = fingerprints.of_job(job.change, contents)

    @cached_property
    def _fingerprint(self) -> fingerprints.Fingerprint:
        return fingerprints.of_step(self._step, JobContents(self._loader.clone))
