"""Grants and quota, and `decide`: what the answer to an action has to be.

The verifier compares that answer with what was recorded. The recorder asks for it before a
tool runs. SPEC 5.2.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from owp_verify.replay.roots import covers, covers_write, matches


class Grant(Struct, kw_only=True):
    """A grant's terms, and how much of it has been used."""

    id: str
    parent: str | None
    holder: str  # key id
    tools: Sequence[str]
    read_roots: Sequence[str]
    write_roots: Sequence[str]
    quotas: Mapping[str, int]
    valid_from: str
    expires_at: str
    may_delegate: bool
    single_use: bool = False
    remaining: dict[str, int] = {}
    used_by_workers: dict[str, int] = {}  # quota that `remaining` does not show as spent
    uses: int = 0
    issued_by: int = 0  # receipt
    revoked_by: int = 0  # receipt; 0 while the grant stands
    revoked_at: str = ""  # the time of that receipt
    children: list[str] = []

    def quota_left(self, name: str) -> int:
        """How much of a quota can still be spent."""
        left = self.remaining.get(name, 0)
        return max(left - self.used_by_workers.get(name, 0), 0) if self.used_by_workers else left


Grants = dict[str, Grant]


class Action(Struct, kw_only=True, gc=False):
    """What a receipt asks for, in terms that any profile has.

    A profile's own conditions come in as objections: each is None, or says what is wrong.
    """

    actor: str  # key id
    grant: str | None = None  # None for an event that needs no authority
    tool: str | None = None
    what: str | None = None  # how a finding names it, where the tool does not say enough
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    cost: Mapping[str, int] = {}
    issues: Grant | None = None
    revokes: str | None = None
    since: str | None = None  # the grant must be valid from this time ...
    until: str | None = None  # ... to this one
    causes: Sequence[int] = ()  # parents beyond those that the grant brings
    is_blocked_by_client: bool = False
    state_objection: str | None = None
    role_objection: str | None = None
    capability_objection: str | None = None
    approval_objection: str | None = None
    predicate_objection: str | None = None
    predicate_code: str = "not-authorized"
    logged_at: str | None = None  # for an action that a log dates
    is_imported: bool = False  # it happened before it was recorded, so nobody could deny it


class Ruling(Struct, gc=False):
    """The answer to an action: its denial if any, its charge, and the receipts that caused it."""

    denial: str | None
    remaining: Mapping[str, int]  # of each quota charged, afterwards
    parents: Sequence[int]
    reason: str = ""
    breach: str = ""  # the finding's code, should the action go ahead in spite of the denial


def decide(grants: Grants, action: Action, sequence: int) -> Ruling:
    """The decision, charge and causal parents of `action` as receipt number `sequence`."""
    if action.grant is None:
        return Ruling(None, {}, sorted(set(action.causes)))
    grant = grants[action.grant]
    refusal = _first_refusal(grant, action)
    if refusal is None:
        return allowance(grants, action)
    denial, reason, breach = refusal
    parents = {grant.issued_by, *action.causes}
    if grant.revoked_by:
        parents.add(grant.revoked_by)
    if denial == "STATE_DENIED":
        parents.add(sequence - 1)
    return Ruling(denial, {}, sorted(parents), reason, breach)


def allowance(grants: Grants, action: Action) -> Ruling:
    """The charge and parents of an action that went ahead, rightly or not."""
    assert action.grant is not None
    grant = grants[action.grant]
    left = grant.remaining
    remaining = {}
    for name, amount in action.cost.items():
        remaining[name] = after if (after := left.get(name, 0) - amount) > 0 else 0
    if not action.causes:
        return Ruling(None, remaining, [grant.issued_by])
    return Ruling(None, remaining, sorted({grant.issued_by, *action.causes}))


def carry_out(
    grants: Grants, action: Action, sequence: int, at: str, remaining: Mapping[str, int]
) -> None:
    """Update the grants for an action that went ahead. Nothing is ever refunded."""
    if action.grant is not None:
        grant = grants[action.grant]
        grant.uses += 1
        grant.remaining.update(remaining)
    if child := action.issues:
        if child.parent is not None:
            parent = grants[child.parent]
            parent.children.append(child.id)
            for name, amount in child.quotas.items():
                parent.remaining[name] = max(parent.remaining.get(name, 0) - amount, 0)
        child.remaining, child.issued_by = dict(child.quotas), sequence
        grants[child.id] = child
    if action.revokes is not None:
        family = [action.revokes]  # a revoked grant takes its descendants with it
        for grant_id in family:
            revoked = grants[grant_id]
            if not revoked.revoked_by:
                revoked.revoked_by, revoked.revoked_at = sequence, at
                family += revoked.children


def _first_refusal(grant: Grant, action: Action) -> tuple[str, str, str] | None:
    """The first denial that applies: its code, its reason, and the finding if it is ignored."""
    if action.is_blocked_by_client:
        return "CLIENT_DENIED", "the agent's own client blocked it", "not-authorized"
    if action.state_objection:
        return "STATE_DENIED", action.state_objection, "not-authorized"
    if action.actor != grant.holder:
        return "ROLE_DENIED", f"the actor does not hold the grant {grant.id}", "not-authorized"
    if action.role_objection:
        return "ROLE_DENIED", action.role_objection, "not-authorized"
    if (action.reads or action.writes) and (
        reason := outside_roots(grant, action.reads, action.writes)
    ):
        return "CAPABILITY_DENIED", reason, "outside-roots"
    if reason := _beyond_terms(grant, action) or action.capability_objection:
        return "CAPABILITY_DENIED", reason, "not-authorized"
    if action.approval_objection:
        return "APPROVAL_DENIED", action.approval_objection, "not-authorized"
    if action.predicate_objection:
        return "PREDICATE_DENIED", action.predicate_objection, action.predicate_code
    for name, amount in (action.issues.quotas if action.issues else action.cost).items():
        if amount > (left := grant.quota_left(name)):
            reason = f"it needs {amount} of the quota {name}, and the grant has {left} left"
            return "QUOTA_EXHAUSTED", reason, "quota-exceeded"
    return None


def outside_roots(grant: Grant, reads: Sequence[str], writes: Sequence[str]) -> str | None:
    """Describe the first path that the grant's roots do not cover, or return None."""
    for path in writes:
        if not covers_write(grant.write_roots, path):
            return f"it writes {path}, outside the grant's write roots {list(grant.write_roots)}"
    for path in reads:
        if not covers(grant.read_roots, path):
            return f"it reads {path}, outside the grant's read roots {list(grant.read_roots)}"
    return None


def _beyond_terms(grant: Grant, action: Action) -> str | None:
    if grant.revoked_by and not (action.logged_at and action.logged_at < grant.revoked_at):
        return f"the grant was revoked in receipt {grant.revoked_by}"
    if action.tool is not None and not matches(grant.tools, action.tool):
        return f"the grant does not include the tool {action.tool}"
    if action.since is not None and action.since < grant.valid_from:
        return f"the grant is valid only from {grant.valid_from}"
    if action.until is not None and action.until > grant.expires_at:
        return f"the grant expired at {grant.expires_at}"
    return _widening(grant, action.issues) if action.issues else None


def _widening(parent: Grant, child: Grant) -> str | None:
    if not parent.may_delegate:
        return "the grant may not be delegated"
    for tool in child.tools:
        if not matches(parent.tools, tool):
            return f"the new grant has the tool {tool}, which its parent lacks"
    for kind, roots, parent_roots, is_covered in (
        ("read", child.read_roots, parent.read_roots, covers),
        ("write", child.write_roots, parent.write_roots, covers_write),
    ):
        for root in roots:
            if not is_covered(parent_roots, root):
                return f"the new grant has the {kind} root {root}, outside its parent's"
    if child.valid_from < parent.valid_from or child.expires_at > parent.expires_at:
        return "the new grant is valid for longer than its parent"
    return None
