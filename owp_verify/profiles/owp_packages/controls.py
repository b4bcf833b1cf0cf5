"""Version 0.5's controls: each negative arm must fail exactly as its contract predicts.

A control that failed so is `proven`, and one whose tests passed has `survived`. SPEC 8, P18.
"""

from collections.abc import Iterator

from msgspec import structs

from bundle_format.wire.owp_packages_plan import ControlContract
from bundle_format.wire.owp_packages_results import (
    ArmResultV05,
    ControlFile,
    ControlObservation,
    ControlStatus,
)
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.plan_rules import failure_digest, unsorted_lists

_SIGNS_OF_FAILURE = {
    "EXEC_COMMAND_FAILED",
    "EXEC_CRASHED",
    "EXEC_OUTPUT_LIMIT",
    "EXEC_RESOURCE_EXHAUSTED",
    "EXEC_TIMEOUT",
    "MUTATION_CAUGHT",
}
_PRECEDENCE: tuple[ControlStatus, ...] = ("survived", "mismatched", "unavailable")


def observation_faults(
    result: ArmResultV05, contract: ControlContract | None, files: Files
) -> Iterator[str]:
    """Yield where a result's control observation disagrees with its contract or its files."""
    seen = result.control_observation
    if (seen and seen.control_id) != (contract and contract.control_id):
        yield "it does not observe the control that the profile has for its arm"
    elif seen and contract:
        failure = seen.observed_failure_signature
        yield from unsorted_lists(failure)
        if seen.observed_failure_signature_digest != failure_digest(failure):
            yield "the control's failure does not have its stated digest"
        expected = ControlFile(
            **structs.asdict(failure),
            schema_version="openworkproof-control-evidence/0.5",
            control_id=seen.control_id,
            fixture_digest=seen.fixture_digest,
            provocation_digest=seen.provocation_digest,
        )
        for ref in seen.evidence_refs:
            if files.parse(ref, ControlFile) != expected:
                yield f"{ref.path} does not show the failure that it reports"
        status, _ = _status(result, seen, contract)
        if seen.control_status != status:
            yield f"it calls the control {seen.control_status}, and what it observed is {status}"


def assess(
    contracts: dict[str, ControlContract], results: list[ArmResultV05]
) -> tuple[ControlStatus, set[str]]:
    """Return the worst status among the results' controls, with the reason codes for it."""
    found = [
        _status(result, result.control_observation, contracts[result.arm_id])
        for result in results
        if result.control_observation
    ]
    for status in _PRECEDENCE:
        if reasons := {reason for its_status, reason in found if its_status == status}:
            return status, reasons
    return "proven", set()


def _status(
    result: ArmResultV05, seen: ControlObservation, contract: ControlContract
) -> tuple[ControlStatus, str]:
    """Return the status that a control's observation really has, and its reason code."""
    failure = seen.observed_failure_signature
    if not contract.valid_from <= result.created_at <= contract.expires_at:
        return "unavailable", "CONTROL_CONTRACT_EXPIRED"
    ran = result.mutation_status == "applied" and failure.execution_status == "completed"
    if not ran or not seen.evidence_refs:
        return "unavailable", "CONTROL_EVIDENCE_MISSING"
    if seen.fixture_digest != contract.fixture_digest:
        return "mismatched", "CONTROL_FIXTURE_DRIFT"
    if seen.provocation_digest != contract.provocation_digest:
        return "mismatched", "CONTROL_PROVOCATION_DRIFT"
    if failure == contract.expected_failure_signature:
        return "proven", ""
    if any(failure.exit_codes) or _SIGNS_OF_FAILURE.intersection(failure.reason_codes):
        return "mismatched", "CONTROL_FAILURE_SIGNATURE_MISMATCH"
    return "survived", "CONTROL_SURVIVED"
