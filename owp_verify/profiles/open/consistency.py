"""What a receipt must say by itself, given the work order. SPEC 7.2."""

from collections.abc import Sequence

from bundle_format.signatures.signing import Bound
from bundle_format.wire import open_receipts as wire
from owp_verify.profiles.open import check_runs, documents
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import REQUEST_SECONDS, is_postdated, is_stale

_LEVEL_OF = {
    wire.SignedRequest: "signed",
    wire.ObservedRequest: "observed",
    wire.ImportedRequest: "imported",
}


def claim_in(receipt: wire.Receipt) -> tuple[Bound, str] | None:
    """The record that another party signed inside a receipt, and the time that it states."""
    match receipt:
        case wire.Called(request=request):
            if isinstance(request, wire.SignedRequest):
                return request, request.requested_at
        case wire.Finished():
            pass
        case wire.Delegated():
            return receipt.grant, receipt.grant.issued_at
        case wire.Revoked():
            return receipt.revocation, receipt.revocation.revoked_at
        case wire.Approved():
            return receipt.approval, receipt.approval.decided_at
        case wire.Checked():
            return receipt.result, receipt.result.finished_at
    return None


def evidence_in(receipt: wire.Receipt) -> Sequence[wire.Evidence]:
    """The files that a receipt cites."""
    if isinstance(receipt, wire.Checked):
        return receipt.result.evidence
    return getattr(receipt, "evidence", ())


def level_of(request: wire.Request) -> str:
    """How a call is known: signed, observed or imported."""
    return _LEVEL_OF[type(request)]


def check(receipt: wire.Receipt, terms: Terms, flag: Flag) -> None:
    """Report each way in which a receipt contradicts itself or the work order."""
    match receipt:
        case wire.Called(request=request):
            _check_actor(request.actor, terms, flag)
            _check_level(level_of(request), terms, flag)
            if isinstance(request, wire.SignedRequest):
                signer = terms.key_of.get(request.actor)
                _check_claim(receipt, terms, request, request.requested_at, signer, flag)
            if terms.order.record_content:
                _check_content(request.arguments, receipt.evidence, flag)
        case wire.Finished():
            if receipt.status in ("failed", "blocked") and not receipt.reason:
                flag("receipt-inconsistent", f"gives no reason why the call {receipt.status}")
            if terms.order.record_content and receipt.output:
                _check_content(receipt.output, receipt.evidence, flag)
        case wire.DocumentRead():
            _check_actor(receipt.actor, terms, flag)
            if receipt.origin:
                _check_level("imported", terms, flag)
            documents.check_alone(receipt, terms, flag)
        case wire.Delegated(grant=grant):
            _check_claim(receipt, terms, grant, grant.issued_at, grant.signer_key_id, flag)
        case wire.Revoked(revocation=claim):
            _check_claim(receipt, terms, claim, claim.revoked_at, claim.signer_key_id, flag)
        case wire.Approved(approval=approval):
            # An approval or a result may be signed on another machine, any time before.
            _check_claim(receipt, terms, approval, None, terms.maintainer, flag)
            if is_postdated(approval.decided_at, receipt.occurred_at):
                flag(
                    "request-stale", f"holds an approval that is dated later, {approval.decided_at}"
                )
        case wire.Checked(result=result):
            signer = result.signer_key_id if result.signer_key_id in terms.verifiers else None
            _check_claim(receipt, terms, result, None, signer, flag)
            check_runs.check_alone(receipt, terms, flag)
        case wire.Imported():
            _check_level("imported", terms, flag)
        case wire.Started() if receipt.occurred_at < terms.order.issued_at:
            flag("request-stale", "starts the job before its work order was issued")


def _check_claim(
    receipt: wire.Receipt,
    terms: Terms,
    claim: Bound,
    at: str | None,
    signer: str | None,
    flag: Flag,
) -> None:
    if claim.signer_key_id != signer or claim.work_order_digest != terms.order.digest:
        flag("claim-invalid", "holds a claim from the wrong party, or for another work order")
    if at and is_stale(at, receipt.occurred_at):
        flag("request-stale", f"its claim, dated {at}, is over {REQUEST_SECONDS} seconds from it")


def _check_actor(actor: str, terms: Terms, flag: Flag) -> None:
    if actor not in terms.key_of:
        flag("receipt-inconsistent", f"its actor {actor} is no party to the work order")


def _check_level(level: str, terms: Terms, flag: Flag) -> None:
    if level not in terms.admitted_levels:
        flag("level-too-weak", f"is {level}, and the work order asks for {terms.order.level}")


def _check_content(digest: str, evidence: Sequence[wire.Evidence], flag: Flag) -> None:
    if all(file.sha256 != digest for file in evidence):
        flag("receipt-inconsistent", "does not cite the content that the work order asks for")
