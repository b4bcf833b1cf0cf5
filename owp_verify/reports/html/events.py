"""A receipt of either profile, in a few words."""

from collections.abc import Sequence
from typing import Any

from bundle_format.wire import open_receipts, owp_history_receipts
from owp_verify.credentials.masking import clipped
from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import Action

_LONGEST_DETAIL = 400
_ROUTINE_TOOLS = ("owp.repo_read",)


def grant_label(grant_id: str) -> str:
    """Protocol 0.1 names a grant by a digest."""
    return grant_id[:12] if len(grant_id) == 64 else grant_id


def describe(receipt: Any, action: Action) -> tuple[str, str, bool]:
    """What happened, the particulars, and whether it stands out from routine work."""
    match receipt:
        case open_receipts.Called():
            # For a call from a log, `what` has its line there.
            return action.what or action.tool or "", _paths(action), False
        case open_receipts.Finished():
            return receipt.status, _short(receipt.reason or ""), False
        case open_receipts.DocumentRead():
            return "uses a document", _short(receipt.name), False
        case open_receipts.Started():
            return "starts the job", "with the root grant", True
    if action.issues:
        return "issues a grant", grant_label(action.issues.id), True
    if action.revokes:
        return "revokes a grant", grant_label(action.revokes), True
    what, detail = _event(receipt, action)
    return what, _short(detail), action.tool not in _ROUTINE_TOOLS


def evidence_of(receipt: Any) -> Sequence[tuple[str, str, int, bool]]:
    """The name, digest and size of each file that it cites, and whether that is an applied diff."""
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
    """The page masks the few that it shows, so the others are spared a scan."""
    return clipped(detail, _LONGEST_DETAIL) if len(detail) > _LONGEST_DETAIL else detail
