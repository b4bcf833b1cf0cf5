"""The open profile as the fold sees it. The recorder runs the same rules. SPEC 7.2."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, Protocol

import msgspec

from bundle_format.wire import open_receipts as wire
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import ROOT_GRANT
from owp_verify.profiles.open import approvals, check_runs, consistency, documents
from owp_verify.profiles.open.order import LEVELS, Terms
from owp_verify.profiles.open.state import Closing, State
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import Unreplayable, stop_replay
from owp_verify.replay.grants import Action, Grant, Ruling, outside_roots
from owp_verify.replay.roots import matches

_NO_CHARGE: Mapping[str, int] = {}


class Seen(Protocol):
    """A set of claims, by their shortened digests."""

    def __contains__(self, claim: int, /) -> bool: ...
    def add(self, claim: int, /) -> None: ...


def evidence_part_name(sha256: str) -> str:
    """The name under which a bundle lists a file that a record cites."""
    return f"evidence/{sha256}"


class Rules:
    """The methods of `fold.Rules` for the open profile.

    `seen_claims` and `open_calls` (each open call's grant) grow with the history, so they are kept
    apart from `state`, and a recorder can keep them on disk.
    """

    def __init__(
        self,
        terms: Terms,
        state: State,
        seen_claims: Seen,
        open_calls: MutableMapping[int, str],
        evidence: Citations | None = None,
    ) -> None:
        self.terms = terms
        self.state = state
        self.grants = state.grants
        self.open_calls = open_calls
        self.claim = consistency.claim_in
        self._seen_claims = seen_claims
        self._evidence = evidence

    def check_alone(self, receipt: wire.Receipt, flag: Flag) -> None:
        """Apply the rules that need only the receipt and the work order."""
        consistency.CHECKS[receipt.event](receipt, self.terms, flag)
        if self._evidence and (files := consistency.evidence_in(receipt)):
            for file in files:
                self._evidence.cite(evidence_part_name(file.sha256), file.sha256, file.size, flag)

    def action(self, receipt: wire.Receipt, flag: Flag) -> Action:
        """What the receipt asks for. No state changes, so a recorder can ask first."""
        event = receipt.event
        if self.state.closing or (receipt.sequence == 1) != (event == "start"):
            flag("impossible-state", "a history has one start, first, and nothing after its close")
            raise Unreplayable
        return _ACTIONS[event](self, receipt, flag)

    def recorded(self, receipt: Any) -> Ruling:
        """The denial, charge and parents that the receipt states."""
        if receipt.event in _UNDER_A_GRANT:
            return Ruling(receipt.denial, receipt.remaining, receipt.parents)
        return Ruling(None, _NO_CHARGE, receipt.parents)

    def advance(self, receipt: wire.Receipt, action: Action, flag: Flag) -> None:
        """Update the state for a receipt, and apply the rules that depend on that state."""
        if update := _UPDATES.get(receipt.event):
            update(self, receipt, action, flag)

    # What each event asks for

    def _start(self, start: wire.Started, flag: Flag) -> Action:
        return Action(actor=self.terms.sidecar, issues=self.terms.root_grant())

    def _outcome(self, outcome: wire.Finished, flag: Flag) -> Action:
        return Action(actor=self.terms.sidecar, causes=(outcome.call,))

    def _claim(self, receipt: wire.Approved | wire.Checked, flag: Flag) -> Action:
        claim = receipt.approval if isinstance(receipt, wire.Approved) else receipt.result
        self._check_unused(claim.digest, flag)
        return Action(actor=claim.signer_key_id)

    def _import(self, imported: wire.Imported, flag: Flag) -> Action:
        return Action(actor=self.terms.sidecar)

    def _close(self, closing: wire.Closed, flag: Flag) -> Action:
        runs = self.state.runs.get(closing.candidate.tree, {}).values()
        return Action(actor=self.terms.sidecar, causes=[run.sequence for run in runs])

    def _call(self, call: wire.Called, flag: Flag) -> Action:
        request, now = call.request, call.occurred_at
        cost, needs_approval = self.terms.price_of(request.tool)
        action = Action(
            actor=self.terms.key_of.get(request.actor, ""),
            grant=request.grant,
            tool=request.tool,
            reads=request.reads,
            writes=request.writes,
            cost=cost,
            until=now,
        )
        if request.actor not in self.terms.developers:
            action.role_objection = "only a developer acts"
        if type(request) is wire.SignedRequest:
            self._check_unused(request.digest, flag)
        elif type(request) is wire.ImportedRequest:
            _date_from_log(action, request.origin)
            action.is_blocked_by_client = call.denial == wire.CLIENT_DENIED
        if needs_approval and not action.is_blocked_by_client:
            if approval := approvals.find(request, action, self.state):
                action.causes = (approval.sequence,)
            else:
                action.approval_objection = "it needs the Maintainer's approval, and has none"
        return action

    def _read(self, read: wire.DocumentRead, flag: Flag) -> Action:
        action = Action(
            actor=self.terms.key_of.get(read.actor, ""),
            grant=read.grant,
            what=f"the use of {read.name}",
            reads=[read.path] if read.path else [],
            until=read.occurred_at,
            causes=[read.call] if read.call else [],
            predicate_objection=documents.objection(read, self.terms, self.state),
            predicate_code="read-not-admitted",
        )
        if read.actor not in self.terms.developers:
            action.role_objection = "only a developer acts"
        if read.origin:
            _date_from_log(action, read.origin)
        return action

    def _delegation(self, receipt: wire.Delegated, flag: Flag) -> Action:
        grant = receipt.grant
        child = Grant(
            id=grant.id,
            parent=grant.parent,
            holder=self.terms.developers.get(grant.holder, ""),
            tools=grant.tools,
            read_roots=grant.read_roots,
            write_roots=grant.write_roots,
            quotas=grant.quotas,
            valid_from=self.terms.order.issued_at,
            expires_at=grant.expires_at,
            may_delegate=grant.may_delegate,
        )
        return Action(
            actor=grant.signer_key_id,
            grant=grant.parent,
            what=f"the delegation of {grant.id}",
            issues=child,
            until=receipt.occurred_at,
            capability_objection=None if child.holder else f"{grant.holder} is no developer",
        )

    def _revocation(self, receipt: wire.Revoked, flag: Flag) -> Action:
        revocation = receipt.revocation
        target = self.grants.get(revocation.grant)
        if target is None:
            problem = f"revokes the grant {revocation.grant}, which was never issued"
            stop_replay(self, receipt, flag, "cause-absent", problem)
        is_above = target.parent is not None and revocation.under in (target.parent, ROOT_GRANT)
        return Action(
            actor=revocation.signer_key_id,
            grant=revocation.under,
            what=f"the revocation of {target.id}",
            revokes=target.id,
            causes=[target.issued_by],
            role_objection=None if is_above else "only its parent or the root revokes a grant",
        )

    # How each event changes the state

    def _note_start(self, start: wire.Started, action: Action, flag: Flag) -> None:
        self.state.started_at = start.occurred_at
        if isinstance(start, open_v2.Started):
            self.state.client, self.state.confinement = start.client, start.confinement

    def _note_approval(self, receipt: wire.Approved, action: Action, flag: Flag) -> None:
        self._seen_claims.add(_shortened(receipt.approval.digest))
        approvals.note(receipt, self.state)

    def _note_result(self, receipt: wire.Checked, action: Action, flag: Flag) -> None:
        self._seen_claims.add(_shortened(receipt.result.digest))
        check_runs.note_run(receipt, self.terms, self.state)

    def _note_import(self, imported: wire.Imported, action: Action, flag: Flag) -> None:
        self.state.unsealed_logs.discard(imported.source)
        self.state.log_formats.add(imported.format)
        self.state.level = "imported"
        for gap in imported.gaps if isinstance(imported, open_v2.Imported) else ():
            flag("calls-unknown", f"the log {imported.source} is incomplete: {gap}")

    def _note_close(self, closing: wire.Closed, action: Action, flag: Flag) -> None:
        self.state.closing = msgspec.convert(closing, Closing, from_attributes=True)
        if logs := self.state.unsealed_logs:
            flag("cause-absent", f"closes without the digest of the log {min(logs)}")

    def _note_call(self, call: wire.Called, action: Action, flag: Flag) -> None:
        request, state = call.request, self.state
        if type(request) is wire.SignedRequest:
            self._seen_claims.add(_shortened(request.digest))
        elif type(request) is wire.ImportedRequest:
            self._note_origin(request.origin)
        level = request.level
        if level != state.level:
            state.level = max(level, state.level or level, key=LEVELS.index)
        if call.denial is None:
            self.open_calls[call.sequence] = request.grant
            state.calls += 1
            if type(call) is open_v2.Called and call.paths_unknown:
                flag("calls-unknown", f"the paths of {action.what or request.tool} are not known")
            if action.causes:
                approvals.use(request, action.causes[0], state)

    def _note_outcome(self, outcome: wire.Finished, action: Action, flag: Flag) -> None:
        grant_id = self.open_calls.pop(outcome.call, None)
        if grant_id is None:
            flag("cause-absent", f"receipt {outcome.call} is no allowed call without an outcome")
            return
        self.state.slot_items.pop(outcome.call, None)
        if used := outcome.used:
            grant = self.grants[grant_id]
            if reason := outside_roots(grant, used.reads, used.writes):
                flag("outside-roots", f"by the worker's own account {reason}", grant.holder)
            for tool in used.tools:
                cost, needs_approval = self.terms.price_of(tool)
                for quota in cost:
                    if not grant.quota_left(quota):
                        problem = f"the worker used {tool} with none of the quota {quota} left"
                        flag("quota-exceeded", problem, grant.holder)
                    grant.used_by_workers[quota] = grant.used_by_workers.get(quota, 0) + 1
                if needs_approval or not matches(grant.tools, tool):
                    problem = f"the worker used {tool}, which its grant alone does not allow"
                    flag("not-authorized", problem, grant.holder)

    def _note_read(self, read: wire.DocumentRead, action: Action, flag: Flag) -> None:
        if read.origin:
            self._note_origin(read.origin)
        if read.call and self.open_calls.get(read.call) != read.grant:
            flag("cause-absent", f"receipt {read.call} is no open call under the same grant")
        elif read.denial is None:
            documents.note_use(read, self.terms, self.state)

    def _note_origin(self, origin: wire.Origin) -> None:
        self.state.unsealed_logs.add(origin.source)
        if at := origin.logged_at:
            self.state.first_logged_at = min(at, self.state.first_logged_at or at)

    def has_seen(self, digest: str) -> bool:
        """Whether a receipt of this round holds the claim with this digest."""
        return _shortened(digest) in self._seen_claims

    def _check_unused(self, digest: str, flag: Flag) -> None:
        """Report a reused claim. This runs first, so the Sidecar is blamed for what follows."""
        if self.has_seen(digest):
            flag("claim-invalid", "holds a claim that an earlier receipt has used up")


_UNDER_A_GRANT = frozenset({"call", "read", "delegate", "revoke"})
_ACTIONS: Mapping[str, Callable[[Rules, Any, Flag], Action]] = {
    "start": Rules._start,
    "delegate": Rules._delegation,
    "revoke": Rules._revocation,
    "call": Rules._call,
    "read": Rules._read,
    "outcome": Rules._outcome,
    "approve": Rules._claim,
    "check": Rules._claim,
    "import": Rules._import,
    "close": Rules._close,
}
_UPDATES: Mapping[str, Callable[[Rules, Any, Action, Flag], None]] = {
    "start": Rules._note_start,
    "call": Rules._note_call,
    "read": Rules._note_read,
    "outcome": Rules._note_outcome,
    "approve": Rules._note_approval,
    "check": Rules._note_result,
    "import": Rules._note_import,
    "close": Rules._note_close,
}


def _shortened(digest: str) -> int:
    """The first 120 bits of a digest, which tell claims apart in far less memory."""
    try:
        return int(digest[:30], 16)
    except ValueError:  # replay goes on after a forged claim, whose digest can be any text
        return 0


def _date_from_log(action: Action, origin: wire.Origin) -> None:
    action.what = f"{action.what or action.tool} ({origin.source} line {origin.line})"
    action.until = origin.logged_at or action.until
    action.logged_at, action.is_imported = origin.logged_at, True
