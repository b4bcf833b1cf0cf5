"""OpenWorkProof protocol 0.1. SPEC 6."""

from bundle_format.bundle import Bundle
from bundle_format.wire.v01_order import domain
from bundle_format.wire.v01_outcomes import Decision
from bundle_format.wire.v01_receipts import Receipt
from owp_verify.profiles.v01 import decision, delivery, ending
from owp_verify.profiles.v01.history import History
from owp_verify.profiles.v01.order import Terms, read_order
from owp_verify.profiles.v01.rules import Rules
from owp_verify.replay.audit import Audit
from owp_verify.replay.evidence import report_uncited
from owp_verify.replay.fold import Replay
from owp_verify.replay.records import RecordKind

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


def check(bundle: Bundle, audit: Audit) -> None:
    if terms := read_order(bundle, audit):
        replay(bundle, audit, terms)


def replay(bundle: Bundle, audit: Audit, terms: Terms) -> tuple[History | None, list[Decision]]:
    """Returns the history, if it was replayed whole, and the Acceptor's authentic decisions."""
    rules = Rules(bundle, audit, terms)
    whole = Replay(audit, RECEIPT, rules, terms.sidecar, terms.keys).run(bundle)
    history = rules.history if whole else None
    audit.history.level = "signed"
    decisions = decision.read(bundle, audit, terms)
    decided = decision.check(bundle, audit, terms, history, decisions)
    if history:
        ending.check(bundle, audit, terms, history)
        report_uncited(audit, rules.uncited(), history_is_sealed=decided)
    delivery.check(bundle, audit, terms, history)
    return history, decisions
