"""Reading a package's 0.1 history. SPEC 8, P8 and P9.

With its grants it is replayed. Without them, only its signatures and order can be checked.
"""

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import Signed
from bundle_format.strict_json import encode
from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_outcomes import Decision
from owp_verify.profiles import owp_history
from owp_verify.profiles.owp_history import decision, summary
from owp_verify.profiles.owp_history.history import receipts_behind_tested, runs_by, tests_passed
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_history.rules import MOST_RECEIPTS
from owp_verify.replay.context import Context
from owp_verify.replay.records import is_authentic, lines_of, read_record

# The parts that only a replay checks. A bundle with any of them is replayed, whatever its layout.
_REPLAYED_ROLES = ("grants", "reports", "evidence", "candidate-manifest", "source")


class PackagedHistory(Struct, kw_only=True):
    """What the verification rules need to know about the 0.1 history."""

    replayed: bool  # replay was attempted; if not, `tested` rests on the decision alone
    receipt_ids: set[str] | None  # None if some receipts could not be read
    decisions: list[Decision]  # the Acceptor's


def read_history(
    bundle: Bundle, context: Context, terms: Terms, *, is_ledger: bool
) -> PackagedHistory:
    """Replay the history if the bundle has what that needs, and otherwise check its signatures."""
    # Without receipts, a replay would take the Acceptor's decision for one of another history.
    if bundle.parts("receipts") and (is_ledger or any(map(bundle.parts, _REPLAYED_ROLES))):
        history, decisions = owp_history.replay(bundle, context, terms)
        replayed_ids = set(history.sequence_by_id) if history else None
        return PackagedHistory(replayed=True, receipt_ids=replayed_ids, decisions=decisions)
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
    return PackagedHistory(replayed=False, receipt_ids=receipt_ids, decisions=decisions)


def _authenticate(bundle: Bundle, context: Context, terms: Terms) -> set[str] | None:
    """Check the receipts' signatures and order. Returns their ids, or None if some are unread."""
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
    summary.describe_history(context, receipts)
    _check_for_failures(context, terms, receipts)
    return ids if whole else None


def _check_for_failures(context: Context, terms: Terms, receipts: list[wire.Receipt]) -> None:
    """Report receipts that show a failure. That is only UNKNOWN, since others may be left out."""
    context.tested_by = receipts_behind_tested(receipts, terms.verifier)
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
