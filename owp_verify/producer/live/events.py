"""The events that agent clients send to a hook. All three clients use nearly the same form."""

import json
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

import msgspec

from bundle_format.errors import UsageError, shortened


class Kind(Enum):
    """What an event reports."""

    SESSION_START = auto()
    PROMPT = auto()
    CALL = auto()  # a tool is about to run
    RESULT = auto()  # a tool has run
    BATCH = auto()  # every call of one answer of the model is over, whether it ran or not
    TURN_END = auto()
    SESSION_END = auto()


_KINDS = {
    "SessionStart": Kind.SESSION_START,
    "UserPromptSubmit": Kind.PROMPT,
    "BeforeAgent": Kind.PROMPT,
    "PreToolUse": Kind.CALL,
    "BeforeTool": Kind.CALL,
    "PostToolUse": Kind.RESULT,
    "PostToolUseFailure": Kind.RESULT,
    "AfterTool": Kind.RESULT,
    "PostToolBatch": Kind.BATCH,
    "Stop": Kind.TURN_END,
    "AfterAgent": Kind.TURN_END,
    "SessionEnd": Kind.SESSION_END,
}


class ToolUse(msgspec.Struct, kw_only=True):
    """One call, as an event describes it."""

    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None  # Gemini CLI has no ids
    tool_response: Any = None


class Event(ToolUse, kw_only=True):
    """One event. Each client fills in only some of these members."""

    hook_event_name: str
    cwd: str
    session_id: str = ""
    transcript_path: str | None = None
    model: Any = None
    agent_id: str | None = None  # of a sub-agent
    turn_id: str | None = None  # only Codex sends it
    prompt: str = ""
    error: Any = None
    is_interrupt: bool | None = None
    mcp_context: dict[str, Any] | None = None
    tool_calls: list[ToolUse] = []

    @property
    def kind(self) -> Kind:
        """What the event reports."""
        return _KINDS[self.hook_event_name]


class Ending(NamedTuple):
    """How a call ended."""

    status: Literal["succeeded", "failed", "blocked", "unknown"]
    output: object = None
    reason: str | None = None  # goes into the bundle as text, so it must not quote the output


def parse_event(raw: bytes) -> Event:
    """Parse an event, or raise UsageError."""
    try:
        # JavaScript writes half a surrogate pair where it cuts a text, and only `json` reads that.
        event = msgspec.convert(json.loads(raw), Event)
        if event.hook_event_name not in _KINDS:
            raise ValueError(
                f"{shortened(event.hook_event_name, 200)!r} is not one of {', '.join(_KINDS)}"
            )
        if event.kind in (Kind.CALL, Kind.RESULT) and (
            not event.tool_name or event.tool_input is None
        ):
            raise ValueError("it lacks `tool_name` or `tool_input`")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"standard input is no hook event: {error}") from None
    return event
