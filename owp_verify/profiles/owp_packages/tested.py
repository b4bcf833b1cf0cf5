"""The `tested` claim: what the standing decisions say, and whether that is about this work.

SPEC 8, P20 to P22.
"""

from bundle_format.wire.owp_packages_companions import Retraction
from bundle_format.wire.owp_packages_results import VerificationDecision
from owp_verify.codes import TESTED
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_packages import arms, decisions, environments, plans
from owp_verify.profiles.owp_packages.decisions import WHERE
from owp_verify.profiles.owp_packages.derivation import RETRACTED, Derived
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.history import Past
from owp_verify.profiles.owp_packages.plans import Plan
from owp_verify.profiles.owp_packages.records import Records
from owp_verify.replay.candidate import Delivery, some_of
from owp_verify.replay.context import Context
from owp_verify.verdict import Claim

_ORDERED_TEST = {
    "command_digest": "command",
    "container_image_digest": "container image",
    "fixed_test_source_digest": "test file",
}


def check(context: Context, terms: Terms, records: Records, files: Files, past: Past) -> None:
    valid = plans.valid_plans(context, terms, records)
    standing = decisions.standing(context, records)
    context.verifications = list(records.decisions.values())
    for decision in standing:
        context.tested_by.update(decision.causal_parent_receipt_ids, [decision.decision_id])
    _check_retractions(context, records, standing)
    if not records.has_every_decision:
        return  # the one that is not at hand may supersede the others
    _check_undecided_results(context, records, standing)
    if not standing and past.replayed:
        context.findings.note(
            "Any verification under a profile: `tested` rests on the history alone."
        )
    elif not past.replayed:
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
        _check_receipts(context, decision, past)
        if derived and is_about_the_work(context, terms, decision, plan):
            _conclude(context, terms.verifier, decision, derived, past)
            _note_limits(context, terms, plan)


def _name_candidate(
    context: Context, records: Records, standing: list[VerificationDecision]
) -> None:
    """Without a replayed history, only the decisions say which commit is delivered."""
    profiles = [records.profiles[decision.profile_digest] for decision in standing]
    commits = sorted({profile.positive_arm.candidate_commit for profile in profiles})
    if len(commits) == 1:
        context.delivery = Delivery(commit=commits[0], manifest_digest=None)
    elif commits:
        context.findings.add(
            "other-candidate-tested", WHERE, f"there is one for each of {some_of(commits)}"
        )
    else:
        context.findings.add("record-missing", WHERE, "is not in the bundle")


def _check_receipts(context: Context, decision: VerificationDecision, past: Past) -> None:
    if past.receipt_ids is not None:
        absent = [
            one[:12] for one in decision.causal_parent_receipt_ids if one not in past.receipt_ids
        ]
        if absent:
            problem = f"rests on receipts that are not in the bundle: {some_of(absent, 3)}"
            context.findings.add("record-missing", WHERE, problem)


def is_about_the_work(
    context: Context, terms: Terms, decision: VerificationDecision, plan: Plan
) -> bool:
    """The Manager alone writes a plan, so it counts only as far as the work order backs it."""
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
    context: Context, verifier: str, decision: VerificationDecision, derived: Derived, past: Past
) -> None:
    reasons = [code for code in decision.reason_codes if not code.startswith("MUTATION_")]
    problem = f"is {derived.verdict}: {derived.why}" + f" ({some_of(reasons)})" * bool(reasons)
    if derived.verdict == "REFUTED":
        context.findings.add("tests-failed", WHERE, problem, signer=verifier)
    elif derived.verdict == "UNKNOWN":
        context.findings.add("tests-inconclusive", WHERE, problem)
    elif doubts := sorted(arms.REASONS_FOR_DOUBT.intersection(decision.reason_codes)):
        context.findings.add(
            "tests-inconclusive", WHERE, f"is VERIFIED, yet states {some_of(doubts)}"
        )
    elif not past.replayed:  # otherwise the history must establish it as well, and does so itself
        context.findings.establish(Claim.TESTED)


def _note_limits(context: Context, terms: Terms, plan: Plan) -> None:
    context.findings.note(
        "That the arms ran as their results say: that is the verifiers' word. "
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


def ground_taken(context: Context, retraction: Retraction) -> str | None:
    """What `tested` loses by a retraction, whatever its date. It is nobody's fault."""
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
        if problem := ground_taken(context, retraction):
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


def _check_undecided_results(
    context: Context, records: Records, standing: list[VerificationDecision]
) -> None:
    """A bad result counts until a decision rests on it or on its signer's later run of that arm."""
    cited = {ref.arm_result_digest for decision in standing for ref in decision.arm_results}
    overtaken = set()
    by_time = sorted(records.results.values(), key=lambda one: (one.created_at, one.arm_result_id))
    for result in reversed(by_time):
        arm = (result.profile_digest, result.arm_id, result.signer_key_id)
        if result.digest in cited:
            overtaken.add(arm)
        elif arm not in overtaken and (shortfall := arms.shortfall_of(result)):
            problem = f"{shortfall}, and no decision takes it into account"
            context.findings.add(
                "result-undecided", f"result of the {arms.name_of(result)}", problem
            )
