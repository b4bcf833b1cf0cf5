"""Reads the tool spans of agent frameworks.

Each convention has its own names for the same things. These are OpenTelemetry's GenAI convention,
OpenInference, the Vercel AI SDK, Google ADK, Pydantic AI and OpenLLMetry.
"""

import re
from typing import Any

from bundle_format.errors import shortened
from owp_verify.producer.ledgers.logs.call_ids import is_random_id
from owp_verify.producer.ledgers.logs.otlp.export import Signal
from owp_verify.producer.ledgers.logs.otlp.joining import Mention
from owp_verify.producer.ledgers.logs.outcomes import failure_in
from owp_verify.producer.ledgers.protocol import Call, Outcome
from owp_verify.producer.ledgers.text.json_text import as_text, logged_arguments, structured

_OPERATION = "execute_tool"
_ADK_ARGUMENTS, _ADK_RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", _ADK_ARGUMENTS, "tool_arguments", "ai.toolCall.args"),
    *("ai.toolCall.input", "input.value", "traceloop.entity.input"),
)
_RESULTS = (
    *("gen_ai.tool.call.result", _ADK_RESULT, "tool_response", "ai.toolCall.result"),
    *("ai.toolCall.output", "output.value", "traceloop.entity.output"),
)
_TOOL_IN_SPAN_NAME = re.compile(r"(?:execute_tool |tools/call |tool_call \[)(.*?)\]?")
_ADK_SUMMARIES = ("(merged)", "(merged tools)")  # one more span about a group of parallel calls
_HIDDEN = re.compile(r"[\W_]*(?:redacted|masked|hidden|scrubbed\b.*)[\W_]*|N/A", re.IGNORECASE)


def is_agent_span(signal: Signal) -> bool:
    """Whether the span is a whole run of an agent."""
    operation = signal.attributes.get("gen_ai.operation.name")
    return operation == "invoke_agent" or _openinference_kind(signal) == "AGENT"


def framework_mention(signal: Signal, *, may_be_cut: bool) -> Mention | None:
    """Read a tool span, or return None for any other. Raises ValueError for cut arguments."""
    if not _is_tool_span(signal):
        return None
    attributes, named = signal.attributes, _TOOL_IN_SPAN_NAME.fullmatch(signal.name)
    tool = str(_first(attributes, _NAMES) or (named[1] if named else signal.name))
    if tool in _ADK_SUMMARIES:
        return None
    given = _first(attributes, _ARGUMENTS)
    # With content switched off, ADK writes `{}` for both.
    is_blanked = (
        given == attributes.get(_ADK_ARGUMENTS) == attributes.get(_ADK_RESULT, "{}") == "{}"
    )
    if is_blanked or (isinstance(given, str) and _HIDDEN.fullmatch(given[:200])):
        given = None
    call_id = as_text(_first(attributes, _IDS))
    call = Call(
        line=signal.line,
        tool="" if tool in (_OPERATION, "None") else tool,
        arguments=logged_arguments(given, may_be_cut=may_be_cut),
        arguments_missing=given is None,
        id=signal.span,
        identity=call_id if is_random_id(call_id) else None,
        agent=str(attributes.get("gen_ai.agent.name") or "") or None,
        outcome=_outcome(signal),
    )
    # A retry, or a call that goes on after an approval, is another span with the same call id.
    key = call.identity or (f"{signal.trace}/{call_id}" if call_id else signal.span)
    return Mention(call, key and f"{key}/{tool}", call_id=call_id, is_attempt=True)


def _is_tool_span(signal: Signal) -> bool:
    attributes = signal.attributes
    if _openinference_kind(signal) == "TOOL" or "ai.toolCall.name" in attributes:
        return True
    if operation := attributes.get("gen_ai.operation.name"):
        return bool(operation == _OPERATION)
    return (
        signal.name.partition(" ")[0] == _OPERATION
        or "gen_ai.tool.name" in attributes
        or _ADK_ARGUMENTS in attributes
        or attributes.get("traceloop.span.kind") == "tool"
    )


def _outcome(signal: Signal) -> Outcome | None:
    attributes = signal.attributes
    if "pydantic_ai.tool.deferral.name" in attributes:  # it waits for an approval or a result
        return None
    output, error = structured(_first(attributes, _RESULTS)), attributes.get("error.type")
    if error or signal.has_error:
        return Outcome(
            "failed", output, shortened(str(error or "the span has the status error"), 200)
        )
    # OpenTelemetry leaves the status of a successful operation unset.
    return failure_in(output) or Outcome("succeeded", output)


def _openinference_kind(signal: Signal) -> str:
    return str(signal.attributes.get("openinference.span.kind")).upper()


def _first(attributes: dict[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if (value := attributes.get(name)) is not None and value != "":
            return value
    return None
