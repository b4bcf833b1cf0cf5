"""The Maintainer's approvals, each of which lets one call go ahead. SPEC 7.2."""

from bundle_format.wire.open_receipts import Approval, Approved, Request
from owp_verify.profiles.open.state import StandingApproval, State
from owp_verify.replay.grants import Action

_MOST_REPLACED = 64  # kept for each call, so that the state stays small


def note(receipt: Approved, state: State) -> None:
    """Store an approval. It replaces an unused one for the same call, which ends now."""
    approval = receipt.approval
    key = _key(approval)
    if earlier := state.approvals.get(key):
        earlier.expires_at = min(earlier.expires_at, receipt.occurred_at)
        replaced = [*state.replaced_approvals.get(key, ()), earlier]
        state.replaced_approvals[key] = replaced[-_MOST_REPLACED:]
    state.approvals[key] = StandingApproval(
        receipt.sequence, approval.expires_at, approval.decided_at
    )


def find(request: Request, action: Action, state: State) -> StandingApproval | None:
    """The approval that stood when the call was made, which for a logged call may be long ago."""
    key = _key(request)
    replaced = state.replaced_approvals.get(key, ()) if action.logged_at else ()
    for approval in (state.approvals.get(key), *replaced):
        if approval and approval.covers(action.until or ""):
            return approval
    return None


def use(request: Request, sequence: int, state: State) -> None:
    """Use up the approval in receipt `sequence`."""
    key = _key(request)
    if key in state.approvals and state.approvals[key].sequence == sequence:
        del state.approvals[key]
    else:
        replaced = state.replaced_approvals[key]
        state.replaced_approvals[key] = [one for one in replaced if one.sequence != sequence]


def _key(call: Request | Approval) -> str:
    return f"{call.actor} {call.arguments} {call.tool}"
