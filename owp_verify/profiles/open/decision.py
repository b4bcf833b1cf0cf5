"""The Acceptor's acceptance, rejection and withdrawal. SPEC 7.5."""

from bundle_format.bundle import Bundle
from bundle_format.wire.open_order import domain
from bundle_format.wire.open_receipts import Decision, Withdrawal
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.replay import acceptance
from owp_verify.replay.context import Context
from owp_verify.replay.records import RecordKind
from owp_verify.verdict import Claim, DecisionSummary

DECISION = RecordKind[Decision](Decision, [domain("decision")])
WITHDRAWAL = RecordKind[Withdrawal](Withdrawal, [domain("withdrawal")])


def check(bundle: Bundle, context: Context, terms: Terms, state: State | None) -> None:
    """`state` is None unless the history was replayed whole."""
    keys = {terms.acceptor: terms.keys[terms.acceptor]}
    decisions = acceptance.read_each(bundle, context, "decision", DECISION, keys)
    flag = context.findings.flag_for("decision", terms.acceptor)
    for decision in decisions:
        context.signed(terms.acceptor, decision.decided_at)
        context.decisions.append(
            DecisionSummary(
                decision=decision.decision,
                signer=terms.acceptor,
                decided_at=decision.decided_at,
                reason=decision.reason,
            )
        )
        if decision.decision == "rejected":
            flag("rejected", f"the Acceptor rejected the work: {decision.reason}")
        if state is None:
            continue
        closing = state.closing
        if decision.head != context.history.head:
            acceptance.report_unmatched(context, decision.receipts)
        elif not closing or decision.receipts != closing.sequence:
            flag("decision-invalid", "the history that it names is not closed, or not that long")
        elif decision.candidate != closing.candidate:
            flag("candidate-not-tested", "it names another candidate than the closing record")
        elif decision.decision == "accepted":
            context.findings.establish(Claim.ACCEPTED)
            context.findings.note(acceptance.LATER_WITHDRAWAL)
    if state:
        acceptance.report_undecided(bundle, context)
    flag = context.findings.flag_for("withdrawal", terms.acceptor)
    digests = {decision.digest for decision in decisions}
    has_every_decision = len(decisions) == len(bundle.parts("decision"))
    for withdrawal in acceptance.read_each(bundle, context, "withdrawal", WITHDRAWAL, keys):
        context.signed(terms.acceptor, withdrawal.decided_at)
        if not has_every_decision:
            continue
        if digests and withdrawal.acceptance not in digests:
            flag("record-foreign", "is genuine, but is about an acceptance that is not here")
        else:
            when, reason = withdrawal.decided_at, withdrawal.reason
            context.decisions.append(
                DecisionSummary(
                    decision="withdrawn", signer=terms.acceptor, decided_at=when, reason=reason
                )
            )
            flag("withdrawn", f"the Acceptor withdrew the acceptance at {when}: {reason}")
