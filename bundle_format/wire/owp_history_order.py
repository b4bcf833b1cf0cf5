"""OpenWorkProof 0.1: the work order and its grants."""

from typing import Annotated, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Bound, Signed
from bundle_format.values import END, Count, Digest, KeyId, Positive, PublicKey, Time, Wire

PROFILE = "openworkproof/0.1"

type Items[T] = Annotated[list[T], Meta(max_length=64)]
Identifier = Annotated[str, Meta(min_length=1, max_length=128)]
Text = Annotated[str, Meta(min_length=1, max_length=4096)]
GitId = Annotated[str, Meta(pattern="^[0-9a-f]{40}$", max_length=40)]
ImageDigest = Annotated[str, Meta(pattern="^sha256:[0-9a-f]{64}$", max_length=71)]
ExitCode = Annotated[int, Meta(ge=0, le=255)]
_STEP = r"(?!\.\.?(?:/|$))[A-Za-z0-9._-]+"
PATH_PATTERN = rf"^(?!\.git(?:/|$)){_STEP}(?:/{_STEP})*{END}"
RepoPath = Annotated[str, Meta(pattern=PATH_PATTERN, max_length=512)]
Paths = Annotated[list[RepoPath], Meta(min_length=1, max_length=32)]

CallTool = Literal[
    "owp.apply_patch",
    "owp.compose_proof",
    "owp.create_pr_proposal",
    "owp.repo_read",
    "owp.run_tests",
]
Tool = Literal[
    CallTool,
    "owp.activate_root_grant",
    "owp.delegate_grant",
    "owp.request_acceptance",
    "owp.request_pr_proposal",
    "owp.revoke_grant",
    "owp.rollback_patch",
    "owp.start_retry",
]
Metric = Literal["tool_calls", "repair_rounds"]
TestMode = Literal["developer", "verifier"]
MediaType = Literal["text/x-diff", "application/json"]
IndependencePolicy = Literal["disclose_only", "independent_test_source_required"]
Dimension = Literal["authority", "scope", "execution", "result", "independent_result"]
Purpose = Literal[
    "patch_input",
    "patch_result",
    "patch_denial_audit",
    "developer_test_result",
    "verifier_result",
    "verifier_independent_result",
]


def domain(kind: str, version: str = "0.1") -> str:
    """Return the signing domain for a kind of record."""
    return f"openworkproof/{kind}/v{version}"


def limit_bytes(limit: int, *texts: str) -> None:
    """Raise ValueError for a text over `limit` UTF-8 bytes. A schema can only count characters."""
    for text in texts:
        if len(text.encode()) > limit:
            raise ValueError(f"a text is longer than {limit} bytes")


class Quota(Wire):
    """How many tool calls and repair rounds a grant allows."""

    tool_calls: Count
    repair_rounds: Count


class PathRule(Wire):
    """The arguments of `path_allowed`: the roots that must cover a call's paths."""

    allowed_roots: Paths


class ToolRule(Wire):
    """The arguments of `tool_allowed`: the tool that a call must use."""

    allowed_tools: Items[CallTool]
    tool_name: CallTool


class QuotaRule(Wire):
    """The arguments of `quota_remaining`: how much of a quota must be left."""

    metric: Metric
    amount: Positive


class TestsRule(Wire):
    """The arguments of `tests_passed`: the test and the exit code that counts as a pass."""

    test_mode: Literal["verifier"]
    command_digest: Digest
    expected_exit_code: ExitCode
    fixed_test_source_digest: Digest


class ArtifactRule(Wire):
    """The arguments of `artifact_digest_matches`: a file and the digest that it must have."""

    artifact_path: RepoPath
    expected_digest: Digest


class _Spec(Wire, tag_field="name"):
    predicate_id: Digest
    version: Literal["0.1"]
    applies_to_tools: Annotated[list[CallTool], Meta(min_length=1, max_length=5)]


class PathSpec(_Spec, tag="path_allowed"):
    """The predicate `path_allowed`, as a work order states it."""

    arguments: PathRule


class ToolSpec(_Spec, tag="tool_allowed"):
    """The predicate `tool_allowed`, as a work order states it."""

    arguments: ToolRule


class QuotaSpec(_Spec, tag="quota_remaining"):
    """The predicate `quota_remaining`, as a work order states it."""

    arguments: QuotaRule


class TestsSpec(_Spec, tag="tests_passed"):
    """The predicate `tests_passed`, as a work order states it."""

    arguments: TestsRule


class ArtifactSpec(_Spec, tag="artifact_digest_matches"):
    """The predicate `artifact_digest_matches`, as a work order states it."""

    arguments: ArtifactRule


PredicateSpec = PathSpec | ToolSpec | QuotaSpec | TestsSpec | ArtifactSpec


class ApprovalGate(Wire):
    """The rule that a pull request proposal needs the Maintainer's approval."""

    gate_id: Digest
    tool_name: Literal["owp.create_pr_proposal"]
    required_role: Literal["Maintainer"]
    max_validity_seconds: Annotated[int, Meta(ge=1, le=3600)]
    scope_schema: Literal["openworkproof/pr-proposal-scope/0.1"]


class KeyBinding(Wire):
    """The name and public key of one role's holder."""

    role: Literal["Maintainer", "Manager", "Developer", "Verifier", "Sidecar", "Acceptor"]
    subject_id: Identifier
    key_id: KeyId
    public_key_b64url: PublicKey


class SourceArtifact(Wire):
    """The archive of the base commit's files."""

    path: Literal["source/base.owpsrc"]
    media_type: Literal["application/vnd.openworkproof.source+zip"]
    sha256: Digest
    size_bytes: Annotated[int, Meta(ge=1, le=8 << 20)]


class ReplayProfile(Wire):
    """How a patch becomes a commit, so that anyone can rebuild the candidate."""

    schema_version: Literal["openworkproof-replay-profile/0.1"]
    patch_profile_id: Literal["openworkproof/canonical-text-patch/0.1"]
    object_format: Literal["sha1"]
    source_artifact_sha256: Digest
    trusted_helper_image_digest: ImageDigest
    author_name: Literal["OpenWorkProof Sidecar"]
    author_email: Literal["sidecar@openworkproof.invalid"]
    commit_message_prefix: Literal["OpenWorkProof patch "]
    timestamp_rule: Literal["receipt-occurred-at-utc-seconds"]
    worktree_profile: Literal["linux-posix-case-sensitive-v0.1"]


class Environment(Wire):
    """The fixed environment variables of a test command."""

    HOME: Literal["/nonexistent"]
    LC_ALL: Literal["C.UTF-8"]
    PYTEST_DISABLE_PLUGIN_AUTOLOAD: Literal["1"]
    TZ: Literal["UTC"]


class Command(Wire):
    """A test command."""

    argv: Annotated[list[Text], Meta(min_length=1, max_length=16)]
    working_directory: Literal["/workspace"]
    env: Environment


class FixedTestSource(Wire):
    """The Verifier's test file, which the Developer cannot change."""

    path: Literal["fixed-tests/verifier_test.py"]
    media_type: Literal["text/x-python"]
    sha256: Digest
    size_bytes: Annotated[int, Meta(ge=1, le=65536)]


class TestProfile(Wire):
    """How the Developer or the Verifier runs the tests."""

    test_mode: TestMode
    command: Command
    command_digest: Digest
    expected_exit_code: ExitCode
    container_image_digest: ImageDigest
    fixed_test_source: FixedTestSource | None
    fixed_test_source_digest: Digest | None


class Slot(Wire):
    """A reserved path, type and size for one evidence file."""

    name: Identifier
    path: Annotated[str, Meta(min_length=1, max_length=503)]
    media_type: MediaType
    max_size_bytes: Annotated[int, Meta(ge=1, le=8 << 20)]
    evidence_dimension: Literal["none", "scope", "execution", "result", "independent_result"]
    purpose: Purpose
    ordinal: Positive


class EvidencePolicy(Wire):
    """All evidence files that a history may cite."""

    evidence_root: Literal["evidence"]
    redaction_policy_id: Literal["owp-public-evidence-v0.1"]
    artifacts: Items[Slot]


class RootTemplate(Wire):
    """The terms that the Manager's root grant must have."""

    grant_id: Digest
    parent_grant_id: None
    issuer_key_id: KeyId
    subject_agent_id: Identifier
    subject_key_id: KeyId
    allowed_tools: Items[Tool]
    allowed_read_roots: Items[RepoPath]
    allowed_write_roots: Items[RepoPath]
    usage_mode: Literal["metered"]
    quota: Quota
    valid_from: Time
    expires_at: Time
    may_delegate: bool
    issued_at: Time


class Grant(Bound, kw_only=True):
    """Signed permission for one party to use tools, within roots, a quota and a period."""

    grant_id: Digest
    parent_grant_id: Digest | None
    issuer_key_id: KeyId
    subject_agent_id: Identifier
    subject_key_id: KeyId
    allowed_tools: Items[Tool]
    allowed_read_roots: Items[RepoPath]
    allowed_write_roots: Items[RepoPath]
    usage_mode: Literal["single_use", "metered"]
    quota: Quota
    valid_from: Time
    expires_at: Time
    may_delegate: bool
    issued_at: Time

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("capability-grant")


class WorkOrder(Signed, kw_only=True):
    """The Maintainer's signed statement of the work, its parties and its rules."""

    work_order_id: Digest
    protocol_version: Literal["0.1"]
    issuer_id: Identifier
    acceptor_key_ids: Items[KeyId]
    objective: Text
    acceptance_criteria: Text
    repository: Text
    branch: Text
    allowed_tools: Items[Tool]
    allowed_read_roots: Items[RepoPath]
    allowed_write_roots: Items[RepoPath]
    preconditions: Annotated[list[PathSpec | ToolSpec | QuotaSpec], Meta(max_length=32)]
    invariants: Annotated[list[PathSpec | ToolSpec], Meta(max_length=32)]
    postconditions: Annotated[list[TestsSpec | ArtifactSpec], Meta(max_length=32)]
    source_commit: GitId
    source_artifact: SourceArtifact
    patch_profile_id: Literal["openworkproof/canonical-text-patch/0.1"]
    replay_profile: ReplayProfile
    replay_profile_digest: Digest
    test_profiles: Annotated[list[TestProfile], Meta(min_length=1, max_length=2)]
    quota_ceiling: Quota
    approval_gates: Annotated[list[ApprovalGate], Meta(min_length=1, max_length=1)]
    required_evidence_dimensions: Items[Dimension]
    independence_policy: IndependencePolicy
    evidence_policy: EvidencePolicy
    root_grant_template: RootTemplate
    key_bindings: Annotated[list[KeyBinding], Meta(min_length=6, max_length=6)]
    issued_at: Time
    deadline: Time
    retention_until: Time

    def __post_init__(self) -> None:
        limit_bytes(4096, self.objective, self.acceptance_criteria)
        limit_bytes(1024, self.repository)
        limit_bytes(255, self.branch)
        limit_bytes(256, *(word for tests in self.test_profiles for word in tests.command.argv))
        limit_bytes(128, *(binding.subject_id for binding in self.key_bindings))
        limit_bytes(128, *(slot.name for slot in self.evidence_policy.artifacts))

    def domain(self) -> str:
        """Return the domain in which this kind of record is signed."""
        return domain("work-order")
