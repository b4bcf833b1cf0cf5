"""Parsing JSON-RPC lines so that no server can read them differently, and building replies."""

import json
from contextlib import suppress
from typing import Any

from bundle_format import strict_json
from bundle_format.errors import FormatError, shortened

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
CALL, READ = "tools/call", "resources/read"
JUDGED = (CALL, READ)

Message = dict[str, Any]

_ENVELOPE = ("id", "method", "params")
_PARAMS = ("name", "arguments", "uri")


class Refused(Exception):
    """A line that must not reach the server."""

    def __init__(self, reason: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(reason)
        self.code = code


def unambiguous_messages(line: bytes) -> list[Message]:
    """Parse a client's line. Raise Refused if some server could find a different call in it."""
    if b"\r" in line.strip():
        raise Refused("the message holds a carriage return, which some servers take for its end")
    try:
        value = strict_json.parse(line, "the message")
    except FormatError as error:
        code = PARSE_ERROR if error.code == "json-invalid" else INVALID_REQUEST
        raise Refused(f"{error.where} {error.message}", code) from None
    messages = value if isinstance(value, list) else [value]
    for message in messages:
        if not isinstance(message, dict):
            raise Refused("a message has to be a JSON object")
        _refuse_lookalikes(message, _ENVELOPE)
        method = message.get("method", "")
        if not isinstance(method, str):
            raise Refused("the method has to be a string")
        _refuse_lookalikes([method], JUDGED)
        if method in JUDGED:
            if isinstance(value, list):
                raise Refused(f"send {method} by itself, not in a batch")
            _check_judged(message)
    return messages


def messages_in(line: bytes) -> tuple[list[Message], bool]:
    """Return the messages that a lenient reader finds in a line, and whether it is a batch.

    Raises Refused for JSON that another reader may get through, and Python's does not.
    """
    if strict_json.is_deeper_than(line) and line.lstrip(b"\xef\xbb\xbf \t\r")[:1] in b"[{":
        raise Refused("the message is nested too deeply")
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"))
    except json.JSONDecodeError:
        return [], False
    except ValueError:
        raise Refused("the message has too long a number") from None
    found = value if isinstance(value, list) else [value]
    return [message for message in found if isinstance(message, dict)], isinstance(value, list)


def id_key(request_id: object) -> str:
    """Return a key for a request's id. The official SDKs take 7 and "7" for the same id."""
    if isinstance(request_id, (str, float)):
        with suppress(ValueError, OverflowError):
            return str(int(request_id))
    return str(request_id)


def member(value: object, name: str) -> Any:
    """Return a member of a JSON object, or None if it is absent or `value` is no object."""
    return value.get(name) if isinstance(value, dict) else None


def error_reply(request_id: object, code: int, text: str) -> Message:
    """Build a JSON-RPC error."""
    error = {"code": code, "message": f"owp-bundle: {text}"}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def tool_error(request_id: object, text: str) -> Message:
    """Build a tool's failed result. Unlike a JSON-RPC error, clients show it to the model."""
    content = [{"type": "text", "text": f"owp-bundle: {text}"}]
    result = {"content": content, "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def to_line(value: Message | list[Message]) -> bytes:
    """Encode a message or a batch as one line."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _check_judged(request: Message) -> None:
    method, params = request["method"], request.get("params")
    if type(request.get("id")) not in (str, int):
        raise Refused(f"{method} needs a string or an integer as its id")
    subject = "name" if method == CALL else "uri"
    name = member(params, subject)
    if not (isinstance(name, str) and name and name.isprintable() and name == name.strip()):
        raise Refused(f"{method} needs a printable {subject} with no blank around", INVALID_PARAMS)
    _refuse_lookalikes(request["params"], _PARAMS)
    if not isinstance(member(params, "arguments"), dict | None):
        raise Refused("the arguments have to be an object", INVALID_PARAMS)


def _refuse_lookalikes(names: Message | list[str], known: tuple[str, ...]) -> None:
    """Go matches member names in any letter case, and C ends a string at its first NUL."""
    for name in names:
        meant = name.partition("\0")[0].strip().casefold()
        if meant != name and meant in known:
            raise Refused(f"{shortened(name, 200)!r} has to be spelled {meant!r}")
