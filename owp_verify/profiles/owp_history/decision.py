"""The Acceptor's acceptance, rejection and withdrawal. SPEC 6.7."""

from bundle_format.bundle import Bundle
from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_order import domain
from bundle_format.wire.owp_history_outcomes import Acceptance, Decision, Rejection, Withdrawal
from owp_verify.profiles.owp_history.composition import evidence_snapshot
from owp_verify.profiles.owp_history.digests import domain_digest
from owp_verify.profiles.owp_history.history import History, is_proof, named_report
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.acceptance import LATER_WITHDRAWAL, read_each, report_unmatched
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag
from owp_verify.replay.records import RecordKind
from owp_verify.verdict import Claim, DecisionSummary

DECISION = RecordKind[Decision](
    Decision, [domain("acceptance-receipt"), domain("acceptance-rejection-receipt")], ["0.1"]
)
WITHDRAWAL = RecordKind[Withdrawal](Withdrawal, [domain("acceptance-transition")], ["0.2"])
_COPIED_FROM_REPORT = (
    "final_artifact",
    "artifact_digests",
    "evidence_coverage",
    "independence_assessment",
    "test_evidence_refs",
    "warnings",
    "global_postconditions",
)


def read(bundle: Bundle, context: Context, terms: Terms) -> list[Decision]:
    """Return the acceptances and rejections that the Acceptor validly signed."""
    return read_each(bundle, context, "decision", DECISION, terms.keys_of(terms.acceptor))


def check(
    bundle: Bundle,
    context: Context,
    terms: Terms,
    history: History | None,
    decisions: list[Decision],
) -> bool:
    """Check the decisions against the history, and check any withdrawals.

    `history` is None unless all of it was replayed. Returns True if a decision lists exactly its
    receipts, which seals it: no further receipt can follow.
    """
    keys = terms.keys_of(terms.acceptor)
    flag = context.findings.flag_for("decision", terms.acceptor)
    sealed = False
    for decision in decisions:
        context.signed(terms.acceptor, time_of(decision))
        summary = _summary(decision)
        if isinstance(decision, Rejection):
            flag("rejected", f"the Acceptor rejected the work: {summary.reason}")
        context.decisions.append(summary)
        if history is None:
            continue
        if decision.receipt_digests != [receipt.digest for receipt in history.receipts]:
            report_unmatched(context, len(decision.receipt_digests))
            continue
        if sealed:
            flag("decision-invalid", "the Acceptor decided twice on the same history")
        sealed = True
        _check_matches_history(decision, terms, history, flag)
        if isinstance(decision, Acceptance) and history.report:
            context.findings.establish(Claim.ACCEPTED)
            context.findings.note(LATER_WITHDRAWAL)
    accepted = {decision.digest for decision in decisions if isinstance(decision, Acceptance)}
    has_every_decision = len(decisions) == len(bundle.parts("decision"))
    for withdrawal in read_each(bundle, context, "withdrawal", WITHDRAWAL, keys):
        context.signed(terms.acceptor, withdrawal.decided_at)
        if has_every_decision:
            _check_withdrawal(context, withdrawal, accepted)
    return sealed


def time_of(decision: Decision) -> str:
    """Return the time at which an acceptance or a rejection says that it was made."""
    return decision.accepted_at if isinstance(decision, Acceptance) else decision.rejected_at


def _summary(decision: Decision) -> DecisionSummary:
    reason = ""  # an acceptance has no member for one
    if isinstance(decision, Rejection):
        reason = f"{decision.reason_code} {decision.reason_detail}".strip()
    return DecisionSummary(
        decision="rejected" if isinstance(decision, Rejection) else "accepted",
        signer=decision.signer_key_id,
        decided_at=time_of(decision),
        reason=reason,
    )


def _check_matches_history(decision: Decision, terms: Terms, history: History, flag: Flag) -> None:
    """Check that a decision answers the final request, and repeats its report correctly."""
    event, request = [None, None, *history.receipts][-2:]
    if not (
        event
        and is_proof(event)
        and isinstance(request, wire.ApprovalRequested)
        and history.state == "awaiting_human"
        and getattr(request.requested_scope, "composition_report_digest", "") == named_report(event)
    ):
        flag("decision-invalid", "its history does not end in a proof and the request to accept it")
        return
    if (
        not request.occurred_at
        <= time_of(decision)
        <= min(request.expires_at, terms.order.deadline)
    ):
        flag("decision-invalid", "it was not made while the request was open")
    identity = {
        "composition_report_digest": named_report(event),
        "evidence_snapshot_digest": evidence_snapshot(history.receipts)[1],
    }
    kind = "acceptance" if isinstance(decision, Acceptance) else "rejection"
    expected: dict[str, object] = {
        **identity,
        "acceptance_request_receipt_id": request.receipt_id,
        "acceptance_request_receipt_digest": request.digest,
        f"{kind}_id": domain_digest(
            f"{kind}-id/0.1",
            work_order_digest=terms.order.digest,
            request_receipt_id=request.receipt_id,
            request_receipt_digest=request.digest,
            **identity,
        ),
    }
    if report := history.report:
        expected["causal_graph_root"] = report.causal_graph_root
        if isinstance(decision, Acceptance):
            expected.update({name: getattr(report, name) for name in _COPIED_FROM_REPORT})
            expected.update(causal_complete=True, global_postconditions_satisfied=True)
            expected.update(unresolved_failures=[], verifier_conclusion=report.verifier_conclusion)
    differing = [name for name, value in expected.items() if getattr(decision, name) != value]
    if "final_artifact" in differing:
        differing.remove("final_artifact")
        flag("candidate-not-tested", "it accepts another candidate than the report names")
    if differing:
        flag(
            "decision-invalid", f"it differs from its history and report in {', '.join(differing)}"
        )


def _check_withdrawal(
    context: Context, withdrawal: Withdrawal, acceptance_digests: set[str]
) -> None:
    """Report a withdrawal, unless it only says that the bundle's acceptance replaced another."""
    flag = context.findings.flag_for("withdrawal", withdrawal.signer_key_id)
    if not acceptance_digests or withdrawal.target_acceptance_digest in acceptance_digests:
        context.decisions.append(
            DecisionSummary(
                decision="withdrawn",
                signer=withdrawal.signer_key_id,
                decided_at=withdrawal.decided_at,
                reason=withdrawal.reason_code,
            )
        )
        flag(
            "withdrawn",
            f"the Acceptor marked the acceptance {withdrawal.transition} "
            f"at {withdrawal.decided_at}: {withdrawal.reason_code}",
        )
    elif withdrawal.replacement_acceptance_digest not in acceptance_digests:
        flag("record-foreign", "is genuine, but is about an acceptance that is not in the bundle")
