"""A job folder's acceptances, rejections and withdrawals: making, receiving and reading them."""

from collections.abc import Callable, Sequence

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import canonical_or_verbatim, encode
from bundle_format.wire import open_v2
from bundle_format.wire.open_receipts import Decision, Withdrawal
from owp_verify.producer.job import Contents, Job
from owp_verify.producer.steps.own_records import (
    sign_decision,
    sign_withdrawal,
    superseding_notices,
)
from owp_verify.producer.steps.reviewing import FILES_MISSING, Review, is_acceptance, review
from owp_verify.profiles.open.added_records import decode_record, place_of
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import Closing
from owp_verify.profiles.open.versions import V1, Version
from owp_verify.replay.records import is_authentic


def accept_job(
    job: Job,
    acceptor: Signer,
    reason: str = "",
    *,
    anyway: bool = False,
    tell: Callable[[str], object] = lambda _: None,
) -> None:
    """Verify a closed job, and accept it. If this Acceptor has done so already, do nothing.

    The acceptance supersedes the Acceptor's own rejections and withdrawals. `tell` gets a sentence
    for each before anything is signed.
    """
    if job.terms.version is V1 and is_withdrawn(job):
        raise UsageError("the acceptance was withdrawn, and that is final")
    seen = _review_closed(job)
    if not seen.is_accepted_by(acceptor.key_id):
        for notice in superseding_notices(seen, acceptor.key_id):
            tell(notice)
        receive_decision(
            job, sign_decision(seen, acceptor, accept=True, reason=reason, anyway=anyway)
        )


def reject_job(job: Job, acceptor: Signer, reason: str) -> None:
    """Reject a closed job. If this Acceptor's rejection stands already, do nothing."""
    seen = _review_closed(job)
    if not any(isinstance(one, Decision) for one in seen.objections(acceptor.key_id)):
        receive_decision(job, sign_decision(seen, acceptor, accept=False, reason=reason))


def withdraw_acceptance(job: Job, acceptor: Signer, reason: str) -> None:
    """Take back an acceptance. If this Acceptor's withdrawal stands already, do nothing."""
    if not job.state.closing:
        raise UsageError("there is no acceptance to withdraw")
    seen = _review_closed(job)
    if not any(isinstance(one, Withdrawal) for one in seen.objections(acceptor.key_id)):
        receive_decision(job, sign_withdrawal(seen, acceptor, reason))


def receive_decision(job: Job, signed: bytes) -> Decision | Withdrawal:
    """Store an Acceptor's decision or withdrawal, if it is about exactly this job. Needs no key."""
    record = decode_decision(signed, job.terms.version)
    if record.work_order_digest != job.order.digest:
        raise UsageError("that is about another job's work order")
    check_acceptor(record, job.terms)
    with job.batch():
        held = _records_of(job)
        check_fits(record, job.state.closing, job.head[1], held)
        if all(record.digest != one.digest for one in held):
            job.add_part(Contents(*place_of(record), encode(record)))
    return record


def decode_decision(signed: bytes, version: Version) -> Decision | Withdrawal:
    """Decode a decision or withdrawal, or raise UsageError. Checks no signature."""
    if not isinstance(record := decode_record(signed, version), Decision | Withdrawal):
        problem = version.decision.problem_with(canonical_or_verbatim(signed))
        raise UsageError(
            f"that is not a signed decision, withdrawal or check result of {version.profile} "
            f"(as a decision: {problem}); pass the file on just as it was written"
        )
    return record


def check_acceptor(record: Decision | Withdrawal, terms: Terms) -> None:
    """Raise UsageError unless one of the work order's Acceptors signed the record."""
    if not is_authentic(record, encode(record), {key: terms.keys[key] for key in terms.acceptors}):
        raise UsageError("that does not bear the signature of this job's Acceptor")


def check_fits(
    record: Decision | Withdrawal,
    closing: Closing | None,
    head: str | None,
    held: Sequence[Decision | Withdrawal],
) -> None:
    """Raise UsageError if a record is not about this closed round, or conflicts with one in `held`.

    Only version 1 has conflicts: it takes one decision, and then only that one's withdrawal.
    """
    if isinstance(record, Decision):
        about = (record.head, record.receipts, record.candidate)
        if not closing or about != (head, closing.sequence, closing.candidate):
            raise UsageError("that decides on another history than this job's")
    if isinstance(record, open_v2.Decision | open_v2.Withdrawal):
        return
    first = next((one for one in held if isinstance(one, Decision)), None)
    if isinstance(record, Withdrawal):
        if not (first and is_acceptance(first) and first.digest == record.acceptance):
            raise UsageError("that withdraws an acceptance which this job does not hold")
    elif first and first != record:
        raise UsageError(f"the work was {first.decision} already, at {first.decided_at}")


def decision_of(job: Job) -> Decision | None:
    """Return a rejection that stands, or else an acceptance if enough Acceptors gave theirs."""
    decisions = [record for record in _standing(job) if isinstance(record, Decision)]
    if rejections := [one for one in decisions if not is_acceptance(one)]:
        return rejections[0]
    return None if acceptances_missing(job) else decisions[-1]


def acceptances_missing(job: Job) -> int:
    """How many more Acceptors have to accept the job's last round."""
    accepted = {one.signer_key_id for one in _standing(job) if is_acceptance(one)}
    return max(job.terms.acceptances - len(accepted), 0)


def is_withdrawn(job: Job) -> bool:
    """Whether an Acceptor withdrew an acceptance, and has not accepted again."""
    return any(isinstance(record, Withdrawal) for record in _standing(job))


def _review_closed(job: Job) -> Review:
    if not job.state.closing:
        raise UsageError("the job is not closed; run `owp-bundle check`, then `owp-bundle close`")
    seen = review(job.bundle())
    # The job's own recorder read the files on this machine, so withheld ones are no obstacle.
    return seen._replace(obstacles=[f for f in seen.obstacles if f.code != FILES_MISSING])


def _records_of(job: Job) -> list[Decision | Withdrawal]:
    with job.snapshot():
        parts = job.store.parts("decision") + job.store.parts("withdrawal")
        records = [decode_record(b"".join(part.chunks()), job.terms.version) for part in parts]
    return [record for record in records if isinstance(record, Decision | Withdrawal)]


def _standing(job: Job) -> list[Decision | Withdrawal]:
    """The records about the last round that no later acceptance supersedes."""
    records = [one for one in _records_of(job) if one.work_order_digest == job.order.digest]
    superseded = {
        (one.signer_key_id, digest)
        for one in records
        if isinstance(one, open_v2.Decision) and is_acceptance(one)
        for digest in one.supersedes
    }
    return [one for one in records if (one.signer_key_id, one.digest) not in superseded]
