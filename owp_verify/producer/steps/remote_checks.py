"""Checks by a Verifier on another machine, who has a draft bundle, a checkout and its own key."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Unpack

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import decode, encode, try_decode
from bundle_format.values import Wire, shape_problem
from bundle_format.wire.open_order import PROFILE, WorkOrder
from bundle_format.wire.open_receipts import CheckResult
from owp_verify.options import Options
from owp_verify.pipeline import verify
from owp_verify.producer import secrets
from owp_verify.producer.job import Job
from owp_verify.producer.steps.checks import CheckOptions, CheckRun, record_run, signed_runs
from owp_verify.producer.workspace.change import Change
from owp_verify.producer.workspace.snapshots import open_workspace
from owp_verify.profiles.open.versions import V1
from owp_verify.sources import open_bundle
from owp_verify.verdict import Claim, Verdict

# `receive` reads a file of at most `part_bytes`. Base64 adds a third, and results need room too.
_ALL_OUTPUT_BYTES = DEFAULT_LIMITS.part_bytes * 5 // 8


class _Run(Wire):
    result: CheckResult
    output: bytes


class _Results(Wire):
    check_results: list[_Run]


def read_draft(draft: PathName, **trust: Unpack[Options]) -> tuple[WorkOrder, bytes]:
    """Return a draft's work order and the manifest of its base.

    The order's commands are about to be run, so the caller must trust its key or its digest.
    """
    report = verify(draft, **trust)
    if report.claims[Claim.INTACT] is not Verdict.VERIFIED or report.profile != PROFILE:
        causes = [f.message for f in report.findings if Claim.INTACT in f.claims][:3]
        raise UsageError(
            f"{draft} is not a job that you trust, so nothing is run: {'; '.join(causes)}"
        )
    with open_bundle(draft) as bundle:
        raw = bundle.read(bundle.parts("work-order")[0])
        order = V1.work_order.try_decode(raw or b"")
        if bundle.id != report.bundle_id or order is None:
            raise UsageError(f"{draft} changed while it was read")
        base = next(part for part in bundle.parts("tree") if part.sha256 == order.base.tree)
        return order, bundle.read(base) or b""


def check_checkout(
    order: WorkOrder, base: bytes, checkout: PathName, verifier: Signer, options: CheckOptions
) -> Iterator[CheckRun]:
    """Run and sign the checks on a checkout, keeping only as much output as a results file can
    hold.
    """
    runs = sum(2 if check.control else 1 for check in order.checks)
    share = min(options.output_bytes, _ALL_OUTPUT_BYTES // max(runs, 1))
    options = options._replace(output_bytes=share)
    with open_workspace(Path(checkout)) as workspace:
        yield from signed_runs(order, Change(workspace, base, {}), [verifier], options)


def results_file(runs: Iterable[CheckRun]) -> bytes:
    """Encode the signed results and their output, for `receive_results`."""
    return encode(_Results([_Run(run.result, run.output) for run in runs if run.result]))


def is_results_file(content: bytes) -> bool:
    """Whether `content` is meant as a results file, and not as a decision."""
    return "check_results" in (try_decode(content, dict[str, msgspec.Raw]) or {})


def receive_results(job: Job, content: bytes) -> list[CheckResult]:
    """Record all that a results file holds, or nothing."""
    try:
        runs = decode(content, _Results).check_results
    except msgspec.DecodeError as error:
        raise UsageError(f"that is not a file of check results: {shape_problem(error)}") from None
    with job.batch():
        if runs and _has_received(job, runs[0].result):
            raise UsageError("the job has received those results already")
        for run in runs:
            if [file.sha256 for file in run.result.evidence] != [sha256(run.output).hexdigest()]:
                raise UsageError(f"the output of {run.result.check} is not the one that was signed")
            secrets.refuse(run.output, f"the output of {run.result.check}")
            record_run(job, run.result, run.output)
    return [run.result for run in runs]


def _has_received(job: Job, result: CheckResult) -> bool:
    signed = encode(result)
    return any(signed in line for line in job.store.lines())
