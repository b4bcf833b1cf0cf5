"""Running the required checks on exactly the candidate, confined, and signing the results."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time, to_base64url
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import Check, WorkOrder
from bundle_format.wire.open_receipts import CheckResult, Evidence
from owp_verify.producer.job import Job
from owp_verify.producer.job.key_folder import refuse_keys_inside
from owp_verify.producer.job.private_keys import environment_without_keys, key_places
from owp_verify.producer.steps.check_process import OUTPUT_BYTES, execute
from owp_verify.producer.workspace.candidate_copy import export
from owp_verify.producer.workspace.change import Change, change_since, open_change
from owp_verify.producer.workspace.ignored_files import ignored_for_check
from owp_verify.producer.workspace.manifest_change import ManifestChange
from owp_verify.producer.workspace.snapshots import open_workspace
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.versions import V1
lazy from owp_verify.producer.confinement import Mechanism, Sandbox, choose_mechanism, confine_check
lazy from owp_verify.producer.confinement.sandbox import scratch_folder

DEFAULT_TIMEOUT = 1800
KEYS_SETTING = "key-folder"  # where it was at the start; used only to hide it from checks
_CHANGED = "it changed the candidate; have git ignore what it writes"


class CheckRun(NamedTuple):
    """One run of a check or its control. If it has no `result`, `problem` says why."""

    check: str
    control: bool
    verifier: str
    result: CheckResult | None
    output: bytes
    problem: str | None = None
    ignored: Sequence[str] = ()  # the ignored paths that it could use

    @property
    def is_as_required(self) -> bool:
        """Whether a check passed, or a control failed."""
        return self.result is not None and bool(self.result.exit_code) == self.control


class CheckOptions(NamedTuple):
    """Which checks to run, and how."""

    names: Sequence[str] = ()  # of the checks to run; by default, all
    in_place: bool = False  # with `.git` and all ignored files; if unconfined, in the workspace
    timeout: float = DEFAULT_TIMEOUT  # seconds, for each run
    keys: PathName | None = None  # the key folder, which the check must not read or be led to
    output_bytes: int = OUTPUT_BYTES  # how much of each run's output is kept
    unconfined: bool = False
    hidden: Sequence[PathName] = ()  # further paths that the check must not read


class _Failure(NamedTuple):
    check: str
    verifier: str  # key id
    finished_at: str
    digest: str


def run_checks(
    job: Job, verifiers: Sequence[Signer], options: CheckOptions | None = None
) -> list[CheckRun]:
    """Run and record each check, once for each Verifier that it needs, and then its control."""
    return list(each_check(job, verifiers, options or CheckOptions()))


def each_check(job: Job, verifiers: Sequence[Signer], options: CheckOptions) -> Iterator[CheckRun]:
    """Do what `run_checks` does, but yield each run as soon as it is recorded."""
    if job.state.closing:
        raise UsageError("the job is closed, so no check can be recorded")
    _require_verifiers(job.terms, verifiers)
    hidden: list[PathName] = [*options.hidden, job.folder]
    if keys := job.store.setting(KEYS_SETTING):
        hidden += [path for path in key_places(os.fsdecode(keys)) if path.exists()]
    options = options._replace(hidden=hidden)
    with open_change(job) as change:
        failures = [
            _Failure(run.check, run.verifier, failure.finished_at, failure.digest)
            for run in job.state.runs.get(change.candidate.ref.tree, {}).values()
            if (failure := run.last_failure) and not run.control
        ]
        for run in _Runner(job.terms, change, options, failures).runs(verifiers):
            if run.result:
                record_run(job, run.result, run.output)
            yield run


def record_run(job: Job, result: CheckResult, output: bytes) -> None:
    """Store a run's output and record its signed result, together."""
    with job.batch():
        job.store.add_blob([output])
        job.record_check(result)


def check_tree(
    order: WorkOrder,
    repository: PathName,
    verifier: Signer,
    options: CheckOptions,
    *,
    tree: str | None = None,
    fork: str | None = None,
    failures: Iterable[CheckResult] = (),
    base_manifest: bytes = b"",
) -> Iterator[CheckRun]:
    """Run the checks on a git tree of a repository, and sign the results. Needs no job folder.

    Without `tree`, it checks the files as they stand. A control reverts to the tree `fork`, by
    default the work order's. A pass supersedes this Verifier's failures among `failures`.
    Version 1 has `base_manifest` in place of trees. In version 2 the work order need not name
    the Verifier, since a trust file can list others.
    """
    with open_workspace(Path(repository)) as workspace:
        if isinstance(order, open_v2.WorkOrder):
            change = change_since(workspace, fork or order.fork.tree, tree)
        else:
            _require_verifiers(Terms(order), [verifier])
            change = ManifestChange(workspace, base_manifest)
        failed = [
            _Failure(one.check, one.signer_key_id, one.finished_at, one.digest)
            for one in failures
            if one.exit_code and not one.control and one.tree == change.candidate.ref.tree
        ]
        runner = _Runner(Terms(order), change, options, failed)
        runner.in_workspace &= tree is None
        yield from runner.runs([verifier])


def _require_verifiers(terms: Terms, signers: Sequence[Signer]) -> None:
    if terms.checks and not (signers and {one.key_id for one in signers} <= terms.verifiers):
        raise UsageError(f"a check needs the key of {' or '.join(terms.names_of('verifier'))}")


class _Runner:
    """Runs a work order's checks on one candidate."""

    def __init__(
        self, terms: Terms, change: Change, options: CheckOptions, failures: Sequence[_Failure]
    ) -> None:
        self._terms, self._change, self._options, self._failures = terms, change, options, failures
        self._root = Path(change.workspace.root)
        self.in_workspace = options.in_place and options.unconfined

    def runs(self, verifiers: Sequence[Signer]) -> Iterator[CheckRun]:
        terms, names = self._terms, self._options.names
        if not terms.checks:
            raise UsageError("the work order requires no check")
        for name in set(names) - terms.checks.keys():
            known = ", ".join(terms.checks)
            raise UsageError(f"the work order has no check {name}; it has {known}")
        self._refuse_unsafe_setup()
        self._mechanism = choose_mechanism(unconfined=self._options.unconfined)
        self._ignored = ignored_for_check(self._change.workspace, everything=self._options.in_place)
        for check in [terms.checks[name] for name in dict.fromkeys(names)] or terms.order.checks:
            passed = True
            for verifier in verifiers[: check.verifiers]:
                yield (run := self._run(check, verifier, control=False))
                if run.problem == _CHANGED:
                    return  # a further run would begin on another tree
                passed &= run.is_as_required
            # A control shows nothing if the check fails without it too.
            if check.control and passed:
                yield self._run(check, verifiers[0], control=True)

    def _refuse_unsafe_setup(self) -> None:
        if self._options.keys:
            refuse_keys_inside(self._options.keys, self._root, "the workspace")
        if self.in_workspace and (edited := self._change.edited_submodules()):
            raise UsageError(
                f"--in-place would test the uncommitted changes in the submodule {edited[0]}, "
                "which are no part of the candidate; commit them there"
            )

    def _run(self, check: Check, signer: Signer, *, control: bool) -> CheckRun:
        options, order = self._options, self._terms.order
        with self._sandbox(check, control=control) as sandbox:
            exit_code, problem, output = execute(
                check.command, sandbox, options.timeout, options.output_bytes
            )
        name = self._terms.name_of.get(signer.key_id, signer.key_id)
        run = CheckRun(check.name, control, name, None, output, problem, sandbox.ignored)
        if self.in_workspace and not self._change.is_current():
            return run._replace(problem=_CHANGED)
        if exit_code is None or (control and problem):
            return run
        superseded = [] if exit_code or control else self._outlast_failures(check, signer)
        log = f"{check.name}{'.control' if control else ''}.log"
        members: dict[str, Any] = {
            **signer.unsigned,
            "work_order_digest": order.digest,
            "check": check.name,
            "command": check.command,
            "tree": self._change.candidate.ref.tree,
            "control": control,
            "exit_code": exit_code,
            "evidence": [Evidence(log, sha256(output).hexdigest(), len(output))],
            "nonce": os.urandom(16).hex(),
            "finished_at": max(current_time(), order.issued_at),
        }
        result = (
            CheckResult(**members)
            if self._terms.version is V1
            else open_v2.CheckResult(
                **members,
                public_key=to_base64url(signer.public_key),
                confinement=None if options.unconfined else str(self._mechanism),
                used_ignored_files=bool(sandbox.ignored),
                supersedes=superseded[-256:],
            )
        )
        signer.sign(result)
        return run._replace(result=result)

    def _outlast_failures(self, check: Check, signer: Signer) -> list[str]:
        """Return the digests of the failures that a pass replaces, once their second is over.

        If a pass and a failure have the same time, the failure counts.
        """
        own = [f for f in self._failures if (f.check, f.verifier) == (check.name, signer.key_id)]
        while any(failure.finished_at == current_time() for failure in own):
            time.sleep(1 - time.time() % 1)
        return list(dict.fromkeys(failure.digest for failure in own))

    @contextmanager
    def _sandbox(self, check: Check, *, control: bool) -> Iterator[Sandbox]:
        keys, root = self._options.keys, self._root
        environment = {
            name: value
            for name, value in environment_without_keys(keys).items()
            if not name.startswith("GIT_")
        }
        # A control never touches the workspace, where a crash would leave the work undone.
        if self.in_workspace and not control:
            places = (root, Path.home(), Path(gettempdir()))
            with Sandbox(Mechanism.UNCONFINED, *places, environment) as sandbox:
                sandbox.ignored = self._ignored
                yield sandbox
            return
        hidden = [*self._options.hidden, *(key_places(keys) if keys else ())]
        with scratch_folder(root) as scratch:
            (folder := scratch / "candidate" / root.name).mkdir(parents=True)
            export(self._change, folder, check.control if control else None)
            if self._options.in_place and (git := self._change.workspace.git):
                git.copy_history(folder)
            with confine_check(
                self._mechanism,
                root,
                folder,
                self._ignored,
                hidden=[Path(path).resolve() for path in hidden],
                environment=environment,
            ) as sandbox:
                yield sandbox
