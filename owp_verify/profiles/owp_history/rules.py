"""The rules of protocol 0.1, in the form that `replay.fold.Replay` calls. SPEC 6.4."""

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import Signed
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history import composition, consistency, results, states
from owp_verify.profiles.owp_history.actions import Interpreter
from owp_verify.profiles.owp_history.history import History, is_proof, tests_passed
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.signed_grants import MOST_GRANTS, read_grants
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import Unreplayable
from owp_verify.replay.grants import Action, Grants, Ruling

MOST_RECEIPTS = 64


class Rules:
    """Applies the rules of protocol 0.1 to one receipt after another, and builds `history`."""

    def __init__(self, bundle: Bundle, context: Context, terms: Terms) -> None:
        self.grants: Grants = {}
        self.history = History()
        self._context = context
        self._terms = terms
        self._signed_grants = read_grants(bundle, context, terms)
        self._uncited_grants = {
            digest: number for number, digest in enumerate(self._signed_grants, 1)
        }
        self._reports = composition.Reports(bundle, context)
        self._results = results.Results(bundle, context, terms)

    def claim(self, receipt: wire.Receipt) -> tuple[Signed, str] | None:
        """Return the request or decision that is signed inside a receipt, and its time."""
        if isinstance(receipt, wire.AgentReceipt):
            return receipt.nested_claim, receipt.nested_claim.requested_at
        if isinstance(receipt, wire.SystemEvent):
            return None
        return receipt.nested_claim, receipt.nested_claim.decided_at

    def check_alone(self, receipt: wire.Receipt, flag: Flag) -> None:
        """Check the rules that need no history, and that the bundle has what the receipt cites."""
        consistency.check(receipt, self._terms, flag)
        self._results.check(receipt, flag)
        if isinstance(receipt, wire.GrantIssued):
            digest = receipt.candidate_grant_digest
            self._uncited_grants.pop(digest, None)
            if digest not in self._signed_grants:
                flag("grant-missing", f"its grant {digest[:12]} is not in the bundle")
        elif is_proof(receipt):
            self._reports.cite(receipt, flag)
        if receipt.protocol_version == "0.4":
            self._context.findings.note(
                "The judgments and binding manifests that version 0.4 requests cite."
            )

    def action(self, receipt: wire.Receipt, flag: Flag) -> Action:
        """Return what the receipt asks for. Raises Unreplayable if replay cannot go on."""
        history = self.history
        if receipt.sequence > MOST_RECEIPTS:
            flag("limit-exceeded", f"is past the {MOST_RECEIPTS} receipts that protocol 0.1 holds")
            raise Unreplayable
        if receipt.receipt_id in history.sequence_by_id or receipt.nonce in history.nonces:
            flag("chain-invalid", "has the id or the nonce of an earlier receipt")
        return Interpreter(receipt, self._terms, history, self.grants, flag).action(
            self._signed_grants
        )

    def recorded(self, receipt: wire.Receipt) -> Ruling:
        """Return the denial, charge and parents that the receipt states."""
        charge, known = receipt.quota_charge, self.history.sequence_by_id
        return Ruling(
            # A Maintainer's "no" is recorded as a denial too, but no grant's rules call for it.
            receipt.policy_error_code if isinstance(receipt, wire.AgentReceipt) else None,
            {charge.metric: charge.remaining_after} if charge else {},
            [known.get(parent, 0) for parent in receipt.parent_receipt_ids],
        )

    def advance(self, receipt: wire.Receipt, action: Action, flag: Flag) -> None:
        """Check the rules that depend on the history, then add the receipt to it."""
        history = self.history
        if max(len(self.grants), len(history.refused_grant_ids)) > MOST_GRANTS and action.issues:
            flag("limit-exceeded", f"is past the {MOST_GRANTS} grants that protocol 0.1 holds")
        states.check(receipt, self._terms, history, flag)
        results.check_against_history(receipt, history, flag)
        if isinstance(receipt, wire.ToolCall):
            self._note_call(receipt, flag)
        elif isinstance(receipt, wire.Rollback) and receipt.execution_status == "succeeded":
            history.patch, history.rollback = None, receipt
        elif is_proof(receipt):
            composition.check(receipt, self._reports, self._terms, history, flag)
            history.trigger, history.independent = receipt, None
        history.receipts.append(receipt)
        history.sequence_by_id.setdefault(receipt.receipt_id, receipt.sequence)
        history.nonces.add(receipt.nonce)
        history.state = receipt.state_after
        if getattr(receipt, "system_event_name", "") not in (
            "proof_composed",
            "security_violation",
        ):
            history.state_version += 1

    def uncited(self) -> list[str]:
        """Return the grants, reports and evidence files that no receipt cites."""
        grants = [f"grant {number}" for number in self._uncited_grants.values()]
        return grants + self._reports.uncited() + self._results.citations.uncited()

    def _note_call(self, call: wire.ToolCall, flag: Flag) -> None:
        """Update the history's registers for a tool call."""
        history, succeeded = self.history, call.execution_status == "succeeded"
        if call.policy_decision == "allow" and (factors := call.correlation_factors):
            history.contexts_used.add(factors.execution_context_id)
            history.containers_used.add(factors.container_instance_id_digest)
        if call.tool_name == "owp.repo_read":
            history.latest_read[call.grant_id] = call.sequence
        elif call.tool_name == "owp.apply_patch" and succeeded:
            if history.patch:
                flag("cause-absent", "applies a patch while another is in force")
            history.patch = self._results.patches[call.digest]
            history.patches.append(history.patch)
            history.failure = history.rollback = history.passing = None
        elif call.tool_name == "owp.run_tests" and call.actor_key_id == self._terms.verifier:
            if history.state == "evidence_incomplete":
                history.attempt = call
                if succeeded and tests_passed(call):
                    history.independent = call
                elif succeeded:
                    history.failed_independent = call
            elif succeeded and tests_passed(call):
                history.passing = call
            elif succeeded:
                history.failure, history.rollback = call, None
