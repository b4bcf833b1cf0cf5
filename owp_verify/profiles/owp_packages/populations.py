"""Version 0.5's populations: did the arms see the files and tests that the plan declares?

A selector picks members of the scope. For each selector, an arm reports the members that were
eligible and those that were selected. The capture rate is the ratio of the two. SPEC 8, P14 and
P18.
"""

from collections.abc import Iterator
from math import gcd
from typing import Literal

from msgspec import Struct

from bundle_format.strict_json import try_decode
from bundle_format.wire.owp_packages_plan import PopulationContract, ProfileV05, Scope
from bundle_format.wire.owp_packages_results import (
    ArmResultV05,
    PopulationFile,
    PopulationObservation,
    PopulationStatus,
)
from owp_verify.profiles.owp_history.digests import is_sorted
from owp_verify.profiles.owp_packages.digests import payload_digest
from owp_verify.profiles.owp_packages.files import Files

# These selectors pick every member of one kind.
_KIND_PICKED = {"git_diff_closure": "source_file", "pytest_collection": "test_case"}
# The first status that has a reason is the population's.
_STATUS_REASONS: dict[PopulationStatus, set[str]] = {
    "unavailable": {"POPULATION_EVIDENCE_MISSING"},
    "drifted": {
        "POPULATION_CROSS_ARM_MISMATCH",
        "POPULATION_DIGEST_MISMATCH",
        "POPULATION_ENGINE_DRIFT",
        "POPULATION_RULE_DRIFT",
    },
    "empty": {"NO_ELIGIBLE_POPULATION"},
    "capture_failed": {"POPULATION_CAPTURE_FAILED"},
}


class _Specification(Struct):
    selector_kind: Literal["explicit", "git_diff_closure", "pytest_collection"]
    locators: list[str] = []


def members_digest(member_ids: list[str]) -> str:
    """Return the digest by which an observation names a list of members."""
    return payload_digest("population-members/v0.5", member_ids)


def selections(scope: Scope, specifications: dict[str, bytes]) -> dict[str, set[str]]:
    """Return the member ids that each selector picks. An unreadable specification picks none."""
    of_kind = _members_by_kind(scope)
    located = {member.locator: member.member_id for member in scope.members}
    picked = {}
    for raw in set(specifications.values()):
        specification = try_decode(raw, _Specification) or _Specification("explicit")
        if kind := _KIND_PICKED.get(specification.selector_kind):
            picked[raw] = of_kind[kind]
        else:
            picked[raw] = {located[one] for one in specification.locators if one in located}
    return {rule_id: picked[raw] for rule_id, raw in specifications.items()}


def contract_fault(profile: ProfileV05, scope: Scope, selected: dict[str, set[str]]) -> str | None:
    """Say how a profile's population contracts disagree with the selectors, or return None."""
    rules = {rule.rule_id: rule for rule in scope.selector_rules}
    contracts = profile.population_contracts
    if sorted(contract.selector_rule_id for contract in contracts) != sorted(rules):
        return "it does not have one population contract for each selector"
    of_kind = _members_by_kind(scope)
    for contract in contracts:
        rule, picked = rules[contract.selector_rule_id], selected[contract.selector_rule_id]
        if (contract.selector_spec_digest, contract.selector_engine_digest) != (
            rule.selector_spec_digest,
            rule.selector_engine_digest,
        ):
            return "a population contract misstates its selector"
        whole_kind = _KIND_PICKED.get(rule.selector_kind)
        picks_declared = picked.issuperset(contract.declared_selected_member_ids)
        keeps_kind = picked <= of_kind[contract.member_kind]
        if not (picks_declared and keeps_kind) or (whole_kind and picked != of_kind[whole_kind]):
            return "a population contract declares other members than its selector picks"
    declared = [member for one in contracts for member in one.declared_selected_member_ids]
    if sorted(declared) != sorted(set().union(*of_kind.values())):
        return "its population contracts do not cover each source file and test once"
    return None


def _members_by_kind(scope: Scope) -> dict[str, set[str]]:
    return {
        kind: {member.member_id for member in scope.members if member.member_kind == kind}
        for kind in _KIND_PICKED.values()
    }


def observation_faults(observations: list[PopulationObservation]) -> Iterator[str]:
    """Yield what is wrong with the order or the capture rates of a result's observations."""
    if not is_sorted([seen.contract_id for seen in observations]):
        yield "its population observations are not sorted"
    for seen in observations:
        divisor = gcd(seen.selected_count, seen.eligible_seen)
        expected = (
            (seen.selected_count // divisor, seen.eligible_seen // divisor) if divisor else (0, 1)
        )
        stated = (seen.capture_numerator, seen.capture_denominator)
        if seen.selected_count > seen.eligible_seen or stated != expected:
            yield "a capture rate does not follow from its counts"


def assess(
    profile: ProfileV05,
    scope: Scope,
    selected: dict[str, set[str]],
    results: list[ArmResultV05],
    files: Files,
) -> tuple[PopulationStatus, set[str]]:
    """Compare what the arms saw with the contracts. Returns a status and its reason codes."""
    contracts = {contract.contract_id: contract for contract in profile.population_contracts}
    whole = {rule.rule_id for rule in scope.selector_rules if rule.selector_kind in _KIND_PICKED}
    reasons: set[str] = set()
    views = set()
    for result in results:
        observed = [
            seen for seen in result.population_observations if seen.contract_id in contracts
        ]
        if not len(observed) == len(result.population_observations) == len(contracts):
            reasons.add("POPULATION_CROSS_ARM_MISMATCH")
        views.add(tuple(map(_counts_and_digests, observed)))
        eligible_of_kind: dict[str, list[str]] = {}
        for seen in observed:
            contract = contracts[seen.contract_id]
            listed = _members_in_files(seen, files)
            if listed is None or not listed.keys() >= set(
                contract.required_population_evidence_purposes
            ):
                reasons.add("POPULATION_EVIDENCE_MISSING")
                continue
            eligible = listed.get("eligible-population", [])
            if seen.selector_rule_id in whole and (
                eligible_of_kind.setdefault(contract.member_kind, eligible) != eligible
            ):
                reasons.add("POPULATION_RULE_DRIFT")
            picked = selected.get(seen.selector_rule_id, set())
            reasons.update(_reasons(seen, contract, picked, listed))
    if len(views) > 1:
        reasons.add("POPULATION_CROSS_ARM_MISMATCH")
    for status, its_reasons in _STATUS_REASONS.items():
        if reasons & its_reasons:
            return status, reasons & its_reasons
    return "matched", set()


def _counts_and_digests(seen: PopulationObservation) -> tuple[object, ...]:
    return (
        (seen.eligible_seen, seen.eligible_population_digest),
        (seen.selected_count, seen.selected_population_digest),
    )


def _members_in_files(seen: PopulationObservation, files: Files) -> dict[str, list[str]] | None:
    """Return the member ids in an observation's files by purpose, or None if one is malformed."""
    listed = {}
    for ref in seen.evidence_refs:
        file = files.parse(ref, PopulationFile)
        if file is None or file.purpose in listed or not is_sorted(file.member_ids):
            return None
        listed[file.purpose] = file.member_ids
    return listed


def _reasons(
    seen: PopulationObservation,
    contract: PopulationContract,
    picked: set[str],
    listed: dict[str, list[str]],
) -> Iterator[str]:
    """Yield a reason code for each way in which one observation departs from its contract."""
    if (seen.selector_rule_id, seen.selector_spec_digest) != (
        contract.selector_rule_id,
        contract.selector_spec_digest,
    ):
        yield "POPULATION_RULE_DRIFT"
    if seen.selector_engine_digest != contract.selector_engine_digest:
        yield "POPULATION_ENGINE_DRIFT"
    eligible = listed.get("eligible-population", [])
    chosen = listed.get("selected-population", [])
    if (
        _counts_and_digests(seen)
        != tuple((len(ids), members_digest(ids)) for ids in (eligible, chosen))
        or (eligible and not picked.issubset(eligible))
        or (chosen and chosen != contract.declared_selected_member_ids)
    ):
        yield "POPULATION_DIGEST_MISMATCH"
    if not seen.eligible_seen:
        yield "NO_ELIGIBLE_POPULATION"
    elif not _is_captured(seen, contract):
        yield "POPULATION_CAPTURE_FAILED"


def _is_captured(seen: PopulationObservation, contract: PopulationContract) -> bool:
    """Whether the counts and the capture rate are within the contract's bounds."""
    fewest = max(contract.minimum_selected_count, 1)
    return (
        contract.minimum_eligible_count <= seen.eligible_seen <= contract.maximum_eligible_count
        and fewest <= seen.selected_count <= contract.maximum_selected_count
        and seen.capture_numerator * contract.minimum_capture_denominator
        >= contract.minimum_capture_numerator * seen.capture_denominator
    )
