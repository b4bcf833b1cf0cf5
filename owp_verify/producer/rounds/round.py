"""One round from start to end: the order, the agent, the checks and the closing record."""

import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

from bundle_format.errors import UsageError
from bundle_format.wire.open_v2 import NO_AGENT
from owp_verify.credentials import mask_text
from owp_verify.git.user_checkout import Authored, UserCheckout
from owp_verify.pipeline import build_report
from owp_verify.producer.confinement import choose_mechanism, recover
from owp_verify.producer.job import Job
from owp_verify.producer.live.adapters import adapter_for
from owp_verify.producer.orders.terms import unsigned_order
from owp_verify.producer.rounds import own_work
from owp_verify.producer.rounds.agent import AgentRun, refuse_missing_program, run_agent
from owp_verify.producer.rounds.branch_store import BranchStore
from owp_verify.producer.rounds.committing import commit_leftovers
from owp_verify.producer.rounds.continuing import JobSoFar, find_earlier, follow_rename
from owp_verify.producer.rounds.ordering import (
    OBJECTIVE,
    Request,
    RoundKeys,
    draft_round,
    maintainer_key,
)
from owp_verify.producer.rounds.project import Project, open_project
from owp_verify.producer.steps.checks import CheckOptions, CheckRun, each_check
from owp_verify.producer.steps.close import Closing, RoundFacts, close_job
from owp_verify.producer.steps.start import RoundOptions, start_round
from owp_verify.producer.workspace.change import COMMITTED_SETTING
from owp_verify.replay.candidate import some_of
from owp_verify.verdict import Claim, Report


class User(Protocol):
    """How a round speaks to the person who runs it."""

    def tell(self, line: str, /) -> None:
        """Show one line."""

    def show_check(self, run: CheckRun, /) -> None:
        """Show how a check ended."""

    def confirm_adoption(self, commits: Sequence[Authored], /) -> None:
        """Ask whether to take others' commits as the user's own work. Raise UsageError for no."""


class Outcome(NamedTuple):
    """A closed round."""

    branch: str
    target: str
    agent: AgentRun | None
    was_interrupted: bool  # by Ctrl-C, so that some checks did not run
    checks_passed: bool
    is_committed: bool  # the candidate is what was checked, and what the branch's commit has
    closing: Closing
    report: Report  # of the whole job, under the team's trust file

    @property
    def kept_to_roots(self) -> bool:
        """Whether the round changed only what its order covers."""
        own = (finding for finding in self.report.findings if finding.round is None)
        return all(finding.code != "change-outside-roots" for finding in own)


def run_round(folder: Path, request: Request, user: User) -> Outcome:
    """Do one round on the branch that is checked out around `folder`."""
    checkout = UserCheckout.around(folder)
    for note in recover(checkout.top):
        user.tell(f"Note: {note}")
    with open_project(checkout) as project:
        return _Round(project, request, user).run()


class _Round:
    def __init__(self, project: Project, request: Request, user: User) -> None:
        """Refuse all that can be refused before anything is changed."""
        self._project, self._request, self._user = project, request, user
        top = project.checkout.top
        if request.command:
            refuse_missing_program(request.command, top)
        project.checkout.refuse_unfinished()
        project.fork()
        self._mechanism = choose_mechanism(unconfined=request.unconfined)
        self._keys = RoundKeys.make(maintainer_key(project))
        self._draft = draft_round(project, request, self._keys)
        self._write_roots = unsigned_order(self._draft).write_roots
        self._branch = project.work_branch() or project.new_branch_name(request.objective)
        self._store = BranchStore.of(top, self._branch)
        self._hidden = [self._store.folder.parent]
        self._agent: AgentRun | None = None

    def run(self) -> Outcome:
        project, store = self._project, self._store
        with store.locked():
            store.store_ledger()
            with self._start() as job:
                with job.batch():
                    job.store.set(COMMITTED_SETTING, b"yes")
                if self._request.command:
                    self._run_agent(job)
                runs = self._check(job)
                closing = self._close(job)
            store.store_ledger()
            context = JobSoFar.read(store.bundle_file.read_bytes(), project.trust).context
        trees = {run.result.tree for run in runs or () if run.result}
        trees.add(project.checkout.git("rev-parse", "HEAD^{tree}"))
        return Outcome(
            branch=self._branch,
            target=project.target.name,
            agent=self._agent,
            was_interrupted=runs is None,
            checks_passed=runs is not None and all(run.is_as_required for run in runs),
            is_committed=trees == {closing.candidate.tree},
            closing=closing,
            report=build_report(context, self._branch, tuple(Claim)),
        )

    def _start(self) -> Job:
        project, command, keys = self._project, self._request.command, self._keys
        is_new_branch = project.work_branch() is None
        with TemporaryDirectory(prefix="owp-run-") as scratch:
            earlier = bundle = None
            if is_new_branch:
                self._store.set_aside()  # from a deleted branch of this name
            else:
                follow_rename(project, self._store)
                if found := find_earlier(project, self._store, scratch, self._user.tell):
                    earlier, bundle = found
            if commits := own_work.commits_by_others(project, earlier):
                self._user.confirm_adoption(commits)
            if is_new_branch:
                project.checkout.start_branch(self._branch)
                self._user.tell(f"Made the branch {self._branch}.")
            self._commit_before()
            if not command:
                own_work.refuse_outside_roots(project, earlier, self._write_roots)
            adapter = adapter_for(command) if command else None
            options = RoundOptions(
                earlier=bundle,
                trust={"trust": project.trust_file(scratch)} if earlier else None,
                fork=project.fork(),
                target=project.target.name,
                branch=self._branch,
                confinement=str(self._mechanism) if command else NO_AGENT,
                client=adapter.client.title if adapter else None,
            )
            signers = keys.maintainer, keys.manager, keys.sidecar
            return start_round(self._draft, self._store.ledger, *signers, options)

    def _commit_before(self) -> None:
        objective, was_cut_off = self._request.objective, self._store.cut_off_file.exists()
        message = f"Work before: {objective}" if self._request.command else objective
        if was_cut_off:
            message = "Keep the work of a round that was cut off"
        if paths := self._commit(message, may_sign=not was_cut_off):
            self._user.tell(f"Committed as your own work: {some_of(paths)}.")

    def _run_agent(self, job: Job) -> None:
        request = self._request
        self._agent = run_agent(
            job, request.command, self._mechanism, self._hidden, self._user.tell
        )
        self._refuse_other_branch()
        if paths := self._commit(request.objective, may_sign=False):
            self._user.tell(f"Committed what the agent left: {some_of(paths)}.")

    def _commit(self, message: str, *, may_sign: bool) -> list[str]:
        confinement = self._mechanism, self._hidden
        return commit_leftovers(self._project, message, *confinement, may_sign=may_sign)

    def _refuse_other_branch(self) -> None:
        if self._project.checkout.branch() != self._branch:
            raise UsageError(
                f"the round was not closed, since {self._branch} is no longer checked out; "
                "switch back to it and run again"
            )

    def _check(self, job: Job) -> list[CheckRun] | None:
        """Run the checks. Returns None if the user pressed Ctrl-C, which still closes the round."""
        if self._agent and self._agent.exit_code == 128 + signal.SIGINT:
            return None
        options = CheckOptions(hidden=self._hidden, unconfined=self._request.unconfined)
        with suppress(KeyboardInterrupt):
            runs = []
            for run in each_check(job, [self._keys.verifier], options):
                self._user.show_check(run)
                runs.append(run)
            return runs
        return None

    def _close(self, job: Job) -> Closing:
        self._refuse_other_branch()
        facts = RoundFacts(fork=self._project.fork(), recorded=False)
        if seen := self._agent and self._agent.summary:
            facts = facts._replace(
                recorded=seen.recorded,
                client=seen.client,
                model=", ".join(seen.models) or None,
                session=", ".join(seen.sessions) or None,
            )
        allowed = [part for part in self._request.allow_secrets if part != OBJECTIVE]
        commit = self._project.checkout.git("cat-file", "commit", "HEAD")
        is_clean = mask_text(commit) == commit
        if not is_clean:
            self._user.tell(
                "The last commit's message seems to hold a credential, so the bundle leaves it "
                "out. Look at it before you push."
            )
        return close_job(job, anyway=True, commit=is_clean, facts=facts, allow_secrets=allowed)
