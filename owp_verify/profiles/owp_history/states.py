"""The states of the work, and which event leads from one to the next. SPEC 6.5."""

from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history.actions import WORKING
from owp_verify.profiles.owp_history.history import History, tests_result
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.findings import Flag

ENDED = ("accepted", "rejected", "frozen")
_COMPOSING = ("locally_verified", "evidence_incomplete")


def check(receipt: wire.Receipt, terms: Terms, history: History, flag: Flag) -> None:
    """Check that a receipt starts in the current state, and ends in one that its event allows."""
    state = history.state
    if receipt.state_before != state:
        flag("impossible-state", f"starts in {receipt.state_before}, but the state is {state}")
    reachable = _reachable(receipt, state, terms)
    if state in ENDED and not (state == "frozen" and reachable == ["rejected"]):
        flag("impossible-state", f"comes after the work ended as {state}")
    elif receipt.state_after not in reachable:
        leads = f"leads to {' or '.join(reachable)}" if reachable else "leads nowhere"
        flag(
            "impossible-state", f"ends in {receipt.state_after}, but from {state} its event {leads}"
        )
    if history.failed_independent and (
        receipt.sequence > history.failed_independent.sequence + 1
        or receipt.state_after not in ENDED
    ):
        flag("impossible-state", "after a failed independent run, only one ending may follow")
    _check_system_event(receipt, terms, history, flag)


def _reachable(receipt: wire.Receipt, state: str, terms: Terms) -> list[str]:
    """Return the states in which this receipt may end if it starts in `state`."""
    if receipt.policy_decision == "deny":
        return [state]
    match receipt:
        case wire.GrantIssued(parent_grant_id=None):
            return ["running"]
        case wire.Retry() if state == "needs_rework":
            return ["retrying"]
        case wire.ApprovalRequested(request_kind="final_acceptance") if state == "proof_ready":
            return ["awaiting_human"]
        case wire.Termination():
            return ["rejected"]
        case wire.SystemEvent(system_event_name="contract_expired"):
            return ["frozen"]
        case wire.SystemEvent() if state not in _COMPOSING:
            return []
        case wire.SystemEvent(system_event_name="security_violation"):
            return ["frozen"]
        case wire.SystemEvent():
            return [after for after in ("evidence_incomplete", "proof_ready") if after != state]
        case wire.ToolCall(tool_name="owp.run_tests", execution_status="succeeded"):
            if receipt.actor_key_id == terms.verifier and state in WORKING:
                result = tests_result(receipt)
                if result is None or result.error_code == "FAIL_CLOSED":
                    return []
                return ["locally_verified" if result.passed else "needs_rework"]
    return [state]


def _check_system_event(receipt: wire.Receipt, terms: Terms, history: History, flag: Flag) -> None:
    """Check that an event answers each allowed compose call at once, and that an expiry is real."""
    compose = history.unanswered_compose()
    cause = receipt.typed_cause() if isinstance(receipt, wire.SystemEvent) else None
    if isinstance(cause, wire.CompositionCause):
        stated = (cause.initiator_receipt_digest, cause.state_version_before + 1)
        if compose is None or stated != (compose.digest, history.state_version):
            flag("cause-absent", "does not answer a compose call just before it, at its version")
    elif compose:
        flag("cause-absent", "stands between a compose call and its answer")
    if isinstance(cause, wire.ExpiryCause):
        deadline, now = terms.order.deadline, receipt.occurred_at
        stated_times = (cause.deadline, cause.observed_at, cause.tip_receipt_digest)
        if stated_times != (deadline, now, receipt.previous_receipt_digest) or now <= deadline:
            flag("impossible-state", "does not show the deadline passing at the chain's tip")
