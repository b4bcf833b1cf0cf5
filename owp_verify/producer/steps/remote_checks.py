"""Checks by a Verifier on another machine, who has a draft bundle, a checkout and its own key."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple, Unpack

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import decode, encode, try_decode
from bundle_format.values import Wire, shape_problem
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import WorkOrder
from bundle_format.wire.open_receipts import CheckResult
from owp_verify.options import Options, read_requirements
from owp_verify.producer import secrets
from owp_verify.producer.job import Contents, Job
from owp_verify.producer.steps.checks import CheckOptions, CheckRun, check_tree, record_run
from owp_verify.producer.steps.reviewing import verify_with_results
from owp_verify.profiles.open.added_records import authentic_record, place_of
from owp_verify.profiles.open.check_runs import is_as_ordered
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.versions import V1, Version
from owp_verify.sources import open_bundle
from owp_verify.verdict import Claim, Verdict

# `receive` reads a file of at most `part_bytes`. Base64 adds a third, and results need room too.
_ALL_OUTPUT_BYTES = DEFAULT_LIMITS.part_bytes * 5 // 8


class _Run[R](Wire):
    result: R
    output: bytes


class _Results[R](Wire):
    check_results: list[_Run[R]]


class DraftFacts(NamedTuple):
    """What a Verifier needs from a draft, besides its work order."""

    base_manifest: bytes  # only in version 1
    fork: str | None  # the tree that a control reverts to, once the job is closed
    results: list[CheckResult]  # so far; a pass supersedes the Verifier's failures among them


def read_draft(draft: PathName, **trust: Unpack[Options]) -> tuple[WorkOrder, DraftFacts]:
    """Return the work order of a draft's last round, and what else its checks need.

    The order's commands are about to be run, so the caller must trust its key or its digest.
    """
    requirements = read_requirements(**trust)
    with open_bundle(draft) as bundle:
        report, context, results = verify_with_results(bundle, requirements)
    if report.claims[Claim.INTACT] is not Verdict.VERIFIED or not context.open_rounds:
        causes = [f.message for f in report.findings if Claim.INTACT in f.claims][:3]
        raise UsageError(
            f"{draft} is not a job that you trust, so nothing is run: {'; '.join(causes)}"
        )
    last = context.open_rounds[-1]
    order, closing = last.terms.order, last.state.closing
    if last.terms.version is not V1:
        return order, DraftFacts(b"", closing.fork.tree if closing else None, results)
    with open_bundle(draft) as bundle:
        if bundle.id != report.bundle_id:
            raise UsageError(f"{draft} changed while it was read")
        base = next(part for part in bundle.parts("tree") if part.sha256 == order.base.tree)
        return order, DraftFacts(bundle.read(base) or b"", None, results)


def check_checkout(
    order: WorkOrder, facts: DraftFacts, checkout: PathName, verifier: Signer, options: CheckOptions
) -> Iterator[CheckRun]:
    """Run and sign the checks on a checkout. Keeps as much output as fits in a results file."""
    runs = sum(2 if check.control else 1 for check in order.checks)
    share = min(options.output_bytes, _ALL_OUTPUT_BYTES // max(runs, 1))
    return check_tree(
        order,
        checkout,
        verifier,
        options._replace(output_bytes=share),
        fork=facts.fork,
        failures=facts.results,
        base_manifest=facts.base_manifest,
    )


def results_file(runs: Iterable[CheckRun]) -> bytes:
    """Encode the signed results and their output, for `receive_results`."""
    return encode(_Results([_Run(run.result, run.output) for run in runs if run.result]))


def is_results_file(content: bytes) -> bool:
    """Whether `content` is meant as a results file, and not as a decision."""
    return "check_results" in (try_decode(content, dict[str, msgspec.Raw]) or {})


def read_results(content: bytes, version: Version) -> list[tuple[CheckResult, bytes]]:
    """Decode a results file into each result and its log. Checks the logs, and no signature."""
    kind: type[_Results[Any]] = (
        _Results[CheckResult] if version is V1 else _Results[open_v2.CheckResult]
    )
    try:
        runs = decode(content, kind).check_results
    except msgspec.DecodeError as error:
        problem = shape_problem(error)
        raise UsageError(f"that is not a file of {version.profile} results: {problem}") from None
    for run in runs:
        logs = [(file.sha256, file.size) for file in run.result.evidence]
        if logs != [(sha256(run.output).hexdigest(), len(run.output))]:
            raise UsageError(f"the output of {run.result.check} is not the one that was signed")
        secrets.refuse(run.output, f"the output of {run.result.check}")
    return [(run.result, run.output) for run in runs]


def receive_results(job: Job, content: bytes) -> list[CheckResult]:
    """Store all that a results file holds, or nothing.

    An open job records each result in a receipt, and needs the Sidecar's key for that. After the
    close, a result becomes a part of its own.
    """
    runs = read_results(content, job.terms.version)
    with job.batch():
        if runs and _has_received(job, runs[0][0]):
            raise UsageError("the job has received those results already")
        for result, log in runs:
            if job.state.closing:
                _add_late_result(job, result, log)
            else:
                record_run(job, result, log)
    return [result for result, _ in runs]


def check_late_result(result: CheckResult, terms: Terms) -> None:
    """Raise UsageError unless a result can follow the close of the round with these terms."""
    if terms.version is V1:
        raise UsageError("the job is closed, and in version 1 no result can follow the close")
    if authentic_record(encode(result)) is None:
        raise UsageError(f"the result of {result.check} does not match its digest and signature")
    if result.work_order_digest != terms.order.digest:
        raise UsageError("that result is about another work order")
    if not is_as_ordered(result, terms):
        raise UsageError(f"that is not a result for {result.check} as the work order has it")


def _add_late_result(job: Job, result: CheckResult, log: bytes) -> None:
    check_late_result(result, job.terms)
    if result.signer_key_id not in job.terms.verifiers:
        raise UsageError("that does not bear the signature of one of this job's Verifiers")
    if job.state.closing and result.tree != (candidate := job.state.closing.candidate).tree:
        where = f"the commit {candidate.commit}" if candidate.commit else "the job's files"
        raise UsageError(
            f"{result.check} ran on another tree than the candidate; run it on {where}"
        )
    job.add_part(Contents(*place_of(result), encode(result)))
    job.add_part(Contents("evidence", evidence_part_name(result.evidence[0].sha256), log))


def _has_received(job: Job, result: CheckResult) -> bool:
    signed, (role, name) = encode(result), place_of(result)
    return any(name == part.name for part in job.store.parts(role)) or any(
        signed in line for line in job.store.lines()
    )
