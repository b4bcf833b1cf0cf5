"""The rules for one receipt alone: its members agree with each other and with its claim.

The claim is the record inside the receipt: an agent's request, the Maintainer's decision, or the
Sidecar's own event. SPEC 6.3.
"""

from collections.abc import Iterator

from msgspec import UNSET

from bundle_format.strict_json import digest_of
from bundle_format.values import to_seconds
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history.digests import domain_digest, is_sorted
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.findings import NOBODY, Flag
from owp_verify.replay.fold import REQUEST_SECONDS

_CONTAINER_TOOLS = ("owp.repo_read", "owp.apply_patch", "owp.run_tests")


def check(receipt: wire.Receipt, terms: Terms, flag: Flag) -> None:
    """Report each rule that the receipt breaks without regard to the history."""
    for fault in _claim_faults(receipt, terms):
        flag("claim-invalid", fault)
    for fault in (*_envelope_faults(receipt, terms), *_event_faults(receipt, terms)):
        flag("receipt-inconsistent", fault)
    flag_request = flag_for_request(receipt, flag)
    for fault in _request_faults(receipt):
        flag_request("receipt-inconsistent", fault)
    if staleness := _staleness(receipt, terms):
        flag_request("request-stale", staleness)


def flag_for_request(receipt: wire.Receipt, flag: Flag) -> Flag:
    """Return the function that reports faults in what an agent asked for.

    The Sidecar is at fault if it allowed such a request. If it denied it, nobody is named.
    """
    if receipt.policy_decision != "deny" or not isinstance(receipt, wire.AgentReceipt):
        return flag
    return lambda code, message, actor=None: flag(code, message, NOBODY)


def request_of(receipt: wire.Requested) -> tuple[str, str, object]:
    """Return the tool, grant id and arguments that the agent's signed request must name."""

    def members(*names: str) -> dict[str, object]:
        return {name: getattr(receipt, name) for name in names}

    match receipt:
        case wire.ToolCall():
            return receipt.tool_name, receipt.grant_id, receipt.request_arguments
        case wire.GrantIssued():
            is_root = receipt.parent_grant_id is None
            arguments = members("authorizing_grant_id", "candidate_grant_digest")
            arguments["operation"] = "activate_root" if is_root else "delegate_child"
            tool = "owp.activate_root_grant" if is_root else "owp.delegate_grant"
            return tool, receipt.authorizing_grant_id, arguments
        case wire.GrantRevoked():
            arguments = members("authorizing_grant_id", "revoked_grant_id", "revocation_reason")
            return "owp.revoke_grant", receipt.authorizing_grant_id, arguments
        case wire.Retry():
            return "owp.start_retry", receipt.grant_id, members("grant_id", "metric", "amount")
        case wire.Rollback():
            arguments = members("target_patch_receipt_id", "target_patch_digest", "before_commit")
            return "owp.rollback_patch", receipt.grant_id, arguments
        case wire.ApprovalRequested():
            is_final = receipt.request_kind == "final_acceptance"
            arguments = members(
                "request_kind",
                "target_action_digest",
                "required_role",
                "requested_scope",
                "expires_at",
            )
            tool = "owp.request_acceptance" if is_final else "owp.request_pr_proposal"
            return tool, receipt.grant_id, arguments


def _claim_faults(receipt: wire.Receipt, terms: Terms) -> Iterator[str]:
    actor, order = receipt.actor_key_id, receipt.work_order_digest
    expected: dict[str, object] = {"work_order_digest": order}
    if isinstance(receipt, wire.SystemEvent):
        actors = [terms.sidecar]
        name, cause = receipt.system_event_name, receipt.cause
        digest = domain_digest(
            "system-event-input/v0.1", event_name=name, work_order_digest=order, cause=cause
        )
        if not receipt.input_digest == receipt.nested_claim_digest == digest:
            yield "its input digest is not the digest of its cause"
        expected.update(
            event_name=name, cause=cause, input_digest=digest, occurred_at=receipt.occurred_at
        )
    else:
        expected.update(actor_id=receipt.actor_id, actor_key_id=actor, signer_key_id=actor)
        expected.update(digest=receipt.nested_claim_digest)
        if isinstance(receipt, wire.ApprovalDecided | wire.Termination):
            actors = [terms.maintainer]
            expected.update(_human_claim(receipt))
        else:
            actors = [terms.manager, terms.developer, terms.verifier]
            tool, grant, arguments = request_of(receipt)
            digest = domain_digest("agent-arguments/v0.1", tool_name=tool, arguments=arguments)
            expected.update(
                tool_name=tool, grant_id=grant, arguments_digest=digest, nonce=receipt.nonce
            )
    if actor not in actors or terms.name_of[actor] != receipt.actor_id:
        yield "its actor is not a party who can make such a claim"
    claim = receipt.nested_claim
    if differing := [name for name, value in expected.items() if getattr(claim, name) != value]:
        yield f"it differs from the claim inside it in {', '.join(differing)}"


def _human_claim(receipt: wire.ApprovalDecided | wire.Termination) -> dict[str, object]:
    """Return the members that the Maintainer's claim must share with its receipt."""
    names = ["decision", "decided_at"]
    if isinstance(receipt, wire.Termination):
        names.append("target_work_order_digest")
        reason: str = receipt.termination_reason
    else:
        names += ["request_receipt_id", "request_receipt_digest", "approved_scope", "expires_at"]
        reason = receipt.decision_reason
    return {"reason": reason, **{name: getattr(receipt, name) for name in names}}


def _envelope_faults(receipt: wire.Receipt, terms: Terms) -> Iterator[str]:
    """Check the members that every receipt has."""
    if receipt.gateway_signer_key_id != terms.sidecar:
        yield "its gateway is not the Sidecar"
    outcomes = [("allow", "succeeded"), ("deny", "denied")]
    if isinstance(receipt, wire.SystemEvent):
        outcomes = [("not_applicable", "succeeded")]
    elif (
        isinstance(receipt, wire.Rollback) or getattr(receipt, "tool_name", "") in _CONTAINER_TOOLS
    ):
        outcomes.append(("allow", "failed"))
    decision, status = receipt.policy_decision, receipt.execution_status
    if (decision, status) not in outcomes:
        yield f"its event cannot have the outcome {decision}/{status}"
    has_denial, has_failure = bool(receipt.policy_error_code), bool(receipt.execution_error_code)
    if (has_denial, has_failure) != (decision == "deny", status == "failed"):
        yield "its error codes do not fit its outcome"
    if isinstance(receipt, wire.ToolCall) != bool(receipt.correlation_factors):
        yield "correlation factors belong on tool calls, and only there"
    if not is_sorted([reference.path for reference in receipt.evidence_refs]):
        yield "its evidence references are not sorted by path"
    version = receipt.nested_claim.version() if isinstance(receipt, wire.AgentReceipt) else "0.1"
    if receipt.protocol_version != version or (
        version != "0.1" and not isinstance(receipt, wire.ToolCall | wire.Rollback)
    ):
        yield "its protocol version does not fit its event and request"
    charge = receipt.quota_charge
    if charge and (charge.amount != 1 or charge.grant_id != getattr(receipt, "grant_id", None)):
        yield "its charge is not one unit of its own grant"


def _event_faults(receipt: wire.Receipt, terms: Terms) -> Iterator[str]:
    """Check the members that belong to the receipt's kind of event."""
    denied = receipt.policy_decision == "deny"
    match receipt:
        case wire.ToolCall():
            yield from _call_faults(receipt, terms)
        case wire.GrantIssued():
            acting = receipt.parent_grant_id or receipt.issued_grant_id
            if (
                denied != (receipt.issued_grant_id is UNSET)
                or acting != receipt.authorizing_grant_id
            ):
                yield "its issued, parent and authorizing grants do not fit together"
        case wire.Retry():
            charge = receipt.quota_charge
            if receipt.remaining_after != (charge.remaining_after if charge else None):
                yield "remaining_after is not what its charge says"
        case wire.Rollback():
            moved = receipt.after_commit != receipt.before_commit
            if (
                receipt.rollback_result != receipt.execution_status
                or moved != (receipt.execution_status == "succeeded")
                or denied != (receipt.after_manifest_digest is None)
            ):
                yield "where the rollback ends does not fit its outcome"
        case wire.ApprovalDecided():
            refused = receipt.decision == "denied"
            if refused != denied or refused != (receipt.decision_reason == "APPROVAL_DENIED"):
                yield "its decision, reason and outcome disagree"
        case wire.Termination():
            if receipt.target_work_order_digest != receipt.work_order_digest:
                yield "it terminates another work order"
        case wire.SystemEvent(system_event_name=name):
            if receipt.error_code != (None if name == "proof_composed" else name.upper()):
                yield "its error code does not fit its event"


def _request_faults(receipt: wire.Receipt) -> Iterator[str]:
    """Check the arguments that the agent chose and signed."""
    if isinstance(receipt, wire.ApprovalRequested):
        yield from _approval_request_faults(receipt)
    match receipt.arguments() if isinstance(receipt, wire.ToolCall) else None:
        case wire.PatchArguments(target_paths=paths) if not is_sorted(paths):
            yield "its target paths are not sorted"
        case wire.TestArguments(test_mode=mode, fixed_test_source_digest=fixed_test):
            if (mode == "verifier") != bool(fixed_test):
                yield "a fixed test belongs to verifier mode, and only there"


def _approval_request_faults(receipt: wire.ApprovalRequested) -> Iterator[str]:
    scope = receipt.requested_scope
    if isinstance(scope, wire.AcceptanceScope):
        kind, role = "final_acceptance", "Acceptor"
        target = domain_digest("final-acceptance-action/v0.1", requested_scope=scope)
    else:
        kind, role = "high_risk_action", "Maintainer"
        tool = "owp.create_pr_proposal"
        target = domain_digest("high-risk-action/v0.1", tool_name=tool, requested_scope=scope)
    stated = (receipt.request_kind, receipt.required_role, receipt.target_action_digest)
    if stated != (kind, role, target) or scope.work_order_digest != receipt.work_order_digest:
        yield "its kind, role and target do not follow from its scope"


def _call_faults(call: wire.ToolCall, terms: Terms) -> Iterator[str]:
    arguments, request, factors = call.arguments(), call.nested_claim, call.correlation_factors
    if call.arguments_digest != request.arguments_digest:
        yield "its arguments digest is not its request's"
    approval: tuple[object, object] = (UNSET, UNSET)
    if isinstance(arguments, wire.ProposalArguments):
        approval = (arguments.approval_receipt_id, arguments.approval_receipt_digest)
    if (call.approval_receipt_id, call.approval_receipt_digest) != approval:
        yield "the approval that it cites is not the one in its arguments"
    if factors and not _factors_fit(factors, call, arguments, terms):
        yield "its correlation factors do not fit its request and outcome"
    yield from _output_faults(call, arguments)


def _factors_fit(
    factors: wire.Factors, call: wire.ToolCall, arguments: wire.Arguments, terms: Terms
) -> bool:
    """Whether the correlation factors (model, prompt, container) match the request and outcome."""
    disclosed = ("model_id", "model_version", "prompt_template_digest", "context_source_digest")
    ran = call.policy_decision != "deny" and call.tool_name in _CONTAINER_TOOLS
    runtime = (
        factors.toolchain_id,
        factors.execution_context_id,
        factors.container_instance_id_digest,
    )
    fixed_test = getattr(arguments, "fixed_test_source_digest", None) if ran else None
    return (
        all(getattr(factors, name) == getattr(call.nested_claim, name) for name in disclosed)
        and factors.controller_id == terms.sidecar
        and all(bool(value) == ran for value in runtime)
        and factors.fixed_test_source_digest == fixed_test
    )


def _output_faults(call: wire.ToolCall, arguments: wire.Arguments) -> Iterator[str]:
    succeeded = call.execution_status == "succeeded"
    diffs = [(r.sha256, r.size_bytes) for r in call.evidence_refs if r.media_type == "text/x-diff"]
    results = [r.sha256 for r in call.evidence_refs if r.media_type == "application/json"]
    expected_diffs = []
    if isinstance(arguments, wire.PatchArguments):
        expected_diffs = [(arguments.patch_digest, arguments.patch_size_bytes)]
    has_result = succeeded and isinstance(arguments, wire.PatchArguments | wire.TestArguments)
    expected_results = [call.output_digest] if has_result else []
    if diffs != expected_diffs or results != expected_results:
        yield "the evidence that it cites is not its own diff and result"
    if call.execution_status == "denied":
        fits = call.output_digest is None
    elif output := _fixed_output(call, arguments):
        fits = call.output_digest == digest_of(output)
    else:
        fits = call.output_digest is not None
    if not fits:
        yield "its output digest does not fit its outcome"


def _fixed_output(call: wire.ToolCall, arguments: wire.Arguments) -> dict[str, object] | None:
    """Return the output that the protocol prescribes for this call, if it prescribes one."""
    if call.execution_status == "failed":
        return {"status": "failed", "error_code": call.execution_error_code}
    if isinstance(arguments, wire.ProposalArguments):
        patch = arguments.target_patch_digest
        return {"status": "local_pr_proposal_created", "target_patch_digest": patch}
    if isinstance(arguments, wire.ComposeArguments):
        return {"status": "composition_request_accepted"}
    return None


def _staleness(receipt: wire.Receipt, terms: Terms) -> str | None:
    """Say why the claim is too old or lies outside the work order's period, if it does."""
    if isinstance(receipt, wire.SystemEvent):
        return None
    order, denied = terms.order, receipt.policy_decision == "deny"
    if isinstance(receipt, wire.ApprovalDecided | wire.Termination):
        asked = receipt.decided_at
        ends_work = isinstance(receipt, wire.Termination) and receipt.state_before != "frozen"
        latest = receipt.occurred_at if ends_work and not denied else order.issued_at
    else:
        asked = receipt.nested_claim.requested_at
        latest = asked if denied and isinstance(receipt, wire.GrantIssued) else receipt.occurred_at
    if not 0 <= to_seconds(receipt.occurred_at) - to_seconds(asked) <= REQUEST_SECONDS:
        return f"its claim, dated {asked}, is not from the {REQUEST_SECONDS} seconds before it"
    if asked < order.issued_at or latest > order.deadline:
        return f"it lies outside the work order's time, {order.issued_at} to {order.deadline}"
    return None
