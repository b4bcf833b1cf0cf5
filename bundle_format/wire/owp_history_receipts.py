"""OpenWorkProof 0.1: receipts and the claims nested in them."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, convert

from bundle_format.signatures.signing import Bound, Chained
from bundle_format.values import Count, Digest, KnownDigest, KnownKeyId, Positive, Time, Wire
from bundle_format.wire.owp_history_order import (
    CallTool,
    ExitCode,
    GitId,
    Identifier,
    ImageDigest,
    Items,
    MediaType,
    Metric,
    Paths,
    RepoPath,
    TestMode,
    Text,
    Tool,
    domain,
    limit_bytes,
)

State = Literal[
    "issued",
    "running",
    "needs_rework",
    "retrying",
    "locally_verified",
    "evidence_incomplete",
    "proof_ready",
    "awaiting_human",
    "accepted",
    "rejected",
    "frozen",
]
Denial = Literal[
    "STATE_DENIED",
    "ROLE_DENIED",
    "CAPABILITY_DENIED",
    "APPROVAL_DENIED",
    "PREDICATE_DENIED",
    "QUOTA_EXHAUSTED",
]
Failure = Literal[
    "HANDLER_ERROR",
    "OUTPUT_LIMIT",
    "TIMEOUT",
    "DISK_LIMIT",
    "WORKSPACE_INTEGRITY_FAILED",
    "EVIDENCE_POLICY_VIOLATION",
    "ROLLBACK_FAILED",
]
Status = Literal["succeeded", "failed", "denied"]
EventName = Literal["proof_composed", "contract_expired", "security_violation"]


class EvidenceRef(Wire):
    """A record's reference to an evidence file."""

    path: RepoPath
    sha256: Digest
    media_type: MediaType
    size_bytes: Positive


class Charge(Wire):
    """The quota that an action used, and what is left."""

    grant_id: KnownDigest
    metric: Metric
    amount: Positive
    remaining_after: Count


class Factors(Wire):
    """The model, prompt and container of a call, which show how independent two calls are."""

    model_id: Text
    model_version: Text
    prompt_template_digest: KnownDigest
    context_source_digest: KnownDigest
    toolchain_id: Digest | None
    execution_context_id: Digest | None
    container_instance_id_digest: Digest | None
    controller_id: KnownKeyId
    fixed_test_source_digest: Digest | None


class Resolution(Wire):
    """A requested path, and the path that the Sidecar resolved it to."""

    requested_path: RepoPath
    resolved_relative_path: RepoPath | None


class PathInput(Wire):
    """What `path_allowed` was evaluated on."""

    requested_paths: Paths
    resolved_entries: Items[Resolution]
    resolution_manifest_digest: Digest | None


class ToolInput(Wire):
    """What `tool_allowed` was evaluated on."""

    actual_tool_name: CallTool


class QuotaInput(Wire):
    """What `quota_remaining` was evaluated on."""

    grant_id: Digest
    metric: Metric
    amount: Positive
    grant_remaining_before: Count
    ledger_prefix_digest: Digest


class TestsInput(Wire):
    """What `tests_passed` was evaluated on."""

    test_mode: Literal["verifier"]
    command_digest: Digest
    expected_exit_code: ExitCode
    actual_exit_code: ExitCode | None
    test_evidence_digest: Digest | None
    source_commit: GitId
    candidate_commit: GitId
    workspace_manifest_digest: Digest
    container_image_digest: ImageDigest
    fixed_test_source_digest: Digest


class _Result(Wire, tag_field="name"):
    predicate_id: KnownDigest
    version: Literal["0.1"]
    arguments_digest: KnownDigest
    input_digest: KnownDigest
    passed: bool
    error_code: Literal["PREDICATE_FALSE", "FAIL_CLOSED"] | None


class PathResult(_Result, tag="path_allowed"):
    """The recorded result of `path_allowed`."""

    input: PathInput


class ToolResult(_Result, tag="tool_allowed"):
    """The recorded result of `tool_allowed`."""

    input: ToolInput


class QuotaResult(_Result, tag="quota_remaining"):
    """The recorded result of `quota_remaining`."""

    input: QuotaInput


class TestsResult(_Result, tag="tests_passed"):
    """The recorded result of `tests_passed`."""

    input: TestsInput


PredicateResult = PathResult | ToolResult | QuotaResult | TestsResult


class ReadArguments(Wire):
    """The arguments of `owp.repo_read`."""

    path: RepoPath


class PatchArguments(Wire):
    """The arguments of `owp.apply_patch`."""

    target_paths: Paths
    patch_digest: Digest
    patch_size_bytes: Annotated[int, Meta(ge=1, le=65536)]


class TestArguments(Wire):
    """The arguments of `owp.run_tests`."""

    test_mode: TestMode
    command_digest: Digest
    source_commit: GitId
    candidate_commit: GitId
    workspace_manifest_digest: Digest
    container_image_digest: ImageDigest
    fixed_test_source_digest: Digest | None


class ProposalArguments(Wire):
    """The arguments of `owp.create_pr_proposal`."""

    target_patch_digest: Digest
    approval_receipt_id: Digest
    approval_receipt_digest: Digest


class ComposeArguments(Wire):
    """The arguments of `owp.compose_proof`."""

    expected_state_version: Count
    previous_report_digest: Digest | None


Arguments = ReadArguments | PatchArguments | TestArguments | ProposalArguments | ComposeArguments
ARGUMENT_TYPES: dict[str, type[Arguments]] = {
    "owp.repo_read": ReadArguments,
    "owp.apply_patch": PatchArguments,
    "owp.run_tests": TestArguments,
    "owp.create_pr_proposal": ProposalArguments,
    "owp.compose_proof": ComposeArguments,
}


class CompositionCause(Wire):
    """The compose call and the report that a system event answers."""

    initiator_receipt_digest: Digest
    composition_report_digest: Digest
    state_version_before: Count


class ExpiryCause(Wire):
    """When the Sidecar saw that the deadline had passed."""

    deadline: Time
    observed_at: Time
    tip_receipt_digest: Digest | None


class _Scope(Wire, tag_field="operation"):
    work_order_digest: Digest


class ProposalScope(_Scope, tag="create_local_pr_proposal"):
    """A request for approval to propose one patch."""

    target_patch_digest: Digest


class AcceptanceScope(_Scope, tag="submit_final_acceptance"):
    """A request to accept one report."""

    composition_report_digest: Digest


class AgentRequest(Bound, kw_only=True):
    """An agent's signed request for an action."""

    claim_type: Literal["agent-request"]
    grant_id: KnownDigest
    actor_id: Identifier
    actor_key_id: KnownKeyId
    tool_name: Tool
    arguments_digest: KnownDigest
    nonce: KnownDigest
    requested_at: Time
    authentication_method: Literal["agent_signature"]
    model_id: Text
    model_version: Text
    prompt_template_digest: Digest
    context_source_digest: Digest
    schema_version: Literal["openworkproof-agent-request/0.4"] | UnsetType = UNSET
    judgment_commitment_id: Digest | UnsetType = UNSET
    judgment_commitment_digest: Digest | UnsetType = UNSET
    action_binding_manifest_id: Digest | UnsetType = UNSET
    action_binding_manifest_digest: Digest | UnsetType = UNSET

    def __post_init__(self) -> None:
        limit_bytes(4096, self.model_id, self.model_version)
        added_members = (
            self.schema_version,
            self.judgment_commitment_id,
            self.judgment_commitment_digest,
            self.action_binding_manifest_id,
            self.action_binding_manifest_digest,
        )
        if added_members.count(UNSET) not in (0, len(added_members)):
            raise ValueError("a request has only some of the members of version 0.4")

    def version(self) -> str:
        """Return the protocol version that the request's members show."""
        return "0.1" if self.schema_version is UNSET else "0.4"

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("agent-request", self.version())


class _HumanClaim(Bound, kw_only=True):
    claim_type: Literal["human-decision"]
    actor_id: Identifier
    actor_key_id: KnownKeyId
    decided_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("human-decision")


class ApprovalClaim(_HumanClaim, kw_only=True):
    """The Maintainer's signed answer to a request for approval."""

    decision_type: Literal["approval_decision"]
    decision: Literal["approved", "denied"]
    reason: Literal["APPROVAL_GRANTED", "APPROVAL_DENIED"]
    request_receipt_id: Digest
    request_receipt_digest: Digest
    approved_scope: ProposalScope | AcceptanceScope
    expires_at: Time


class TerminationClaim(_HumanClaim, kw_only=True):
    """The Maintainer's signed decision to end the work."""

    decision_type: Literal["termination_decision"]
    decision: Literal["rejected"]
    reason: Literal["MAINTAINER_REJECTED"]
    target_work_order_digest: Digest


class EventClaim(Wire):
    """The claim inside a system event. Only the receipt around it is signed."""

    claim_type: Literal["sidecar-event"]
    work_order_digest: Digest
    event_name: EventName
    cause: dict[str, Any]
    input_digest: KnownDigest
    occurred_at: Time


class _Receipt(Chained, tag_field="event_type", kw_only=True):
    protocol_version: Literal["0.1", "0.4"]
    receipt_id: Digest
    nonce: Digest
    actor_id: Identifier
    actor_key_id: KnownKeyId
    nested_claim_digest: KnownDigest
    gateway_signer_key_id: KnownKeyId
    policy_decision: Literal["allow", "deny", "not_applicable"]
    policy_error_code: Denial | None
    execution_status: Status
    execution_error_code: Failure | None
    quota_charge: Charge | None
    state_before: State
    state_after: State
    parent_receipt_ids: Annotated[list[KnownDigest], Meta(max_length=16)]
    correlation_factors: Factors | None
    evidence_refs: Annotated[list[EvidenceRef], Meta(max_length=8)]

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("action-receipt", self.protocol_version)


class AgentReceipt(_Receipt, kw_only=True):
    """The Sidecar's answer to an agent's request."""

    actor_type: Literal["agent"]
    nested_claim_type: Literal["agent-request"]
    nested_claim: AgentRequest


class GrantIssued(AgentReceipt, tag="grant_issued", kw_only=True):
    """A request to activate the root grant, or to delegate a grant."""

    authorizing_grant_id: Digest
    candidate_grant_digest: Digest
    parent_grant_id: Digest | None
    issued_grant_id: Digest | UnsetType = UNSET


class GrantRevoked(AgentReceipt, tag="grant_revoked", kw_only=True):
    """A request to revoke a delegated grant."""

    authorizing_grant_id: Digest
    revoked_grant_id: Digest
    revocation_reason: Literal["LEAST_PRIVILEGE", "SUPERSEDED", "WORK_STOPPED"]


class Retry(AgentReceipt, tag="grant_consumed", kw_only=True):
    """A request to spend a repair round and try again after failed tests."""

    grant_id: Digest
    metric: Literal["repair_rounds"]
    amount: Literal[1]
    remaining_after: Count | None


class ToolCall(AgentReceipt, tag="tool_call", kw_only=True):
    """A request to use a tool, with its outcome."""

    grant_id: Digest
    tool_name: CallTool
    tool_version: Literal["0.1"]
    request_arguments: Any
    arguments_digest: KnownDigest
    output_digest: Digest | None
    predicate_results: Items[PredicateResult]
    approval_receipt_id: Digest | UnsetType = UNSET
    approval_receipt_digest: Digest | UnsetType = UNSET

    def __post_init__(self) -> None:
        # Their type follows from `tool_name`, which a decoder cannot express.
        self.request_arguments = convert(self.request_arguments, ARGUMENT_TYPES[self.tool_name])

    def arguments(self) -> Arguments:
        """Return the request's arguments, as the type that belongs to its tool."""
        typed: Arguments = self.request_arguments
        return typed


class ApprovalRequested(AgentReceipt, tag="approval_requested", kw_only=True):
    """A request for the Maintainer's approval or the Acceptor's decision."""

    grant_id: Digest
    request_kind: Literal["high_risk_action", "final_acceptance"]
    target_action_digest: Digest
    required_role: Literal["Maintainer", "Acceptor"]
    requested_scope: ProposalScope | AcceptanceScope
    expires_at: Time


class Rollback(AgentReceipt, tag="rollback", kw_only=True):
    """A request to undo the current patch."""

    grant_id: Digest
    target_patch_receipt_id: Digest
    target_patch_digest: Digest
    before_commit: GitId
    after_commit: GitId
    after_manifest_digest: Digest | None
    rollback_result: Status


class _HumanReceipt(_Receipt, kw_only=True):
    actor_type: Literal["human"]
    nested_claim_type: Literal["human-decision"]
    decided_at: Time


class ApprovalDecided(_HumanReceipt, tag="approval_decision", kw_only=True):
    """The receipt for the Maintainer's answer to a request for approval."""

    nested_claim: ApprovalClaim
    request_receipt_id: Digest
    request_receipt_digest: Digest
    decision: Literal["approved", "denied"]
    decision_reason: Literal["APPROVAL_GRANTED", "APPROVAL_DENIED"]
    approved_scope: ProposalScope | AcceptanceScope
    expires_at: Time


class Termination(_HumanReceipt, tag="termination_decision", kw_only=True):
    """The receipt for the Maintainer's decision to end the work."""

    nested_claim: TerminationClaim
    target_work_order_digest: Digest
    decision: Literal["rejected"]
    termination_reason: Literal["MAINTAINER_REJECTED"]


class SystemEvent(_Receipt, tag="system_event", kw_only=True):
    """Something that the Sidecar reports itself: a composed proof, an expiry or a violation."""

    actor_type: Literal["sidecar"]
    nested_claim_type: Literal["sidecar-event"]
    nested_claim: EventClaim
    system_event_name: EventName
    cause: dict[str, Any]
    input_digest: KnownDigest
    error_code: Literal["CONTRACT_EXPIRED", "SECURITY_VIOLATION"] | None

    def __post_init__(self) -> None:
        convert(self.nested_claim.cause, type(self.typed_cause()))

    def typed_cause(self) -> CompositionCause | ExpiryCause:
        """Return the event's cause, as the type that belongs to its name."""
        if self.system_event_name == "contract_expired":
            return convert(self.cause, ExpiryCause)
        return convert(self.cause, CompositionCause)


Requested = GrantIssued | GrantRevoked | Retry | ToolCall | ApprovalRequested | Rollback
Receipt = Requested | ApprovalDecided | Termination | SystemEvent
