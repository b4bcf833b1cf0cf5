"""Checking a binding: the Acceptor's link from a verification decision to their own.

OpenWorkProof calls the acceptance or rejection the terminal receipt. SPEC 8, P24.
"""

from collections.abc import Iterator

from bundle_format.bundle import Bundle
from bundle_format.wire.owp_history_order import domain
from bundle_format.wire.owp_history_outcomes import Acceptance, Decision
from bundle_format.wire.owp_packages_companions import DecisionBinding
from bundle_format.wire.owp_packages_results import VerificationDecision
from owp_verify.profiles.owp_history.decision import time_of
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_packages.digests import has_derived_id
from owp_verify.profiles.owp_packages.history import PackagedHistory
from owp_verify.profiles.owp_packages.records import Records
from owp_verify.replay.acceptance import read_each
from owp_verify.replay.context import Context
from owp_verify.replay.records import RecordKind

BINDING = RecordKind[DecisionBinding](
    DecisionBinding, [domain("acceptance-decision-binding")], ["0.1"]
)
_AS_IN_TERMINAL = (
    "acceptance_request_receipt_id",
    "acceptance_request_receipt_digest",
    "composition_report_digest",
)


def check(
    bundle: Bundle, context: Context, terms: Terms, records: Records, history: PackagedHistory
) -> None:
    """Check that each binding agrees with the two records that it links."""
    flag = context.findings.flag_for("binding", terms.acceptor)
    terminals = {terminal.digest: terminal for terminal in history.decisions}
    for binding in read_each(bundle, context, "binding", BINDING, terms.keys_of(terms.acceptor)):
        context.signed(terms.acceptor, binding.bound_at)
        terminal = terminals.get(binding.terminal_receipt_digest)
        verification = records.decisions.get(binding.verification_decision_digest)
        if terminal is None or verification is None:
            what = "verification decision" if terminal else "acceptance or rejection"
            flag("record-missing", f"the {what} that it binds is not in the bundle")
            continue
        for fault in _faults(binding, terminal, verification, terms):
            flag("binding-invalid", fault)
        tested = records.profiles[verification.profile_digest].positive_arm.candidate_commit
        if isinstance(terminal, Acceptance) and terminal.final_artifact.candidate_commit != tested:
            accepted = terminal.final_artifact.candidate_commit
            problem = f"joins a decision about commit {tested} to the acceptance of {accepted}"
            flag("candidate-not-tested", problem)


def _faults(
    binding: DecisionBinding, terminal: Decision, verification: VerificationDecision, terms: Terms
) -> Iterator[str]:
    if not has_derived_id(binding, "binding_id", "acceptance-decision-binding-id/v0.1"):
        yield "its id is not derived from its content"
    kind, terminal_id = (
        ("accepted", terminal.acceptance_id)
        if isinstance(terminal, Acceptance)
        else ("rejected", terminal.rejection_id)
    )
    expected = {
        **{name: getattr(terminal, name) for name in _AS_IN_TERMINAL},
        "terminal_kind": kind,
        "terminal_receipt_id": terminal_id,
        "verification_decision_id": verification.decision_id,
    }
    if differing := [name for name, value in expected.items() if getattr(binding, name) != value]:
        yield f"it differs from the records that it binds in {', '.join(differing)}"
    earliest = max(time_of(terminal), verification.decided_at)
    if not earliest <= binding.bound_at <= terms.order.deadline:
        yield "it is not dated between the records that it binds and the deadline"
