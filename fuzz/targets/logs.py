"""Runs every reader of unsigned logs, up to the calls that would be signed."""

import gzip
import json
from collections.abc import Iterator
from compression import zstd
from contextlib import suppress

from bundle_format.errors import FormatError, UsageError
from bundle_format.values import to_time
from fixtures.builder.case import FIXTURES
from fuzz.targets import saved, scratch
from owp_verify.producer.importing.staging import LogReading, staged
from owp_verify.producer.ledgers import Source
from owp_verify.producer.ledgers.logs.times import TimeReader

_FORMATS = (None, "claude-code", "codex", "otlp", "table", "gemini-cli")
_AT = "2026-03-02T09:00:01Z"
_PATCH = "*** Begin Patch\n*** Update File: src/a.py\n*** Move to: src/b.py\n*** End Patch\n"
_JS = f"await tools.exec_command({{cmd: 'ls'}}); const p = `{_PATCH}`; await tools.apply_patch(p)"
_GEMINI_CALL = {
    "id": "1",
    "name": "run_shell_command",
    "args": {"command": 'cat <<E\na\nE\nfor a in $(ls); do sudo rm "$a"; done'},
    "status": "success",
    "result": [{"functionResponse": {"response": {"output": "Output: \nExit Code: 1"}}}],
}
_GEMINI = [
    {"sessionId": "a", "projectHash": "b", "directories": ["/repo"]},
    {"id": "m", "type": "gemini", "timestamp": _AT, "toolCalls": [_GEMINI_CALL]},
]
_CODEX = (
    ("session_meta", {"cwd": "/repo"}),
    (
        "response_item",
        {"type": "function_call", "name": "shell", "call_id": "1", "arguments": "{}"},
    ),
    ("response_item", {"type": "function_call_output", "call_id": "1", "output": "Exit code: 1\n"}),
    ("response_item", {"type": "custom_tool_call", "name": "apply_patch", "input": _PATCH}),
    ("event_msg", {"type": "patch_apply_end", "changes": {"a": {"move_path": "b"}}}),
    ("event_msg", {"type": "mcp_tool_call_end", "invocation": {"server": "s", "tool": "t"}}),
    ("response_item", {"type": "custom_tool_call", "name": "exec", "call_id": "2", "input": _JS}),
    ("event_msg", {"item": {"type": "CommandExecution", "command": ["ls"], "exit_code": 0}}),
    (
        "response_item",
        {"type": "custom_tool_call_output", "call_id": "2", "output": "Script failed"},
    ),
    ("event_msg", {"item": {"type": "SubAgentActivity", "agent_thread_id": "b"}}),
)
_ARGUMENTS = [{"key": "paths", "value": {"arrayValue": {"values": [{"intValue": "1"}]}}}]
_SPAN = {
    "name": "execute_tool Read",
    "spanId": "01",
    "startTimeUnixNano": "1772442001000000000",
    "status": {"code": 2},
    "attributes": [
        {"key": "gen_ai.agent.name", "value": {"stringValue": "developer"}},
        {"key": "gen_ai.tool.call.arguments", "value": {"kvlistValue": {"values": _ARGUMENTS}}},
    ],
}
_INNER_SPAN = {"name": "execute_tool Read", "spanId": "02", "parentSpanId": "01"}
_ROW = {"time": _AT, "tool": "Edit", "arguments": {"file_path": "/repo/a"}, "writes": ["a", "b"]}
_CSV = (
    "Calls\ntime,tool,arguments,status,writes,agent,id,output\n"
    f'{_AT},Read,"{{""file_path"": ""src/é.py""}}",ok,,developer,1,text\n'
    '"Mon, 2 Mar 2026 9:00:02 PM +01:00",format,"two\nlines",error,src/a.py;src/b.py,,2,\n'
    "1772442002500,Write,,blocked,C:\\repo\\a,,3,\n25.10.2026 04:30,Bash,ls,0,,,4,\n"
)


def run(data: bytes) -> None:
    """Read one log. The first byte chooses the format, or leaves it to be recognised."""
    if not data:
        return
    source = Source(str(saved("log.jsonl", data[1:])), times=TimeReader("Europe/Berlin"))
    reading = LogReading(source, _FORMATS[data[0] % len(_FORMATS)], root="/repo")
    # The commands end with exit code 2 and the message on either.
    with suppress(UsageError, FormatError), staged(reading, str(scratch()), _silent) as stage:
        for call, _ in stage.calls():
            to_time(call.seconds or 0)
            "".join([call.tool, *call.reads, *call.writes]).encode()


def seeds() -> Iterator[bytes]:
    """Yield a small log of each format."""
    codex = [{"timestamp": _AT, "type": kind, "payload": payload} for kind, payload in _CODEX]
    request = {"resourceSpans": [{"scopeSpans": [{"spans": [_SPAN, _INNER_SPAN]}]}]}
    said = {"tool_name": "Write", "call_id": "1", "success": "true", "arguments": "{}"}
    events = [
        {
            "eventName": name,
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in said.items()],
        }
        for name in ("claude_code.tool_result", "codex.tool_result", "gemini_cli.tool_call")
    ]
    transcript = FIXTURES.parent / "examples/import-log/session/subagents/agent-a1.jsonl"
    table = _CSV.encode()
    for log_format, content in (
        ("claude-code", transcript.read_bytes()),
        ("claude-code", (transcript.parents[2] / "session.jsonl").read_bytes()),
        ("codex", _lines(codex)),
        ("gemini-cli", _lines(_GEMINI)),
        ("otlp", _lines([request])),
        ("otlp", _lines([{"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]}, request])),
        ("otlp", json.dumps(request, indent=1).encode()),
        ("table", _lines([_ROW])),
        ("table", json.dumps([_ROW, _ROW], indent=1).encode()),
        ("table", table),
        ("table", _CSV.encode("utf-16")),
        ("table", gzip.compress(table, mtime=0)),
        ("table", zstd.compress(table)),
    ):
        yield bytes([_FORMATS.index(log_format)]) + content
        yield b"\0" + content


def _lines(values: list) -> bytes:
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def _silent(done: int, total: int | None) -> None:
    pass
