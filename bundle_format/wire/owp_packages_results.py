"""OpenWorkProof 0.2 to 0.5: what a profile's verifiers sign, and the files that it cites."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Signed
from bundle_format.values import Count, Digest, KeyId, Positive, Signature, Time, Wire
from bundle_format.wire.owp_history_order import GitId, Identifier
from bundle_format.wire.owp_history_receipts import EvidenceRef
from bundle_format.wire.owp_packages_plan import (
    ArmKind,
    Assurance,
    Execution,
    FailureSignature,
    Items,
    Population,
    Reason,
    Some,
    versioned_domain,
)

Status = Literal["satisfied", "contradicted", "indeterminate"]
ControlStatus = Literal["proven", "survived", "mismatched", "unavailable"]
PopulationStatus = Literal["matched", "empty", "capture_failed", "drifted", "unavailable"]


class ObservedScope(Wire):
    """The scope as one arm saw it."""

    member_ids: Items[Digest]
    member_count: Count
    population_digest: Digest
    required_target_ids: Items[Digest]
    source_revision: GitId
    workspace_manifest_digest: Digest
    selector_engine_digests: Items[Digest]
    evidence_complete: bool


class PopulationFile(Wire):
    """The members that were eligible for a selector, or that it selected."""

    schema_version: Literal["openworkproof-population-evidence/0.5"]
    purpose: Identifier
    member_ids: Items[Digest]


class ControlFile(FailureSignature):
    """How the tests failed under one control."""

    schema_version: Literal["openworkproof-control-evidence/0.5"]
    control_id: Digest
    fixture_digest: Digest
    provocation_digest: Digest


class PopulationObservation(Wire):
    """What one arm saw for one population contract."""

    contract_id: Digest
    selector_rule_id: Digest
    selector_spec_digest: Digest
    selector_engine_digest: Digest
    eligible_seen: Population
    eligible_population_digest: Digest
    selected_count: Population
    selected_population_digest: Digest
    capture_numerator: Count
    capture_denominator: Positive
    observed_at: Time
    evidence_refs: Items[EvidenceRef]


class ControlObservation(Wire):
    """What a negative arm saw for its control contract."""

    control_id: Digest
    fixture_digest: Digest
    provocation_digest: Digest
    observed_failure_signature: FailureSignature
    observed_failure_signature_digest: Digest
    control_status: ControlStatus
    evidence_refs: Items[EvidenceRef]


class ArmResult(
    Signed,
    tag_field="schema_version",
    tag="openworkproof-verification-arm-result/0.2",
    kw_only=True,
):
    """A verifier's signed result for one arm."""

    VERSION: ClassVar[str] = "0.2"
    arm_result_id: Digest
    profile_digest: Digest
    arm_id: Digest
    arm_kind: ArmKind
    mutation_status: Literal["not_applicable", "applied", "not_applied"]
    execution_status: Execution
    expectation_status: Status
    reason_codes: Items[Reason]
    action_receipt_ids: Some[Digest]
    evidence_refs: Items[EvidenceRef]
    verifier_subject_id: Identifier
    verifier_key_id: KeyId
    verifier_build_digest: Digest
    dependency_lock_digest: Digest
    controller_factors: Some[Identifier]
    execution_context_factors: Some[Identifier]
    created_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return versioned_domain("verification-arm-result", self.VERSION)


class ArmResultV03(ArmResult, tag="openworkproof-verification-arm-result/0.3", kw_only=True):
    """A result that also says which scope the arm saw."""

    VERSION: ClassVar[str] = "0.3"
    scope_manifest_digest: Digest
    observed_member_count: Count
    observed_population_digest: Digest
    observed_required_target_ids: Items[Digest]
    scope_expectation_status: Status
    scope_evidence_refs: Annotated[list[EvidenceRef], Meta(min_length=1, max_length=1)]


class ArmResultV05(ArmResultV03, tag="openworkproof-verification-arm-result/0.5", kw_only=True):
    """A result that also has population and control observations."""

    VERSION: ClassVar[str] = "0.5"
    population_observations: Some[PopulationObservation]
    control_observation: ControlObservation | None


AnyArmResult = ArmResult | ArmResultV03 | ArmResultV05


class ResultReference(Wire):
    """A decision's reference to one result."""

    arm_id: Digest
    arm_result_id: Digest
    arm_result_digest: Digest
    evidence_snapshot_digest: Digest


class Independence(Wire):
    """Whether the results come from enough distinct verifiers."""

    distinct_subjects: bool
    distinct_keys: bool
    distinct_controllers: bool
    distinct_execution_contexts: bool
    reason_codes: Items[Identifier]


class ScopeAssessment(Wire):
    """Whether all arms saw the signed scope."""

    declared_member_count: Positive
    observed_member_counts: Some[Count]
    population_digest: Digest
    required_target_count: Positive
    missing_required_target_ids: Items[Digest]
    scope_status: Status


class IntegrityAssessment(Wire):
    """Whether the populations and controls met their contracts."""

    population_status: PopulationStatus
    control_status: ControlStatus
    reason_codes: Items[Identifier]


class VerifierSignature(Wire):
    """One verifier's signature on a decision."""

    verifier_subject_id: Identifier
    verifier_key_id: KeyId
    signature_alg: Literal["Ed25519"]
    signature: Signature


class VerificationDecision(
    Wire, tag_field="schema_version", tag="openworkproof-verification-decision/0.2", kw_only=True
):
    """The verifiers' verdict. Each signs all members but `digest` and `verifier_signatures`."""

    VERSION: ClassVar[str] = "0.2"
    decision_id: Digest
    digest: Digest
    work_order_digest: Digest
    subject_claim_digest: Digest
    profile_id: Digest
    profile_digest: Digest
    arm_results: Some[ResultReference]
    assurance_level: Assurance
    decision: Literal["VERIFIED", "REFUTED", "UNKNOWN"]
    independence: Independence
    reason_codes: Items[Identifier]
    supersedes_decision_id: Digest | None
    supersedes_decision_digest: Digest | None
    causal_parent_receipt_ids: Some[Digest]
    causal_parent_decision_ids: Items[Digest]
    decided_at: Time
    nonce: Digest
    verifier_signatures: Items[VerifierSignature]

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return versioned_domain("verification-decision", self.VERSION)


class VerificationDecisionV03(
    VerificationDecision, tag="openworkproof-verification-decision/0.3", kw_only=True
):
    """A decision that also assesses the scope."""

    VERSION: ClassVar[str] = "0.3"
    scope_manifest_digest: Digest
    scope_assessment: ScopeAssessment


class VerificationDecisionV05(
    VerificationDecisionV03, tag="openworkproof-verification-decision/0.5", kw_only=True
):
    """A decision that also assesses populations and controls."""

    VERSION: ClassVar[str] = "0.5"
    integrity_assessment: IntegrityAssessment


AnyVerificationDecision = VerificationDecision | VerificationDecisionV03 | VerificationDecisionV05
