"""Describes receipts for the timeline. This is the only HTML module that reads wire types."""

from collections.abc import Sequence
from typing import Any

from bundle_format.wire import open_receipts, open_v2, owp_history_receipts
from owp_verify.credentials.masking import clipped
from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import Action
from owp_verify.reports.calls import call_words

_LONGEST_DETAIL = 400
_ROUTINE_TOOLS = ("owp.repo_read",)


def grant_label(grant_id: str) -> str:
    """Shorten a grant's id if it is a digest, as it is in OpenWorkProof 0.1."""
    return grant_id[:12] if len(grant_id) == 64 else grant_id


def describe(receipt: Any, action: Action) -> tuple[str, str, bool]:
    """Return what happened, its details, and whether it is a landmark.

    A landmark is anything but a routine call, outcome or read. A shortened timeline keeps those.
    """
    match receipt:
        case open_receipts.Called():
            # For an imported call, `what` also gives its line in the log.
            details = filter(None, [_paths(action), _short(call_words(receipt))])
            return action.what or action.tool or "", "; ".join(details), False
        case open_receipts.Finished():
            status = "outcome unknown" if receipt.status == "unknown" else receipt.status
            return status, _short(receipt.reason or ""), False
        case open_receipts.DocumentRead():
            return "uses a document", _short(receipt.name), False
        case open_v2.Started():
            return "starts the round", "with the root grant", True
        case open_receipts.Started():
            return "starts the job", "with the root grant", True
    if action.issues:
        return "issues a grant", grant_label(action.issues.id), True
    if action.revokes:
        return "revokes a grant", grant_label(action.revokes), True
    what, detail = _event(receipt, action)
    return what, _short(detail), action.tool not in _ROUTINE_TOOLS


def awaits_outcome(receipt: Any) -> bool:
    """Whether this is a call whose outcome comes in a later receipt."""
    return isinstance(receipt, open_receipts.Called)


def call_finished_by(receipt: Any) -> int | None:
    """The number of the call that this receipt is the outcome of, if it is an outcome."""
    return receipt.call if isinstance(receipt, open_receipts.Finished) else None


def evidence_of(receipt: Any) -> Sequence[tuple[str, str, int, bool]]:
    """List the files that a receipt cites, as (name, digest, size, is an applied patch)."""
    if isinstance(receipt, open_receipts.Checked):
        receipt = receipt.result
    if files := getattr(receipt, "evidence", None):
        return [(file.name, file.sha256, file.size, False) for file in files]
    if files := getattr(receipt, "evidence_refs", None):
        applied = receipt.execution_status == "succeeded"
        return [
            (file.path, file.sha256, file.size_bytes, applied and file.media_type == "text/x-diff")
            for file in files
        ]
    return ()


def _event(receipt: Any, action: Action) -> tuple[str, str]:
    match receipt:
        case open_receipts.Checked(result=result):
            what = "runs a negative control" if result.control else "runs a check"
            return what, f"{result.check}: exit code {result.exit_code}, tree {result.tree[:12]}"
        case open_receipts.Approved(approval=approval):
            return "approves a call", f"{approval.tool} by {approval.actor}"
        case open_receipts.Imported():
            return "seals a log", f"{receipt.source}, {receipt.records_read:,} records"
        case open_v2.Closed():
            return "closes the round", f"tree {receipt.candidate.tree[:12]}"
        case open_receipts.Closed():
            return "closes the job", f"tree {receipt.candidate.tree[:12]}"
        case owp_history_receipts.SystemEvent():
            return receipt.system_event_name.replace("_", " "), f"now {receipt.state_after}"
        case owp_history_receipts.ApprovalDecided():
            return "answers a request", receipt.decision
        case owp_history_receipts.Termination():
            return "terminates the work", ""
    details = [_paths(action)]
    if getattr(receipt, "execution_error_code", None):
        details.append(f"failed: {receipt.execution_error_code}")
    if getattr(receipt, "state_before", None) != getattr(receipt, "state_after", None):
        details.append(f"now {receipt.state_after}")
    return action.tool or type(receipt).__name__, "; ".join(filter(None, details))


def _paths(action: Action) -> str:
    reads = f"reads {some_of(action.reads, 3)}" if action.reads else ""
    writes = f"writes {some_of(action.writes, 3)}" if action.writes else ""
    return _short(f"{writes}; {reads}" if reads and writes else reads or writes)


def _short(detail: str) -> str:
    """Cut a long detail. Short ones are masked later, and only if the page shows them."""
    return clipped(detail, _LONGEST_DETAIL) if len(detail) > _LONGEST_DETAIL else detail
