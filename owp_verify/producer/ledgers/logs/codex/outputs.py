"""Reads outcomes from Codex's outputs and events.

An output has no flag for success. That of a command starts with a header that has the exit code,
and Codex reports other failures only in words.
"""

import re
from typing import Any

from owp_verify.producer.clients import CODEX
from owp_verify.producer.ledgers.logs.outcomes import blocked, combined, exited, failed, failure_in
from owp_verify.producer.ledgers.protocol import Outcome
from owp_verify.producer.ledgers.text.json_text import as_object, as_text, structured

# The command can have several lines of its own.
_HEADER = re.compile(
    r"(?>Command: (?s:.*?)\n(?=Chunk ID: \w+\nWall time: |Wall time: ))?"
    r"(?:(?!Output:)[A-Z][A-Za-z ]{1,30}: .*\n){0,8}?"
    r"(?:(?:Exit code:|Process exited with code) (?P<code>-?[0-9]{1,10})"
    r"|Process running with session ID (?P<session>\w+))$",
    re.MULTILINE,
)
_DENIAL = re.compile(
    r"(?:Command|Tool call) blocked by PreToolUse hook|patch rejected\b"
    r"|(?:exec command )?rejected by user|user (?:rejected|cancelled) MCP tool call"
    r'|\w+ failed(?: for `(?>(?s:.*?)`: )|: )(?:CreateProcess \{ message: ")?Rejected\('
)
_FAILURE = re.compile(
    r"[\w/]+(?: verification| spawn)? failed\b|failed (?:to|in)\b|aborted\b|unsupported \w"
    r"|(?:execution|tool call) error\b|command timed out\b|err(?:or)?:|unable to\b"
    r"|Wall time: .*\naborted\b|Script terminated",
    re.IGNORECASE,
)
_SUCCESS = re.compile(r"Success\. Updated the following files|Plan updated\Z|Script completed\n")
_SCRIPT_ERROR = "Script error:\n"
_EVENT_OUTPUTS = ("output", "tools", "result", "aggregated_output", "stdout")


def output_text(output: object) -> str:
    """Return an output as text. It is either a string or a list of content items."""
    if isinstance(output, list):
        return "".join(as_text(as_object(item).get("text")) or "" for item in output)
    return as_text(output) or as_text(as_object(output).get("content")) or ""


def running_session(output: object) -> str | None:
    """Return the number under which a command goes on running, if the output gives one."""
    header = _HEADER.match(output_text(output))
    return header["session"] if header else None


def output_outcome(tool: str, logged: object) -> Outcome:
    """Read the outcome of a call of `tool` from what the model was told."""
    output, text = structured(logged), output_text(logged)
    members = as_object(output)
    if type(code := as_object(members.get("metadata")).get("exit_code")) is int:
        return exited(code, output)
    if header := _HEADER.match(text):
        return exited(int(header["code"]), output) if header["code"] else Outcome(None, output)
    if text.startswith("Script failed"):
        is_blocked = _DENIAL.match(text.rpartition(_SCRIPT_ERROR)[2])
        return blocked(output) if is_blocked else failed(output)
    if _DENIAL.match(text):
        return blocked(output)
    if _FAILURE.match(text):
        return failed(output)
    # These tools answer with JSON when they work, and with a sentence when they do not.
    is_answer = bool(members) and tool in CODEX.pathless_tools
    is_done = is_answer or members.get("success") is True or _SUCCESS.match(text)
    return failure_in(output) or Outcome("succeeded" if is_done else None, output)


def item_outcome(tool: str, item: dict[str, Any]) -> Outcome:
    """Read the outcome from an event or a response item, which may have a status of its own."""
    logged = next((item[name] for name in _EVENT_OUTPUTS if name in item), None)
    output, status, result = structured(logged), item.get("status"), as_object(item.get("result"))
    if status == "declined":
        return blocked(output)
    if type(code := item.get("exit_code")) is int and (code or status != "failed"):
        return exited(code, output)
    if "Err" in result:
        return blocked(output) if _DENIAL.match(str(result["Err"])) else failed(output)
    if item.get("success") is False or status == "failed" or failure_in(result.get("Ok", result)):
        return failed(output)
    is_done = item.get("success") is True or status == "completed" or "Ok" in result
    stated = Outcome("succeeded" if is_done else None, output)
    return combined(stated, output_outcome(tool, logged) if "output" in item else None) or stated
