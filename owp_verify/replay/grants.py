"""Grants and quota, and `decide`: what the answer to an action has to be.

The verifier compares that answer with what was recorded. The recorder asks for it before a
tool runs. SPEC 5.2.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

WHOLE_TREE = "."


class Grant(Struct, kw_only=True):
    """A grant's terms, and its account."""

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
    uses: int = 0
    issued_by: int = 0  # receipt
    revoked_by: int = 0  # receipt; 0 while the grant stands
    children: list[str] = []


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
    state_objection: str | None = None
    role_objection: str | None = None
    capability_objection: str | None = None
    approval_objection: str | None = None
    predicate_objection: str | None = None
    predicate_code: str = "not-authorized"
    answers_instead: str | None = None  # key id of who breaks a rule by it, if not the actor


class Ruling(Struct, gc=False):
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
    remaining = {name: max(left.get(name, 0) - amount, 0) for name, amount in action.cost.items()}
    if not action.causes:
        return Ruling(None, remaining, [grant.issued_by])
    return Ruling(None, remaining, sorted({grant.issued_by, *action.causes}))


def carry_out(grants: Grants, action: Action, sequence: int, remaining: Mapping[str, int]) -> None:
    """Enter an action that went ahead in the accounts. Nothing is ever refunded."""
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
                revoked.revoked_by = sequence
                family += revoked.children


def covers(roots: Sequence[str], path: str) -> bool:
    for root in roots:
        if root == WHOLE_TREE:
            if path[0] != "/" and path[:5].lower() not in (".git", ".git/"):
                return True
        elif path.startswith(root) and (
            root == "/" or path[len(root) : len(root) + 1] in ("", "/")
        ):
            return True
    return False


def matches(patterns: Sequence[str], name: str) -> bool:
    """A pattern is a name, or a prefix followed by `*`. It also matches any narrower pattern."""
    for pattern in patterns:  # `any` takes twice as long, for every receipt
        if pattern == name or (pattern[-1] == "*" and name.startswith(pattern[:-1])):
            return True
    return False


def _first_refusal(grant: Grant, action: Action) -> tuple[str, str, str] | None:
    """Denial codes in their order of precedence."""
    if action.state_objection:
        return "STATE_DENIED", action.state_objection, "not-authorized"
    if action.actor != grant.holder:
        return "ROLE_DENIED", f"the actor does not hold the grant {grant.id}", "not-authorized"
    if action.role_objection:
        return "ROLE_DENIED", action.role_objection, "not-authorized"
    if reason := outside_roots(grant, action.reads, action.writes):
        return "CAPABILITY_DENIED", reason, "outside-roots"
    if reason := _beyond_terms(grant, action) or action.capability_objection:
        return "CAPABILITY_DENIED", reason, "not-authorized"
    if action.approval_objection:
        return "APPROVAL_DENIED", action.approval_objection, "not-authorized"
    if action.predicate_objection:
        return "PREDICATE_DENIED", action.predicate_objection, action.predicate_code
    for name, amount in (action.issues.quotas if action.issues else action.cost).items():
        left = grant.remaining.get(name, 0)
        if amount > left:
            reason = f"it needs {amount} of the quota {name}, and the grant has {left} left"
            return "QUOTA_EXHAUSTED", reason, "quota-exceeded"
    return None


def outside_roots(grant: Grant, reads: Sequence[str], writes: Sequence[str]) -> str | None:
    for path in writes:
        if not covers(grant.write_roots, path):
            return f"it writes {path}, outside the grant's write roots {list(grant.write_roots)}"
    for path in reads:
        if not covers(grant.read_roots, path):
            return f"it reads {path}, outside the grant's read roots {list(grant.read_roots)}"
    return None


def _beyond_terms(grant: Grant, action: Action) -> str | None:
    if grant.revoked_by:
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
    for kind, roots, parent_roots in (
        ("read", child.read_roots, parent.read_roots),
        ("write", child.write_roots, parent.write_roots),
    ):
        for root in roots:
            if not covers(parent_roots, root):
                return f"the new grant has the {kind} root {root}, outside its parent's"
    if child.valid_from < parent.valid_from or child.expires_at > parent.expires_at:
        return "the new grant is valid for longer than its parent"
    return None
