"""Judging the steps of a first-parent line by the jobs that cover them. SPEC 15.4.

The gate and the audit both do this. They differ in which steps they ask about.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from bundle_format.archive.members import printable
from bundle_format.git_objects import FILE_MODE, SUBMODULE_MODE
from bundle_format.git_trees import Difference
from bundle_format.wire import open_v2
from owp_verify.git.clone import Commit
from owp_verify.pipeline import build_report
from owp_verify.replay.candidate import some_of
from owp_verify.replay.context import Context, report_wrong_ids
from owp_verify.repository.covering import Covering
from owp_verify.repository.evidence_branch import BRANCH, FETCH_COMMAND
from owp_verify.repository.jobs import FoundJob, Jobs
from owp_verify.sources import BUNDLE_SUFFIXES
from owp_verify.verdict import Candidate, Claim, DecisionSummary, Finding, Report, Verdict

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


class Step(NamedTuple):
    """Commits that take the target from the commit `parent` to `new_tree`."""

    parent: str
    old_tree: str
    new_tree: str
    commits: list[Commit]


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
        differences = self._clone.trees.differences(step.old_tree, step.new_tree)
        judged = JudgedChange(
            commits=step.commits, paths=[printable(one.path) for one in differences]
        )
        needed = self._jobs.covering().step(step.old_tree, step.new_tree)
        if not needed:
            return judged
        while True:
            best, untrusted = self._best(step, needed, judged)
            if (
                best and best.verdict == Verdict.VERIFIED
            ) or not self._jobs.evidence.read_history():
                break
        if best is None:
            judged.report = self._uncovered(step, needed, untrusted)
        return best or judged

    def judge_from(self, parent: str, line: Sequence[Commit]) -> JudgedChange:
        """The verdict on the first commit of `line`, with any that a job's series joins to it."""
        old_tree = self._clone.tree_of(parent) or ""
        alone = self.judge(Step(parent, old_tree, line[0].tree, [line[0]]))
        if alone.exit_code == 0:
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

    def _best(
        self, step: Step, needed: list[Difference], blank: JudgedChange
    ) -> tuple[JudgedChange | None, Report | None]:
        """The best verdict from a trusted job that covers the step, and a report of any other."""
        best = untrusted = None
        for job, exempt in self._candidates(step, needed):
            covering = self._jobs.covering(job, exempt)
            part = covering.covered_part(job.change, step.old_tree, step.new_tree)
            if not part:
                continue
            self._check_landing(job, covering, part, step, exempt)
            report = build_report(job.context, _label(step), self._required)
            # Anyone can put a bundle on the branch, so an untrusted one must decide nothing.
            if report.claims[Claim.INTACT] is not Verdict.VERIFIED:
                untrusted = untrusted or report
                continue
            judged = self._judged(blank, report)
            if judged.exit_code == 0:
                return judged, None
            if best is None or _rank(judged) > _rank(best):
                best = judged
        return best, untrusted

    def _candidates(
        self, step: Step, needed: list[Difference]
    ) -> Iterator[tuple[FoundJob, list[str]]]:
        """Each job that may cover a step, with the path of its bundle if the step adds that."""
        added = [
            (path, new.id)
            for path, old, new in needed
            if path.startswith(f"{BUNDLE_FOLDER}/") and path.endswith(BUNDLE_SUFFIXES)
            if old is None and new and new.mode == FILE_MODE
        ]
        given = [(self._clone.blob(blob) or b"", blob, [path]) for path, blob in added[:1]]
        given += [(self._named_bundle, "", [])] if self._named_bundle else []
        own = (
            (job, exempt)
            for content, blob, exempt in given
            if (job := self._jobs.load(content, blob, None, step.new_tree))
        )
        near = step.commits[-1].committed_at if step.commits else "9"
        stored = self._jobs.candidates(needed, step.new_tree, near)
        return chain(own, ((job, list[str]()) for job in stored))

    def _check_landing(
        self,
        job: FoundJob,
        covering: Covering,
        part: list[Difference],
        step: Step,
        exempt: list[str],
    ) -> None:
        """Add what only the repository can show: the base, the target, and spent acceptances."""
        context, findings = job.context, job.context.findings
        if not self._jobs.starts_in(job, step.parent):
            problem = "its change starts from a tree that is not in the target's history"
            findings.add(
                "change-uncovered", "candidate", f"{problem}; rebase, then `owp-bundle run`"
            )
        report_wrong_ids(context, self._wrong_contents(job, part, step.new_tree))
        for decision in context.decisions:
            if decision.stands and decision.decision == "accepted":
                decision.lapsed = self._why_lapsed(decision, covering, part, step.parent)
                decision.stands = decision.lapsed is None
        self._add_objections(job, step, exempt)
        findings.not_established = [
            one for one in findings.not_established if "owp-bundle gate" not in one
        ]
        for ref, tip in self._jobs.evidence.tips.items():
            findings.note(f"That no force push removed a record from {ref}, whose tip is {tip}.")
        if step.new_tree != job.change.steps[-1] and not self._jobs.policy.retest:
            findings.note(
                f"That the checks pass as it landed: they ran on the tree {job.change.steps[-1]}."
            )
        assert context.delivery
        context.candidate = Candidate(
            commit=context.delivery.commit,
            manifest_digest=None,
            tree=context.delivery.tree,
            changed_paths=[one.path for one in part],
            compared=["candidate"],
        )

    def _why_lapsed(
        self, decision: DecisionSummary, covering: Covering, part: list[Difference], parent: str
    ) -> str | None:
        """Why an acceptance does not count for a step from the commit `parent`, if it does not."""
        if decision.target is None or decision.target_tip is None:
            return "names no target branch"
        if self._target not in (None, decision.target):
            return f"is for the branch {decision.target}, not {self._target}"
        trees = self._clone.trees_since(decision.target_tip, parent)
        if trees is None:
            return f"was made at {decision.target_tip[:12]}, which this change does not follow"
        if any(covering.contains(tree, part) for tree in trees):
            return "is spent, since this change has landed before"
        return None

    def _add_objections(self, job: FoundJob, step: Step, exempt: list[str]) -> None:
        """Add the objections that were made to the same change in other jobs."""
        context, person = job.context, self._jobs.policy.person
        known = {decision.digest for decision in context.decisions}
        superseded = {
            (person(record.signer_key_id), digest)
            for record in context.acceptor_records
            if isinstance(record, open_v2.Decision) and record.decision == "accepted"
            for digest in record.supersedes
        }
        standing = {record.digest for record in job.objections}
        for record in self._jobs.objections_to(step.old_tree, step.new_tree, exempt):
            is_own = record.digest in standing or (
                record.digest in known and record.change == job.change.id
            )
            if not is_own and (person(record.signer_key_id), record.digest) not in superseded:
                code = "withdrawn" if isinstance(record, open_v2.Withdrawal) else "rejected"
                problem = f"{person(record.signer_key_id)} objected to this change in another job"
                flag = context.findings.flag_for("decision", record.signer_key_id)
                flag(code, f"{problem}, at {record.decided_at}: {record.reason}")

    def _wrong_contents(self, job: FoundJob, part: list[Difference], new_tree: str) -> list[str]:
        """The files that landed under a signed git id, but without the signed SHA-256."""
        wrong = []
        for path, _, new in part:
            signed = job.change.contents.get(new.id) if new and new.mode != SUBMODULE_MODE else None
            if new and signed and self._clone.trees.entry_at(new_tree, path) == new:
                hasher = sha256()
                for chunk in next(self._clone.objects.each([new.id])).chunks:
                    hasher.update(chunk)
                wrong += [path] if hasher.hexdigest() != signed.sha256 else []
        return wrong

    def _judged(self, blank: JudgedChange, report: Report) -> JudgedChange:
        policy = self._jobs.policy
        ordered_by = list(dict.fromkeys(policy.person(one.ordered_by) for one in report.rounds))
        accepted_by = {
            policy.person(one.signer)
            for one in report.decisions
            if one.stands and one.decision == "accepted"
        }
        objecting = {
            policy.person(f.signer)
            for f in report.findings
            if f.signer and f.code in ("rejected", "withdrawn")
        }
        return JudgedChange(
            commits=blank.commits,
            paths=blank.paths,
            report=report,
            ordered_by=ordered_by,
            accepted_by=sorted(
                accepted_by - objecting - set(ordered_by if policy.independent else ())
            ),
        )

    def _uncovered(self, step: Step, needed: list[Difference], untrusted: Report | None) -> Report:
        paths = printable(some_of([one.path for one in needed]))
        if untrusted:
            cause = next(f for f in untrusted.findings if Claim.INTACT in f.claims)
            problem = f"the only job that covers it does not count ({cause.where}: {cause.message})"
        elif not self._jobs.evidence.tips:
            problem = f"this clone has no branch {BRANCH}; get it with `{FETCH_COMMAND}`"
        else:
            problem = f"no job makes exactly this change to {paths}"
        return exception_report(step, "change-uncovered", problem, self._required)


def exception_report(
    step: Step, code: str, problem: str, required: tuple[Claim, ...] = tuple(Claim)
) -> Report:
    """The report on a step for which there is no job to show."""
    context = Context()
    context.findings.add(code, "change", problem)
    return build_report(context, _label(step), required)


def _label(step: Step) -> str:
    first, last = step.commits[0].id[:12], step.commits[-1].id[:12]
    return f"commit {last}" if first == last else f"commits {first} to {last}"


def _rank(judged: JudgedChange) -> tuple[bool, int, str]:
    """Of two failing jobs, report the one with an objection, and then the later one."""
    assert judged.report
    rounds = judged.report.rounds
    has_objection = any(one.code in ("rejected", "withdrawn") for one in judged.findings)
    return has_objection, len(rounds), rounds[-1].issued_at
