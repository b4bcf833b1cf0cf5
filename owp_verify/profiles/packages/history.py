"""The 0.1 history: replayed where its grants are at hand, and otherwise only authenticated.

SPEC 8, P8 and P9.
"""

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.signing import Signed
from bundle_format.strict_json import encode
from bundle_format.wire import v01_receipts as wire
from bundle_format.wire.v01_outcomes import Decision
from owp_verify.profiles import v01
from owp_verify.profiles.v01 import decision
from owp_verify.profiles.v01.history import grounds_of_tested, runs_by, tests_passed
from owp_verify.profiles.v01.order import Terms
from owp_verify.profiles.v01.rules import MOST_RECEIPTS
from owp_verify.replay.audit import Audit
from owp_verify.replay.records import is_authentic, lines_of, read_record

# The parts that only a replay checks. A bundle with any of them is replayed, whatever its layout.
_REPLAYED_ROLES = ("grants", "reports", "evidence", "candidate-manifest", "source")


class Past(Struct, kw_only=True):
    replayed: bool  # or at least tried; otherwise only the verification decision speaks for it
    receipt_ids: set[str] | None  # None where a fault, already reported, hides some
    decisions: list[Decision]  # the Acceptor's


def read_history(bundle: Bundle, audit: Audit, terms: Terms, *, is_ledger: bool) -> Past:
    # Without receipts, a replay would take the Acceptor's decision for one of another history.
    if bundle.parts("receipts") and (is_ledger or any(map(bundle.parts, _REPLAYED_ROLES))):
        history, decisions = v01.replay(bundle, audit, terms)
        replayed_ids = set(history.sequence_by_id) if history else None
        return Past(replayed=True, receipt_ids=replayed_ids, decisions=decisions)
    receipt_ids = _authenticate(bundle, audit, terms)
    decisions = decision.read(bundle, audit, terms)
    decision.check(bundle, audit, terms, None, decisions)
    if not bundle.parts("receipts"):
        audit.add("history-missing", "history", "the bundle holds no receipt")
    else:
        problem = "has no grants beside it, so its receipts were not replayed"
        audit.add("history-not-packaged", "history", problem)
        audit.note("That the receipts are all there, form one chain or kept to their grants.")
    return Past(replayed=False, receipt_ids=receipt_ids, decisions=decisions)


def _authenticate(bundle: Bundle, audit: Audit, terms: Terms) -> set[str] | None:
    keys = terms.keys_of(terms.sidecar)
    parts = bundle.parts("receipts")
    audit.limits.enforce("parsed_bytes", sum(part.size for part in parts), "history")
    segments = [bundle.read(part) for part in parts]
    lines = (line for segment in segments for line in lines_of(segment or b""))
    whole, ids, sequence = None not in segments, set[str](), 0
    receipts = []
    for number, line in enumerate(lines, 1):
        where = f"receipt {number}"
        if number > MOST_RECEIPTS:
            audit.add("limit-exceeded", where, "is past what protocol 0.1 can hold")
            return None
        receipt = read_record(audit, line, v01.RECEIPT, keys, where)
        if receipt is None:
            whole = False
            continue
        if receipt.sequence <= sequence:
            audit.add("chain-broken", where, "is repeated or out of order")
        elif whole and not ids.issuperset(receipt.parent_receipt_ids):
            audit.add("history-missing", where, "names a parent that does not stand before it")
        sequence = receipt.sequence
        ids.add(receipt.receipt_id)
        receipts.append(receipt)
        _count_signatures(audit, terms, receipt, where)
    _check_setbacks(audit, terms, receipts)
    return ids if whole else None


def _check_setbacks(audit: Audit, terms: Terms, receipts: list[wire.Receipt]) -> None:
    """Receipts that were not replayed may be a selection, so they leave a doubt and no more."""
    audit.tested_by = grounds_of_tested(receipts, terms.verifier)
    runs, states = runs_by(receipts, terms.verifier), {one.state_after for one in receipts}
    if runs and not tests_passed(runs[-1]):
        audit.add("tests-inconclusive", "history", "the Verifier's last run in it did not pass")
    if "proof_ready" not in states and not states.isdisjoint(["frozen", "rejected"]):
        audit.add("tests-inconclusive", "history", "it was frozen or terminated without a proof")


def _count_signatures(audit: Audit, terms: Terms, receipt: wire.Receipt, where: str) -> None:
    audit.signed(terms.sidecar, receipt.occurred_at)
    audit.history.receipts += 1
    audit.history.denied += receipt.policy_decision == "deny"
    audit.history.head = receipt.digest
    if isinstance(claim := receipt.nested_claim, Signed):
        if is_authentic(claim, encode(claim), terms.keys):
            audit.signed(claim.signer_key_id, receipt.occurred_at)
        else:
            flag = audit.flag_for(where, terms.sidecar)
            flag("claim-invalid", "holds a claim that its actor did not sign")
