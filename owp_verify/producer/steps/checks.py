"""Running the required checks on exactly the candidate, and signing the results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time
from bundle_format.wire.open_order import Check, WorkOrder
from bundle_format.wire.open_receipts import CheckResult, Evidence
from owp_verify.producer.job import Job
from owp_verify.producer.job.key_folder import refuse_keys_inside
from owp_verify.producer.job.private_keys import environment_without_keys
from owp_verify.producer.steps.check_process import OUTPUT_BYTES, execute
from owp_verify.producer.workspace import candidate_copy
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.grants import covers

DEFAULT_TIMEOUT = 1800
_CHANGED = "it changed the candidate; have git ignore what it writes"


class CheckRun(NamedTuple):
    """One run of a check or its control. If it has no `result`, `problem` says why."""

    check: str
    control: bool
    verifier: str
    result: CheckResult | None
    output: bytes
    problem: str | None = None

    @property
    def is_as_required(self) -> bool:
        """Whether a check passed, or a control failed."""
        return self.result is not None and bool(self.result.exit_code) == self.control


class CheckOptions(NamedTuple):
    """Which checks to run, and how."""

    names: Sequence[str] = ()  # of the checks to run; by default, all
    in_place: bool = False
    timeout: float = DEFAULT_TIMEOUT  # seconds, for each run
    keys: PathName | None = None  # the key folder, which the check must not be led to
    output_bytes: int = OUTPUT_BYTES  # how much of each run's output is kept


def run_checks(
    job: Job, verifiers: Sequence[Signer], options: CheckOptions | None = None
) -> list[CheckRun]:
    """Run and record each check, once for each Verifier that it needs, and then its control."""
    return list(each_check(job, verifiers, options or CheckOptions()))


def each_check(job: Job, verifiers: Sequence[Signer], options: CheckOptions) -> Iterator[CheckRun]:
    """Do what `run_checks` does, but yield each run as soon as it is recorded."""
    if job.state.closing:
        raise UsageError("the job is closed, so no check can be recorded")
    with open_change(job) as change:
        for run in signed_runs(job.order, change, verifiers, options):
            if run.result:
                record_run(job, run.result, run.output)
            yield run


def record_run(job: Job, result: CheckResult, output: bytes) -> None:
    """Store a run's output and record its signed result, together."""
    with job.batch():
        job.store.add_blob([output])
        job.record_check(result)


def signed_runs(
    order: WorkOrder, change: Change, verifiers: Sequence[Signer], options: CheckOptions
) -> Iterator[CheckRun]:
    """Run the checks and their controls, and sign the results. This needs no job folder."""
    terms = Terms(order)
    if not terms.checks:
        raise UsageError("the work order requires no check")
    for name in set(options.names) - terms.checks.keys():
        raise UsageError(f"the work order has no check {name}; it has {', '.join(terms.checks)}")
    if not verifiers or any(signer.key_id not in terms.verifiers for signer in verifiers):
        raise UsageError(f"a check needs the key of {' or '.join(terms.names_of('verifier'))}")
    _refuse_unsafe_setup(change, options)
    for check in [terms.checks[name] for name in dict.fromkeys(options.names)] or order.checks:
        for run in _runs_of(terms, change, check, verifiers, options):
            yield run
            if run.problem == _CHANGED:
                return  # a further run would begin on another tree


def _refuse_unsafe_setup(change: Change, options: CheckOptions) -> None:
    root = change.workspace.root
    if options.keys:
        refuse_keys_inside(options.keys, root, "the workspace")
    # Many tools look for their settings and modules in the folders above.
    if Path(gettempdir()).resolve().is_relative_to(root):
        raise UsageError(f"{gettempdir()} lies inside the workspace; set TMPDIR to another folder")
    if options.in_place and (edited := change.edited_submodules()):
        raise UsageError(
            f"--in-place would test the uncommitted changes in the submodule {edited[0]}, "
            "which are no part of the candidate; commit them there"
        )


def _runs_of(
    terms: Terms, change: Change, check: Check, verifiers: Sequence[Signer], options: CheckOptions
) -> Iterator[CheckRun]:
    passed = True
    for verifier in verifiers[: check.verifiers]:
        yield (run := _run(terms, change, check, False, verifier, options))
        passed &= run.is_as_required
    # A control shows nothing if the check fails without it too.
    if check.control and passed:
        yield _run(terms, change, check, True, verifiers[0], options)


def _run(
    terms: Terms, change: Change, check: Check, control: bool, signer: Signer, options: CheckOptions
) -> CheckRun:
    with _run_folder(change, check, control, options) as folder:
        environment = _environment(change, folder, options.keys)
        exit_code, problem, output = execute(
            check.command, folder, environment, options.timeout, options.output_bytes
        )
    run = CheckRun(check.name, control, terms.name_of[signer.key_id], None, output, problem)
    if options.in_place and not change.is_current():
        return run._replace(problem=_CHANGED)
    if exit_code is None or (control and problem):
        return run
    name = f"{check.name}{'.control' if control else ''}.log"
    result = CheckResult(
        **signer.unsigned,
        work_order_digest=terms.order.digest,
        check=check.name,
        command=check.command,
        tree=change.candidate.ref.tree,
        control=control,
        exit_code=exit_code,
        evidence=[Evidence(name, sha256(output).hexdigest(), len(output))],
        nonce=os.urandom(16).hex(),
        finished_at=max(current_time(), terms.order.issued_at),
    )
    signer.sign(result)
    return run._replace(result=result)


@contextmanager
def _run_folder(
    change: Change, check: Check, control: bool, options: CheckOptions
) -> Iterator[Path]:
    """Give the folder to run in: a temporary copy, or the workspace for a check in place."""
    root = Path(change.workspace.root)
    if options.in_place and not control:
        yield root
        return
    with TemporaryDirectory(prefix="owp-check-", ignore_cleanup_errors=True) as scratch:
        (folder := Path(scratch, root.name)).mkdir()
        # A control never touches the workspace, where a crash would leave the work undone.
        (candidate_copy.copy_whole if options.in_place else candidate_copy.export)(change, folder)
        if control and check.control:
            candidate_copy.apply_control(change, check.control, folder)
        yield folder


def _environment(change: Change, folder: Path, keys: PathName | None) -> dict[str, str]:
    """Return the check's environment: no keys, and paths into the candidate redirected to `folder`.

    In the workspace, a path such as PYTHONPATH would find ignored files, and miss what a control
    changes.
    """
    root, entries = change.workspace.root, change.candidate.entries

    def redirected(path: str) -> str:
        if not (
            os.path.isabs(path) and (real := Path(os.path.realpath(path))).is_relative_to(root)
        ):
            return path
        inside = real.relative_to(root).as_posix()
        return str(folder / inside) if any(covers([inside], file) for file in entries) else path

    return {
        name: os.pathsep.join(map(redirected, value.split(os.pathsep)))
        for name, value in environment_without_keys(keys).items()
        if not name.startswith("GIT_")
    }
