"""Acceptance, rejection and withdrawal. The Acceptor signs only what it has verified itself."""

from typing import NamedTuple, Unpack

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import canonical_or_verbatim, encode
from bundle_format.values import current_time
from bundle_format.wire.open_order import PROFILE, TreeRef
from bundle_format.wire.open_receipts import Checked, CheckResult, Decision, Receipt, Withdrawal
from owp_verify.options import Options, read_requirements
from owp_verify.pipeline import new_context, verify_bundle
from owp_verify.producer import secrets
from owp_verify.producer.job import Contents, Job
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.records import is_authentic
from owp_verify.sources import open_bundle
from owp_verify.verdict import Finding, Report

# Findings that do not stand in the way of accepting.
_NO_OBSTACLE = (
    "not-accepted",  # the Acceptor is about to change that
    "no-checks",  # the work order itself leads to these two
    "read-undated",
    "no-anchor",  # the Acceptor is told, and need not bring a key
    "replay-unavailable",  # files may be withheld
)


class Review(NamedTuple):
    """What the signed records of a closed history say, for the Acceptor to decide on."""

    report: Report
    work_order: str
    head: str
    candidate: TreeRef
    results: list[CheckResult]  # on the candidate
    obstacles: list[Finding]  # to accepting it
    is_anchored: bool  # the caller trusts the work order's key or digest
    is_decided: bool
    closed_at: str = ""


def review(bundle: Bundle, **options: Unpack[Options]) -> Review:
    """Verify a bundle for its Acceptor. The options are those of `owp_verify.verify`."""
    if bundle.manifest.profile != PROFILE:
        raise UsageError(f"only work recorded under {PROFILE} is decided on here")
    # Only a replay ties the files that the Acceptor is shown to the commit that is signed for.
    options["replay"] = True
    requirements, results, closed_at = read_requirements(**options), [], ""

    def watch(receipt: Receipt, *_: object) -> None:
        nonlocal closed_at
        closed_at = receipt.occurred_at
        if isinstance(receipt, Checked):
            results.append(receipt.result)

    context = new_context(requirements)
    context.watcher = watch
    report = verify_bundle(bundle, "", requirements, context)
    obstacles = [finding for finding in report.findings if finding.code not in _NO_OBSTACLE]
    order, head, candidate = report.work_order, report.history.head, report.candidate
    if not (order and head and candidate and candidate.manifest_digest):
        causes = "; ".join(f"{finding.where}: {finding.message}" for finding in obstacles[:3])
        raise UsageError(f"there is no whole, closed history to decide on ({causes})")
    return Review(
        report,
        order.digest,
        head,
        TreeRef(candidate.manifest_digest, candidate.commit),
        [result for result in results if result.tree == candidate.manifest_digest],
        obstacles,
        is_anchored=requirements.work_order == order.digest
        or any(party.trusted for party in report.parties if party.role == "maintainer"),
        is_decided=bool(bundle.parts("decision")),
        closed_at=closed_at,
    )


def sign_decision(
    seen: Review, acceptor: Signer, *, accept: bool, reason: str = "", anyway: bool = False
) -> bytes:
    """Sign the acceptance or rejection of a reviewed history. Accepting despite an obstacle needs
    `anyway`.
    """
    if all((p.role, p.key_id) != ("acceptor", acceptor.key_id) for p in seen.report.parties):
        raise UsageError(f"{acceptor.key_id} is not the Acceptor that the work order names")
    if seen.is_decided:
        raise UsageError("the work has been decided on; an acceptance can only be withdrawn")
    if accept and seen.obstacles and not anyway:
        causes = "; ".join(f"{f.code}: {f.where}: {f.message}" for f in seen.obstacles[:5])
        raise UsageError(f"not accepted, as it does not verify ({causes}); --anyway accepts it")
    decision = Decision(
        **acceptor.unsigned,
        work_order_digest=seen.work_order,
        decision="accepted" if accept else "rejected",
        receipts=seen.report.history.receipts,
        head=seen.head,
        candidate=seen.candidate,
        reason=_checked_reason(reason, is_needed=not accept),
        decided_at=max(current_time(), seen.closed_at),
    )
    return acceptor.sign(decision)


def sign_withdrawal(acceptance: bytes | None, acceptor: Signer, reason: str) -> bytes:
    """Sign the withdrawal of `acceptance`, which is the Acceptor's own signed decision."""
    decision = V1.decision.try_decode(canonical_or_verbatim(acceptance or b""))
    if decision is None or decision.decision != "accepted":
        raise UsageError("there is no acceptance to withdraw")
    if not is_authentic(decision, encode(decision), {acceptor.key_id: acceptor.public_key}):
        raise UsageError(f"the acceptance was not signed by {acceptor.key_id}")
    withdrawal = Withdrawal(
        **acceptor.unsigned,
        work_order_digest=decision.work_order_digest,
        acceptance=decision.digest,
        reason=_checked_reason(reason, is_needed=True),
        decided_at=max(current_time(), decision.decided_at),
    )
    return acceptor.sign(withdrawal)


def receive_decision(job: Job, signed: bytes) -> Decision | Withdrawal:
    """Store the Acceptor's decision or withdrawal, if it is about exactly this job. This needs no
    key.
    """
    raw = canonical_or_verbatim(signed)
    record = V1.decision.try_decode(raw) or V1.withdrawal.try_decode(raw)
    if record is None:
        problem = V1.decision.problem_with(raw)
        raise UsageError(
            "that is not a signed decision, withdrawal or check result "
            f"(as a decision: {problem}); pass the file on just as it was written"
        )
    if record.work_order_digest != job.order.digest:
        raise UsageError("that is about another job's work order")
    [acceptor] = job.terms.acceptors
    if not is_authentic(record, raw := encode(record), {acceptor: job.terms.keys[acceptor]}):
        raise UsageError("that does not bear the signature of this job's Acceptor")
    with job.batch():
        standing, closing = decision_of(job), job.state.closing
        if isinstance(record, Withdrawal):
            acceptance = standing.digest if standing and standing.decision == "accepted" else None
            if record.acceptance != acceptance:
                raise UsageError("that withdraws an acceptance which this job does not hold")
            job.add_part(Contents("withdrawal", f"withdrawals/{record.digest}.json", raw))
            return record
        about = (record.head, record.receipts, record.candidate)
        if not closing or about != (job.head[1], closing.sequence, closing.candidate):
            raise UsageError("that decides on another history than this job's")
        if standing and standing != record:
            raise UsageError(f"the work was {standing.decision} already, at {standing.decided_at}")
        job.add_part(Contents("decision", "decision.json", raw))
    return record


def accept_job(job: Job, acceptor: Signer, reason: str = "", *, anyway: bool = False) -> None:
    """Verify a closed job, and accept it. If it is accepted already, do nothing."""
    if is_withdrawn(job):
        raise UsageError("the acceptance was withdrawn, and that is final")
    if not ((standing := decision_of(job)) and standing.decision == "accepted"):
        seen = _review_closed(job)
        receive_decision(
            job, sign_decision(seen, acceptor, accept=True, reason=reason, anyway=anyway)
        )


def reject_job(job: Job, acceptor: Signer, reason: str) -> None:
    """Reject a closed job. If it is rejected already, do nothing."""
    if not ((standing := decision_of(job)) and standing.decision == "rejected"):
        seen = _review_closed(job)
        receive_decision(job, sign_decision(seen, acceptor, accept=False, reason=reason))


def _review_closed(job: Job) -> Review:
    if not job.state.closing:
        raise UsageError("the job is not closed; run `owp-bundle check`, then `owp-bundle close`")
    return review(job.bundle())


def withdraw_acceptance(job: Job, acceptor: Signer, reason: str) -> None:
    """Take back a job's acceptance. If it is withdrawn already, do nothing."""
    if not is_withdrawn(job):
        receive_decision(job, sign_withdrawal(encode(decision_of(job)), acceptor, reason))


def decision_of(job: Job) -> Decision | None:
    """Return the job's acceptance or rejection, if it has one."""
    with job.snapshot():
        for part in job.store.parts("decision"):
            if decision := V1.decision.try_decode(b"".join(part.chunks())):
                return decision
    return None


def decision_in(path: PathName, seen: Review) -> bytes | None:
    """Return the signed decision in a bundle file, which must be the one that was reviewed."""
    with open_bundle(path) as bundle:
        if bundle.id != seen.report.bundle_id:
            raise UsageError(f"{path} changed while it was read")
        return next(map(bundle.read, bundle.parts("decision")), None)


def is_withdrawn(job: Job) -> bool:
    """Whether the job's acceptance was withdrawn."""
    with job.snapshot():
        return bool(job.store.parts("withdrawal"))


def _checked_reason(reason: str, *, is_needed: bool) -> str:
    raw = reason.encode(errors="backslashreplace")
    if (is_needed and not reason.strip()) or len(raw) > 65536:
        raise UsageError("say why with --reason, in at most 65,536 bytes")
    secrets.refuse(raw, "the reason")
    return raw.decode()
