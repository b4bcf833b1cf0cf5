"""OpenWorkProof's records around a verification decision: retraction, binding and fingerprint."""

from typing import Literal

from bundle_format.signatures.signing import Bound
from bundle_format.values import Digest, KeyId, Signature, Time, Wire
from bundle_format.wire.owp_history_order import GitId, Identifier, domain
from bundle_format.wire.owp_packages_plan import Items, Some


class Retraction(Bound, kw_only=True):
    """The Manager or the Verifier states that a receipt or a decision is no longer reliable."""

    schema_version: Literal["openworkproof-retraction-receipt/0.5"]
    protocol_version: Literal["0.5"]
    retraction_id: Digest
    target_receipt_id: Digest
    target_receipt_digest: Digest
    target_receipt_kind: Literal[
        "approval_decision",
        "grant_consumed",
        "grant_issued",
        "grant_revoked",
        "rollback",
        "termination_decision",
        "tool_call",
        "verification_decision",
    ]
    retraction_effect: Literal["refuted", "confidence_downgrade"]
    retraction_reason: Literal[
        "cascading_failure", "context_invalidated", "evidence_refuted", "interpretation_error"
    ]
    refutes_decision_id: Digest | None
    refutes_decision_digest: Digest | None
    causal_parent_ids: Some[Digest]
    nonce: Digest
    retracted_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("retraction-receipt", "0.5")


class DecisionBinding(Bound, kw_only=True):
    """The Acceptor joins a verification decision to an acceptance or a rejection."""

    schema_version: Literal["openworkproof-acceptance-decision-binding/0.1"]
    protocol_version: Literal["0.1"]
    binding_id: Digest
    verification_decision_id: Digest
    verification_decision_digest: Digest
    composition_report_digest: Digest
    acceptance_request_receipt_id: Digest
    acceptance_request_receipt_digest: Digest
    terminal_kind: Literal["accepted", "rejected"]
    terminal_receipt_id: Digest
    terminal_receipt_digest: Digest
    bound_at: Time
    nonce: Digest

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("acceptance-decision-binding")


class Environment(Wire):
    """A verifier's description of where the tests ran."""

    schema_version: Literal["openworkproof-execution-environment/0.1"]
    source_revision: GitId
    runner_os: Identifier
    runner_arch: Identifier
    runner_image_digest: Digest | None
    container_image_digest: Digest | None
    toolchain_lock_digest: Digest | None
    command_digest: Digest
    arguments_digest: Digest
    environment_allowlist_digest: Digest
    sandbox_policy_digest: Digest | None
    workflow_identity_digest: Digest | None
    collection_status: Literal["complete", "partial", "unavailable"]
    missing_reason_codes: Items[Identifier]
    collected_at: Time
    collector_actor_id: Identifier


class Fingerprint(Wire):
    """A signed environment. The signature covers the domain and all other members but `digest`."""

    payload: Environment
    digest: Digest
    signature_alg: Literal["Ed25519"]
    collector_key_id: KeyId
    signature: Signature

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("execution-environment")
