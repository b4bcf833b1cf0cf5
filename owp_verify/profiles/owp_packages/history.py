"""The 0.1 history: replayed where its grants are at hand, and otherwise only authenticated.

SPEC 8, P8 and P9.
"""

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import Signed
from bundle_format.strict_json import encode
from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_outcomes import Decision
from owp_verify.profiles import owp_history
from owp_verify.profiles.owp_history import decision
from owp_verify.profiles.owp_history.history import grounds_of_tested, runs_by, tests_passed
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.rules import MOST_RECEIPTS
from owp_verify.replay.context import Context
from owp_verify.replay.records import is_authentic, lines_of, read_record

# The parts that only a replay checks. A bundle with any of them is replayed, whatever its layout.
_REPLAYED_ROLES = ("grants", "reports", "evidence", "candidate-manifest", "source")


class Past(Struct, kw_only=True):
    replayed: bool  # or at least tried; otherwise only the verification decision speaks for it
    receipt_ids: set[str] | None  # None where a fault, already reported, hides some
    decisions: list[Decision]  # the Acceptor's


def read_history(bundle: Bundle, context: Context, terms: Terms, *, is_ledger: bool) -> Past:
    # Without receipts, a replay would take the Acceptor's decision for one of another history.
    if bundle.parts("receipts") and (is_ledger or any(map(bundle.parts, _REPLAYED_ROLES))):
        history, decisions = owp_history.replay(bundle, context, terms)
        replayed_ids = set(history.sequence_by_id) if history else None
        return Past(replayed=True, receipt_ids=replayed_ids, decisions=decisions)
    receipt_ids = _authenticate(bundle, context, terms)
    decisions = decision.read(bundle, context, terms)
    decision.check(bundle, context, terms, None, decisions)
    if not bundle.parts("receipts"):
        context.findings.add("history-missing", "history", "the bundle holds no receipt")
    else:
        problem = "has no grants beside it, so its receipts were not replayed"
        context.findings.add("history-not-packaged", "history", problem)
        context.findings.note(
            "That the receipts are all there, form one chain or kept to their grants."
        )
    return Past(replayed=False, receipt_ids=receipt_ids, decisions=decisions)


def _authenticate(bundle: Bundle, context: Context, terms: Terms) -> set[str] | None:
    keys = terms.keys_of(terms.sidecar)
    parts = bundle.parts("receipts")
    context.settings.limits.enforce("parsed_bytes", sum(part.size for part in parts), "history")
    segments = [bundle.read(part) for part in parts]
    lines = (line for segment in segments for line in lines_of(segment or b""))
    whole, ids, sequence = None not in segments, set[str](), 0
    receipts = []
    for number, line in enumerate(lines, 1):
        where = f"receipt {number}"
        if number > MOST_RECEIPTS:
            context.findings.add("limit-exceeded", where, "is past what protocol 0.1 can hold")
            return None
        receipt = read_record(context, line, owp_history.RECEIPT, keys, where)
        if receipt is None:
            whole = False
            continue
        if receipt.sequence <= sequence:
            context.findings.add("chain-broken", where, "is repeated or out of order")
        elif whole and not ids.issuperset(receipt.parent_receipt_ids):
            context.findings.add(
                "history-missing", where, "names a parent that does not stand before it"
            )
        sequence = receipt.sequence
        ids.add(receipt.receipt_id)
        receipts.append(receipt)
        _count_signatures(context, terms, receipt, where)
    _check_setbacks(context, terms, receipts)
    return ids if whole else None


def _check_setbacks(context: Context, terms: Terms, receipts: list[wire.Receipt]) -> None:
    """Receipts that were not replayed may be a selection, so they leave a doubt and no more."""
    context.tested_by = grounds_of_tested(receipts, terms.verifier)
    runs, states = runs_by(receipts, terms.verifier), {one.state_after for one in receipts}
    if runs and not tests_passed(runs[-1]):
        context.findings.add(
            "tests-inconclusive", "history", "the Verifier's last run in it did not pass"
        )
    if "proof_ready" not in states and not states.isdisjoint(["frozen", "rejected"]):
        context.findings.add(
            "tests-inconclusive", "history", "it was frozen or terminated without a proof"
        )


def _count_signatures(context: Context, terms: Terms, receipt: wire.Receipt, where: str) -> None:
    context.signed(terms.sidecar, receipt.occurred_at)
    context.history.receipts += 1
    context.history.denied += receipt.policy_decision == "deny"
    context.history.head = receipt.digest
    if isinstance(claim := receipt.nested_claim, Signed):
        if is_authentic(claim, encode(claim), terms.keys):
            context.signed(claim.signer_key_id, receipt.occurred_at)
        else:
            flag = context.findings.flag_for(where, terms.sidecar)
            flag("claim-invalid", "holds a claim that its actor did not sign")
