"""Reads the spans and log events that Claude Code, Codex and Gemini CLI export."""

from collections.abc import Iterator
from typing import Any

from owp_verify.producer.clients import CLAUDE_CODE, CODEX, GEMINI_CLI, Client
from owp_verify.producer.clients.codex import SCRIPT_TOOL, tool_name
from owp_verify.producer.ledgers.logs import gemini_cli
from owp_verify.producer.ledgers.logs.call_ids import is_random_id
from owp_verify.producer.ledgers.logs.codex.outputs import output_outcome
from owp_verify.producer.ledgers.logs.codex.scripts import Script
from owp_verify.producer.ledgers.logs.otlp.export import Signal
from owp_verify.producer.ledgers.logs.otlp.joining import Mention
from owp_verify.producer.ledgers.logs.outcomes import blocked, combined, failed, failure_in
from owp_verify.producer.ledgers.protocol import Call, Outcome
from owp_verify.producer.ledgers.text.json_text import as_list, as_object, as_text, structured

_CLAUDE_SPAN = "claude_code.tool"
_CLAUDE_PHASES = ("claude_code.tool.execution", "claude_code.tool.blocked_on_user")
_CLAUDE_EVENTS = ("claude_code.tool_decision", "claude_code.tool_result")
_CODEX_EVENTS = ("codex.tool_call_received", "codex.tool_decision", "codex.tool_result")
_CODEX_DENIALS = ("denied", "abort", "timed_out")
_GEMINI_SPANS = ("tool_call", "schedule_tool_calls")

Attributes = dict[str, Any]


def client_mentions(signal: Signal) -> list[Mention] | None:
    """List what a client's span or event says of calls. None means that it is no client's."""
    name, attributes = signal.name, signal.attributes
    if name in ("tool_decision", "tool_result") and "tool_name" in attributes:
        name = f"claude_code.{name}"
    if name == _CLAUDE_SPAN or name in _CLAUDE_PHASES or name in _CLAUDE_EVENTS:
        return list(_claude_code(signal, name))
    if name.startswith("claude_code."):
        return []
    if name in _CODEX_EVENTS:
        return list(_codex(signal, attributes | {"event.name": name}))
    if events := [event for event in signal.events if event.get("event.name") in _CODEX_EVENTS]:
        return [mention for event in events for mention in _codex(signal, event)]
    if name == "gemini_cli.tool_call":
        return [_gemini_event(signal)]
    if name in _GEMINI_SPANS and attributes.get("gen_ai.operation.name") == name:
        return list(_gemini_span(signal))
    return None


def _mention(
    signal: Signal, client: Client, tool: object, call_id: object, session: object
) -> Mention:
    """Start a mention of a call whose arguments and outcome are not known yet."""
    call_id = as_text(call_id)
    call = Call(
        line=signal.line,
        tool=str(tool or ""),
        arguments_missing=True,
        id=signal.span or call_id,
        identity=call_id if is_random_id(call_id) else None,
        client=client,
    )
    return Mention(call, f"{session}/{call_id}" if call_id else signal.span, call_id=call_id)


def _set_arguments(call: Call, logged: object) -> None:
    """The clients cut long arguments short, which leaves a string that is no JSON."""
    if isinstance(arguments := structured(logged), dict):
        call.arguments, call.arguments_missing = arguments, False


def _reported(attributes: Attributes) -> Outcome | None:
    success = str(attributes.get("success")).lower()
    return {"true": Outcome("succeeded"), "false": failed()}.get(success)


def _claude_code(signal: Signal, name: str) -> Iterator[Mention]:
    """The tool's span has the paths. Its child spans have the decision and the outcome."""
    attributes = signal.attributes
    call_id = attributes.get("tool_use_id") or attributes.get("gen_ai.tool.call.id")
    details = as_object(structured(attributes.get("tool_parameters"))) | attributes
    tool = attributes.get("tool_name") or attributes.get("gen_ai.tool.name")
    if tool == "mcp_tool" and "mcp_tool_name" in details:
        tool = f"mcp__{details.get('mcp_server_name')}__{details['mcp_tool_name']}"
    mention = _mention(signal, CLAUDE_CODE, tool, call_id, attributes.get("session.id"))
    call, mention.is_phase = mention.call, name in _CLAUDE_PHASES
    call.subagent = as_text(attributes.get("agent_id"))
    if "full_command" in details:
        _set_arguments(call, {"command": details["full_command"]})
    elif "file_path" in details:
        _set_arguments(call, {"file_path": details["file_path"]})
        call.arguments_missing = call.tool not in CLAUDE_CODE.file_tools  # it may have more paths
    _set_arguments(call, attributes.get("gen_ai.tool.call.arguments"))
    _set_arguments(call, attributes.get("tool_input"))
    if "reject" in (attributes.get("decision"), attributes.get("decision_type")):
        call.outcome = blocked()
    else:
        call.outcome = failed() if signal.has_error else _reported(attributes)
    # Without an id, an accepting decision cannot be joined with the result that follows it.
    if call_id or call.outcome or name != "claude_code.tool_decision":
        yield mention


def _codex(signal: Signal, event: Attributes) -> Iterator[Mention]:
    """Log events have a call's arguments and output. The events in spans have neither."""
    tool = tool_name(event.get("tool_namespace"), str(event.get("tool_name") or ""))
    mention = _mention(signal, CODEX, tool, event.get("call_id"), event.get("conversation.id"))
    call = mention.call
    call.id = mention.call_id
    if "arguments" in event:
        call.arguments, call.arguments_missing = structured(event["arguments"]), False
    if str(event.get("agent_name")).startswith("/root/"):
        call.subagent = as_text(event.get("conversation.id"))
    if event["event.name"] == "codex.tool_result":
        reported = _reported(event)
        # For a command, `success` says only that it started.
        if tool in CODEX.shells and reported and reported.status == "succeeded":
            reported = Outcome(None)
        told = output_outcome(tool, event["output"]) if "output" in event else None
        call.outcome = combined(reported, told)
    elif str(event.get("decision")).lower() in _CODEX_DENIALS:
        call.outcome = blocked()
    if event["event.name"] == "codex.tool_call_received" and "cell.id" in event:
        mention.batch = signal.trace
    if tool not in (SCRIPT_TOOL, "wait"):
        yield mention
    elif tool == SCRIPT_TOOL and call.outcome and call.outcome.status == "blocked":
        # Every call of a script has log events of its own, but for one that a hook blocks.
        yield Mention(Script(call).blocked_call(), mention.key, replaces_batch=signal.trace)


def _gemini_event(signal: Signal) -> Mention:
    attributes = signal.attributes
    mention = _mention(signal, GEMINI_CLI, attributes.get("function_name"), None, None)
    call, mention.replaces_batch = mention.call, signal.parent
    _set_arguments(call, attributes.get("function_args"))
    outcome = _reported(attributes)
    if attributes.get("decision") == "reject":
        call.outcome = blocked()
    elif outcome and outcome.status == "failed":
        call.outcome = gemini_cli.error_outcome(attributes.get("error"))
    elif failure := failure_in(structured(attributes.get("metadata"))):
        call.outcome = failure
    elif call.tool in GEMINI_CLI.shells and _may_run_on(call):
        call.outcome = Outcome(None)
    else:
        call.outcome = outcome
    return mention


def _may_run_on(command: Call) -> bool:
    return command.arguments_missing or bool(as_object(command.arguments).get("is_background"))


def _gemini_span(signal: Signal) -> Iterator[Mention]:
    """A call that ran has a span. A blocked one shows only in the span of its whole batch."""
    attributes, is_batch = signal.attributes, signal.name == "schedule_tool_calls"
    requests = structured(attributes.get("gen_ai.input.messages"))
    results = structured(attributes.get("gen_ai.output.messages"))
    if not is_batch:
        named = {"name": attributes.get("gen_ai.tool.name")}
        named["callId"] = attributes.get("gen_ai.tool.call_id")
        requests, results = [named | as_object(requests)], [results]
    batch = signal.span if is_batch else signal.parent
    result_of = {
        str(as_object(result.get("request")).get("callId")): result
        for result in map(as_object, as_list(results))
    }
    for request in map(as_object, as_list(requests)):
        mention = _mention(signal, GEMINI_CLI, request.get("name"), request.get("callId"), batch)
        call, mention.batch = mention.call, batch
        call.id = mention.call_id
        _set_arguments(call, request.get("args"))
        result = result_of.get(str(mention.call_id), {})
        parts = as_object(result.get("response")).get("responseParts")
        call.outcome = gemini_cli.call_outcome(call.tool, result.get("status"), parts)
        yield mention
