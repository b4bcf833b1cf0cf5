"""Bringing signed results, decisions and withdrawals into a bundle file, with no job folder."""

from collections.abc import Callable, Iterable, Sequence
from typing import Unpack

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.strict_json import encode
from bundle_format.wire import open_v2
from bundle_format.wire.open_receipts import CheckResult, Decision, Withdrawal
from owp_verify.options import Options
from owp_verify.producer.packing.pack import Packed, refuse_to_replace, write_bundle
from owp_verify.producer.steps.decision import check_acceptor, check_fits, decode_decision
from owp_verify.producer.steps.remote_checks import check_late_result, is_results_file, read_results
from owp_verify.producer.steps.reviewing import Review, review
from owp_verify.profiles.open.added_records import OwnRecord, authentic_record, with_records
from owp_verify.profiles.open.checks import counting_verifiers
from owp_verify.profiles.open.decision import counting_acceptors
from owp_verify.profiles.open.versions import V1
from owp_verify.sources import open_bundle


def receive_into_bundle(
    source: PathName,
    contents: Iterable[bytes],
    output: PathName,
    *,
    allow_secrets: Sequence[str] = (),
    overwrite: bool = False,
    tell: Callable[[str], object] = lambda _: None,
    **trust: Unpack[Options],
) -> Packed:
    """Write a copy of a closed job's bundle that has further records: all of them, or none.

    Each of `contents` is a file from `sign` or from `check --draft`. `tell` gets a message for a
    signer who does not count, a result for another tree, and a timestamp that is dropped.
    """
    refuse_to_replace([source], output)
    with open_bundle(source) as bundle:
        seen = review(bundle, **trust)
    records: list[OwnRecord] = []
    logs = []
    for content in contents:
        if is_results_file(content):
            for result, log in read_results(content, seen.terms.version):
                check_late_result(result, seen.terms)
                if result.tree != seen.candidate.tree:
                    tell(f"{result.check} ran on the tree {result.tree}, not on the candidate.")
                records.append(result)
                logs.append(log)
        else:
            records.append(_fitting_decision(content, seen, records))
    for key_id in sorted({one.signer_key_id for one in records if not _counts(one, seen)}):
        tell(f"What {key_id} signed counts only under a policy that lists this key in that role.")
    with open_bundle(source) as bundle:
        if bundle.id != seen.report.bundle_id:
            raise UsageError(f"{source} changed while it was read")
        extended = with_records(bundle, records, logs, tell)
        return write_bundle(extended, output, allow_secrets=allow_secrets, overwrite=overwrite)


def _fitting_decision(
    content: bytes, seen: Review, earlier: Sequence[OwnRecord]
) -> Decision | Withdrawal:
    """Decode a decision or withdrawal, which must be validly signed and about the reviewed job."""
    record = decode_decision(content, seen.terms.version)
    if seen.terms.version is V1:
        check_acceptor(record, seen.terms)
    elif authentic_record(encode(record)) is None:
        raise UsageError("that record does not match its digest and signature")
    if record.work_order_digest == seen.work_order:
        held = seen.records() + [one for one in earlier if not isinstance(one, CheckResult)]
        check_fits(record, seen.context.open_rounds[-1].state.closing, seen.head, held)
    elif not _is_about_the_job(record, seen):
        raise UsageError("that is about another job's work order")
    return record


def _is_about_the_job(record: Decision | Withdrawal, seen: Review) -> bool:
    """Whether a record is about an earlier round, or about the same change in another job."""
    return isinstance(record, open_v2.Decision | open_v2.Withdrawal) and (
        any(record.work_order_digest == one.work_order for one in seen.report.rounds)
        or (seen.change is not None and record.change == seen.change.id)
    )


def _counts(record: OwnRecord, seen: Review) -> bool:
    context = seen.context
    if isinstance(record, CheckResult):
        return record.signer_key_id in counting_verifiers(context, context.open_rounds[-1])
    return record.signer_key_id in counting_acceptors(context)
