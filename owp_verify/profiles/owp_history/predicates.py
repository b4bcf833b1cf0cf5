"""Evaluating a call's predicates again, and comparing that with the recorded results.

A predicate is a condition in the work order, such as `path_allowed` or `tests_passed`. SPEC 6.4.
"""

from msgspec import structs

from bundle_format.strict_json import digest_of
from bundle_format.wire import owp_history_order as order_wire
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history.digests import domain_digest, is_sorted
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.findings import Flag
from owp_verify.replay.grants import Action, Grant
from owp_verify.replay.roots import covers

_FALSE, _CLOSED = "PREDICATE_FALSE", "FAIL_CLOSED"
_IMPOSSIBLE = "a result that its input cannot have"  # equals no code that a receipt can record


def replay(
    call: wire.ToolCall,
    arguments: wire.Arguments,
    terms: Terms,
    grant: Grant,
    action: Action,
    flag: Flag,
) -> None:
    """Check the recorded results, and add the call's paths and any objection to `action`."""
    specs = _applicable(call, arguments, terms.order)
    results = call.predicate_results
    _add_paths(call, arguments, action)
    if [spec.predicate_id for spec in specs] != [result.predicate_id for result in results]:
        flag("predicate-wrong", "does not record exactly the predicates that apply to it")
        return
    for spec, result in zip(specs, results, strict=True):
        name = spec.__struct_config__.tag
        error = _evaluate(spec, result, call, arguments, terms, grant)
        input_digest = domain_digest(
            "predicate-input/v0.1", predicate_id=spec.predicate_id, input=result.input
        )
        if (result.arguments_digest, result.input_digest) != (
            digest_of(spec.arguments),
            input_digest,
        ):
            flag("predicate-wrong", f"gives {name} digests that are not of its arguments and input")
        if (result.passed, result.error_code) != (error is None, error):
            recorded = "passed" if result.passed else result.error_code
            flag(
                "predicate-wrong", f"records {name} as {recorded}; replay gives {error or 'passed'}"
            )
        if error and not isinstance(spec, order_wire.TestsSpec):
            action.predicate_objection = f"the predicate {name} does not hold"


def _applicable(
    call: wire.ToolCall, arguments: wire.Arguments, order: order_wire.WorkOrder
) -> list[order_wire.PredicateSpec]:
    specs: list[order_wire.PredicateSpec] = [*order.preconditions, *order.invariants]
    if getattr(arguments, "test_mode", None) == "verifier" and call.policy_decision == "allow":
        specs += order.postconditions
    specs = [spec for spec in specs if call.tool_name in spec.applies_to_tools]
    return sorted(specs, key=lambda spec: spec.predicate_id)


def _requested_paths(arguments: wire.Arguments) -> list[str]:
    if isinstance(arguments, wire.ReadArguments):
        return [arguments.path]
    return arguments.target_paths if isinstance(arguments, wire.PatchArguments) else []


def _add_paths(call: wire.ToolCall, arguments: wire.Arguments, action: Action) -> None:
    """Give `action` the paths that the call reads or writes, as requested and as resolved."""
    requested = _requested_paths(arguments)
    inputs = [r.input for r in call.predicate_results if isinstance(r, wire.PathResult)]
    if call.policy_decision == "deny":
        # OpenWorkProof's Sidecar compares only the last path predicate with the grant's roots.
        # Judge its denials the same way, or an honest one would be called unfounded.
        inputs = inputs[-1:]
        if not inputs:
            return
    resolved = [entry.resolved_relative_path for one in inputs for entry in one.resolved_entries]
    if None in resolved or any(
        one.requested_paths != requested or not one.resolution_manifest_digest for one in inputs
    ):
        action.capability_objection = "its paths were not all resolved"
    paths = list(dict.fromkeys([*requested, *filter(None, resolved)]))
    if isinstance(arguments, wire.ReadArguments):
        action.reads = paths
    else:
        action.writes = paths


def _evaluate(
    spec: order_wire.PredicateSpec,
    result: wire.PredicateResult,
    call: wire.ToolCall,
    arguments: wire.Arguments,
    terms: Terms,
    grant: Grant,
) -> str | None:
    """Return the error code that a predicate must record, or None if it passes.

    An input other than the one that replay expects gives `FAIL_CLOSED`.
    """
    match spec, result:
        case order_wire.PathSpec(arguments=paths), wire.PathResult():
            return _path_error(paths, result.input, _requested_paths(arguments))
        case order_wire.ToolSpec(arguments=tools), wire.ToolResult():
            if result.input.actual_tool_name != call.tool_name:
                return _CLOSED
            return None if call.tool_name == tools.tool_name else _FALSE
        case order_wire.QuotaSpec(arguments=quota), wire.QuotaResult():
            balance = grant.remaining["tool_calls"]
            expected = (grant.id, "tool_calls", 1, balance, call.previous_receipt_digest)
            if structs.astuple(result.input) != expected:
                return _CLOSED
            return None if (quota.metric, quota.amount) == ("tool_calls", 1) and balance else _FALSE
        case order_wire.TestsSpec(), wire.TestsResult() if isinstance(
            arguments, wire.TestArguments
        ):
            return _tests_error(result.input, call, arguments, terms.tests["verifier"])
    return _IMPOSSIBLE


def _path_error(
    rule: order_wire.PathRule, given: wire.PathInput, requested: list[str]
) -> str | None:
    resolved = [entry.resolved_relative_path for entry in given.resolved_entries]
    if (
        [entry.requested_path for entry in given.resolved_entries] != given.requested_paths
        or not is_sorted(given.requested_paths)
        or (given.resolution_manifest_digest is None and any(resolved))
    ):
        return _IMPOSSIBLE
    if given.requested_paths != requested:
        return _CLOSED
    if given.resolution_manifest_digest is None:
        return _FALSE
    if None in resolved:
        return _CLOSED
    paths = [*requested, *filter(None, resolved)]
    return None if all(covers(rule.allowed_roots, path) for path in paths) else _FALSE


def _tests_error(
    given: wire.TestsInput,
    call: wire.ToolCall,
    arguments: wire.TestArguments,
    profile: order_wire.TestProfile,
) -> str | None:
    if (given.actual_exit_code is None) != (given.test_evidence_digest is None):
        return _IMPOSSIBLE
    expected = structs.replace(
        given,
        command_digest=profile.command_digest,
        expected_exit_code=profile.expected_exit_code,
        container_image_digest=profile.container_image_digest,
        fixed_test_source_digest=profile.fixed_test_source_digest,
        source_commit=arguments.source_commit,
        candidate_commit=arguments.candidate_commit,
        workspace_manifest_digest=arguments.workspace_manifest_digest,
    )
    if given != expected or given.actual_exit_code is None:
        return _CLOSED
    if call.execution_status == "failed":
        return _IMPOSSIBLE
    return None if given.actual_exit_code == profile.expected_exit_code else _FALSE
