"""What only the repository can show about a job that covers a step. SPEC 15.4, rules 1 to 5."""

from hashlib import sha256
from typing import NamedTuple

from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Difference
from bundle_format.wire import open_v2
from owp_verify.git.clone import Commit
from owp_verify.replay.context import report_wrong_ids
from owp_verify.repository.job_loading import FoundJob
from owp_verify.repository.jobs import Jobs
from owp_verify.verdict import Candidate, DecisionSummary


class Step(NamedTuple):
    """Commits that take the target from the commit `parent` to `new_tree`."""

    parent: str
    old_tree: str
    new_tree: str
    commits: list[Commit]

    @property
    def label(self) -> str:
        """What a report calls it."""
        first, last = self.commits[0].id[:12], self.commits[-1].id[:12]
        return f"commit {last}" if first == last else f"commits {first} to {last}"


class Landing(NamedTuple):
    """A job, and the step that it covers."""

    jobs: Jobs
    job: FoundJob
    step: Step
    part: list[Difference]  # of the job's change, which gives the step
    exempt: list[str]  # the path of the job's bundle, if the step adds that
    target: str | None  # the branch's name, if the caller knows it

    def check(self) -> None:
        """Add findings to the job's context, and void the acceptances that do not count here."""
        context = self.job.context
        if not self.jobs.starts_in(self.job, self.step.parent):
            problem = "its change starts from a tree that is not in the target's history"
            advice = "rebase, then `owp-bundle run`"
            context.findings.add("change-uncovered", "candidate", f"{problem}; {advice}")
        report_wrong_ids(context, self._wrong_contents())
        for decision in context.decisions:
            if decision.stands and decision.decision == "accepted":
                decision.lapsed = self._why_lapsed(decision)
                decision.stands = decision.lapsed is None
        self._add_objections()
        self._add_notes()
        assert context.delivery
        context.candidate = Candidate(
            commit=context.delivery.commit,
            manifest_digest=None,
            tree=context.delivery.tree,
            changed_paths=[one.path for one in self.part],
            compared=["candidate"],
        )

    def _wrong_contents(self) -> list[str]:
        """The files that landed under a signed git id, but without the signed SHA-256."""
        clone, wrong = self.jobs.clone, []
        for path, _, new in self.part:
            is_file = new and new.mode != SUBMODULE_MODE
            signed = self.job.change.contents.get(new.id) if new and is_file else None
            if new and signed and clone.trees.entry_at(self.step.new_tree, path) == new:
                hasher = sha256()
                for chunk in next(clone.objects.each([new.id])).chunks:
                    hasher.update(chunk)
                wrong += [path] if hasher.hexdigest() != signed.sha256 else []
        return wrong

    def _why_lapsed(self, decision: DecisionSummary) -> str | None:
        """Why an acceptance does not count for this step, if it does not."""
        if decision.target is None or decision.target_tip is None:
            return "names no target branch"
        if self.target not in (None, decision.target):
            return f"is for the branch {decision.target}, not {self.target}"
        trees = self.jobs.clone.trees_since(decision.target_tip, self.step.parent)
        if trees is None:
            tip = decision.target_tip[:12]
            return f"was made after the change landed, or for another history (at {tip})"
        covering = self.jobs.covering(self.job, self.exempt)
        if covering.was_applied(trees, self.part, len(self.job.change.steps)):
            return "is spent, since this change has landed before"
        return None

    def _add_objections(self) -> None:
        """Add the objections that were made to the same change in other jobs."""
        job, step, person = self.job, self.step, self.jobs.policy.person
        known = {decision.digest for decision in job.context.decisions}
        standing = {record.digest for record in job.objections}
        superseded = {
            (person(record.signer_key_id), digest)
            for record in job.context.acceptor_records
            if isinstance(record, open_v2.Decision) and record.decision == "accepted"
            for digest in record.supersedes
        }
        certain, undecided = self.jobs.sorted_objections(step.old_tree, step.new_tree, self.exempt)
        for record in (*certain, *undecided):
            who = person(record.signer_key_id)
            is_judged_already = record.digest in standing or (
                record.digest in known and record.change == job.change.id
            )
            if is_judged_already or (who, record.digest) in superseded:
                continue
            if record in undecided:
                problem = f"{who} objected to a job that may be this change, but lacks the files"
                advice = f"{who} can settle that by accepting this one"
                job.context.findings.add("not-accepted", "decision", f"{problem}; {advice}")
            else:
                code = "withdrawn" if isinstance(record, open_v2.Withdrawal) else "rejected"
                problem = f"{who} objected to this change in another job, at {record.decided_at}"
                flag = job.context.findings.flag_for("decision", record.signer_key_id)
                flag(code, f"{problem}: {record.reason}")

    def _add_notes(self) -> None:
        """Replace the note that leaves the fork to the gate with what is still open."""
        findings, candidate = self.job.context.findings, self.job.change.steps[-1]
        findings.not_established = [
            one for one in findings.not_established if "owp-bundle gate" not in one
        ]
        for ref, tip in self.jobs.evidence.tips.items():
            findings.note(f"That no force push removed a record from {ref}, whose tip is {tip}.")
        if self.step.new_tree != candidate and not self.jobs.policy.retest:
            findings.note(f"That the checks pass as it landed: they ran on the tree {candidate}.")
