"""Claude Code's hook events as calls, documents and outcomes."""

import json
import os
import shlex
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from bundle_format.errors import UsageError
from owp_verify.producer.live.admission import Gate, Reserved
from owp_verify.producer.live.tool_paths import PathRule, tool_paths

EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
# Claude Code lets a call run when its hook is late, so the hook gives up well before that.
_SPARE_SECONDS = 30


class Event(msgspec.Struct):
    hook_event_name: Literal["PreToolUse", "PostToolUse", "PostToolUseFailure"]
    cwd: str
    tool_name: str
    tool_input: dict[str, Any]
    tool_use_id: str
    session_id: str = ""
    tool_response: Any = None
    error: Any = None
    is_interrupt: bool | None = None

    @property
    def label(self) -> str:
        return json.dumps(["hook", self.session_id, self.tool_use_id])


def parse_event(raw: bytes) -> Event:
    try:
        # JavaScript writes half a surrogate pair where it cuts a text, and `json` reads that.
        return msgspec.convert(json.loads(raw), Event)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"standard input is no {', '.join(EVENTS)} event: {error}") from None


def handle(gate: Gate, event: Event, rules: Sequence[PathRule] = ()) -> str | None:
    """Record the event. For a call that must not run, say why."""
    if event.hook_event_name != "PreToolUse":
        _record_outcome(gate, event)
        return None
    gate.reserved += [
        Reserved(os.path.join(folder, ".claude", name), "the hook's settings", may_read=True)
        for folder in (gate.workspace, event.cwd, os.path.expanduser("~"))
        for name in ("settings.json", "settings.local.json")
    ]
    named = tool_paths(event.tool_name, event.tool_input, rules)
    return gate.admit(event.tool_name, event.tool_input, named, event.cwd, event.label).refusal


def settings(command: Sequence[str], deadline_seconds: float) -> dict[str, Any]:
    """What installs `command` as the hook, so that a call is blocked even if it cannot start."""
    hook = {
        "type": "command",
        "command": f"{shlex.join(command)} || exit 2",
        "timeout": round(deadline_seconds) + _SPARE_SECONDS,
        "onFailure": "block",
    }
    return {"hooks": {event: [{"matcher": "*", "hooks": [hook]}] for event in EVENTS}}


def _record_outcome(gate: Gate, event: Event) -> None:
    job = gate.job
    with job.batch():
        call = job.call_labelled(event.label)
        if call is None:
            raise UsageError(f"the job has no open call for this {event.tool_name} result")
        if event.hook_event_name == "PostToolUse":
            job.record_outcome(call, output=event.tool_response)
        else:
            # The error is the tool's output, which a bundle holds only if the work order asks.
            reason = "it was interrupted" if event.is_interrupt else "the tool reported an error"
            job.record_outcome(call, "failed", output=event.error, reason=reason)
