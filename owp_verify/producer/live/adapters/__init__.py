"""One adapter for each agent client: how to attach the recorder, and what its events mean."""

from collections.abc import Sequence
from pathlib import PurePath

from owp_verify.producer.live.adapters.adapter import Adapter, Launch, Setup
from owp_verify.producer.live.adapters.claude_code import ClaudeCode
from owp_verify.producer.live.adapters.codex import Codex
from owp_verify.producer.live.adapters.gemini_cli import GeminiCli
from owp_verify.producer.live.events import Event

__all__ = ["Adapter", "Launch", "Setup", "adapter_for", "sender_of"]


def adapter_for(command: Sequence[str]) -> Adapter | None:
    """Return the adapter for a command line, by its program's name, or None if there is none."""
    name = PurePath(command[0]).stem
    return next((a for a in (ClaudeCode(), Codex(), GeminiCli()) if a.client.command == name), None)


def sender_of(event: Event) -> Adapter:
    """Return the adapter of the client that sent an event to `owp-bundle hook`."""
    if event.hook_event_name.startswith(("Before", "After")):
        return GeminiCli()
    # Claude Code's shell answers with an object, and Codex's with text.
    is_text = event.tool_name == "Bash" and isinstance(event.tool_response, str)
    return Codex() if event.turn_id is not None or is_text else ClaudeCode()
