"""Assembling plans: a valid verification profile with its claim and scope. SPEC 8, P10."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from bundle_format.signatures.signing import Signed
from bundle_format.strict_json import try_decode
from bundle_format.wire import owp_packages_plan as wire
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_packages import plan_rules, populations
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.records import VERSIONS, Records
from owp_verify.replay.context import Context

_WHERE = "verification profile"


class Plan(Struct, dict=True):
    """A verification profile with the claim and the scope that it cites, all of them valid."""

    claim: wire.SubjectClaim
    scope: wire.Scope | None  # None in version 0.2
    profile: wire.Profile
    # Both are set by `complete`, and only for a plan under which a decision stands.
    selected: dict[str, set[str]] = {}  # the members that each selector picks
    is_complete: bool = False  # a decision can be derived under it
    result_is_valid: dict[str, bool] = {}  # of each result that was checked, by digest

    @cached_property
    def arms(self) -> dict[str, wire.Arm]:
        """The positive and negative arms, by id."""
        return {arm.arm_id: arm for arm in (self.profile.positive_arm, *self.profile.negative_arms)}

    @cached_property
    def controls(self) -> dict[str, wire.ControlContract]:
        """The control contracts, by arm id. Only version 0.5 has any."""
        return {one.arm_id: one for one in getattr(self.profile, "control_contracts", ())}


class _Anchored(Struct):
    work_order_digest: str
    subject_claim_digest: str


def valid_plans(context: Context, terms: Terms, records: Records) -> dict[str, Plan]:
    """Return the valid plans by profile digest. Each invalid or missing record gets a finding."""
    order = terms.order

    def is_valid(record: Signed, where: str, faults: Iterator[str]) -> bool:
        found = list(dict.fromkeys(faults))
        for fault in found:
            context.findings.flag_for(where, record.signer_key_id)("plan-invalid", fault)
        return not found

    def is_usable(digest: str, among: dict[str, object], where: str, what: str) -> bool:
        if digest not in among:
            context.findings.add(
                "record-missing", where, f"the {what} that it cites is not in the bundle"
            )
        return among.get(digest) is not None

    # An invalid record is stored as None, so that it is neither used nor reported as missing.
    claims: dict[str, object] = {}
    for digest, claim in records.claims.items():
        valid = is_valid(claim, "subject claim", plan_rules.claim_faults(claim, order))
        claims[digest] = claim if valid else None
    scopes: dict[str, object] = dict.fromkeys(records.scopes)
    for digest, scope in records.scopes.items():
        if is_usable(scope.subject_claim_digest, claims, "scope", "claim"):
            claim = records.claims[scope.subject_claim_digest]
            if is_valid(scope, "scope", plan_rules.scope_faults(scope, claim, order)):
                scopes[digest] = scope
    plans = {}
    for digest, profile in records.profiles.items():
        if not is_usable(profile.subject_claim_digest, claims, _WHERE, "claim"):
            continue
        plan = Plan(records.claims[profile.subject_claim_digest], None, profile)
        if isinstance(profile, wire.ProfileV03):
            if not is_usable(profile.evaluation_scope_digest, scopes, _WHERE, "scope"):
                continue
            plan.scope = records.scopes[profile.evaluation_scope_digest]
        faults = plan_rules.profile_faults(profile, plan.scope or plan.claim, order)
        if is_valid(profile, _WHERE, faults):
            plans[digest] = plan
    return plans


def complete(context: Context, plan: Plan, records: Records, files: Files) -> None:
    """Check the anchors and selector files that a plan cites, and set `plan.is_complete`."""
    _check_anchors(context, plan, records)
    plan.is_complete = _read_selectors(context, plan, files)


def _read_selectors(context: Context, plan: Plan, files: Files) -> bool:
    """Work out which members each selector picks.

    False if a file is missing or a rule is broken.
    """
    if plan.scope is None:
        return True
    flag = context.findings.flag_for("scope", plan.scope.signer_key_id)
    specifications = {
        rule.rule_id: raw
        for rule in plan.scope.selector_rules
        if (raw := files.specification(rule, flag)) is not None
    }
    if len(specifications) < len(plan.scope.selector_rules):
        return False
    if not isinstance(plan.profile, wire.ProfileV05):
        return True
    plan.selected = populations.selections(plan.scope, specifications)
    fault = populations.contract_fault(plan.profile, plan.scope, plan.selected)
    if fault:
        context.findings.flag_for(_WHERE, plan.profile.signer_key_id)("plan-invalid", fault)
    return not fault


def _check_anchors(context: Context, plan: Plan, records: Records) -> None:
    """Check the anchors, which point to a policy or a commitment that is kept elsewhere."""
    profile = plan.profile
    cited = {"policy": profile.policy_anchor_digest, "commitment": profile.commitment_anchor_digest}
    expected = _Anchored(plan.claim.work_order_digest, plan.claim.digest)
    flag = context.findings.flag_for(_WHERE, profile.signer_key_id)
    for kind, digest in cited.items():
        if digest is None:
            continue
        context.findings.note("What the profile's anchors point to: they were not looked up.")
        if anchor := records.anchors.get(digest):
            if kind == "commitment" and try_decode(anchor, _Anchored) != expected:
                flag("plan-invalid", "its commitment anchor is about another work order or claim")
        elif VERSIONS[profile.VERSION].carries_anchors and records.has_every_anchor:
            flag("evidence-missing", f"the {kind} anchor that it cites is not in the bundle")
