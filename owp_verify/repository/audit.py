"""Accounting for every commit on a first-parent line. SPEC 15.6."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from threading import get_ident
from typing import NamedTuple

from msgspec import structs

from bundle_format.errors import FormatError, UsageError
from bundle_format.git_trees import InvalidTree, empty_tree
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.codes import CODES
from owp_verify.concurrency.ordered import Workers
from owp_verify.git.clone import Clone, Commit, open_clone
from owp_verify.repository.evidence_branch import BRANCH, FETCH_COMMAND, REFS, Evidence
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.judging import (
    LONGEST_SERIES,
    Judge,
    JudgedChange,
    Step,
    exception_report,
)
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Finding, Verdict, worst
lazy from owp_verify.concurrency.cluster import connect
lazy from owp_verify.concurrency.process_pool import process_pool

_BATCH_COMMITS = 200
_FEWEST_FOR_WORKERS = 100

_evidence: dict[str, Evidence] = {}  # a worker's index of the branch, kept between its batches


class _Setup(NamedTuple):
    """What a worker needs in order to open the same clone, and see the same evidence."""

    folder: str
    tips: dict[str, str]
    trust_path: str
    pinned: Trust | None
    target: str | None
    at: str | None
    limits: Limits


class _Batch(NamedTuple):
    size: int  # how many commits to judge
    line: list[Commit]  # those, and the ones after them that a series may reach


class _Result(NamedTuple):
    change: JudgedChange
    trust_before: object  # the ids of the trust file and its key files
    trust_after: object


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
        if not self.tips:
            raise UsageError(f"this clone has no branch {BRANCH}; get it with `{FETCH_COMMAND}`")
        self._setup = _Setup(str(clone.root), self.tips, trust_path, pinned, target, at, limits)
        self._jobs, self._scheduler = jobs, scheduler

    def __iter__(self) -> Iterator[JudgedChange]:
        """Each change once, oldest first."""
        joined = 0  # commits that still belong to the last change
        sound: set[object] = set()  # versions of the trust file that the range has accounted for
        doubted_since = None
        for position, (change, before, after) in enumerate(self._results()):
            if joined:
                joined -= 1
                continue
            joined = len(change.commits) - 1
            if not position or (self._setup.pinned and self._setup.pinned.policy):
                sound.add(before)
            if before not in sound and doubted_since:
                _put_in_doubt(change, doubted_since)
            if change.exit_code == 0 and before in sound:
                sound.add(after)
            elif before in sound and after not in sound:
                doubted_since = change.commits[-1].id
            yield change

    def _results(self) -> Iterator[_Result]:
        """A result for each commit, as if a change started there."""
        commits, judge = self.commits, partial(_judge_batch, self._setup)
        size = max(min(_BATCH_COMMITS, len(commits) // (2 * self._jobs)), _FEWEST_FOR_WORKERS // 2)
        batches = (
            (None, _Batch(min(size, len(commits) - at), commits[at : at + size + LONGEST_SERIES]))
            for at in range(0, len(commits), size)
        )
        with ExitStack() as stack:
            stack.callback(_evidence.clear)
            if self._scheduler is not None:
                workers = Workers.of_executor(judge, *stack.enter_context(connect(self._scheduler)))
            elif self._jobs > 1 and len(commits) >= _FEWEST_FOR_WORKERS:
                pool = stack.enter_context(process_pool(self._jobs))
                workers = Workers.of_executor(judge, pool, self._jobs)
            else:
                yield from (result for _, batch in batches for result in judge(batch))
                return
            for _, results in workers.map(batches):
                yield from results


def _judge_batch(setup: _Setup, batch: _Batch) -> list[_Result]:
    results: list[_Result] = []
    with open_clone(setup.folder) as clone:
        judges = _Judges(clone, setup)
        for position in range(batch.size):
            results.append(judges.judge_from(batch.line[position : position + LONGEST_SERIES]))
    return results


class _Judges:
    """A judge for each version of the trust file."""

    def __init__(self, clone: Clone, setup: _Setup) -> None:
        self._clone, self._setup = clone, setup
        key = f"{setup.folder} {sorted(setup.tips.values())} {get_ident()}"
        if key not in _evidence:
            _evidence[key] = Evidence(clone, setup.tips)
        self._evidence = _evidence[key]
        self._evidence.clone = clone
        self._files: tuple[str, ...] = (setup.trust_path,)
        self._version: object = ...
        self._judge: Judge | str = ""  # or why there is none

    def judge_from(self, line: Sequence[Commit]) -> _Result:
        clone, first = self._clone, line[0]
        parent = first.parents[0] if first.parents else ""
        old_tree = clone.tree_of(parent) or empty_tree(clone.object_format)
        step = Step(parent, old_tree, first.tree, [first])
        try:
            if self._version_in(old_tree) != self._version:
                self._judge = self._judge_at(parent)
                self._version = self._version_in(old_tree)
            if isinstance(self._judge, Judge):
                change = self._judge.judge_from(parent, line)
                return _Result(change, self._version, self._version_in(change.commits[-1].tree))
            problem, after = self._judge, self._version_in(first.tree)
        except (InvalidTree, FormatError) as error:
            problem, after = f"its trees cannot be compared: {error}", None
        report = exception_report(step, "change-uncovered", problem)
        return _Result(JudgedChange(commits=[first], paths=[], report=report), self._version, after)

    def _version_in(self, tree: str) -> object:
        """What identifies the trust file: its own id, and those of the key files that it names."""
        return frozenset((path, self._clone.trees.entry_at(tree, path)) for path in self._files)

    def _judge_at(self, commit: str) -> Judge | str:
        setup, trust = self._setup, self._setup.pinned
        self._files = (setup.trust_path,)
        if trust is None or trust.policy is None:
            try:
                filed = trust_at(self._clone, commit, setup.trust_path)
            except UsageError as error:
                return f"the trust file before it cannot be read: {error}"
            if filed is None or filed.policy is None:
                return f"the commit before it has no {setup.trust_path} with a [policy]"
            self._files = filed.policy.files
            trust = _limited_to(filed, trust) if trust else filed
        trust = trust.as_of(setup.at) if setup.at else trust
        return Judge(Jobs(self._clone, self._evidence, trust, setup.limits), setup.target)


def _limited_to(trust: Trust, pinned: Trust) -> Trust:
    """A repository's trust, in which only the auditor's keys count, and their revocations too."""
    assert trust.policy
    ids, policy = {key.key_id for key in pinned.keys if key.role}, trust.policy
    keys = [key for key in trust.keys if key.key_id in ids or key.role is None]
    revoked = [structs.replace(key, role=None) for key in pinned.keys if key.revoked_at]
    limited = structs.replace(
        policy,
        maintainers=policy.maintainers & ids,
        acceptors=policy.acceptors & ids,
        verifiers=None if policy.verifiers is None else policy.verifiers & ids,
    )
    return structs.replace(trust, keys=(*keys, *revoked), policy=limited)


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
