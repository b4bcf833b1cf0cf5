"""Finding the current verification decisions, and checking each against its results.

SPEC 8, P15 and P19.
"""

from bundle_format.wire.owp_packages_results import ArmResult, VerificationDecision
from owp_verify.profiles.owp_history.digests import is_sorted
from owp_verify.profiles.owp_packages import arms, derivation
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.plans import Plan
from owp_verify.profiles.owp_packages.records import Records
from owp_verify.replay.context import Context

WHERE = "verification decision"


def standing(context: Context, records: Records) -> list[VerificationDecision]:
    """Return the decisions that no later one of the same profile supersedes.

    If a decision's predecessor is missing, older decisions of its profile are left out too, since
    the missing one may have superseded them.
    """
    superseded = set()
    gaps: dict[str, str] = {}  # by profile, the latest time at which a predecessor is absent
    for decision in records.decisions.values():
        named, digest = decision.supersedes_decision_id, decision.supersedes_decision_digest
        earlier = records.decisions.get(digest or "")
        parents = [named] if named else []
        if bool(named) != bool(digest) or decision.causal_parent_decision_ids != parents:
            _flag_signers(
                context, decision, "it does not name the decision that it supersedes in full"
            )
        elif earlier is None:
            if digest:
                context.findings.note(
                    "What the superseded verification decision said: it is not here."
                )
                profile = decision.profile_digest
                gaps[profile] = max(gaps.get(profile, ""), decision.decided_at)
        elif (earlier.decision_id, earlier.profile_digest) != (named, decision.profile_digest):
            _flag_signers(context, decision, "it supersedes a decision of another id or profile")
        elif earlier.decided_at >= decision.decided_at:
            _flag_signers(context, decision, "it is not later than the decision that it supersedes")
        else:
            superseded.add(digest)
    left = [one for digest, one in records.decisions.items() if digest not in superseded]
    sure = [one for one in left if one.decided_at >= gaps.get(one.profile_digest, "")]
    if len(sure) < len(left):
        context.findings.add(
            "record-missing", WHERE, "one that may supersede an earlier one is not here"
        )
    return sure


def rederive(
    context: Context, decision: VerificationDecision, plan: Plan, records: Records, files: Files
) -> derivation.Derived | None:
    """Derive a decision again from its results, and report any difference from the signed one.

    Returns None if they differ, or if a record or file that the decision needs is missing.
    """
    results = _results(context, decision, plan, records, files)
    if not plan.is_complete or results is None:
        return None
    # Take this from the decision itself. No record says which retractions the verifiers had seen,
    # and a retraction's date proves nothing, since its signer can backdate it.
    retracted = derivation.RETRACTED in decision.reason_codes
    try:
        expected = derivation.derive(plan, results, files, retracted=retracted)
    except derivation.Underivable as fault:
        _flag_signers(context, decision, str(fault))
        return None
    differing = [
        name for name, value in expected.members.items() if getattr(decision, name, 0) != value
    ]
    if "decision" in differing:
        because = f": {expected.why}" if expected.why else ""
        problem = (
            f"it says {decision.decision}, and its results lead to {expected.verdict}{because}"
        )
    elif differing:
        problem = f"it differs from the one that its results lead to in {', '.join(differing)}"
    elif not is_sorted([result.arm_result_id for result in results]):
        problem = "its results are not sorted and distinct"
    elif not plan.profile.created_at <= decision.decided_at < plan.profile.expires_at:
        problem = "it is dated outside the period of its profile"
    else:
        return expected
    _flag_signers(context, decision, problem)
    return None


def _results(
    context: Context, decision: VerificationDecision, plan: Plan, records: Records, files: Files
) -> list[ArmResult] | None:
    """Return the results that a decision cites, or None if one is missing or invalid."""
    results = []
    for reference in decision.arm_results:
        result = records.results.get(reference.arm_result_digest)
        if result is None:
            problem = f"the arm result {reference.arm_result_id[:12]} is not in the bundle"
            context.findings.add("record-missing", WHERE, problem)
        elif result.profile_digest != decision.profile_digest:
            _flag_signers(context, decision, "it rests on a result under another profile")
        else:
            if result.digest not in plan.result_is_valid:
                plan.result_is_valid[result.digest] = arms.check_result(
                    context, result, plan, files
                )
            if plan.result_is_valid[result.digest]:
                results.append(result)
    return results if len(results) == len(decision.arm_results) else None


def _flag_signers(context: Context, decision: VerificationDecision, problem: str) -> None:
    for signature in decision.verifier_signatures:
        context.findings.flag_for(WHERE, signature.verifier_key_id)("decision-not-derived", problem)
