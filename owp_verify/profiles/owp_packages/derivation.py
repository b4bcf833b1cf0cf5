"""Deriving the decision that a plan and its arm results lead to, for every version.

SPEC 8, P17 and P18.
"""

from typing import NamedTuple

from bundle_format.wire import owp_packages_results as wire
from bundle_format.wire.owp_packages_plan import Profile, ProfileV05, Scope
from owp_verify.profiles.owp_history.digests import domain_digest
from owp_verify.profiles.owp_packages import arms, controls, populations
from owp_verify.profiles.owp_packages.digests import members_of
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.plan_rules import verifiers_needed
from owp_verify.profiles.owp_packages.plans import Plan
from owp_verify.profiles.owp_packages.records import VERSIONS

RETRACTED = "RECEIPT_RETRACTED"

# A member of the assessment, the member of a result that it looks at, and its reason.
_INDEPENDENCE = (
    ("distinct_subjects", "verifier_subject_id", "INDEPENDENCE_INSUFFICIENT"),
    ("distinct_keys", "verifier_key_id", "INDEPENDENCE_KEY_REUSED"),
    ("distinct_controllers", "controller_factors", "INDEPENDENCE_DOMAIN_OVERLAP"),
    ("distinct_execution_contexts", "execution_context_factors", "INDEPENDENCE_CONTEXT_REUSED"),
)
# Two verifiers of one arm must agree on every other member.
_MAY_DIFFER_BY_VERIFIER = (
    *("arm_result_id", "created_at", "digest", "signature", "signer_key_id"),
    *("verifier_build_digest", "dependency_lock_digest"),
    *(member for _, member, _ in _INDEPENDENCE),
)


class Derived(NamedTuple):
    """A derived decision. `why` explains any verdict other than VERIFIED."""

    verdict: str
    why: str
    members: dict[str, object]  # what the signed decision must say


class Underivable(Exception):
    """These results allow no decision at all. The message says why."""


def derive(plan: Plan, results: list[wire.ArmResult], files: Files, *, retracted: bool) -> Derived:
    """Derive the decision from valid results, sorted by id. Raises Underivable.

    `retracted` says whether the verifiers knew of a retraction when they decided.
    """
    profile = plan.profile
    counted = _one_for_each_arm(plan, results)
    independence = _independence(profile, results)
    reasons = {*independence.reason_codes, *(r for one in counted for r in one.reason_codes)}
    members = {**_references(plan, results), "independence": independence}
    # Each is a verdict other than VERIFIED, with its reason. The first one decides.
    objections: list[tuple[str, str]] = []
    if plan.scope:
        scoped = [one for one in counted if isinstance(one, wire.ArmResultV03)]
        assessment = _assess_scope(plan.scope, scoped, reasons)
        members.update(scope_manifest_digest=plan.scope.digest, scope_assessment=assessment)
        if assessment.scope_status != "satisfied":
            objections.append(("UNKNOWN", "the arms did not all see the signed scope"))
    if plan.scope and isinstance(profile, ProfileV05):
        observed = [one for one in counted if isinstance(one, wire.ArmResultV05)]
        population, doubts = populations.assess(profile, plan.scope, plan.selected, observed, files)
        control, failures = controls.assess(plan.controls, observed)
        found = sorted(doubts | failures | ({RETRACTED} if retracted else set()))
        reasons.update(found)
        members["integrity_assessment"] = wire.IntegrityAssessment(
            population_status=population, control_status=control, reason_codes=found
        )
        if population != "matched":
            objections.append(("UNKNOWN", f"the population of files and tests is {population}"))
        if control == "survived":
            objections.append(("REFUTED", "no test failed under a deliberate fault"))
        elif control != "proven":
            objections.append(("UNKNOWN", f"a negative control is {control}"))
    for status, verdict in (("contradicted", "REFUTED"), ("indeterminate", "UNKNOWN")):
        failed = [one for one in counted if one.expectation_status == status]
        objections += [(verdict, f"the {arms.name_of(one)} is {status}") for one in failed]
    if RETRACTED in reasons:
        objections.append(("UNKNOWN", "a receipt that an arm cites had been retracted"))
    if independence.reason_codes:
        objections.append(("UNKNOWN", "high risk needs results from two independent verifiers"))
    verdict, why = objections[0] if objections else ("VERIFIED", "")
    return Derived(verdict, why, {"decision": verdict, "reason_codes": sorted(reasons), **members})


def _one_for_each_arm(plan: Plan, results: list[wire.ArmResult]) -> list[wire.ArmResult]:
    """Return one result for each arm. Where two verifiers each run every arm, they must agree."""
    arm_ids = sorted(plan.arms)
    keys = sorted({result.verifier_key_id for result in results})
    if not VERSIONS[plan.profile.VERSION].doubles_arms:
        groups = [results]
    else:
        groups = [[one for one in results if one.verifier_key_id == key] for key in keys]
    if any(sorted(result.arm_id for result in group) != arm_ids for group in groups):
        raise Underivable("it does not rest on one result for each arm")
    first, *others = (
        {one.arm_id: members_of(one, without=_MAY_DIFFER_BY_VERIFIER) for one in group}
        for group in groups
    )
    if any(other != first for other in others):
        raise Underivable("its two verifiers disagree, which allows no decision")
    return groups[0]


def _independence(profile: Profile, results: list[wire.ArmResult]) -> wire.Independence:
    """Assess whether the results come from as many distinct verifiers as the profile needs."""
    distinct = {
        name: len({str(getattr(result, member)) for result in results}) >= verifiers_needed(profile)
        for name, member, _ in _INDEPENDENCE
    }
    reasons = sorted(reason for name, _, reason in _INDEPENDENCE if not distinct[name])
    return wire.Independence(**distinct, reason_codes=reasons)


def _references(plan: Plan, results: list[wire.ArmResult]) -> dict[str, object]:
    """Return the members by which a decision cites its plan, results and receipts."""
    receipt_ids = {receipt for result in results for receipt in result.action_receipt_ids}
    return {
        "VERSION": plan.profile.VERSION,
        "subject_claim_digest": plan.claim.digest,
        "profile_id": plan.profile.profile_id,
        "assurance_level": plan.profile.assurance_level,
        "causal_parent_receipt_ids": sorted(receipt_ids),
        "arm_results": [
            wire.ResultReference(
                arm_id=result.arm_id,
                arm_result_id=result.arm_result_id,
                arm_result_digest=result.digest,
                evidence_snapshot_digest=domain_digest(
                    "evidence-snapshot/0.1", refs=arms.snapshot_refs(result)
                ),
            )
            for result in results
        ],
    }


def _assess_scope(
    scope: Scope, results: list[wire.ArmResultV03], reasons: set[str]
) -> wire.ScopeAssessment:
    """Combine what the arms saw of the scope, and add any reason codes to `reasons`."""
    views = {(one.observed_member_count, one.observed_population_digest) for one in results}
    if len(views) > 1:
        reasons.add("SCOPE_CROSS_ARM_MISMATCH")
    if views != {(scope.member_count, scope.population_digest)}:
        reasons.add("SCOPE_POPULATION_DRIFT")
    statuses = {result.scope_expectation_status for result in results}
    status: wire.Status = "contradicted" if "contradicted" in statuses else "satisfied"
    required = set(scope.required_target_ids)
    return wire.ScopeAssessment(
        declared_member_count=scope.member_count,
        observed_member_counts=[result.observed_member_count for result in results],
        population_digest=scope.population_digest,
        required_target_count=len(required),
        missing_required_target_ids=sorted(
            set().union(*(required.difference(one.observed_required_target_ids) for one in results))
        ),
        scope_status="indeterminate" if len(views) > 1 or "indeterminate" in statuses else status,
    )
