"""Running the required checks on exactly the candidate, and signing what came of it."""

import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from bundle_format.errors import UsageError
from bundle_format.limits import CHUNK_BYTES, MIB
from bundle_format.signing import Signer
from bundle_format.values import to_time
from bundle_format.wire.open_order import Check, WorkOrder
from bundle_format.wire.open_receipts import CheckResult, Evidence
from owp_verify.demands import PathName
from owp_verify.producer import secrets
from owp_verify.producer.recorder import Job
from owp_verify.producer.workspace import copies
from owp_verify.producer.workspace.change import Change, open_change
from owp_verify.profiles.open.order import Terms

DEFAULT_TIMEOUT = 1800
_OUTPUT_BYTES = 16 * MIB
_TIMED_OUT = 124  # as timeout(1) has it
_NOT_STARTED = (126, 127)  # as a shell has it


class CheckRun(NamedTuple):
    """One run of a check or its control. Where it has no `result`, `problem` says why."""

    check: str
    control: bool
    verifier: str
    result: CheckResult | None
    output: bytes
    problem: str | None = None

    @property
    def is_as_required(self) -> bool:
        return self.result is not None and bool(self.result.exit_code) == self.control


class CheckOptions(NamedTuple):
    names: Sequence[str] = ()  # of the checks to run; by default, all
    in_place: bool = False
    timeout: float = DEFAULT_TIMEOUT  # seconds, for each run
    keys: PathName | None = None  # a folder that no variable of the check's may point to


def run_checks(
    job: Job, verifiers: Sequence[Signer], options: CheckOptions | None = None
) -> list[CheckRun]:
    """Run and record each check, once for each Verifier that it needs, and then its control."""
    return list(each_check(job, verifiers, options or CheckOptions()))


def each_check(job: Job, verifiers: Sequence[Signer], options: CheckOptions) -> Iterator[CheckRun]:
    if job.state.closing:
        raise UsageError("the job is closed, so no check can be recorded")
    with open_change(job) as change:
        for run in signed_runs(job.order, change, verifiers, options):
            if run.result:
                record_run(job, run.result, run.output)
            yield run


def record_run(job: Job, result: CheckResult, output: bytes) -> None:
    with job.batch():
        job.store.add_blob([output])
        job.record_check(result)


def signed_runs(
    order: WorkOrder, change: Change, verifiers: Sequence[Signer], options: CheckOptions
) -> Iterator[CheckRun]:
    terms = Terms(order)
    if not terms.checks:
        raise UsageError("the work order requires no check")
    for name in set(options.names) - terms.checks.keys():
        raise UsageError(f"the work order has no check {name}; it has {', '.join(terms.checks)}")
    if not verifiers or any(signer.key_id not in terms.verifiers for signer in verifiers):
        raise UsageError(f"a check needs the key of {' or '.join(terms.names_of('verifier'))}")
    for check in [terms.checks[name] for name in dict.fromkeys(options.names)] or order.checks:
        passed = True
        for verifier in verifiers[: check.verifiers]:
            yield (run := _run(terms, change, check, False, verifier, options))
            passed &= run.is_as_required
        # That a check fails under its control says nothing if it fails anyway.
        if check.control and passed:
            yield _run(terms, change, check, True, verifiers[0], options)


def _run(
    terms: Terms, change: Change, check: Check, control: bool, signer: Signer, options: CheckOptions
) -> CheckRun:
    with _folder_for(change, check, control, options) as folder, TemporaryFile() as log:
        exit_code, problem = _execute(check.command, folder, log, options)
        output = _masked_tail(log)
    run = CheckRun(check.name, control, terms.name_of[signer.key_id], None, output, problem)
    if options.in_place and not change.is_current():
        return run._replace(problem="it changed the candidate; have git ignore what it writes")
    if exit_code in _NOT_STARTED or (control and problem):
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
        finished_at=to_time(int(time.time())),
    )
    signer.sign(result)
    return run._replace(result=result)


@contextmanager
def _folder_for(
    change: Change, check: Check, control: bool, options: CheckOptions
) -> Iterator[Path]:
    root = Path(change.workspace.root)
    if options.in_place and not control:
        yield root
        return
    with TemporaryDirectory(prefix="owp-check-", ignore_cleanup_errors=True) as scratch:
        (folder := Path(scratch, root.name)).mkdir()
        # A control never touches the workspace, where a crash would leave the work undone.
        (copies.copy_whole if options.in_place else copies.export)(change, folder)
        if control and check.control:
            copies.apply_control(change, check.control, folder)
        yield folder


def _execute(
    command: list[str], folder: Path, log: IO[bytes], options: CheckOptions
) -> tuple[int, str | None]:
    """The exit code, and what happened unless the command came to its own end."""
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=_environment(options.keys) | {"PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    except OSError as error:
        return _NOT_STARTED[1], f"{command[0]} could not start: {error.strerror}"
    try:
        code = process.wait(options.timeout)
    except subprocess.TimeoutExpired:
        return _TIMED_OUT, f"it was stopped after {options.timeout:g} s (see --timeout)"
    finally:
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    if code < 0:
        return 128 - code, f"signal {-code} ended it"
    return code, f"its command could not start (exit code {code})" if code in _NOT_STARTED else None


def _environment(keys: PathName | None) -> dict[str, str]:
    folder = keys and os.path.realpath(keys)

    def points_to_keys(value: str) -> bool:
        path = os.path.realpath(value)
        return bool(value) and folder in (path, value.endswith(".key") and os.path.dirname(path))

    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OWP_", "GIT_")) and not points_to_keys(value)
    }


def _masked_tail(log: IO[bytes]) -> bytes:
    log.seek(0)
    kept, size, dropped = deque[bytes](), 0, 0
    for chunk in secrets.mask_stream(iter(lambda: log.read(CHUNK_BYTES), b"")):
        kept.append(chunk)
        size += len(chunk)
        while size - dropped - len(kept[0]) >= _OUTPUT_BYTES:
            dropped += len(kept.popleft())
    return (b"[%d bytes left out]\n" % dropped if dropped else b"") + b"".join(kept)
