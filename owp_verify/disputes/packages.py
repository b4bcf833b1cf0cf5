"""What another bundle's retractions and verification decisions take from this one's `tested`.

SPEC 10.
"""

from collections.abc import Iterator
from typing import NamedTuple

from bundle_format.bundle import Bundle
from owp_verify.profiles.owp_history.order import Terms, read_order
from owp_verify.profiles.owp_packages import decisions, plans, tested
from owp_verify.profiles.owp_packages.records import Records, read_records
from owp_verify.replay.context import Context


class Objection(NamedTuple):
    code: str
    where: str
    message: str
    role: str  # of the key that it rests on
    signed_at: str


def objections(bundle: Bundle, context: Context, other: Bundle) -> Iterator[Objection]:
    """`audit` is that of `bundle`, and is only read. Faults of `other` are not this one's."""
    aside = context.aside()
    terms = read_order(other, aside)
    if terms is None or aside.order != context.order:
        return
    records = read_records(other, aside, terms)
    for retraction in records.retractions:
        if problem := tested.ground_taken(context, retraction):
            role = "manager" if retraction.signer_key_id == terms.manager else "verifier"
            yield Objection(
                "receipt-retracted", "retraction", problem, role, retraction.retracted_at
            )
    # A decision of this bundle that is not at hand may supersede the other's.
    if len(context.verifications) == len(bundle.parts("verification-decision")):
        aside.delivery = context.delivery
        yield from _decisions(context, aside, terms, records)


def _decisions(
    context: Context, aside: Context, terms: Terms, records: Records
) -> Iterator[Objection]:
    """Those that stand there, are about this work, and are not outdated here."""
    own = sorted(context.verifications, key=lambda decision: decision.decided_at)
    latest = {decision.profile_digest: decision.decided_at for decision in own}
    known = {decision.digest for decision in own}
    valid = plans.valid_plans(aside, terms, records)
    for decision in decisions.standing(aside, records):
        plan, says, at = valid.get(decision.profile_digest), decision.decision, decision.decided_at
        is_news = decision.digest not in known and at >= latest.get(decision.profile_digest, at)
        if not is_news or says == "VERIFIED" or plan is None:
            continue
        if tested.is_about_the_work(aside, terms, decision, plan):
            is_final = says == "REFUTED" and records.has_every_decision
            code = "tests-failed" if is_final else "tests-inconclusive"
            message = f"on {at} the verifiers decided {says} on this candidate"
            yield Objection(code, decisions.WHERE, message, "verifier", at)
