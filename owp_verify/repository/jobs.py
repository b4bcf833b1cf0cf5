"""Finding the job behind a branch or a commit, and the objections to its change."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import chain

from bundle_format.git_trees import Difference
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.git.clone import Clone
from owp_verify.repository.covering import Covering
from owp_verify.repository.evidence_branch import Evidence, StoredBundle, digits_of
from owp_verify.repository.job_loading import FoundJob, JobContents, JobLoader
from owp_verify.repository.job_search import LATEST, JobSearch
from owp_verify.repository.stored_records import Objection
from owp_verify.trust.keys import Trust

_SEARCHED_FOR_A_BRANCH = 2048  # the newest bundles


class Jobs:
    """The jobs of one repository, as one trust file sees them. That file has a policy."""

    def __init__(
        self,
        clone: Clone,
        evidence: Evidence,
        trust: Trust,
        limits: Limits = DEFAULT_LIMITS,
        later_leavers: Mapping[str, str] = frozendict(),
    ) -> None:
        assert trust.policy
        self.clone, self.evidence, self.policy = clone, evidence, trust.policy
        self._loader = JobLoader(clone, evidence, trust, limits, later_leavers)
        self.load, self.records_about = self._loader.load, self._loader.records_about

    def covering(self, job: FoundJob | None = None, exempt: Sequence[str] = ()) -> Covering:
        """Compares with the clone's trees. `job` has contents too, and `exempt` further paths."""

        def is_exempt(path: str) -> bool:
            return path in exempt or self.policy.exempts(path)

        return Covering(self.clone.trees, JobContents(self.clone, job), is_exempt)

    def candidates(
        self, step: Sequence[Difference], final_tree: str | None = None, near: str = LATEST
    ) -> Iterator[FoundJob]:
        """The jobs that may cover a step, the likeliest first. `near` is the step's time."""
        return JobSearch(self._loader, step).candidates(final_tree, near)

    def objections_to(
        self, old_tree: str, new_tree: str, exempt: Sequence[str] = ()
    ) -> list[Objection]:
        """The standing rejections and withdrawals of any job whose change may cover a step."""
        return list(chain(*self.sorted_objections(old_tree, new_tree, exempt)))

    def sorted_objections(
        self, old_tree: str, new_tree: str, exempt: Sequence[str] = ()
    ) -> tuple[list[Objection], list[Objection]]:
        """The objections to a step, and those whose job lacks the files that would tell.

        Otherwise someone could lift an objection by leaving a file out of its job.
        """
        step = self.covering(None, exempt).step(old_tree, new_tree)
        while True:
            found: dict[str, Objection] = {}
            possible: dict[str, Objection] = {}
            ruled_out = set[str]()
            for job in JobSearch(self._loader, step).objected():
                if not (records := {record.digest: record for record in job.objections}):
                    continue
                covering = self.covering(job, exempt)
                if covering.covered_part(job.change, old_tree, new_tree):
                    found |= records
                elif covering._replace(if_missing=True).covered_part(
                    job.change, old_tree, new_tree
                ):
                    possible |= records
                else:
                    ruled_out.update(records)
            undecided = [
                possible[one] for one in sorted(possible.keys() - found.keys() - ruled_out)
            ]
            if not (undecided and self.evidence.read_history()):
                return list(found.values()), undecided

    def objections(self, target: str, head: str) -> list[Objection]:
        """The standing rejections and withdrawals that stop what a branch adds to its target."""
        return self.objections_to(*self.branch_step(target, head))

    def branch_step(self, target: str, head: str) -> tuple[str, str]:
        """The tree at which a branch leaves its target, and the branch's own."""
        forks = self.clone.merge_bases(target, head) or [target]
        return self.clone.describe(forks[0]).tree, self.clone.describe(head).tree

    def for_branch(self, target: str, head: str) -> FoundJob | None:
        """The latest trusted job that covers what a branch adds to its target."""
        return self._latest_covering(*self.branch_step(target, head), self.clone.tree_of(head))

    def for_commit(self, commit: str) -> FoundJob | None:
        """The latest trusted job that covers a commit's change, or has it as one of its steps."""
        landed = self.clone.describe(commit)
        old_tree = self.clone.tree_of(landed.parents[0]) if landed.parents else None
        if old_tree is None:
            return None
        if job := self._latest_covering(old_tree, landed.tree, parent=landed.parents[0]):
            return job
        step = self.covering().step(old_tree, landed.tree)
        for job in self.candidates(step, near=landed.committed_at):
            if job.is_trusted and self.covering(job).is_step_of(job.change, old_tree, landed.tree):
                return job
        return None

    def latest_on_branch(self, name: str, target: str | None) -> FoundJob | None:
        """The latest trusted job whose last order names this branch, unless `target` has it."""
        marker = b'"branch":"%b"' % name.encode(errors="replace")
        for stored in nlargest(_SEARCHED_FOR_A_BRANCH, self._stored()):
            content = self._loader.content_of(stored)
            job = self.load(content, stored.blob, stored.change_id) if marker in content else None
            if job and job.is_trusted and job.change.branch == name:
                job = self._last_round_of(job)
                return None if target and self.has_landed(job, target) else job
        return None

    def starts_in(self, job: FoundJob, target: str) -> bool:
        """Whether the job's change starts from a tree of the target's history."""
        history = self.clone.trees_since(job.change.fork.commit or "", target)
        return history is not None and history[:1] == [job.change.fork.tree]

    def has_landed(self, job: FoundJob, target: str) -> bool:
        """Whether the target took the job's change in, at some time since the job's fork."""
        trees = self.clone.trees_since(job.change.fork.commit or "", target) or []
        change, steps = job.change.differences, len(job.change.steps)
        return len(trees) > 1 and self.covering(job).was_applied(trees, change, steps)

    def _stored(self) -> list[StoredBundle]:
        return [one for folder in self.evidence.folders.values() for one in folder.bundles]

    def _latest_covering(
        self, old_tree: str, new_tree: str, head_tree: str | None = None, parent: str | None = None
    ) -> FoundJob | None:
        """For a step that has landed on `parent`, a job that was ordered later comes last."""

        def preference(job: FoundJob) -> tuple[bool, str, int, bool]:
            rounds, is_in_time = job.context.rounds, not parent or self.starts_in(job, parent)
            return is_in_time, rounds[-1].issued_at, len(rounds), job.change.steps[-1] == head_tree

        step = self.covering().step(old_tree, new_tree)
        step = step or self.clone.trees.differences(old_tree, new_tree)
        while True:
            jobs = [
                job
                for job in self.candidates(step)
                if job.is_trusted
                and self.covering(job).covered_part(job.change, old_tree, new_tree) is not None
            ]
            if jobs or not self.evidence.read_history():
                return max(jobs, key=preference, default=None)

    def _last_round_of(self, job: FoundJob) -> FoundJob:
        """Rounds can be ordered within one second, so look for one that goes on from this."""
        last = job.context.rounds[-1]
        issued_at = digits_of(last.issued_at)
        for stored in self._stored():
            if stored.issued_at != issued_at or last.work_order.startswith(stored.order_prefix):
                continue
            later = self._loader.load_stored(stored)
            earlier_orders = [one.work_order for one in later.context.rounds[:-1]] if later else []
            if later and later.is_trusted and last.work_order in earlier_orders:
                return self._last_round_of(later)
        return job
