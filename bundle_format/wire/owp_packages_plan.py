"""OpenWorkProof 0.2 to 0.5: what the Manager signs before verification starts."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Bound
from bundle_format.values import Count, Digest, KeyId, Positive, PublicKey, Time, Wire
from bundle_format.wire.owp_history_order import (
    GitId,
    Identifier,
    ImageDigest,
    RepoPath,
    Text,
    domain,
)

PROFILE = "openworkproof/package"
# The roles of the parts that hold one verification record each, in a bundle's order.
RECORD_ROLES = (
    "subject-claim",
    "scope",
    "verification-profile",
    "arm-result",
    "verification-decision",
    "anchor",
    "retraction",
    "environment",
    "binding",
)

type Items[T] = Annotated[list[T], Meta(max_length=4096)]
type Some[T] = Annotated[list[T], Meta(min_length=1, max_length=4096)]
Population = Annotated[int, Meta(ge=0, le=4096)]
ArmKind = Literal["positive", "negative"]
Assurance = Literal["standard", "high_risk"]
Execution = Literal[
    "completed", "timed_out", "crashed", "resource_exhausted", "evidence_unavailable"
]
_REASONS = {
    "ACCEPTANCE": "ACTOR_UNAUTHORIZED ALREADY_TERMINAL DIGEST_MISMATCH PREDECESSOR_STALE "
    "SUPERSEDED TRANSITION_INVALID WITHDRAWN",
    "AUTH": "CAPABILITY_MISSING GRANT_EXPIRED GRANT_REVOKED NONCE_REUSED "
    "POLICY_ANCHOR_UNAVAILABLE ROLE_MISMATCH SIGNATURE_INVALID SUBJECT_MISMATCH",
    "EVIDENCE": "BUNDLE_REPLAY_FAILED CAUSAL_PARENT_MISSING DIGEST_MISMATCH MISSING "
    "PUBLICATION_INCOMPLETE SIGNATURE_INVALID SIZE_LIMIT_EXCEEDED",
    "EXEC": "COMMAND_FAILED CRASHED DEPENDENCY_DRIFT OUTPUT_LIMIT RESOURCE_EXHAUSTED TIMEOUT "
    "WORKSPACE_DRIFT",
    "INDEPENDENCE": "BUILD_NOT_DISTINCT CONTEXT_REUSED DOMAIN_OVERLAP INSUFFICIENT KEY_REUSED "
    "UNPROVEN",
    "MUTATION": "APPLIED CAUGHT CLASSIFIER_UNAVAILABLE NOT_APPLIED SURVIVED TARGET_MISMATCH",
    "SCOPE": "CROSS_ARM_MISMATCH EMPTY EVIDENCE_MISSING MANIFEST_INVALID MANIFEST_UNAVAILABLE "
    "POPULATION_DRIFT REQUIRED_TARGET_MISSING SELECTOR_MISMATCH UNPROVEN WORKSPACE_DRIFT",
}
_REASON = "|".join(f"{area}_(?:{'|'.join(ends.split())})" for area, ends in _REASONS.items())
Reason = Annotated[str, Meta(pattern=f"^(?:{_REASON})$(?!\\n)")]


def versioned_domain(kind: str, version: str) -> str:
    """Return a record's signing domain. Version 0.2 uses the domains of 0.1."""
    return domain(kind, "0.1" if version == "0.2" else version)


class SubjectClaim(Bound, kw_only=True):
    """What the Manager says is delivered, and the conditions for accepting it."""

    schema_version: Literal["openworkproof-subject-claim/0.1"]
    claim_id: Digest
    claim_statement: Text
    delivery_target: Annotated[str, Meta(min_length=1, max_length=1024)]
    source_revision: GitId
    acceptance_conditions: Some[Identifier]
    excluded_scope: Some[Identifier]
    required_artifacts: Some[RepoPath]
    customer_acceptor_key_id: KeyId
    created_at: Time
    nonce: Digest

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("subject-claim")


class ScopeMember(Wire):
    """One file, test or artifact in a scope."""

    member_id: Digest
    member_kind: Literal["source_file", "test_case", "delivery_artifact"]
    locator: Text
    locator_digest: Digest
    content_digest: Digest
    source_revision: GitId


class Selector(Wire):
    """A rule that picks members of a scope."""

    rule_id: Digest
    selector_kind: Literal["explicit", "git_diff_closure", "pytest_collection"]
    selector_spec_digest: Digest
    selector_engine_digest: Digest
    required_evidence_paths: Some[RepoPath]


class Requirement(Wire):
    """The members that cover one condition or artifact of the claim."""

    requirement_kind: Literal["acceptance_condition", "required_artifact"]
    requirement_digest: Digest
    member_ids: Some[Digest]


class Scope(Bound, kw_only=True):
    """The files and tests that a verification is about."""

    schema_version: Literal["openworkproof-evaluation-scope/0.3"]
    scope_id: Digest
    subject_claim_digest: Digest
    source_revision: GitId
    candidate_commit: GitId
    selector_rules: Some[Selector]
    members: Some[ScopeMember]
    member_count: Positive
    population_digest: Digest
    requirement_bindings: Some[Requirement]
    required_target_ids: Some[Digest]
    excluded_locator_digests: Items[Digest]
    workspace_manifest_digest: Digest
    freshness_mode: Literal["immutable_git_revision"]
    created_at: Time
    expires_at: Time
    nonce: Digest

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("evaluation-scope", "0.3")


class Arm(Wire):
    """One planned test run: positive on the candidate, or negative with a deliberate fault."""

    arm_id: Digest
    arm_kind: ArmKind
    source_commit: GitId
    candidate_commit: GitId
    mutant_patch_digest: Digest | None
    workspace_manifest_digest: Digest
    command_digest: Digest
    container_image_digest: ImageDigest
    fixed_test_source_digest: Digest
    expected_exit_codes: Some[Count]
    expected_outcome: Literal["pass", "fail"]
    required_evidence_purposes: Some[Identifier]
    result_artifact_paths: Some[RepoPath]


class VerifierBinding(Wire):
    """A verifier's name, key and period."""

    binding_id: Digest
    verifier_subject_id: Identifier
    verifier_key_id: KeyId
    verifier_public_key_b64url: PublicKey
    controller_factors: Some[Identifier]
    execution_context_factors: Some[Identifier]
    valid_from: Time
    expires_at: Time


class PopulationContract(Wire):
    """Which members one selector must pick, and within which counts."""

    contract_id: Digest
    selector_rule_id: Digest
    member_kind: Literal["source_file", "test_case"]
    selector_spec_digest: Digest
    selector_engine_digest: Digest
    declared_selected_member_ids: Some[Digest]
    minimum_eligible_count: Population
    minimum_selected_count: Population
    maximum_eligible_count: Population
    maximum_selected_count: Population
    minimum_capture_numerator: Count
    minimum_capture_denominator: Positive
    empty_population_policy: Literal["unknown"]
    required_population_evidence_purposes: Some[Identifier]


class FailureSignature(Wire):
    """How a test run fails: its status, exit codes and reasons."""

    execution_status: Execution
    exit_codes: Some[Count]
    reason_codes: Some[Reason]
    predicate_ids: Some[Identifier]
    required_evidence_purposes: Some[Identifier]


class ControlContract(Wire):
    """The fault that a negative arm applies, and the failure that must follow."""

    control_id: Digest
    arm_id: Digest
    control_target: Literal["semantic_regression", "required_target_coverage"]
    fixture_digest: Digest
    provocation_digest: Digest
    expected_failure_signature: FailureSignature
    expected_failure_signature_digest: Digest
    valid_from: Time
    expires_at: Time


class Profile(
    Bound, tag_field="schema_version", tag="openworkproof-verification-profile/0.2", kw_only=True
):
    """The verification profile: who verifies, and which arms they run."""

    VERSION: ClassVar[str] = "0.2"
    profile_id: Digest
    subject_claim_digest: Digest
    delivery_trust_level: Literal[1, 2, 3]
    policy_anchor_digest: Digest | None
    commitment_anchor_digest: Digest | None
    subject_kind: Literal["tests_passed"]
    assurance_level: Assurance
    verifier_bindings: Annotated[list[VerifierBinding], Meta(min_length=1, max_length=2)]
    positive_arm: Arm
    negative_arms: Some[Arm]
    max_evidence_bytes: Positive
    max_output_bytes: Positive
    created_at: Time
    expires_at: Time
    nonce: Digest

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return versioned_domain("verification-profile", self.VERSION)


class ProfileV03(Profile, tag="openworkproof-verification-profile/0.3", kw_only=True):
    """A profile that also names a scope."""

    VERSION: ClassVar[str] = "0.3"
    evaluation_scope_id: Digest
    evaluation_scope_digest: Digest
    scope_requirement: Literal["exact_match"]


class ProfileV05(ProfileV03, tag="openworkproof-verification-profile/0.5", kw_only=True):
    """A profile that also has population and control contracts."""

    VERSION: ClassVar[str] = "0.5"
    population_contracts: Some[PopulationContract]
    control_contracts: Some[ControlContract]


AnyProfile = Profile | ProfileV03 | ProfileV05
