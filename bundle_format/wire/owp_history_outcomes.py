"""OpenWorkProof 0.1: result files, workspace manifests, reports and the Acceptor's records."""

from typing import Annotated, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Bound
from bundle_format.values import END, Count, Digest, KnownDigest, Positive, Time, Wire
from bundle_format.wire.owp_history_order import (
    Dimension,
    ExitCode,
    GitId,
    IndependencePolicy,
    Items,
    RepoPath,
    Text,
    domain,
)
from bundle_format.wire.owp_history_receipts import EvidenceRef, Factors, TestArguments, TestsResult


class PatchResultFile(Wire):
    """The commit and manifest before and after a patch."""

    schema_version: Literal["openworkproof-patch-result/0.1"]
    parent_commit: GitId
    parent_manifest_digest: Digest
    candidate_commit: GitId
    workspace_manifest_digest: Digest
    patch_digest: Digest
    patch_size_bytes: Positive
    replay_profile_digest: Digest


class TestResultFile(TestArguments):
    """A test run's arguments and its exit code."""

    schema_version: Literal["openworkproof-test-result/0.1"]
    actual_exit_code: ExitCode


class WorkspaceEntry(Wire):
    """One file or folder of a workspace."""

    path_bytes_b64url: Annotated[
        str, Meta(pattern=r"^(?:[A-Za-z0-9_-]{4})*(?:[A-Za-z0-9_-]{2,3})?" + END)
    ]
    type: Literal["regular", "directory", "symlink", "other"]
    posix_mode: str
    size_bytes: Count | None
    sha256: Digest | None
    symlink_target_b64url: str | None


class WorkspaceManifest(Wire):
    """All files and folders of the workspace at one commit."""

    schema_version: Literal["openworkproof-workspace-manifest/0.1"]
    head_commit: GitId
    entries: list[WorkspaceEntry]


class SourceEntry(Wire):
    """One file in the source archive."""

    path: RepoPath
    mode: Literal["100644", "100755"]
    size_bytes: Annotated[int, Meta(ge=0, le=1 << 20)]
    sha256: Digest
    blob_oid: GitId


class SourceManifest(Wire):
    """The list of files inside the source archive."""

    schema_version: Literal["openworkproof-source-manifest/0.1"]
    source_commit: GitId
    tree_oid: GitId
    commit_path: Literal["commit.raw"]
    entries: Annotated[list[SourceEntry], Meta(max_length=126)]


class FinalArtifact(Wire):
    """The candidate, and the patch that produced it."""

    active_patch_receipt_digest: Digest  # the receipt's id, despite its name
    candidate_commit: GitId
    workspace_manifest_digest: Digest


class Diagnostic(Wire):
    """A failure or a warning in a report."""

    code: Text
    subject_ref: Text


class FactorsOfCall(Wire):
    """The correlation factors of one call."""

    receipt_digest: Digest
    factors: Factors


class Independence(Wire):
    """What the Developer's and the Verifier's calls have in common."""

    policy: IndependencePolicy
    developer_reference: FactorsOfCall
    verifier_reference: FactorsOfCall | None
    shared_factors: Items[Text]
    satisfied: bool


class Report(Wire):
    """The Sidecar's summary of the evidence, on which the Acceptor decides."""

    schema_version: Literal["openworkproof-composition-report/0.1"]
    work_order_digest: Digest
    initiator_receipt_id: Digest
    initiator_receipt_digest: Digest
    final_artifact: FinalArtifact
    artifact_digests: Items[EvidenceRef]
    evidence_snapshot_digest: Digest
    receipt_digests: Items[Digest]
    causal_graph_root: Digest
    causal_complete: bool
    evidence_coverage: dict[Dimension, bool]
    independence_assessment: Independence
    test_evidence_refs: Items[EvidenceRef]
    unresolved_failures: Items[Diagnostic]
    warnings: Items[Diagnostic]
    global_postconditions: Items[TestsResult]
    global_postconditions_satisfied: bool
    verifier_conclusion: Literal["proof_ready", "evidence_incomplete"]
    composed_at: Time


class _Decision(Bound, tag_field="decision", kw_only=True):
    protocol_version: Literal["0.1"]
    acceptance_request_receipt_id: KnownDigest
    acceptance_request_receipt_digest: KnownDigest
    composition_report_digest: KnownDigest
    evidence_snapshot_digest: KnownDigest
    receipt_digests: Items[KnownDigest]
    causal_graph_root: Digest


class Acceptance(_Decision, tag="accepted", kw_only=True):
    """The Acceptor accepts a history and its candidate. It repeats most of the report."""

    acceptance_id: KnownDigest
    final_artifact: FinalArtifact
    artifact_digests: Items[EvidenceRef]
    causal_complete: bool
    evidence_coverage: dict[Dimension, bool]
    independence_assessment: Independence
    test_evidence_refs: Items[EvidenceRef]
    unresolved_failures: Items[Diagnostic]
    warnings: Items[Diagnostic]
    global_postconditions: Items[TestsResult]
    global_postconditions_satisfied: bool
    verifier_conclusion: Literal["proof_ready"]
    accepted_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("acceptance-receipt")


class Rejection(_Decision, tag="rejected", kw_only=True):
    """The Acceptor rejects a history, with a reason."""

    rejection_id: Digest
    reason_code: Literal[
        "EVIDENCE_INSUFFICIENT",
        "INDEPENDENCE_UNSATISFIED",
        "GLOBAL_POSTCONDITION_FAILED",
        "BUSINESS_DECISION",
    ]
    reason_detail: Annotated[str, Meta(max_length=1024)]
    rejected_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("acceptance-rejection-receipt")


Decision = Acceptance | Rejection


class Withdrawal(Bound, kw_only=True):
    """The Acceptor withdraws or replaces an acceptance. OpenWorkProof calls it a transition."""

    schema_version: Literal["openworkproof-acceptance-transition/0.2"]
    protocol_version: Literal["0.2"]
    transition_id: Digest
    target_acceptance_id: Digest
    target_acceptance_digest: Digest
    verification_decision_id: Digest
    verification_decision_digest: Digest
    transition: Literal["withdrawn", "superseded"]
    replacement_acceptance_id: Digest | None
    replacement_acceptance_digest: Digest | None
    reason_code: Literal[
        "EVIDENCE_REFUTED",
        "EVIDENCE_UNKNOWN",
        "SCOPE_CHANGED",
        "REPLACED_DELIVERY",
        "MANUAL_WITHDRAWAL",
    ]
    causal_parent_ids: Items[Digest]
    decided_at: Time
    nonce: Digest

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("acceptance-transition")
