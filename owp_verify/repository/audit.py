"""Accounting for every commit on a first-parent line. SPEC 15.6."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.codes import CODES
from owp_verify.concurrency.ordered import Workers
from owp_verify.git.clone import Clone
from owp_verify.repository.audit_batches import Batch, Result, Setup, index_of, judge_batch
from owp_verify.repository.evidence_branch import BRANCH, FETCH_COMMAND, REFS
from owp_verify.repository.judging import (
    BUNDLE_FOLDER,
    LONGEST_SERIES,
    JudgedChange,
    exception_report,
)
from owp_verify.repository.landing import Step
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Finding, Verdict, worst
lazy from owp_verify.concurrency.cluster import connect
lazy from owp_verify.concurrency.process_pool import process_pool

_SMALLEST_BATCH, _LARGEST_BATCH = 50, 250  # commits


class Audit:
    """The commits after `start` on the first-parent line of `end`. Iterate for their verdicts.

    Each change is judged by the trust file of its parent. `pinned` is the auditor's own: with a
    policy it replaces that file, and without one it limits which of that file's keys count.
    `target` is the branch that acceptances must name, and `at` the present, for keys with an end.
    """

    def __init__(
        self,
        clone: Clone,
        start: str | None,
        end: str,
        *,
        trust_path: str = DEFAULT_TRUST,
        pinned: Trust | None = None,
        target: str | None = None,
        at: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        jobs: int = 1,
        scheduler: str | None = None,
    ) -> None:
        first, last = clone.commit(start) if start else None, clone.commit(end)
        self.commits = clone.first_parent_line(last, first)
        follows = self.commits[0].parents[:1] if self.commits else (last,)
        if first and follows != (first,):
            raise UsageError(
                f"{start} is not on the first-parent line of {end}; name a commit that is"
            )
        self.tips = clone.refs(*REFS)
        # A team that commits its bundles needs no evidence branch.
        if not self.tips and BUNDLE_FOLDER not in clone.trees.listing(clone.describe(last).tree):
            raise UsageError(f"this clone has no branch {BRANCH}; get it with `{FETCH_COMMAND}`")
        leavers = _leavers_at(clone, last, trust_path)
        self._setup = Setup(
            str(clone.root), self.tips, trust_path, pinned, target, at, limits, leavers
        )
        self._clone, self._jobs, self._scheduler = clone, jobs, scheduler

    def __iter__(self) -> Iterator[JudgedChange]:
        """Each change once, oldest first."""
        # Only the latest sound version counts. An older one may list someone who has since left.
        sound, has_passed, doubted_since = None, True, ""
        for change, trust_version in self._results():
            if has_passed:
                sound = trust_version
            if is_sound := trust_version == sound:
                doubted_since = change.commits[-1].id
            else:
                _put_in_doubt(change, doubted_since)
            has_passed = is_sound and change.exit_code == 0
            yield change

    def _results(self) -> Iterator[Result]:
        """The result for each change. Batches of commits are judged at the same time."""
        count, judge = len(self.commits), partial(judge_batch, self._setup)
        size = max(min(_LARGEST_BATCH, count // (2 * self._jobs)), _SMALLEST_BATCH)
        batches = (
            (end := min(start + size, count), self._batch(start, end))
            for start in range(0, count, size)
        )
        with ExitStack() as stack:
            if self._scheduler is not None:
                executor, number = stack.enter_context(connect(self._scheduler))
                judged = Workers.of_executor(judge, executor, number).map(batches)
            elif self._jobs > 1 and count > size:
                index_of(self._clone, self._setup)  # before forking, so that the workers share it
                pool = stack.enter_context(process_pool(self._jobs))
                judged = Workers.of_executor(judge, pool, self._jobs).map(batches)
            else:
                judged = ((end, judge(batch)) for end, batch in batches)
            position = 0
            for end, results in judged:
                while position < end:
                    # A batch that began inside a series may have grouped its commits otherwise.
                    if position not in results:
                        results |= judge(self._batch(position, position + 1))
                    yield (result := results[position])
                    position += len(result.change.commits)

    def _batch(self, start: int, end: int) -> Batch:
        return Batch(start, end - start, self.commits[start : end + LONGEST_SERIES])


def _leavers_at(clone: Clone, commit: str, path: str) -> dict[str, str]:
    """Who has left by a commit. They could otherwise accept a change of their time afterwards."""
    try:
        trust = trust_at(clone, commit, path)
    except UsageError:  # the change that broke the file is reported
        return {}
    return dict(trust.leavers) if trust else {}


def _put_in_doubt(change: JudgedChange, since: str) -> None:
    """Make a change UNKNOWN at best, since its trust file came from an uncovered commit."""
    problem = f"it rests on a trust file that {since[:12]} changed without being covered"
    if change.report is None:
        change.report = exception_report(
            Step("", "", "", change.commits), "trust-in-doubt", problem
        )
        return
    report, (kind, claims, advice) = change.report, CODES["trust-in-doubt"]
    report.findings.append(
        Finding(
            code="trust-in-doubt",
            kind=kind,
            claims=claims,
            where="change",
            message=problem,
            advice=advice,
        )
    )
    report.claims = {
        claim: worst([verdict, Verdict.UNKNOWN]) for claim, verdict in report.claims.items()
    }
    report.verdict = worst([report.verdict, Verdict.UNKNOWN])
