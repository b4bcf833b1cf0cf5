"""Judging a run of an audit's commits, each by the trust file of its parent. Workers run this."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec import structs

from bundle_format.errors import FormatError, UsageError
from bundle_format.git_trees import InvalidTree
from bundle_format.limits import Limits
from owp_verify.git.clone import Clone, Commit, open_clone
from owp_verify.repository.evidence_branch import Evidence
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.judging import (
    LONGEST_SERIES,
    Judge,
    JudgedChange,
    added_bundles,
    changed_paths,
    exception_report,
    judged_change,
    step_of,
)
from owp_verify.repository.landing import Step
from owp_verify.repository.team_trust import limited_to, read_trust_at
from owp_verify.trust.keys import Trust
from owp_verify.verdict import Verdict
lazy from owp_verify.repository.committed_bundles import judge_by_file

# The index of the branch that was audited last. Building it for each batch would be quadratic.
_last_index: dict[str, Evidence] = {}


class Setup(NamedTuple):
    """What a worker needs in order to open the same clone, and see the same evidence."""

    folder: str
    tips: dict[str, str]
    trust_path: str
    pinned: Trust | None
    target: str | None
    at: str | None
    limits: Limits
    leavers: dict[str, str]  # those of the trust file at the end of the range


class Batch(NamedTuple):
    """Some commits of the audited line."""

    start: int  # the position of the first
    size: int  # how many to judge
    line: list[Commit]  # those, and the ones after them that a series may reach


class Result(NamedTuple):
    """A change, and what identifies the trust file that it was judged by."""

    change: JudgedChange
    trust_version: Hashable


def judge_batch(setup: Setup, batch: Batch) -> dict[int, Result]:
    """The result for each change that starts in the batch, by the position of its first commit."""
    results, offset = {}, 0
    with open_clone(setup.folder) as clone:
        clone.remember(batch.line)
        judge = _ParentsJudge(clone, setup)
        while offset < batch.size:
            result = judge.judge_from(batch.line[offset : offset + LONGEST_SERIES])
            results[batch.start + offset] = result
            offset += len(result.change.commits)
    return results


def index_of(clone: Clone, setup: Setup) -> Evidence:
    """The index of every file that the evidence branch ever had, built once in each process."""
    # It also remembers which files are no jobs, and that depends on the limits and the leavers.
    key = repr((setup.folder, setup.tips, setup.limits, setup.leavers))
    if (evidence := _last_index.get(key)) is None:
        _last_index.clear()
        evidence = _last_index[key] = Evidence(clone, setup.tips, with_history=True)
    return evidence.reading_from(clone)


class _ParentsJudge:
    """Judges each change by its parent's trust file, which is read again only when it differs."""

    def __init__(self, clone: Clone, setup: Setup) -> None:
        self._clone, self._setup = clone, setup
        self._evidence = index_of(clone, setup)
        self._files: list[str] = []  # the trust file and its key files
        self._version: Hashable = None
        self._trust: Trust | None = None
        self._judge: Judge | None = None
        self._problem = ""  # why there is no judge

    def judge_from(self, line: Sequence[Commit]) -> Result:
        step = step_of(self._clone, next(iter(line[0].parents), ""), line[0])
        try:
            if self._version_in(step.old_tree) != self._version:
                self._read_trust(step.parent)
                self._version = self._version_in(step.old_tree)
            return Result(self._judged(step, line), self._version)
        except (InvalidTree, FormatError) as error:
            problem = f"its trees cannot be compared: {error}"
        report = exception_report(step, "change-uncovered", problem)
        return Result(JudgedChange(commits=step.commits, paths=[], report=report), self._version)

    def _judged(self, step: Step, line: Sequence[Commit]) -> JudgedChange:
        clone, trust = self._clone, self._trust
        change = self._judge.judge_from(step.parent, line) if self._judge else None
        if change and change.verdict != Verdict.UNKNOWN.name:
            return change
        paths = changed_paths(clone, step)
        added = added_bundles(clone.trees.differences(step.old_tree, step.new_tree))
        if trust and step.parent and len(added) == 1:
            report = judge_by_file(clone, step, *added[0], trust, self._setup.limits)
            if report:
                return judged_change(step, paths, report, trust.policy)
        report = exception_report(step, "change-uncovered", self._problem)
        return change or JudgedChange(commits=step.commits, paths=paths, report=report)

    def _version_in(self, tree: str) -> Hashable:
        return frozenset((path, self._clone.trees.entry_at(tree, path)) for path in self._files)

    def _read_trust(self, commit: str) -> None:
        setup = self._setup
        self._files, self._trust, self._judge = [], None, None
        self._problem = f"the commit before it has no {setup.trust_path} with a [policy]"
        try:
            trust = self._trust_at(commit)
        except UsageError as error:
            self._problem = f"the trust file before it cannot be read: {error}"
            return
        self._trust = trust.as_of(setup.at) if trust and setup.at else trust
        if self._trust and self._trust.policy:
            jobs = Jobs(self._clone, self._evidence, self._trust, setup.limits, setup.leavers)
            self._judge = Judge(jobs, setup.target)

    def _trust_at(self, commit: str) -> Trust | None:
        pinned, path = self._setup.pinned, self._setup.trust_path
        if pinned and pinned.policy:
            protected = (*pinned.policy.protected, path)
            policy = structs.replace(pinned.policy, protected=protected)
            return structs.replace(pinned, policy=policy)
        filed = read_trust_at(self._clone, commit, path, self._files)
        return limited_to(filed, pinned) if filed and pinned else filed or pinned
