"""Reading a 0.1 work order, and checking the rules that it must keep by itself. SPEC 6.1."""

import re
from collections.abc import Iterator
from typing import Any

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import key_id
from bundle_format.values import from_base64url, to_seconds
from bundle_format.wire import owp_history_order as wire
from owp_verify.profiles.owp_history.digests import domain_digest, is_sorted
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys, RecordKind
from owp_verify.replay.roots import covers
from owp_verify.replay.work_order import keys_by_id, read_work_order
from owp_verify.verdict import Order, Party

WORK_ORDER = RecordKind[wire.WorkOrder](wire.WorkOrder, [wire.domain("work-order")], ["0.1"])

ROLES = ["Maintainer", "Manager", "Developer", "Verifier", "Sidecar", "Acceptor"]
DELEGABLE_TOOLS = {"owp.repo_read", "owp.apply_patch", "owp.run_tests", "owp.rollback_patch"}
MANAGER_TOOLS = {
    "owp.activate_root_grant",
    "owp.compose_proof",
    "owp.create_pr_proposal",
    "owp.delegate_grant",
    "owp.request_acceptance",
    "owp.request_pr_proposal",
    "owp.revoke_grant",
    "owp.start_retry",
}
VERIFIER_ARGV = [
    *("/opt/venv/bin/python", "-I", "-m", "pytest", "-q", "-c", "/dev/null"),
    *("--rootdir=/fixed-tests", "--confcutdir=/fixed-tests", "/fixed-tests/verifier_test.py"),
]
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "csh", "tcsh", "env"}
_DIMENSIONS = ["authority", "scope", "execution", "result"]
_SLOT_KINDS = {
    "patch_input": ("text/x-diff", "scope"),
    "patch_result": ("application/json", "execution"),
    "patch_denial_audit": ("text/x-diff", "none"),
    "developer_test_result": ("application/json", "execution"),
    "verifier_result": ("application/json", "result"),
    "verifier_independent_result": ("application/json", "independent_result"),
}
_RESERVED_FOLDERS = {
    *(".pending", "evidence", "manifest.json", "manifest.sig", "keys"),
    *("protocol", "source", "fixed-tests", "schemas"),
}
_NOT_IN_SLOT_PATH = re.compile(r"[^\x00-\x7f]|[\\*?\[\]]|(?:^|/)\.{0,2}(?:/|\Z)")


class Terms:
    """A valid work order, with lookups for its keys, test profiles and evidence slots.

    `maintainer`, `manager` and the other roles hold key ids.
    """

    def __init__(self, order: wire.WorkOrder) -> None:
        self.order = order
        bindings = order.key_bindings
        self.keys = {b.key_id: from_base64url(b.public_key_b64url) for b in bindings}
        self.role_of = {binding.key_id: binding.role for binding in bindings}
        self.name_of = {binding.key_id: binding.subject_id for binding in bindings}
        self.maintainer, self.manager, self.developer, self.verifier = list(self.keys)[:4]
        self.sidecar, self.acceptor = list(self.keys)[4:]
        self.tests = {profile.test_mode: profile for profile in order.test_profiles}
        self.slots = {f"evidence/{slot.path}": slot for slot in order.evidence_policy.artifacts}

    def keys_of(self, *key_ids: str) -> Keys:
        """Return the public keys with these ids, by id."""
        return {key: self.keys[key] for key in key_ids}


def read_order(bundle: Bundle, context: Context) -> Terms | None:
    """Return the work order's terms and record its parties, or None if it is not valid."""
    order = read_work_order(bundle, context, WORK_ORDER, _keys_in, _faults)
    if order is None:
        return None
    context.signed(order.signer_key_id, order.issued_at)
    context.parties = [
        Party(role=binding.role.lower(), name=binding.subject_id, key_id=binding.key_id)
        for binding in order.key_bindings
    ]
    context.order = Order(
        digest=order.digest,
        objective=order.objective,
        repository=order.repository,
        base_commit=order.source_commit,
        write_roots=order.allowed_write_roots,
        issued_at=order.issued_at,
        deadline=order.deadline,
    )
    return Terms(order)


def scope_faults(scope: wire.WorkOrder | wire.RootTemplate | wire.Grant) -> Iterator[str]:
    """Yield what is wrong with the tools and roots of a work order, root template or grant."""
    if not scope.allowed_tools or not is_sorted(list(scope.allowed_tools)):
        yield "its tools are not a sorted, non-empty list"
    if not scope.allowed_read_roots or not is_sorted(scope.allowed_read_roots):
        yield "its read roots are not a sorted, non-empty list"
    if not is_sorted(scope.allowed_write_roots):
        yield "its write roots are not sorted"
    if not _within(scope.allowed_write_roots, scope.allowed_read_roots):
        yield "its write roots reach outside its read roots"


def _keys_in(order: Any) -> Keys:
    return keys_by_id(binding["public_key_b64url"] for binding in order["key_bindings"])


def _within(roots: list[str], outer_roots: list[str]) -> bool:
    return all(covers(outer_roots, root) for root in roots)


def _faults(order: wire.WorkOrder) -> Iterator[str]:
    yield from scope_faults(order)
    if order.issued_at >= order.deadline:
        yield "its deadline is not after its issue"
    if to_seconds(order.retention_until) < to_seconds(order.deadline) + 3600:
        yield "its retention ends less than an hour after its deadline"
    if order.replay_profile.source_artifact_sha256 != order.source_artifact.sha256:
        yield "its replay profile names another source archive"
    if order.replay_profile_digest != domain_digest(
        "replay-profile/v0.1", profile=order.replay_profile
    ):
        yield "replay_profile_digest is not the digest of its replay profile"
    gate = order.approval_gates[0]
    if gate.gate_id != domain_digest(
        "approval-gate-id/v0.1",
        tool_name=gate.tool_name,
        required_role=gate.required_role,
        max_validity_seconds=gate.max_validity_seconds,
        scope_schema=gate.scope_schema,
    ):
        yield "gate_id is not the digest of its approval gate"
    yield from _party_faults(order)
    yield from (f"root grant template: {fault}" for fault in _template_faults(order))
    yield from _test_faults(order)
    yield from _predicate_faults(order)
    yield from _slot_faults(order)


def _party_faults(order: wire.WorkOrder) -> Iterator[str]:
    bindings = order.key_bindings
    if [binding.role for binding in bindings] != ROLES:
        yield f"its key bindings are not {', '.join(ROLES)}, in that order"
    if any(b.key_id != key_id(from_base64url(b.public_key_b64url)) for b in bindings):
        yield "a key id is not that of its key"
    if len({b.key_id for b in bindings}) < 6 or len({b.subject_id for b in bindings}) < 6:
        yield "two roles share a key or a name"
    if (order.issuer_id, order.signer_key_id) != (bindings[0].subject_id, bindings[0].key_id):
        yield "its issuer and signer is not its Maintainer"
    if order.acceptor_key_ids != [bindings[5].key_id]:
        yield "acceptor_key_ids is not just its Acceptor's key"


def _template_faults(order: wire.WorkOrder) -> Iterator[str]:
    root, (maintainer, manager) = order.root_grant_template, order.key_bindings[:2]
    yield from scope_faults(root)
    parties = (root.issuer_key_id, root.subject_key_id, root.subject_agent_id)
    if parties != (maintainer.key_id, manager.key_id, manager.subject_id) or not root.may_delegate:
        yield "it is not a delegable grant from the Maintainer to the Manager"
    if not order.issued_at == root.issued_at <= root.valid_from < root.expires_at == order.deadline:
        yield "its times do not run from the work order's issue to its deadline"
    quota, ceiling = root.quota, order.quota_ceiling
    if not 1 <= quota.tool_calls <= ceiling.tool_calls:
        yield "its tool calls are none, or more than the ceiling"
    if quota.repair_rounds > min(1, ceiling.repair_rounds):
        yield "its repair rounds are more than one, or more than the ceiling"
    ordered_tools = set(order.allowed_tools)
    if (
        not MANAGER_TOOLS | (DELEGABLE_TOOLS & ordered_tools)
        <= {*root.allowed_tools}
        <= ordered_tools
    ):
        yield "its tools are not the Manager's and the work order's delegable ones"
    if not (
        _within(root.allowed_read_roots, order.allowed_read_roots)
        and _within(root.allowed_write_roots, order.allowed_write_roots)
    ):
        yield "its roots reach outside the work order's"


def _test_faults(order: wire.WorkOrder) -> Iterator[str]:
    modes = [tests.test_mode for tests in order.test_profiles]
    if modes not in (["verifier"], ["developer", "verifier"]):
        yield "its test profiles are not the Verifier's, after at most one for the Developer"
    for tests in order.test_profiles:
        program, source = tests.command.argv[0], tests.fixed_test_source
        if not program.startswith("/") or program.rpartition("/")[2] in _SHELLS:
            yield f"the {tests.test_mode} command is a shell, or has no absolute path"
        if tests.command_digest != domain_digest("test-command/v0.1", command=tests.command):
            yield f"the {tests.test_mode} command_digest is not the digest of its command"
        is_verifiers = tests.test_mode == "verifier"
        if is_verifiers and tests.command.argv != VERIFIER_ARGV:
            yield "the verifier command is not the one that the protocol fixes"
        if is_verifiers != bool(source) or tests.fixed_test_source_digest != (
            source and source.sha256
        ):
            yield f"the {tests.test_mode} profile has the wrong fixed test"


def _predicate_faults(order: wire.WorkOrder) -> Iterator[str]:
    lists = (order.preconditions, order.invariants, order.postconditions)
    specs: list[wire.PredicateSpec] = [spec for specs in lists for spec in specs]
    if not all(is_sorted([spec.predicate_id for spec in specs]) for specs in lists):
        yield "a list of predicates is not sorted by id"
    if len({spec.predicate_id for spec in specs}) < len(specs):
        yield "a predicate is in two lists"
    for spec in specs:
        if fault := _spec_fault(spec, order):
            yield f"the predicate {spec.__struct_config__.tag} {fault}"
    tests = order.test_profiles[-1]
    expected = (tests.command_digest, tests.expected_exit_code, tests.fixed_test_source_digest)
    rules = [spec.arguments for spec in order.postconditions if isinstance(spec, wire.TestsSpec)]
    if [(r.command_digest, r.expected_exit_code, r.fixed_test_source_digest) for r in rules] != [
        expected
    ]:
        yield "it does not have exactly one tests_passed, matching the Verifier's profile"


def _spec_fault(spec: wire.PredicateSpec, order: wire.WorkOrder) -> str | None:
    tools = spec.applies_to_tools
    if spec.predicate_id != domain_digest(
        "predicate-id/v0.1",
        name=spec.__struct_config__.tag,
        version=spec.version,
        applies_to_tools=tools,
        arguments=spec.arguments,
    ):
        return "has an id that is not its digest"
    if not is_sorted(list(tools)) or not set(tools) & set(order.allowed_tools):
        return "applies to tools that are unsorted, or none of which is allowed"
    match spec:
        case wire.PathSpec(arguments=paths):
            is_valid = is_sorted(paths.allowed_roots) and {*tools} <= {
                "owp.repo_read",
                "owp.apply_patch",
            }
        case wire.ToolSpec(arguments=rule):
            is_valid = is_sorted(list(rule.allowed_tools)) and rule.tool_name in rule.allowed_tools
        case wire.QuotaSpec():
            is_valid = True
        case _:
            is_valid = tools == ["owp.run_tests"]
    return None if is_valid else "has tools or arguments that it cannot have"


def _slot_faults(order: wire.WorkOrder) -> Iterator[str]:
    """Check the evidence slots, which reserve a path and a size for each file to be cited."""
    slots = order.evidence_policy.artifacts
    independent = order.independence_policy == "independent_test_source_required"
    if order.required_evidence_dimensions != _DIMENSIONS + ["independent_result"] * independent:
        yield "its evidence dimensions do not fit its independence policy"
    count = {purpose: sum(slot.purpose == purpose for slot in slots) for purpose in _SLOT_KINDS}
    in_order = [(purpose, index + 1) for purpose in _SLOT_KINDS for index in range(count[purpose])]
    if [(slot.purpose, slot.ordinal) for slot in slots] != in_order:
        yield "its evidence slots are not in order of purpose and ordinal"
    if not (
        1 <= count["patch_input"] == count["patch_result"] <= 4
        and count["patch_denial_audit"] == 2
        and count["developer_test_result"] in ((1, 2, 3, 4) if order.test_profiles[1:] else (0,))
        and 1 <= count["verifier_result"] <= 4
        and count["verifier_independent_result"] == independent
    ):
        yield "it has too many or too few evidence slots of some purpose"
    if min(len({slot.name for slot in slots}), len({slot.path for slot in slots})) < len(slots):
        yield "two evidence slots share a name or a path"
    if sum(slot.max_size_bytes for slot in slots) > 16 << 20:
        yield "its evidence slots hold more than 16 MiB"
    for slot in slots:
        if _NOT_IN_SLOT_PATH.search(slot.path) or slot.path.partition("/")[0] in _RESERVED_FOLDERS:
            yield f"the evidence slot {slot.name} has a path that it cannot have"
        if (slot.media_type, slot.evidence_dimension) != _SLOT_KINDS[slot.purpose] or (
            slot.media_type == "text/x-diff" and slot.max_size_bytes > 65536
        ):
            yield f"the evidence slot {slot.name} does not fit its purpose"
