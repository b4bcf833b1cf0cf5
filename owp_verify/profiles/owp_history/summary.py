"""The facts that a report shows about a 0.1 history: its times, calls and test runs."""

from collections.abc import Sequence

from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history.history import (
    FINISHED_STATES,
    changes_candidate,
    runs_by,
    tests_passed,
)
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.context import Context
from owp_verify.verdict import CheckSummary

CHECK_NAME = "verifier tests"


def describe_history(context: Context, receipts: Sequence[wire.Receipt]) -> None:
    """Record when the work began and finished, and how many tool calls were allowed."""
    history = context.history
    calls = (receipt for receipt in receipts if isinstance(receipt, wire.ToolCall))
    history.calls = sum(call.policy_decision == "allow" for call in calls)
    history.began_at = min((receipt.occurred_at for receipt in receipts), default=None)
    finished = (receipt for receipt in receipts if receipt.state_after in FINISHED_STATES)
    history.closed_at = next((receipt.occurred_at for receipt in finished), None)


def describe_tests(context: Context, terms: Terms, receipts: Sequence[wire.Receipt]) -> None:
    """Record the work order's test command, and the Verifier's runs on the latest patch."""
    runs = _runs_on_latest_patch(receipts, terms.verifier)
    summary = CheckSummary(
        name=CHECK_NAME,
        command=terms.tests["verifier"].command.argv,
        passed=tests_passed(runs[-1]) if runs else None,
        attempts=len(runs),
        failed_attempts=sum(not tests_passed(run) for run in runs),
        verifiers=[terms.verifier] if runs else [],
        finished_at=runs[-1].occurred_at if runs else None,
    )
    add_check(context, summary)


def add_check(context: Context, summary: CheckSummary) -> None:
    """Add a check to the report, with a note if it passed only after failing."""
    context.checks.append(summary)
    if summary.passed and summary.failed_attempts:
        context.findings.note(
            f"That the {summary.name} always pass: they also failed on this tree, "
            f"in {summary.failed_attempts} of {summary.attempts} attempts."
        )


def _runs_on_latest_patch(receipts: Sequence[wire.Receipt], verifier: str) -> list[wire.ToolCall]:
    """Runs are grouped by diff: applying one again gives a new commit, but the same files."""
    runs: dict[str | None, list[wire.ToolCall]] = {}
    diff = None
    for receipt in receipts:
        if isinstance(receipt, wire.ToolCall) and changes_candidate(receipt):
            diff = receipt.request_arguments.patch_digest
        runs.setdefault(diff, []).extend(runs_by([receipt], verifier))
    return runs.get(diff, [])
