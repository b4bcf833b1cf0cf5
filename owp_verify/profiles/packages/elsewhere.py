"""What another bundle's retractions and verification decisions take from this one's `tested`.

SPEC 10.
"""

from collections.abc import Iterator
from typing import NamedTuple

from bundle_format.bundle import Bundle
from owp_verify.profiles.packages import decisions, plans, tested
from owp_verify.profiles.packages.records import Records, read_records
from owp_verify.profiles.v01.order import Terms, read_order
from owp_verify.replay.audit import Audit


class Objection(NamedTuple):
    code: str
    where: str
    message: str
    role: str  # of the key that it rests on
    signed_at: str


def objections(bundle: Bundle, audit: Audit, other: Bundle) -> Iterator[Objection]:
    """`audit` is that of `bundle`, and is only read. Faults of `other` are not this one's."""
    aside = Audit(audit.limits)
    terms = read_order(other, aside)
    if terms is None or aside.order != audit.order:
        return
    records = read_records(other, aside, terms)
    for retraction in records.retractions:
        if problem := tested.ground_taken(audit, retraction):
            role = "manager" if retraction.signer_key_id == terms.manager else "verifier"
            yield Objection(
                "receipt-retracted", "retraction", problem, role, retraction.retracted_at
            )
    # A decision of this bundle that is not at hand may supersede the other's.
    if len(audit.verifications) == len(bundle.parts("verification-decision")):
        aside.delivery = audit.delivery
        yield from _decisions(audit, aside, terms, records)


def _decisions(audit: Audit, aside: Audit, terms: Terms, records: Records) -> Iterator[Objection]:
    """Those that stand there, are about this work, and are not outdated here."""
    own = sorted(audit.verifications, key=lambda decision: decision.decided_at)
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
