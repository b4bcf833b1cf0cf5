"""The profile for OpenWorkProof's protocol 0.1. SPEC 6."""

from bundle_format.bundle import Bundle
from bundle_format.wire.owp_history_order import domain
from bundle_format.wire.owp_history_outcomes import Decision
from bundle_format.wire.owp_history_receipts import Receipt
from owp_verify.profiles.owp_history import decision, delivery, ending, summary
from owp_verify.profiles.owp_history.history import History
from owp_verify.profiles.owp_history.order import Terms, read_order
from owp_verify.profiles.owp_history.rules import Rules
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import report_uncited
from owp_verify.replay.records import RecordKind
from owp_verify.replay.signed_chain import SignedReplay

ROLES = (
    "work-order",
    "grants",
    "reports",
    "evidence",
    "receipts",
    "decision",
    "withdrawal",
    "candidate-manifest",
    "source",
)
RECEIPT = RecordKind[Receipt](
    Receipt, [domain("action-receipt"), domain("action-receipt", "0.4")], versions=["0.1", "0.4"]
)


def check(bundle: Bundle, context: Context) -> None:
    """Check a 0.1 bundle's work order, history, decision and candidate."""
    if terms := read_order(bundle, context):
        replay(bundle, context, terms)


def replay(bundle: Bundle, context: Context, terms: Terms) -> tuple[History | None, list[Decision]]:
    """Replay the history under a valid work order, then check the decision and the candidate.

    Returns the history, or None unless all of it was replayed, and the Acceptor's authentic
    decisions.
    """
    rules = Rules(bundle, context, terms)
    whole = SignedReplay(context, RECEIPT, rules, terms.sidecar, terms.keys).run(bundle)
    history = rules.history if whole else None
    context.history.level = "signed"
    summary.describe_history(context, rules.history.receipts)
    summary.describe_tests(context, terms, history.receipts if history else [])
    decisions = decision.read(bundle, context, terms)
    decided = decision.check(bundle, context, terms, history, decisions)
    if history:
        ending.check(bundle, context, terms, history)
        report_uncited(context, rules.uncited(), history_is_sealed=decided)
    delivery.check(bundle, context, terms, history)
    return history, decisions
