"""Codex CLI rollouts."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from owp_verify.producer.ledgers.protocol import (
    Call,
    EndOfLog,
    Outcome,
    Record,
    Result,
    Skipped,
    Source,
)
from owp_verify.producer.ledgers.text.json_text import json_objects, structured
from owp_verify.producer.ledgers.text.lines import TextFile

SIGNED = False
_MARK = re.compile(
    r'"type"\s*:\s*"(?:session_meta|turn_context|response_item)"|"record_type"\s*:\s*"state"'
)
# A command's output begins with lines such as these, before the line "Output:".
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) (-?[0-9]{1,10})\n"
)
# A script that Codex runs can call tools itself. Only these events tell of that.
_EVENTS = {
    "patch_apply_end": "apply_patch",
    "FileChange": "apply_patch",
    "mcp_tool_call_end": "mcp",
    "McpToolCall": "mcp",
    "exec_command_end": "exec_command",
    "CommandExecution": "exec_command",
}
_RECENT_CALLS = 10_000
_NO_CALL = Skipped("a message or event that is no tool call")
_ECHO = Skipped("an event about a call that has its own line")

Item = dict[str, Any]


def recognises(source: Source) -> bool:
    return _MARK.search(source.head) is not None


def records(source: Source) -> Iterator[Record]:
    file, folder = TextFile(source.location, source.limits), None
    recent: OrderedDict[str | None, str] = OrderedDict()  # the tool of each call
    for number, line in json_objects(file):
        # The first rollouts had their items bare, without a time.
        kind, item = str(line.get("type")), _object(line.get("payload")) or line
        record: Record = _NO_CALL
        if kind in ("session_meta", "turn_context"):
            folder = item["cwd"] if isinstance(item.get("cwd"), str) else folder
        elif kind == "event_msg":
            record = _from_event(_object(item.get("item")) or item, number, recent)
        elif str(item.get("type")).endswith("_call"):
            record = _call(item, number)
            recent[record.id] = record.tool
            if len(recent) > _RECENT_CALLS:
                recent.popitem(last=False)
        elif str(item.get("type")).endswith("_output"):
            record = Result(str(item.get("call_id")), _outcome(item))
        if isinstance(record, Call):
            record.time = source.times.read(line.get("timestamp"), file.name, number)
            record.folder = folder
        yield record
    yield EndOfLog(file.name, file.sha256, file.size)


def _call(item: Item, number: int) -> Call:
    kind = str(item["type"]).removesuffix("_call")
    name = item.get("name") or _object(item.get("function")).get("name")
    tool = str(name or ("" if kind in ("function", "custom_tool") else kind))
    if item.get("namespace"):
        tool = f"{str(item['namespace']).rstrip('_')}__{tool}"
    given = next((item[key] for key in ("arguments", "input", "action") if key in item), None)
    call = Call(line=number, tool=tool, arguments=structured(given), id=_id(item))
    if "call_id" not in item and item.get("status") in ("completed", "failed"):
        call.outcome = _outcome(item)  # the API ran it, so no output follows
    return call


def _from_event(event: Item, number: int, recent: dict[str | None, str]) -> Record:
    tool, call_id = _EVENTS.get(str(event.get("type"))), _id(event)
    if tool is None:
        return _NO_CALL
    # A patch that a shell command applied names its files only here.
    if call_id in recent and (tool != "apply_patch" or recent[call_id] == tool):
        return _ECHO
    call = Call(line=number, tool=tool, id=call_id and f"{call_id} event", outcome=_outcome(event))
    if tool == "apply_patch":
        call.arguments = changes = _object(event.get("changes"))
        moves = (_object(change).get("move_path") for change in changes.values())
        call.writes = [*changes, *map(str, filter(None, moves))]
    elif tool == "mcp":
        invocation = _object(event.get("invocation")) or event
        call.tool = f"mcp__{invocation.get('server')}__{invocation.get('tool')}"
        call.arguments = invocation.get("arguments")
    else:
        call.arguments = {"command": event.get("command")}
    return call


def _outcome(item: Item) -> Outcome:
    """An output has no flag for success, but that of a command holds its exit code."""
    names = ("output", "tools", "result", "aggregated_output", "stdout")
    output = structured(next((item[name] for name in names if name in item), None))
    code = item.get("exit_code", _object(_object(output).get("metadata")).get("exit_code"))
    if isinstance(output, str) and (header := _EXIT_CODE.match(output)):
        code = int(header[1])
    if isinstance(code, int):
        if code == 0:
            return Outcome("succeeded", output)
        return Outcome("failed", output, f"exit code {code}")
    if item.get("success") is False or item.get("status") in ("failed", "declined"):
        return Outcome("failed", output, "the log marks it as failed")
    is_done = item.get("success") is True or item.get("status") == "completed"
    return Outcome("succeeded" if is_done else None, output)


def _id(item: Item) -> str | None:
    return str(item.get("call_id") or item.get("id") or "") or None


def _object(value: object) -> Item:
    return value if isinstance(value, dict) else {}
