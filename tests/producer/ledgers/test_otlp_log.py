"""Reading OpenTelemetry spans: each framework's names, and calls that have several spans."""

import json
import random

import pytest

from tests.support.logs import saved, staged_calls

ARGUMENTS = json.dumps({"path": "/etc/a"})
GEN_AI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "write_file"}
WRITE = GEN_AI | {"gen_ai.tool.call.arguments": ARGUMENTS}
WRITTEN = ("write_file", ["/etc/a"], "succeeded")
ERROR = {"error.type": "tool_error"}


def span(number, attributes, parent=None, name="span"):
    return {
        "name": name,
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": f"{1772442000 + number}000000000",
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def calls_of(tmp_path, *spans):
    """The order of the spans in the file must not matter."""
    results = []
    for seed in range(3):
        shuffled = random.Random(seed).sample(spans, len(spans))
        lines = [{"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]} for one in shuffled]
        results.append(staged_calls(saved(tmp_path / "traces.jsonl", lines))[0])
    assert results[0] == results[1] == results[2]
    return results[0]


@pytest.mark.parametrize(
    ("marks", "arguments", "result"),
    [
        (
            {"openinference.span.kind": "TOOL", "tool.name": "write_file"},
            "input.value",
            "output.value",
        ),
        ({"ai.toolCall.name": "write_file"}, "ai.toolCall.args", "ai.toolCall.result"),
        (GEN_AI, "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
        ({"gen_ai.tool.name": "write_file"}, "tool_arguments", "tool_response"),
    ],
)
def test_conventions(tmp_path, marks, arguments, result):
    assert calls_of(
        tmp_path,
        span(1, marks | {arguments: ARGUMENTS}),
        span(2, marks | {arguments: ARGUMENTS, result: '{"isError": true}'}),
        span(3, marks),
        span(4, marks | {arguments: "{}"}),
    ) == [WRITTEN, (*WRITTEN[:2], "failed"), *[("write_file", None, "succeeded")] * 2]


def test_unseen_arguments_hide_paths_unless_the_tool_is_a_shell(tmp_path):
    spans = [
        span(1, GEN_AI | {"gen_ai.tool.name": "deploy"}),
        span(2, GEN_AI | {"gen_ai.tool.name": "deploy", "input.value": "__REDACTED__"}),
        span(3, GEN_AI | {"gen_ai.tool.name": "shell"}),
        span(4, GEN_AI | {"gen_ai.tool.name": "(merged tools)"}),
    ]
    assert [paths for _, paths, _ in calls_of(tmp_path, *spans)] == [None, None, []]


def test_rounds_of_an_mcp_server_belong_to_the_agents_call(tmp_path):
    outer = span(1, WRITE | {"gen_ai.tool.name": "fs_write_file"})
    rounds = [span(2, {}, 1), span(3, GEN_AI, 2), span(4, {}, 1), span(5, GEN_AI | ERROR, 4)]
    assert calls_of(tmp_path, outer, *rounds) == [("fs_write_file", ["/etc/a"], "failed")]


@pytest.mark.parametrize(
    "inside",
    [
        [span(3, WRITE | {"gen_ai.tool.name": "append"}, 1)],
        [span(3, WRITE | {"gen_ai.tool.call.arguments": '{"path": "b"}'}, 1)],
        [span(2, {"gen_ai.operation.name": "invoke_agent"}, 1), span(3, WRITE, 2)],
    ],
)
def test_another_call_inside_a_call_counts(tmp_path, inside):
    assert len(calls_of(tmp_path, span(1, WRITE), *inside)) == 2


def test_retries_are_one_call_but_a_reused_id_is_another(tmp_path):
    attempt = WRITE | {"gen_ai.tool.call.id": "functions.write_file:0"}
    deferred = span(1, attempt | {"pydantic_ai.tool.deferral.name": "ApprovalRequired"})
    spans = [deferred, span(2, attempt | ERROR), span(3, attempt), span(4, attempt)]
    assert calls_of(tmp_path, *spans, spans[-1]) == [WRITTEN, WRITTEN]


def test_claude_code_spans_without_call_ids(tmp_path):
    write = {"tool_name": "Write", "file_path": "/etc/a"}
    assert calls_of(
        tmp_path,
        span(1, write, name="claude_code.tool"),
        span(2, {"success": "false"}, 1, "claude_code.tool.execution"),
        span(3, write, name="claude_code.tool"),
        span(4, {"decision": "reject"}, 3, "claude_code.tool.blocked_on_user"),
        span(5, {"tool_name": "Grep"}, name="claude_code.tool"),
    ) == [("Write", ["/etc/a"], "failed"), ("Write", ["/etc/a"], "blocked"), ("Grep", None, None)]
