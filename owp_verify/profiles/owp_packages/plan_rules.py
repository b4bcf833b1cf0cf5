"""The rules for the Manager's claim, scope and verification profile. SPEC 8, P11 to P14."""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from msgspec import Struct

from bundle_format.wire import owp_packages_plan as wire
from bundle_format.wire.owp_history_order import PATH_PATTERN, WorkOrder
from owp_verify.profiles.owp_history.digests import is_sorted
from owp_verify.profiles.owp_packages.digests import has_derived_id, payload_digest
from owp_verify.profiles.owp_packages.records import verifier_keys

_SHARED_BY_ARMS = (
    "source_commit",
    "candidate_commit",
    "workspace_manifest_digest",
    "command_digest",
    "container_image_digest",
    "fixed_test_source_digest",
)
_FAILURE_REASONS = {
    "semantic_regression": ["MUTATION_CAUGHT"],
    "required_target_coverage": ["SCOPE_REQUIRED_TARGET_MISSING"],
}
_NOT_IN_LOCATOR = re.compile(r"[\\\x00-\x1f\x7f-\x9f]|::\.{0,2}(?:::|\Z)|::.*:\Z|^[^:]*:::")


def unsorted_lists(*objects: Struct) -> Iterator[str]:
    """Yield a fault for each list of texts or numbers that is unsorted or has repeats."""
    for one in objects:
        for name in one.__struct_fields__:
            value: Any = getattr(one, name)
            is_flat = isinstance(value, list) and value and not isinstance(value[0], Struct)
            if is_flat and not is_sorted(value):
                yield f"its {name} are not sorted"


def claim_faults(claim: wire.SubjectClaim, order: WorkOrder) -> Iterator[str]:
    """Yield what is wrong with a subject claim."""
    yield from unsorted_lists(claim)
    if claim.customer_acceptor_key_id not in order.acceptor_key_ids:
        yield "it names another Acceptor than the work order does"


def scope_faults(scope: wire.Scope, claim: wire.SubjectClaim, order: WorkOrder) -> Iterator[str]:
    """Yield what is wrong with a scope, which lists the files and tests to be verified."""
    yield from unsorted_lists(scope, *scope.selector_rules, *scope.requirement_bindings)
    if not has_derived_id(scope, "scope_id", "evaluation-scope/v0.3"):
        yield "its id is not derived from its content"
    if scope.source_revision != claim.source_revision:
        yield "it starts from another commit than its claim"
    start = order.root_grant_template.valid_from
    if not start <= claim.created_at <= scope.created_at < scope.expires_at <= order.deadline:
        yield "its period does not lie between the start, its claim and the deadline"
    rules = [f"{rule.selector_kind} {rule.rule_id}" for rule in scope.selector_rules]
    if not is_sorted(rules) or len({rule.rule_id for rule in scope.selector_rules}) < len(rules):
        yield "its selectors are not sorted and distinct"
    yield from _member_faults(scope)
    yield from _requirement_faults(scope, claim)


def _member_faults(scope: wire.Scope) -> Iterator[str]:
    members = scope.members
    if not all(_is_valid_member(member, scope) for member in members):
        yield "a member's id, digest, kind or commit does not follow from its locator and scope"
    if not is_sorted([f"{member.member_kind} {member.locator_digest}" for member in members]):
        yield "its members are not sorted"
    if len({member.locator.casefold() for member in members}) < len(members):
        yield "two of its members differ only in letter case"
    if all(member.member_kind == "delivery_artifact" for member in members):
        yield "it holds neither a source file nor a test"
    if {member.locator_digest for member in members}.intersection(scope.excluded_locator_digests):
        yield "it excludes one of its own members"
    population = [
        {name: getattr(member, name) for name in ("member_id", "member_kind", "locator_digest")}
        for member in members
    ]
    expected = (len(members), payload_digest("scope-population/v0.3", population))
    if (scope.member_count, scope.population_digest) != expected:
        yield "its count or population digest is not that of its members"


def _is_valid_member(member: wire.ScopeMember, scope: wire.Scope) -> bool:
    locator = member.locator
    path, separator, _ = locator.partition("::")
    identity = {"member_kind": member.member_kind, "locator": locator}
    return (
        bool(re.match(PATH_PATTERN, path))
        and not _NOT_IN_LOCATOR.search(locator)
        and unicodedata.is_normalized("NFC", locator)
        and (member.member_kind == "test_case") == bool(separator)
        and member.locator_digest == sha256(locator.encode()).hexdigest()
        and member.member_id == payload_digest("scope-member/v0.3", identity)
        and member.source_revision == scope.source_revision
    )


def _requirement_faults(scope: wire.Scope, claim: wire.SubjectClaim) -> Iterator[str]:
    """Check that the scope ties each condition and artifact of the claim to its members."""
    bindings = scope.requirement_bindings
    expected = sorted(
        (kind, payload_digest("scope-requirement/v0.3", {"requirement_kind": kind, "value": value}))
        for kind, values in (
            ("acceptance_condition", claim.acceptance_conditions),
            ("required_artifact", claim.required_artifacts),
        )
        for value in values
    )
    if [(one.requirement_kind, one.requirement_digest) for one in bindings] != expected:
        yield "it does not bind just the conditions and artifacts of its claim"
    kinds = {member.member_id: member.member_kind for member in scope.members}
    bound = {member for one in bindings for member in one.member_ids}
    if bound != set(scope.required_target_ids) or not bound <= kinds.keys():
        yield "its required targets are not the members that its requirements name"
    artifacts = [one for one in bindings if one.requirement_kind == "required_artifact"]
    if any(kinds.get(member) == "test_case" for one in artifacts for member in one.member_ids):
        yield "it offers a test as a required artifact"


def profile_faults(
    profile: wire.Profile, basis: wire.SubjectClaim | wire.Scope, order: WorkOrder
) -> Iterator[str]:
    """Yield what is wrong with a profile. `basis` is its scope or, in version 0.2, its claim."""
    yield from unsorted_lists(*profile.verifier_bindings, profile.positive_arm)
    yield from unsorted_lists(*profile.negative_arms)
    end = basis.expires_at if isinstance(basis, wire.Scope) else order.deadline
    if not basis.created_at <= profile.created_at < profile.expires_at <= end:
        yield "its period does not lie within that of its scope, claim and work order"
    if profile.delivery_trust_level > 1 and profile.commitment_anchor_digest is None:
        yield "its trust level needs a commitment anchor"
    if profile.delivery_trust_level == 3 and profile.assurance_level != "high_risk":
        yield "its trust level needs two verifiers"
    yield from _verifier_faults(profile)
    yield from _arm_faults(profile)
    if isinstance(profile, wire.ProfileV03) and isinstance(basis, wire.Scope):
        arm = profile.positive_arm
        if (profile.evaluation_scope_id, profile.subject_claim_digest) != (
            basis.scope_id,
            basis.subject_claim_digest,
        ):
            yield "it names another scope id or claim than its scope has"
        if (arm.source_commit, arm.candidate_commit, arm.workspace_manifest_digest) != (
            basis.source_revision,
            basis.candidate_commit,
            basis.workspace_manifest_digest,
        ):
            yield "its arms run on another commit or workspace than its scope names"
    if isinstance(profile, wire.ProfileV05):
        yield from _population_contract_faults(profile.population_contracts)
        yield from _control_contract_faults(profile)


def _verifier_faults(profile: wire.Profile) -> Iterator[str]:
    bindings = profile.verifier_bindings
    if list(verifier_keys(profile)) != [one.verifier_key_id for one in bindings]:
        yield "its verifiers' key ids are not those of distinct keys"
    if len(bindings) != verifiers_needed(profile):
        yield "it has the wrong number of verifiers for its assurance level"
    if not is_sorted([one.binding_id for one in bindings]):
        yield "its verifiers are not sorted"
    for name in ("verifier_subject_id", "controller_factors", "execution_context_factors"):
        if len({str(getattr(one, name)) for one in bindings}) < len(bindings):
            yield f"its verifiers share their {name}"
    if any(one.valid_from >= one.expires_at for one in bindings):
        yield "a verifier's period is empty"


def verifiers_needed(profile: wire.Profile) -> int:
    """Return how many independent verifiers the profile's assurance level needs."""
    return 2 if profile.assurance_level == "high_risk" else 1


def _arm_faults(profile: wire.Profile) -> Iterator[str]:
    positive, negatives = profile.positive_arm, profile.negative_arms
    ids = [arm.arm_id for arm in negatives]
    if not is_sorted(ids) or positive.arm_id in ids:
        yield "its arms are not sorted and distinct"
    if positive.arm_kind != "positive" or any(arm.arm_kind != "negative" for arm in negatives):
        yield "an arm is not of the kind that its place calls for"
    mutants = {arm.mutant_patch_digest for arm in negatives} - {None}
    if positive.mutant_patch_digest or len(mutants) < len(negatives):
        yield "each negative arm needs a mutant of its own, and the positive arm none"
    for name in _SHARED_BY_ARMS:
        if any(getattr(arm, name) != getattr(positive, name) for arm in negatives):
            yield f"its arms differ in {name}"


def _population_contract_faults(contracts: list[wire.PopulationContract]) -> Iterator[str]:
    yield from unsorted_lists(*contracts)
    if not is_sorted([contract.contract_id for contract in contracts]):
        yield "its population contracts are not sorted"
    for one in contracts:
        if not has_derived_id(one, "contract_id", "population-contract/v0.5"):
            yield "a population contract's id is not derived from its content"
        if not (
            one.minimum_selected_count <= one.maximum_selected_count <= one.maximum_eligible_count
            and one.minimum_eligible_count <= one.maximum_eligible_count
            and one.minimum_capture_numerator <= one.minimum_capture_denominator
            and (one.minimum_capture_numerator or one.minimum_capture_denominator == 1)
        ):
            yield "a population contract's bounds cannot be met"


def _control_contract_faults(profile: wire.ProfileV05) -> Iterator[str]:
    contracts = profile.control_contracts
    if not is_sorted([contract.control_id for contract in contracts]):
        yield "its control contracts are not sorted"
    mutants = [(arm.arm_id, arm.mutant_patch_digest) for arm in profile.negative_arms]
    if sorted((one.arm_id, one.fixture_digest) for one in contracts) != mutants:
        yield "it does not have one control for each negative arm and its mutant"
    for one in contracts:
        failure = one.expected_failure_signature
        yield from unsorted_lists(failure)
        if not has_derived_id(one, "control_id", "control-contract/v0.5"):
            yield "a control's id is not derived from its content"
        if one.expected_failure_signature_digest != failure_digest(failure):
            yield "a control's failure does not have its stated digest"
        expected = ("completed", _FAILURE_REASONS[one.control_target])
        if (failure.execution_status, failure.reason_codes) != expected:
            yield "a control expects another failure than its target calls for"
        if one.valid_from >= one.expires_at:
            yield "a control's period is empty"


def failure_digest(failure: wire.FailureSignature) -> str:
    """Return the digest by which contracts and observations name a way of failing."""
    return payload_digest("failure-signature/v0.5", failure)
