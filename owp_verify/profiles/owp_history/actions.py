"""Turning a receipt into an action: who may take it, when, at what cost and after what.

`decide` then works out whether the action had to be allowed or denied. SPEC 6.4.
"""

from collections.abc import Mapping

from bundle_format.values import to_seconds
from bundle_format.wire import owp_history_order
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history import predicates
from owp_verify.profiles.owp_history.consistency import flag_for_request, request_of
from owp_verify.profiles.owp_history.history import History, is_proof, named_report
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.signed_grants import child_objection, to_replay_grant
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import Unreplayable
from owp_verify.replay.grants import Action, Grants

WORKING = ("running", "retrying")
_MANAGING = (*WORKING, "needs_rework")
_ROLE_AND_STATES = {
    "owp.repo_read": ("Developer", WORKING),
    "owp.apply_patch": ("Developer", WORKING),
    "owp.run_tests": ("Developer", WORKING),
    "owp.rollback_patch": ("Developer", ("needs_rework",)),
    "owp.start_retry": ("Manager", ("needs_rework",)),
    "owp.delegate_grant": ("Manager", _MANAGING),
    "owp.revoke_grant": ("Manager", _MANAGING),
    "owp.request_pr_proposal": ("Manager", WORKING),
    "owp.create_pr_proposal": ("Manager", WORKING),
    "owp.compose_proof": ("Manager", ("locally_verified", "evidence_incomplete")),
    "owp.request_acceptance": ("Manager", ("proof_ready",)),
}
_ONE_CALL = {"tool_calls": 1}
_FINAL_REQUEST_SECONDS = 3600


class Interpreter:
    """Builds the action for one receipt, given the history before it.

    Each private method handles one kind of event. It adds the event's causes, which must be the
    receipt's parents, and any reason why the event had to be denied.
    """

    def __init__(
        self, receipt: wire.Receipt, terms: Terms, history: History, grants: Grants, flag: Flag
    ) -> None:
        self._receipt = receipt
        self._terms = terms
        self._history = history
        self._grants = grants
        self._flag = flag
        self._flag_request = flag_for_request(receipt, flag)
        self._allowed = receipt.policy_decision != "deny"
        self._causes: list[int] = []
        self._action = Action(actor=receipt.actor_key_id, causes=self._causes)

    def action(self, signed_grants: Mapping[str, owp_history_order.Grant]) -> Action:
        """Return the receipt's action. `signed_grants` are the bundle's grants, by digest."""
        receipt = self._receipt
        is_root = isinstance(receipt, wire.GrantIssued) and receipt.parent_grant_id is None
        if is_root != (receipt.sequence == 1):
            self._flag_request(
                "cause-absent", "the first receipt, and no other, activates the root grant"
            )
            raise Unreplayable
        match receipt:
            case wire.GrantIssued():
                self._issuance(receipt, signed_grants)
            case wire.GrantRevoked():
                self._revocation(receipt)
            case wire.Retry():
                self._retry(receipt)
            case wire.Rollback():
                self._rollback(receipt)
            case wire.ToolCall():
                self._call(receipt)
            case wire.ApprovalRequested():
                self._approval_request(receipt)
            case wire.ApprovalDecided():
                self._approval(receipt)
            case _:
                self._causes.append(receipt.sequence - 1)
        return self._action

    def _act_under_grant(self, receipt: wire.Requested, cost: Mapping[str, int]) -> None:
        """Fill in the tool, grant and cost, and object if the role or the state is wrong."""
        action, state = self._action, self._history.state
        tool, action.grant, _ = request_of(receipt)
        action.tool, action.cost = tool, cost
        action.since, action.until = receipt.nested_claim.requested_at, receipt.occurred_at
        role, states = _ROLE_AND_STATES[tool]
        if (
            isinstance(receipt, wire.ToolCall)
            and getattr(receipt.arguments(), "test_mode", None) == "verifier"
        ):
            role = "Verifier"
        if state not in states:
            action.state_objection = f"{tool} is not allowed in the state {state}"
        if self._terms.role_of.get(action.actor) != role:
            action.role_objection = f"{tool} is for the {role}"
        grant = self._grants.get(action.grant)
        is_held_by_another = grant and grant.holder != action.actor
        if is_held_by_another and not self._allowed and not isinstance(receipt, wire.GrantIssued):
            self._flag_request("grant-invalid", "rules on a request under another party's grant")

    def _issuance(
        self, receipt: wire.GrantIssued, signed_grants: Mapping[str, owp_history_order.Grant]
    ) -> None:
        grant = signed_grants.get(receipt.candidate_grant_digest)
        if grant is None:
            raise Unreplayable  # reported as missing, with the receipt's other citations
        action, terms = self._action, self._terms
        issuer = receipt.actor_key_id if receipt.parent_grant_id else terms.maintainer
        if (
            grant.parent_grant_id != receipt.parent_grant_id
            or grant.signer_key_id != issuer
            or (self._allowed and grant.grant_id != receipt.issued_grant_id)
            or grant.grant_id in self._history.refused_grant_ids
        ):
            self._flag_request(
                "grant-invalid", "names a grant with another parent, issuer or id, or a used id"
            )
            raise Unreplayable
        action.issues = to_replay_grant(grant)
        if receipt.parent_grant_id is None:
            action.tool = "owp.activate_root_grant"
            asked = receipt.nested_claim.requested_at
            if action.actor != terms.manager or asked < grant.valid_from or not self._allowed:
                self._flag_request(
                    "not-authorized", "only the Manager activates the root grant, once valid"
                )
            return
        self._act_under_grant(receipt, {})
        action.since = receipt.occurred_at
        action.capability_objection = child_objection(grant, terms, receipt.occurred_at)
        if not self._allowed:
            self._history.refused_grant_ids.add(grant.grant_id)

    def _revocation(self, receipt: wire.GrantRevoked) -> None:
        self._act_under_grant(receipt, {})
        target = self._grants.get(receipt.revoked_grant_id)
        if not target or target.parent != receipt.authorizing_grant_id or target.revoked_by:
            self._flag_request(
                "cause-absent", "revokes a grant that is no standing child of its own"
            )
        if target:
            self._action.revokes = target.id
            self._causes.append(target.issued_by)

    def _retry(self, receipt: wire.Retry) -> None:
        self._act_under_grant(receipt, {"repair_rounds": 1})
        failure, rollback = self._history.failure, self._history.rollback
        if failure and rollback:
            self._causes += [failure.sequence, rollback.sequence]
        elif self._allowed:
            self._flag_request(
                "cause-absent", "starts a retry without a failed test run and its rollback"
            )

    def _rollback(self, receipt: wire.Rollback) -> None:
        self._act_under_grant(receipt, _ONE_CALL)
        history = self._history
        self._require_patch(receipt.target_patch_digest)
        if history.patch and history.patch.call.receipt_id != receipt.target_patch_receipt_id:
            self._flag_request("cause-absent", "names the patch in force by another id")
        if receipt.policy_error_code == "STATE_DENIED" and history.state in WORKING:
            return
        if history.failure:
            self._causes.append(history.failure.sequence)
        else:
            self._flag_request("cause-absent", "rolls back a patch that failed no test run")

    def _require_patch(self, digest: str | None = None, *, required: bool = True) -> None:
        """Add the current patch as a cause.

        It must exist if `required`, and have `digest` if given.
        """
        patch = self._history.patch
        if patch:
            self._causes.append(patch.call.sequence)
        if (required and not patch) or (patch and digest not in (None, patch.call.digest)):
            self._flag_request("cause-absent", "is about a patch that is not in force")

    def _call(self, call: wire.ToolCall) -> None:
        self._act_under_grant(call, _ONE_CALL)
        action, arguments = self._action, call.arguments()
        grant = self._grants.get(call.grant_id)
        if grant:
            predicates.replay(call, arguments, self._terms, grant, action, self._flag)
        match arguments:
            case wire.ReadArguments():
                self._require_patch(required=False)
            case wire.PatchArguments():
                if read := self._history.latest_read.get(call.grant_id):
                    self._causes.append(read)
            case wire.TestArguments():
                self._require_patch(required=self._allowed)
                if self._history.state == "evidence_incomplete":
                    self._independent_run(call)
            case wire.ProposalArguments():
                self._proposal(call, arguments)
            case wire.ComposeArguments():
                self._composition(arguments)

    def _independent_run(self, call: wire.ToolCall) -> None:
        """Handle a test run in `evidence_incomplete`, where the Verifier may run once more."""
        history, factors = self._history, call.correlation_factors
        if call.actor_key_id != self._terms.verifier or not history.trigger:
            return
        # The protocol takes a run for an independent one if the proof event is among its parents.
        # A `STATE_DENIED` receipt has the receipt before it as a parent, so it counts too.
        follows_trigger = history.trigger.sequence == call.sequence - 1
        is_attempt = self._allowed or (follows_trigger and call.policy_error_code == "STATE_DENIED")
        if is_attempt and not history.independent:
            self._action.state_objection = None
        if not self._allowed:
            return
        self._causes += [cause.sequence for cause in (history.trigger, history.attempt) if cause]
        if factors and (
            factors.execution_context_id in history.contexts_used
            or factors.container_instance_id_digest in history.containers_used
        ):
            self._flag_request(
                "cause-absent", "is an independent run in a context that was used before"
            )

    def _proposal(self, call: wire.ToolCall, arguments: wire.ProposalArguments) -> None:
        self._require_patch(arguments.target_patch_digest)
        answer = self._history.find(
            arguments.approval_receipt_id, arguments.approval_receipt_digest
        )
        scope = wire.ProposalScope(
            work_order_digest=call.work_order_digest,
            target_patch_digest=arguments.target_patch_digest,
        )
        if not isinstance(answer, wire.ApprovalDecided) or answer.approved_scope != scope:
            self._flag_request("cause-absent", "cites no decision of the Maintainer on this patch")
            return
        self._causes.append(answer.sequence)
        if answer.decision != "approved":
            self._action.approval_objection = f"the Maintainer refused in receipt {answer.sequence}"
        elif call.occurred_at > answer.expires_at:
            self._action.approval_objection = f"the approval expired at {answer.expires_at}"

    def _composition(self, arguments: wire.ComposeArguments) -> None:
        history, previous = self._history, arguments.previous_report_digest
        if arguments.expected_state_version != history.state_version:
            self._flag_request(
                "cause-absent", f"does not state the state version {history.state_version}"
            )
        if history.state == "evidence_incomplete":
            causes = [history.trigger, history.independent]
            required = True
            fits = history.trigger is not None and previous == named_report(history.trigger)
        else:
            causes = [history.patch.call if history.patch else None, history.passing]
            required = self._allowed
            fits = history.state != "locally_verified" or previous is None
        self._causes += [cause.sequence for cause in causes if cause]
        if required and not all(causes):
            self._flag_request(
                "cause-absent", "composes a proof without the passing run that it needs"
            )
        if not fits:
            self._flag_request("cause-absent", "names the wrong previous report")

    def _approval_request(self, request: wire.ApprovalRequested) -> None:
        self._act_under_grant(request, _ONE_CALL)
        order, scope = self._terms.order, request.requested_scope
        seconds = to_seconds(request.expires_at) - to_seconds(request.occurred_at)
        if isinstance(scope, wire.ProposalScope):
            self._require_patch(scope.target_patch_digest)
            fits = seconds <= order.approval_gates[0].max_validity_seconds
        else:
            self._require_report(scope.composition_report_digest)
            if not self._allowed:
                return
            fits = 0 <= seconds <= _FINAL_REQUEST_SECONDS
        if not fits or request.expires_at > order.deadline:
            self._flag_request("approval-invalid", f"may not stay open until {request.expires_at}")

    def _require_report(self, digest: str) -> None:
        """Add the event that composed the report with this digest as a cause. There must be one."""
        for event in reversed(self._history.receipts):
            if is_proof(event) and named_report(event) == digest:
                self._causes.append(event.sequence)
                return
        self._flag_request(
            "cause-absent", "asks for the acceptance of a report that was never composed"
        )

    def _approval(self, answer: wire.ApprovalDecided) -> None:
        history = self._history
        request = history.find(answer.request_receipt_id, answer.request_receipt_digest)
        if not isinstance(request, wire.ApprovalRequested):
            self._flag_request("cause-absent", "answers a request that is not in the history")
            return
        self._causes.append(request.sequence)
        if request.sequence in history.answered_requests:
            self._flag_request("approval-invalid", "answers a request a second time")
        history.answered_requests.add(request.sequence)
        if (answer.approved_scope, answer.expires_at) != (
            request.requested_scope,
            request.expires_at,
        ):
            self._flag_request("approval-invalid", "has another scope or expiry than its request")
        if not request.occurred_at <= answer.decided_at <= request.expires_at:
            self._flag_request("approval-invalid", "was not decided while its request was open")
        if self._allowed and history.state not in WORKING:
            self._flag_request("approval-invalid", f"approves in the state {history.state}")
