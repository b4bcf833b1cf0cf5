"""Checking an arm result: by itself, against its plan, and against its files. SPEC 8, P16."""

from collections.abc import Iterator

from bundle_format.wire.owp_history_receipts import EvidenceRef
from bundle_format.wire.owp_packages_plan import Scope
from bundle_format.wire.owp_packages_results import (
    ArmResult,
    ArmResultV03,
    ArmResultV05,
    ObservedScope,
    Status,
)
from owp_verify.profiles.owp_history.digests import is_sorted
from owp_verify.profiles.owp_packages import controls, populations
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.plan_rules import unsorted_lists
from owp_verify.profiles.owp_packages.plans import Plan
from owp_verify.replay.context import Context

# For each status, the reason code that a result with that status must list.
_REQUIRED_REASON = {
    "applied": "MUTATION_APPLIED",
    "not_applied": "MUTATION_NOT_APPLIED",
    "timed_out": "EXEC_TIMEOUT",
    "crashed": "EXEC_CRASHED",
    "resource_exhausted": "EXEC_RESOURCE_EXHAUSTED",
    "evidence_unavailable": "EVIDENCE_MISSING",
    "negative satisfied": "MUTATION_CAUGHT",
    "negative contradicted": "MUTATION_SURVIVED",
}
REASONS_FOR_DOUBT = {*_REQUIRED_REASON.values()} - {"MUTATION_APPLIED", "MUTATION_CAUGHT"}


def name_of(result: ArmResult) -> str:
    """Return how findings name the result's arm."""
    return f"{result.arm_kind} arm {result.arm_id[:12]}"


def shortfall_of(result: ArmResult) -> str | None:
    """Say what in a result would keep a decision from being VERIFIED, or return None."""
    if result.expectation_status != "satisfied":
        return f"is {result.expectation_status}"
    if isinstance(result, ArmResultV03) and result.scope_expectation_status != "satisfied":
        return f"has a scope that is {result.scope_expectation_status}"
    seen = getattr(result, "control_observation", None)
    if seen and seen.control_status != "proven":
        return f"has a control that is {seen.control_status}"
    return None


def check_result(context: Context, result: ArmResult, plan: Plan, files: Files) -> bool:
    """Report a result's faults. True if it has none and its observation files are present."""
    flag = context.findings.flag_for(f"result of the {name_of(result)}", result.signer_key_id)
    outputs, *observations = _ref_lists(result)
    files.cite(outputs, flag)
    has_files = files.load([ref for refs in observations for ref in refs], flag)
    faults = [*_own_faults(result), *_plan_faults(result, plan)]
    if has_files and not faults:
        faults += _evidence_faults(result, plan, files)
    for fault in dict.fromkeys(faults):
        flag("arm-result-invalid", fault)
    return has_files and not faults


def snapshot_refs(result: ArmResult) -> list[EvidenceRef]:
    """Return the references that a decision's snapshot digest covers for this result."""
    scope_refs = result.scope_evidence_refs if isinstance(result, ArmResultV03) else []
    return sorted(result.evidence_refs + scope_refs, key=lambda ref: ref.path)


def _ref_lists(result: ArmResult) -> Iterator[list[EvidenceRef]]:
    yield result.evidence_refs
    if isinstance(result, ArmResultV03):
        yield result.scope_evidence_refs
    if isinstance(result, ArmResultV05):
        yield from (seen.evidence_refs for seen in result.population_observations)
        if result.control_observation:
            yield result.control_observation.evidence_refs


def _own_faults(result: ArmResult) -> Iterator[str]:
    yield from unsorted_lists(result)
    for refs in (*_ref_lists(result), snapshot_refs(result)):
        if not is_sorted([ref.path for ref in refs]):
            yield "its evidence is not sorted and distinct"
    if (result.arm_kind == "positive") != (result.mutation_status == "not_applicable"):
        yield "its mutation status does not fit its kind of arm"
    ran = result.mutation_status != "not_applied" and result.execution_status == "completed"
    if result.expectation_status != "indeterminate" and not (ran and result.evidence_refs):
        yield f"it is {result.expectation_status} without a completed run and its evidence"
    outcome = f"{result.arm_kind} {result.expectation_status}"
    for said in (result.mutation_status, result.execution_status, outcome):
        if said in _REQUIRED_REASON and _REQUIRED_REASON[said] not in result.reason_codes:
            yield f"it lacks the reason {_REQUIRED_REASON[said]}"
    if isinstance(result, ArmResultV05):
        yield from populations.observation_faults(result.population_observations)


def _plan_faults(result: ArmResult, plan: Plan) -> Iterator[str]:
    profile = plan.profile
    if result.VERSION != profile.VERSION:
        yield "it is of another version than its profile"
    if plan.scope and getattr(result, "scope_manifest_digest", None) != plan.scope.digest:
        yield "it names another scope than its profile does"
    arm = plan.arms.get(result.arm_id)
    if arm is None or arm.arm_kind != result.arm_kind:
        yield "its profile has no such arm"
    elif not {ref.path for ref in result.evidence_refs} <= set(arm.result_artifact_paths):
        yield "it cites a result file that its arm does not declare"
    size = sum(ref.size_bytes for refs in _ref_lists(result) for ref in refs)
    if size > profile.max_evidence_bytes:
        yield "its evidence is larger than its profile allows"
    binding = next(
        one for one in profile.verifier_bindings if one.verifier_key_id == result.signer_key_id
    )
    for name in (
        "verifier_key_id",
        "verifier_subject_id",
        "controller_factors",
        "execution_context_factors",
    ):
        if getattr(result, name) != getattr(binding, name):
            yield f"its {name} is not what the profile has for its signer"
    start = max(binding.valid_from, profile.created_at)
    if not start <= result.created_at < min(binding.expires_at, profile.expires_at):
        yield "it is dated outside the period of its profile or its verifier"


def _evidence_faults(result: ArmResult, plan: Plan, files: Files) -> Iterator[str]:
    if isinstance(result, ArmResultV03) and plan.scope:
        ref = result.scope_evidence_refs[0]
        observed = files.parse(ref, ObservedScope)
        stated = (
            result.observed_member_count,
            result.observed_population_digest,
            result.observed_required_target_ids,
            result.scope_expectation_status,
            [reason for reason in result.reason_codes if reason.startswith("SCOPE_")],
        )
        if observed is None or _has_repeats(observed):
            yield f"{ref.path} does not show the scope in the required form"
        elif stated != (
            observed.member_count,
            observed.population_digest,
            observed.required_target_ids,
            *_expected_scope_status(observed, plan.scope),
        ):
            yield f"{ref.path} does not show the scope that it reports"
    if isinstance(result, ArmResultV05):
        yield from controls.observation_faults(result, plan.controls.get(result.arm_id), files)


def _has_repeats(observed: ObservedScope) -> bool:
    lists = (observed.member_ids, observed.required_target_ids, observed.selector_engine_digests)
    return any(len(set(ids)) < len(ids) for ids in lists)


def _expected_scope_status(observed: ObservedScope, scope: Scope) -> tuple[Status, list[str]]:
    """Compare the scope that an arm saw with the signed one. Returns a status and its reasons."""
    seen, required = set(observed.member_ids), set(scope.required_target_ids)
    engines = sorted(rule.selector_engine_digest for rule in scope.selector_rules)
    doubts = {
        "SCOPE_EMPTY": not seen,
        "SCOPE_EVIDENCE_MISSING": not observed.evidence_complete
        or observed.member_count != len(seen),
        "SCOPE_REQUIRED_TARGET_MISSING": not required <= seen
        or set(observed.required_target_ids) != required,
        "SCOPE_SELECTOR_MISMATCH": observed.selector_engine_digests != engines,
        "SCOPE_WORKSPACE_DRIFT": observed.source_revision != scope.source_revision
        or observed.workspace_manifest_digest != scope.workspace_manifest_digest,
    }
    if reasons := [reason for reason, applies in doubts.items() if applies]:
        return "indeterminate", reasons
    declared = {member.member_id for member in scope.members}
    if seen != declared or observed.population_digest != scope.population_digest:
        return "contradicted", ["SCOPE_POPULATION_DRIFT"]
    return "satisfied", []
