"""What a receipt must say by itself, given the work order. SPEC 7.2."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bundle_format.signatures.signing import Bound
from bundle_format.wire import open_receipts as wire
from owp_verify.profiles.open import check_runs, documents
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import REQUEST_SECONDS, is_postdated, is_stale

# By event: the member that holds its claim, and the claim's member that dates it.
_CLAIMS = {
    "delegate": ("grant", "issued_at"),
    "revoke": ("revocation", "revoked_at"),
    "approve": ("approval", "decided_at"),
    "check": ("result", "finished_at"),
}


def claim_in(receipt: Any) -> tuple[Bound, str] | None:
    """The record that another party signed inside a receipt, and the time that it states."""
    event = receipt.event
    if event == "call":
        request = receipt.request
        return (request, request.requested_at) if type(request) is wire.SignedRequest else None
    if event not in _CLAIMS:
        return None
    member, time = _CLAIMS[event]
    claim = getattr(receipt, member)
    return claim, getattr(claim, time)


def evidence_in(receipt: Any) -> Sequence[wire.Evidence]:
    """The files that a receipt cites."""
    return getattr(receipt.result if receipt.event == "check" else receipt, "evidence", ())


def _call(receipt: wire.Called, terms: Terms, flag: Flag) -> None:
    request = receipt.request
    if request.actor not in terms.key_of:
        _report_stranger(request.actor, flag)
    if request.level not in terms.admitted_levels:
        _report_level(request.level, terms, flag)
    if type(request) is wire.SignedRequest:
        signer = terms.key_of.get(request.actor)
        _check_claim(receipt, terms, request, request.requested_at, signer, flag)
    if terms.order.record_content:
        _check_content(request.arguments, receipt.evidence, flag)


def _outcome(receipt: wire.Finished, terms: Terms, flag: Flag) -> None:
    if not receipt.reason and receipt.status in ("failed", "blocked"):
        flag("receipt-inconsistent", f"gives no reason why the call {receipt.status}")
    if terms.order.record_content and receipt.output:
        _check_content(receipt.output, receipt.evidence, flag)


def _read(receipt: wire.DocumentRead, terms: Terms, flag: Flag) -> None:
    if receipt.actor not in terms.key_of:
        _report_stranger(receipt.actor, flag)
    if receipt.origin:
        _import(receipt, terms, flag)
    documents.check_alone(receipt, terms, flag)


def _delegation(receipt: wire.Delegated, terms: Terms, flag: Flag) -> None:
    grant = receipt.grant
    _check_claim(receipt, terms, grant, grant.issued_at, grant.signer_key_id, flag)


def _revocation(receipt: wire.Revoked, terms: Terms, flag: Flag) -> None:
    claim = receipt.revocation
    _check_claim(receipt, terms, claim, claim.revoked_at, claim.signer_key_id, flag)


def _approval(receipt: wire.Approved, terms: Terms, flag: Flag) -> None:
    """An approval or a result may be signed on another machine, at any time before its receipt."""
    approval = receipt.approval
    _check_claim(receipt, terms, approval, None, terms.maintainer, flag)
    if is_postdated(approval.decided_at, receipt.occurred_at):
        flag("request-stale", f"holds an approval that is dated later, {approval.decided_at}")


def _result(receipt: wire.Checked, terms: Terms, flag: Flag) -> None:
    signer = receipt.result.signer_key_id
    _check_claim(
        receipt, terms, receipt.result, None, signer if signer in terms.verifiers else None, flag
    )
    check_runs.check_alone(receipt, terms, flag)


def _import(receipt: wire.Receipt, terms: Terms, flag: Flag) -> None:
    if "imported" not in terms.admitted_levels:
        _report_level("imported", terms, flag)


def _start(receipt: wire.Started, terms: Terms, flag: Flag) -> None:
    if receipt.occurred_at < terms.order.issued_at:
        flag("request-stale", "starts the job before its work order was issued")


# By event: what reports each way in which a receipt contradicts itself or the work order.
CHECKS: Mapping[str, Callable[[Any, Terms, Flag], None]] = {
    "start": _start,
    "delegate": _delegation,
    "revoke": _revocation,
    "call": _call,
    "read": _read,
    "outcome": _outcome,
    "approve": _approval,
    "check": _result,
    "import": _import,
    "close": lambda *_: None,
}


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


def _report_stranger(actor: str, flag: Flag) -> None:
    flag("receipt-inconsistent", f"its actor {actor} is no party to the work order")


def _report_level(level: str, terms: Terms, flag: Flag) -> None:
    flag("level-too-weak", f"is {level}, and the work order asks for {terms.order.level}")


def _check_content(digest: str, evidence: Sequence[wire.Evidence], flag: Flag) -> None:
    if all(file.sha256 != digest for file in evidence):
        flag("receipt-inconsistent", "does not cite the content that the work order asks for")
