"""Finding retractions, decisions and results in another bundle that count against `tested`.

SPEC 10.
"""

from collections.abc import Iterator

from bundle_format.bundle import Bundle
from bundle_format.wire.owp_packages_results import VerificationDecision
from owp_verify.disputes.other import Conflict, Other, key_in_role
from owp_verify.profiles.owp_history.order import Terms, read_order
from owp_verify.profiles.owp_packages import decisions, plans, tested
from owp_verify.profiles.owp_packages.records import RETRACTION, Records, read_records
from owp_verify.replay.context import Context


def retractions(context: Context, other: Other) -> Iterator[Conflict]:
    """Yield the other bundle's retractions of records that this one's `tested` rests on."""
    roles = {key_in_role(context, role): role for role in ("verifier", "manager")}
    for retraction in other.signed("retraction", RETRACTION, roles):
        if problem := tested.retraction_problem(context, retraction):
            signer, at = retraction.signer_key_id, retraction.retracted_at
            yield Conflict("receipt-retracted", "retraction", problem, roles[signer], signer, at)


def objections(bundle: Bundle, context: Context, other: Bundle) -> Iterator[Conflict]:
    """Yield the verification decisions and results in `other` that count against `bundle`.

    `context` belongs to `bundle` and is not changed: faults in `other` must not count against it.
    """
    aside = context.aside()
    terms = read_order(other, aside)
    if terms is None or aside.order != context.order:
        return
    records = read_records(other, aside, terms)
    # A decision of this bundle that is withheld may supersede the other's.
    if len(context.verifications) == len(bundle.parts("verification-decision")):
        aside.delivery = context.delivery
        valid = plans.valid_plans(aside, terms, records)
        standing = decisions.standing(aside, records)
        yield from _decisions(context, aside, terms, records, valid, standing)
        yield from _results(context, terms, records, valid, standing)


def _results(
    context: Context,
    terms: Terms,
    records: Records,
    valid: dict[str, plans.Plan],
    standing: list[VerificationDecision],
) -> Iterator[Conflict]:
    """Yield the Verifier's failed results on this candidate that no decision accounts for."""
    commit = context.delivery and context.delivery.commit
    results = [
        result
        for result in records.results.values()
        if result.signer_key_id == terms.verifier
        and (plan := valid.get(result.profile_digest))
        and plan.profile.positive_arm.candidate_commit == commit
    ]
    decided_on = context.verifications + tested.verifications(records, standing)
    for where, problem, result in tested.undecided(results, decided_on, records):
        yield Conflict(
            "result-undecided", where, problem, "verifier", terms.verifier, result.created_at
        )


def _decisions(
    context: Context,
    aside: Context,
    terms: Terms,
    records: Records,
    valid: dict[str, plans.Plan],
    standing: list[VerificationDecision],
) -> Iterator[Conflict]:
    """Yield the other bundle's standing decisions on this work that are not VERIFIED.

    One is ignored if this bundle may supersede it: it has a later decision of that profile whose
    predecessor is missing. A later date alone is not enough, since a signer can choose any.
    """
    own = sorted((one.decision for one in context.verifications), key=lambda one: one.decided_at)
    known = {decision.digest for decision in own}
    latest = {
        decision.profile_digest: decision.decided_at
        for decision in own
        if decision.supersedes_decision_digest and decision.supersedes_decision_digest not in known
    }
    for decision in standing:
        plan, says, at = valid.get(decision.profile_digest), decision.decision, decision.decided_at
        is_news = decision.digest not in known and at >= latest.get(decision.profile_digest, at)
        if not is_news or says == "VERIFIED" or plan is None:
            continue
        if tested.is_about_the_work(aside, terms, decision, plan):
            is_final = says == "REFUTED" and records.has_every_decision
            code = "tests-failed" if is_final else "tests-inconclusive"
            message = f"on {at} the verifiers decided {says} on this candidate"
            yield Conflict(code, decisions.WHERE, message, "verifier", terms.verifier, at)
