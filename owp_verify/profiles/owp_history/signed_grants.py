"""Reading and checking the grants, which 0.1 keeps as records apart from the receipts.

The bundle holds refused grants as well as issued ones. SPEC 6.2.
"""

from collections.abc import Iterator

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.values import to_seconds
from bundle_format.wire import owp_history_order as wire
from owp_verify.profiles.owp_history.order import DELEGABLE_TOOLS, Terms, scope_faults
from owp_verify.replay.context import Context
from owp_verify.replay.fold import REQUEST_SECONDS
from owp_verify.replay.grants import Grant
from owp_verify.replay.records import RecordKind, lines_of, read_record

GRANT = RecordKind[wire.Grant](wire.Grant, [wire.domain("capability-grant")])
MOST_GRANTS = 8  # issued; as many again can be refused


def read_grants(bundle: Bundle, context: Context, terms: Terms) -> dict[str, wire.Grant]:
    """Return the authentic grants by digest, and report each rule that one breaks."""
    grants: dict[str, wire.Grant] = {}
    keys = terms.keys_of(terms.maintainer, terms.manager, terms.developer, terms.verifier)
    lines = (line for part in bundle.parts("grants") for line in lines_of(bundle.read(part) or b""))
    for number, line in enumerate(lines, 1):
        where = f"grant {number}"
        if number > 2 * MOST_GRANTS:
            context.findings.add("limit-exceeded", where, "is past what protocol 0.1 can hold")
            break
        grant = read_record(context, line, GRANT, keys, where)
        if grant is None:
            continue
        if grants.setdefault(grant.digest, grant) is not grant:
            context.findings.add("record-repeated", where, "is in the bundle twice")
            continue
        context.signed(grant.signer_key_id, grant.issued_at)
        for fault in _faults(grant, terms):
            context.findings.flag_for(where, grant.signer_key_id)("grant-invalid", fault)
    return grants


def to_replay_grant(grant: wire.Grant) -> Grant:
    """Convert a signed 0.1 grant to the form that replay uses for every profile."""
    return Grant(
        id=grant.grant_id,
        parent=grant.parent_grant_id,
        holder=grant.subject_key_id,
        tools=grant.allowed_tools,
        read_roots=grant.allowed_read_roots,
        write_roots=grant.allowed_write_roots,
        quotas=structs.asdict(grant.quota),
        valid_from=grant.valid_from,
        expires_at=grant.expires_at,
        may_delegate=grant.may_delegate,
        single_use=grant.usage_mode == "single_use",
    )


def child_objection(child: wire.Grant, terms: Terms, at: str) -> str | None:
    """Say why 0.1 forbids delegating this grant at the time `at`, or return None.

    `decide` separately checks that the grant is no wider than its parent.
    """
    if child.subject_key_id == terms.verifier:
        if child.allowed_tools != ["owp.run_tests"] or child.allowed_write_roots:
            return "a Verifier's grant may only run tests"
    else:
        tools = DELEGABLE_TOOLS - (set() if "developer" in terms.tests else {"owp.run_tests"})
        if not tools.issuperset(child.allowed_tools):
            return "the new grant has a tool that a Developer may not use"
    order = terms.order
    if child.issued_at < order.root_grant_template.valid_from or child.expires_at != order.deadline:
        return "the new grant predates the root grant, or does not end at the deadline"
    if not 0 <= to_seconds(at) - to_seconds(child.issued_at) <= REQUEST_SECONDS:
        return f"the new grant was not signed in the {REQUEST_SECONDS} seconds before"
    return None


def _faults(grant: wire.Grant, terms: Terms) -> Iterator[str]:
    yield from scope_faults(grant)
    if grant.signer_key_id != grant.issuer_key_id:
        yield "its signer is not its issuer"
    if not grant.issued_at <= grant.valid_from < grant.expires_at:
        yield "its times are out of order"
    if grant.quota.tool_calls == 0:
        yield "it allows no tool call"
    if grant.parent_grant_id is None:
        template = structs.asdict(terms.order.root_grant_template)
        if any(getattr(grant, name) != value for name, value in template.items()):
            yield "it is a root grant, but not the work order's template"
        return
    if grant.may_delegate or grant.quota.repair_rounds:
        yield "a child grant can neither be delegated nor hold repair rounds"
    subject = grant.subject_key_id
    if subject not in (terms.developer, terms.verifier) or (
        terms.name_of[subject] != grant.subject_agent_id
    ):
        yield "its subject is neither the Developer nor the Verifier"
