"""Judging the steps of a first-parent line by the jobs that cover them. SPEC 15.4.

The gate and the audit both do this. They differ in which steps they ask about.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from bundle_format.archive.members import printable
from bundle_format.git_objects import FILE_MODE
from bundle_format.git_trees import Difference, empty_tree
from owp_verify.git.clone import Clone, Commit
from owp_verify.pipeline import build_report
from owp_verify.replay.candidate import some_of
from owp_verify.replay.context import Context
from owp_verify.replay.policy import Policy
from owp_verify.repository.evidence_branch import BRANCH, FETCH_COMMAND
from owp_verify.repository.job_loading import FoundJob
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.landing import Landing, Step
from owp_verify.sources import BUNDLE_SUFFIXES
from owp_verify.verdict import Claim, Finding, Report, Verdict

EXEMPT = "EXEMPT"
BUNDLE_FOLDER = ".owp"
LONGEST_SERIES = 250  # commits that are joined into one change


class JudgedChange(Struct, kw_only=True):
    """One or more commits that make one change, and the verdict on it."""

    commits: list[Commit]
    paths: list[str]  # that differ, exempt ones too
    report: Report | None = None  # None if every path is exempt
    ordered_by: list[str] = []  # people's names
    accepted_by: list[str] = []

    @property
    def verdict(self) -> str:
        """VERIFIED, UNKNOWN or REFUTED; or EXEMPT, for a change that needs no evidence."""
        return self.report.verdict.name if self.report else EXEMPT

    @property
    def findings(self) -> list[Finding]:
        """Why it is not VERIFIED."""
        return self.report.findings if self.report else []

    @property
    def exit_code(self) -> int:
        """The verdict's exit code, and 0 for an exempt change."""
        return self.report.verdict.exit_code if self.report else 0


class Judge:
    """Judges steps under one trust file. `target` is the branch's name, if that is known."""

    def __init__(
        self,
        jobs: Jobs,
        target: str | None = None,
        required: tuple[Claim, ...] = tuple(Claim),
        named_bundle: bytes | None = None,
    ) -> None:
        self._jobs, self._clone = jobs, jobs.clone
        self._target, self._required, self._named_bundle = target, required, named_bundle

    def judge(self, step: Step) -> JudgedChange:
        """The verdict on one step, which one job has to cover."""
        paths = changed_paths(self._clone, step)
        needed = self._jobs.covering().step(step.old_tree, step.new_tree)
        if not needed:
            return JudgedChange(commits=step.commits, paths=paths)
        evidence = self._jobs.evidence
        had_history = evidence.has_history
        report, blob = self._best(step, needed)
        # Old and deleted files of the branch still count, so look there before failing.
        while report.verdict is not Verdict.VERIFIED and not had_history:
            if not (evidence.has_history or evidence.read_history(blob)):
                break
            had_history = evidence.has_history
            report, blob = self._best(step, needed)
        return judged_change(step, paths, report, self._jobs.policy)

    def judge_from(self, parent: str, line: Sequence[Commit]) -> JudgedChange:
        """The verdict on the first commit of `line`, with any that a job's series joins to it."""
        old_tree = (first := step_of(self._clone, parent, line[0])).old_tree
        if (alone := self.judge(first)).exit_code == 0:
            return alone
        trees = [old_tree, *(commit.tree for commit in line[:LONGEST_SERIES])]
        needed = self._jobs.covering().step(old_tree, line[0].tree)
        lengths = {
            self._jobs.covering(job).series_length(job.change, trees)
            for job in self._jobs.candidates(needed, near=line[0].committed_at)
            if job.is_trusted and len(job.change.steps) > 2
        }
        joined = [
            self.judge(Step(parent, old_tree, trees[length], list(line[:length])))
            for length in sorted(lengths - {0, 1})
        ]
        covered = [one for one in joined if one.report and one.report.work_order]
        return min(covered, key=lambda one: one.exit_code, default=alone)

    def _best(self, step: Step, needed: list[Difference]) -> tuple[Report, str | None]:
        """The best report among the trusted jobs that cover a step, and that job's blob."""
        trusted: list[tuple[Report, str]] = []
        untrusted = None
        for job, exempt in self._candidates(step, needed):
            covering = self._jobs.covering(job, exempt)
            if not (part := covering.covered_part(job.change, step.old_tree, step.new_tree)):
                continue
            Landing(self._jobs, job, step, part, exempt, self._target).check()
            report = build_report(job.context, step.label, self._required)
            # Anyone can put a bundle on the branch, so an untrusted one must decide nothing.
            if report.claims[Claim.INTACT] is not Verdict.VERIFIED:
                untrusted = untrusted or report
            elif report.verdict is Verdict.VERIFIED:
                return report, job.blob
            else:
                trusted.append((report, job.blob))
        if not trusted:
            return self._uncovered(step, needed, untrusted), None
        return max(trusted, key=lambda found: _rank(found[0]))

    def _candidates(
        self, step: Step, needed: list[Difference]
    ) -> Iterator[tuple[FoundJob, list[str]]]:
        """Each job that may cover a step, with the path of its bundle if the step adds that."""
        added = added_bundles(needed)[:1]
        given = [(self._clone.blob(blob) or b"", blob, [path]) for path, blob in added]
        given += [(self._named_bundle, "", [])] if self._named_bundle else []
        own = (
            (job, exempt)
            for content, blob, exempt in given
            if (job := self._jobs.load(content, blob, None, step.new_tree))
        )
        stored = self._jobs.candidates(needed, step.new_tree, step.commits[-1].committed_at)
        return chain(own, ((job, list[str]()) for job in stored))

    def _uncovered(self, step: Step, needed: list[Difference], untrusted: Report | None) -> Report:
        paths = printable(some_of([one.path for one in needed]))
        added = [path for path, _ in added_bundles(needed)]
        # A bundle of version 1 is judged by other rules, but cannot pass over an objection.
        if (added or self._named_bundle) and (
            objections := self._jobs.sorted_objections(step.old_tree, step.new_tree, added)[0]
        ):
            who = self._jobs.policy.person(objections[0].signer_key_id)
            problem = f"{who} objected to this change in another job: {objections[0].reason}"
            return exception_report(step, "rejected", problem, self._required)
        if untrusted:
            cause = next(f for f in untrusted.findings if Claim.INTACT in f.claims)
            problem = f"the only job that covers it does not count ({cause.where}: {cause.message})"
        elif not self._jobs.evidence.tips:
            problem = f"this clone has no branch {BRANCH}; get it with `{FETCH_COMMAND}`"
        else:
            problem = f"no job makes exactly this change to {paths}"
        return exception_report(step, "change-uncovered", problem, self._required)


def step_of(clone: Clone, parent: str, commit: Commit) -> Step:
    """The step that one commit makes. `parent` is empty for a repository's first commit."""
    old_tree = clone.tree_of(parent) or empty_tree(clone.object_format)
    return Step(parent, old_tree, commit.tree, [commit])


def changed_paths(clone: Clone, step: Step) -> list[str]:
    """Every path that a step changes, in a form that can be printed."""
    return [printable(one.path) for one in clone.trees.differences(step.old_tree, step.new_tree)]


def added_bundles(step: Sequence[Difference]) -> list[tuple[str, str]]:
    """The path and blob of each bundle that a step adds as a new file under `.owp/`."""
    return [
        (path, new.id)
        for path, old, new in step
        if path.startswith(f"{BUNDLE_FOLDER}/") and path.endswith(BUNDLE_SUFFIXES)
        if old is None and new and new.mode == FILE_MODE
    ]


def judged_change(
    step: Step, paths: list[str], report: Report, policy: Policy | None
) -> JudgedChange:
    """A step with its report, and the names of the people who ordered and accepted it."""
    names = {party.key_id: party.trusted_as for party in report.parties if party.trusted_as}

    def person(key_id: str) -> str:
        return policy.person(key_id) if policy else names.get(key_id, key_id)

    orderers = [one.ordered_by for one in report.rounds] or [
        party.key_id for party in report.parties if party.role == "maintainer"
    ]
    ordered_by = list(dict.fromkeys(map(person, orderers)))
    accepted_by = {
        person(one.signer) for one in report.decisions if one.stands and one.decision == "accepted"
    }
    accepted_by -= {
        person(finding.signer)
        for finding in report.findings
        if finding.signer and finding.code in ("rejected", "withdrawn")
    }
    if policy and policy.independent:
        accepted_by -= set(ordered_by)
    return JudgedChange(
        commits=step.commits,
        paths=paths,
        report=report,
        ordered_by=ordered_by,
        accepted_by=sorted(accepted_by),
    )


def exception_report(
    step: Step, code: str, problem: str, required: tuple[Claim, ...] = tuple(Claim)
) -> Report:
    """The report on a step for which there is no job to show."""
    context = Context()
    context.findings.add(code, "change", problem)
    return build_report(context, step.label, required)


def _rank(report: Report) -> tuple[int, str, int]:
    """Of two failing jobs, report the one with the better verdict, and then the later one."""
    return -report.verdict.exit_code, report.rounds[-1].issued_at, len(report.rounds)
