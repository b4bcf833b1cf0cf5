"""The claim `tested`: what the standing decisions say, and whether they are about this work.

SPEC 8, P20 to P22.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bundle_format.wire.owp_packages_companions import Retraction
from bundle_format.wire.owp_packages_results import ArmResult, VerificationDecision
from owp_verify.codes import TESTED
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.summary import add_check
from owp_verify.profiles.owp_packages import arms, decisions, environments, plans
from owp_verify.profiles.owp_packages.decisions import WHERE
from owp_verify.profiles.owp_packages.derivation import RETRACTED, Derived
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.history import PackagedHistory
from owp_verify.profiles.owp_packages.plans import Plan
from owp_verify.profiles.owp_packages.records import Records
from owp_verify.replay.candidate import DID_NOT_RUN, Delivery, some_of
from owp_verify.replay.context import Context
from owp_verify.verdict import CheckSummary, Claim

_ORDERED_TEST = {
    "command_digest": "command",
    "container_image_digest": "container image",
    "fixed_test_source_digest": "test file",
}


class Verification(NamedTuple):
    """An authentic decision with those of its results that the bundle has, kept for disputes."""

    decision: VerificationDecision
    results: list[ArmResult]


def check(
    context: Context, terms: Terms, records: Records, files: Files, history: PackagedHistory
) -> None:
    """Check the verification, and establish `tested` if it supports that claim."""
    valid = plans.valid_plans(context, terms, records)
    standing = decisions.standing(context, records)
    context.verifications = verifications(records, records.decisions.values())
    for decision in standing:
        context.tested_by.update(decision.causal_parent_receipt_ids, [decision.decision_id])
    _check_retractions(context, records, standing)
    if not records.has_every_decision:
        return  # the missing one may supersede the others
    decided_on = verifications(records, standing)
    for where, problem, _ in undecided(records.results.values(), decided_on, records):
        context.findings.add("result-undecided", where, problem)
    if not standing and history.replayed:
        context.findings.note(
            "Any verification under a profile: `tested` rests on the history alone."
        )
    elif not history.replayed:
        _name_candidate(context, records, standing)
    standing = [decision for decision in standing if decision.profile_digest in valid]
    decided = {decision.profile_digest: valid[decision.profile_digest] for decision in standing}
    for plan in decided.values():
        plans.complete(context, plan, records, files)
    if decided:
        profiles = [plan.profile for plan in decided.values()]
        environments.check(context, records.fingerprints, profiles, terms)
    for decision in standing:
        plan = decided[decision.profile_digest]
        derived = decisions.rederive(context, decision, plan, records, files)
        _check_receipts(context, decision, history)
        if derived and is_about_the_work(context, terms, decision, plan):
            passed = _conclude(context, terms.verifier, decision, derived, plan)
            # A replayed history has to establish the claim as well, and does so itself.
            if passed and not history.replayed:
                context.findings.establish(Claim.TESTED)
            add_check(context, _summary(terms, records, decision, passed))
            _note_limits(context, terms, plan)


def _name_candidate(
    context: Context, records: Records, standing: list[VerificationDecision]
) -> None:
    """Take the candidate's commit from the decisions, for a history that was not replayed."""
    profiles = [records.profiles[decision.profile_digest] for decision in standing]
    commits = sorted({profile.positive_arm.candidate_commit for profile in profiles})
    if len(commits) == 1:
        context.delivery = Delivery(commit=commits[0], manifest_digest=None, follows_base=False)
    elif commits:
        context.findings.add(
            "other-candidate-tested", WHERE, f"there is one for each of {some_of(commits)}"
        )
    else:
        context.findings.add("record-missing", WHERE, "is not in the bundle")


def _check_receipts(
    context: Context, decision: VerificationDecision, history: PackagedHistory
) -> None:
    if history.receipt_ids is not None:
        absent = [
            one[:12] for one in decision.causal_parent_receipt_ids if one not in history.receipt_ids
        ]
        if absent:
            problem = f"rests on receipts that are not in the bundle: {some_of(absent, 3)}"
            context.findings.add("record-missing", WHERE, problem)


def is_about_the_work(
    context: Context, terms: Terms, decision: VerificationDecision, plan: Plan
) -> bool:
    """Whether a decision is about the ordered work and its candidate. If not, adds findings.

    The Manager writes a plan alone, so it counts only where it agrees with the work order.
    """
    arm, base, says = plan.profile.positive_arm, terms.order.source_commit, decision.decision
    objections = {}
    if all(one.verifier_key_id != terms.verifier for one in decision.verifier_signatures):
        objections["verifier-not-ordered"] = (
            "only verifiers of the Manager's choosing signed it, and not the work order's"
        )
    if others := sorted({arm.source_commit, plan.claim.source_revision} - {base}):
        objections["other-base-tested"] = (
            f"about work that starts from commit {others[0]}; the work order starts from {base}"
        )
    if context.delivery and context.delivery.commit != arm.candidate_commit:
        objections["other-candidate-tested"] = (
            f"about commit {arm.candidate_commit}; the candidate is {context.delivery.commit}"
        )
    passing = {0, terms.tests["verifier"].expected_exit_code}
    if arm.expected_outcome != "pass" or not passing.issuperset(arm.expected_exit_codes):
        objections["tests-inconclusive"] = "its plan lets the tests fail on the candidate"
    for code, objection in objections.items():
        context.findings.add(code, WHERE, f"says {says}, but {objection}")
    # A history that names no candidate has its own finding, and may yet name another one.
    return not objections and context.delivery is not None


def _conclude(
    context: Context, verifier: str, decision: VerificationDecision, derived: Derived, plan: Plan
) -> bool | None:
    """Return True for a pass. Otherwise add a finding, and return False, or None if in doubt."""
    reasons = [code for code in decision.reason_codes if not code.startswith("MUTATION_")]
    problem = f"is {derived.verdict}: {derived.why}" + (f" ({some_of(reasons)})" if reasons else "")
    if derived.verdict == "REFUTED":
        context.findings.add("tests-failed", WHERE, problem, signer=verifier)
        return False
    if derived.verdict == "UNKNOWN":
        context.findings.add("tests-inconclusive", WHERE, problem)
    elif doubts := sorted(arms.REASONS_FOR_DOUBT.intersection(decision.reason_codes)):
        context.findings.add(
            "tests-inconclusive", WHERE, f"is VERIFIED, yet states {some_of(doubts)}"
        )
    elif _has_control_that_need_not_run(plan):
        problem = "is VERIFIED, but its plan takes tests that could not run for a caught fault"
        context.findings.add("tests-inconclusive", WHERE, problem)
    else:
        return True
    return None


def _has_control_that_need_not_run(plan: Plan) -> bool:
    """Whether a negative arm or control expects no other failure than a command that never ran."""
    expected = [arm.expected_exit_codes for arm in plan.profile.negative_arms]
    expected += [one.expected_failure_signature.exit_codes for one in plan.controls.values()]
    return any(any(codes) and DID_NOT_RUN.issuperset(filter(None, codes)) for codes in expected)


def _summary(
    terms: Terms, records: Records, decision: VerificationDecision, passed: bool | None
) -> CheckSummary:
    """Describe the positive arm's runs. A plan names its command only by digest."""
    arm, ordered = records.profiles[decision.profile_digest].positive_arm, terms.tests["verifier"]
    is_ordered = arm.command_digest == ordered.command_digest
    runs = [
        result
        for result in records.results.values()
        if (result.profile_digest, result.arm_id) == (decision.profile_digest, arm.arm_id)
    ]
    return CheckSummary(
        name="planned tests" if is_ordered else "planned tests (not the work order's command)",
        command=ordered.command.argv if is_ordered else [],
        passed=passed,
        attempts=len(runs),
        failed_attempts=sum(run.expectation_status == "contradicted" for run in runs),
        verifiers=[one.verifier_key_id for one in decision.verifier_signatures],
        finished_at=max(run.created_at for run in runs),
    )


def _note_limits(context: Context, terms: Terms, plan: Plan) -> None:
    """List what even a VERIFIED decision under this plan does not show."""
    context.findings.note(
        "That the arms ran as their results say: only the verifiers say so. "
        "No selector was run again, and no mutant applied."
    )
    context.findings.note(
        "That no retraction or later decision was left out: nothing signed lists them."
    )
    arm, ordered = plan.profile.positive_arm, terms.tests["verifier"]
    differing = [
        what for name, what in _ORDERED_TEST.items() if getattr(arm, name) != getattr(ordered, name)
    ]
    if differing:
        context.findings.note(
            "That the profile ran the work order's own test: "
            f"it names another {' and another '.join(differing)}."
        )
    if context.delivery and context.delivery.manifest_digest not in (
        None,
        arm.workspace_manifest_digest,
    ):
        context.findings.note(
            "That the verified workspace is the delivered one: "
            "they name the same commit, but different workspace digests."
        )
    arms_fail = all(one.expected_outcome == "fail" for one in plan.profile.negative_arms)
    failures = (one.expected_failure_signature for one in plan.controls.values())
    if not (arms_fail and all(any(failure.exit_codes) for failure in failures)):
        context.findings.note(
            "That the tests can fail: the plan lets them pass under a deliberate fault."
        )
    if len(plan.profile.verifier_bindings) > 1:
        context.findings.note(
            "That the two verifiers are independent: the Manager chose and described them."
        )


def retraction_problem(context: Context, retraction: Retraction) -> str | None:
    """Say how a retraction takes away a record that `tested` needs, or return None.

    The retraction's date does not matter, and nobody is at fault.
    """
    if context.tested_by.isdisjoint([retraction.target_receipt_id, retraction.refutes_decision_id]):
        return None
    return (
        f"on {retraction.retracted_at} the receipt {retraction.target_receipt_id[:12]}, "
        f"on which the tests rest, was retracted: {retraction.retraction_effect}, "
        f"{retraction.retraction_reason}"
    )


def _check_retractions(
    context: Context, records: Records, standing: list[VerificationDecision]
) -> None:
    others = set()
    for retraction in records.retractions:
        if problem := retraction_problem(context, retraction):
            context.findings.add("receipt-retracted", "retraction", problem)
        else:
            others.add(retraction.target_receipt_id[:12])
    if others:
        context.findings.note(
            f"What a receipt says once it was retracted: {some_of(sorted(others))}."
        )
    if not records.retractions and any(RETRACTED in one.reason_codes for one in standing):
        problem = "speaks of a retraction that is not in the bundle"
        context.findings.add("record-missing", WHERE, problem, claims=TESTED)


def verifications(records: Records, chosen: Iterable[VerificationDecision]) -> list[Verification]:
    """Pair each decision with the results that it cites."""
    found = []
    for decision in chosen:
        cited = (records.results.get(ref.arm_result_digest) for ref in decision.arm_results)
        found.append(Verification(decision, list(filter(None, cited))))
    return found


def undecided(
    results: Iterable[ArmResult], decided_on: Sequence[Verification], records: Records
) -> Iterator[tuple[str, str, ArmResult]]:
    """Yield each failed result that no decision accounts for, after its name and its problem.

    A decision accounts for the results that it cites, and for the same signer's earlier runs of
    those arms. A cited result counts as no later than its decision, so dating it ahead hides no
    later failure. In a tie the failure counts, unless a superseded decision cites it.
    """
    cited = {result.digest for _, its_results in decided_on for result in its_results}
    ever_cited = {
        ref.arm_result_digest for one in records.decisions.values() for ref in one.arm_results
    }
    settled_at: dict[tuple[str, ...], str] = {}
    for decision, its_results in decided_on:
        for result in its_results:
            arm, at = _arm_and_signer(result), min(result.created_at, decision.decided_at)
            settled_at[arm] = max(settled_at.get(arm, ""), at)
    for result in results:
        at = settled_at.get(_arm_and_signer(result), "")
        is_outdated = result.created_at < at or (
            result.created_at == at and result.digest in ever_cited
        )
        if result.digest in cited or is_outdated:
            continue
        if shortfall := arms.shortfall_of(result):
            problem = f"{shortfall}, and no decision takes it into account"
            yield f"result of the {arms.name_of(result)}", problem, result


def _arm_and_signer(result: ArmResult) -> tuple[str, ...]:
    return result.profile_digest, result.arm_id, result.signer_key_id
