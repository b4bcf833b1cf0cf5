"""Which claims a fully replayed history establishes, given how far it got. SPEC 6.7."""

from bundle_format.bundle import Bundle
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.codes import ACCEPTED, TESTED
from owp_verify.profiles.owp_history.history import (
    FINISHED_STATES,
    History,
    changes_candidate,
    receipts_behind_tested,
    runs_by,
    tests_passed,
)
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.acceptance import report_undecided
from owp_verify.replay.context import Context
from owp_verify.verdict import Claim


def is_finished(history: History) -> bool:
    """Whether the work reached a state in which the candidate can no longer change."""
    return history.state in FINISHED_STATES


def check(bundle: Bundle, context: Context, terms: Terms, history: History) -> None:
    """Establish `authorized` and `tested` if the history supports them, or say why it does not."""
    _check_tested(context, terms, history)
    if is_finished(history):
        context.findings.establish(Claim.AUTHORIZED)
        context.findings.note("Anything that the agents did without going through the Sidecar.")
    else:
        where = f"after receipt {len(history.receipts)}" if history.receipts else "history"
        problem = f"stops in the state {history.state}; no signed record says that the work is over"
        context.findings.add("history-open", where, problem)
    if not _report_endings(context, history) and not history.failed_independent:
        report_undecided(bundle, context)


def _check_tested(context: Context, terms: Terms, history: History) -> None:
    context.tested_by = receipts_behind_tested(history.receipts, terms.verifier)
    if run := history.failed_independent:
        _report_failure(context, run, "the Verifier's independent run did not pass")
    if not (history.proof_ready and history.trigger):
        return
    context.findings.establish(Claim.TESTED)
    context.findings.note(
        "That the tests are any good, or really ran: "
        "the Verifier signed its request, and the result is only the Sidecar's statement."
    )
    # A Sidecar may have wrongly allowed more work after the proof. Replay counts that only against
    # `authorized`, so check here whether it also undoes `tested`.
    runs = runs_by(history.receipts, terms.verifier)
    proven_at = max(run.sequence for run in runs if run.sequence < history.trigger.sequence)
    for run in runs:
        if run.sequence > proven_at and not tests_passed(run):
            _report_failure(context, run, "the Verifier's run after the proof did not pass")
    for receipt in filter(changes_candidate, history.receipts[proven_at:]):
        flag = context.findings.flag_for(
            f"receipt {receipt.sequence}", terms.sidecar, receipt.sequence
        )
        flag("candidate-not-tested", "changes the candidate after the run that its proof rests on")


def _report_failure(context: Context, run: wire.ToolCall, message: str) -> None:
    signer = context.discredited or run.actor_key_id
    context.findings.flag_for(f"receipt {run.sequence}", signer, run.sequence)(
        "tests-failed", message
    )


def _report_endings(context: Context, history: History) -> bool:
    """Add a finding for each termination and freeze. Returns True if there was one."""
    ended = False
    # Use the signed states. `history.proof_ready` depends on parts that can be withheld.
    was_proven = any(receipt.state_after == "proof_ready" for receipt in history.receipts)
    for receipt in history.receipts:
        if isinstance(receipt, wire.Termination) and receipt.policy_decision == "allow":
            code, message = "terminated", "the Maintainer terminated the work order"
        elif isinstance(receipt, wire.SystemEvent) and receipt.error_code:
            code, message = "frozen", f"the Sidecar froze the work: {receipt.system_event_name}"
        else:
            continue
        ended = True
        context.findings.add(
            code,
            f"receipt {receipt.sequence}",
            message,
            signer=context.discredited or receipt.actor_key_id,
            receipt=receipt.sequence,
            claims=ACCEPTED if was_proven else TESTED + ACCEPTED,
        )
    return ended
