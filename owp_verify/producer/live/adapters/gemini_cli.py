"""Gemini CLI: command hooks that run the forwarder, in a private copy of the user's settings.

Gemini CLI has no option for extra settings, and it takes system settings only from root. So it
gets a private home, in which everything but the settings is a link to the user's own.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bundle_format.errors import UsageError
from owp_verify.producer.clients import GEMINI_CLI
from owp_verify.producer.live.adapters.adapter import (
    HOOK_SECONDS,
    Adapter,
    Launch,
    Setup,
    install_forwarder,
)
from owp_verify.producer.live.events import Ending, Event, ToolUse
lazy from owp_verify.producer.ledgers.logs.gemini_cli import call_outcome

_EVENTS = ("BeforeAgent", "BeforeTool", "AfterTool")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class GeminiCli(Adapter):
    """The adapter for `gemini`."""

    client = GEMINI_CLI
    log_format = "gemini-cli"
    state_name = ".gemini"
    state_variable = "GEMINI_CLI_HOME"
    sessions_name = "tmp"
    fixed_names = (
        *("settings.json", "trustedFolders.json", "trusted_hooks.json", ".env", "GEMINI.md"),
        *("acknowledgments", "agents", "commands", "extensions", "policies", "skills"),
        "projects.json",
    )
    why_silent = "It got no prompt, the folder is not trusted, or system settings switch hooks off."
    has_call_ids = False

    def state_folder(self, environment: Mapping[str, str]) -> Path:
        """The variable names the folder above `.gemini`."""
        folder = super().state_folder(environment)
        return folder / self.state_name if environment.get(self.state_variable) else folder

    def attach(self, setup: Setup) -> Launch:
        """Add the hooks to a copy of the user's settings.

        A project's settings outrank those, so refuse to start if they would switch hooks off.
        """
        for file in self._project_settings(setup):
            _refuse_hooks_off(file)
        state, home = self.state_folder(setup.environment).absolute(), setup.temporary / "gemini"
        private = home / self.state_name
        private.mkdir(parents=True)
        for entry in state.iterdir():
            if entry.name == "projects.json":  # Gemini CLI locks it with a file beside the real one
                entry.copy_into(private)
            elif entry.name != "settings.json":
                (private / entry.name).symlink_to(entry)
        for name in (".agents", ".env"):
            (home / name).symlink_to(state.parent / name)
        settings = _read_settings(state / "settings.json")
        # Settings can disable a hook by its name, which is why no project can know this one's.
        hook = {"type": "command", "name": f"owp-bundle-{setup.address.token[:8]}"}
        hook["command"] = install_forwarder(setup)
        for event in _EVENTS:
            added = {"hooks": [hook | {"timeout": HOOK_SECONDS * 1000}]}
            settings.setdefault("hooks", {}).setdefault(event, []).append(added)
        settings.setdefault("hooksConfig", {}).update(enabled=True, notifications=False)
        (private / "settings.json").write_text(json.dumps(settings))
        # Confinement shows only the temporary folders that the command or a variable names.
        variables = {self.state_variable: str(home), "OWP_HOOK_FILES": str(setup.folder)}
        return Launch(setup.command, variables)

    def tool_name(self, event: Event) -> str:
        """Name an MCP tool as the other clients do, so that one rule serves all three."""
        context = event.mcp_context or {}
        if context.get("server_name") and context.get("tool_name"):
            return f"mcp__{context['server_name']}__{context['tool_name']}"
        return event.tool_name

    def denial(self, event: Event, reason: str) -> dict[str, object]:
        """One reply blocks both a call and a prompt."""
        return {"decision": "deny", "reason": reason}

    def ending(self, event: Event) -> Ending:
        """A shell's exit code is only in the text for the model."""
        response = event.tool_response if isinstance(event.tool_response, dict) else {}
        status = "error" if response.get("error") else "success"
        part = {"functionResponse": {"response": {"output": response.get("llmContent")}}}
        outcome = call_outcome(event.tool_name, status, [part]) if response else None
        if outcome is None or outcome.status is None:
            return Ending("unknown", event.tool_response)
        return Ending(outcome.status, response, outcome.reason)

    def passed_hook(self, use: ToolUse, ending: Ending, *, is_mentioned: bool) -> bool:
        """A call with invalid arguments fails before the hook. A shell that failed has run."""
        if ending.status == "failed" and use.tool_name in self.client.shells:
            return "Process Group PGID" in json.dumps(ending.output)
        return ending.status not in ("failed", "blocked")

    def models_in(self, transcript: str) -> Iterable[str]:
        """Each answer of the model is a line that names it."""
        with open(transcript, "rb") as lines:
            found = (re.search(rb'(?<!\\)"model":"([\w./:-]+)"', line) for line in lines)
            return [model[1].decode() for model in found if model]


def _read_settings(file: Path) -> dict[str, Any]:
    """Read a settings file, which is JSON with comments."""
    try:
        text = file.read_text(encoding="utf-8") if file.is_file() else "{}"
        settings = json.loads(_STRING_OR_COMMENT.sub(r"\1", text))
    except ValueError as error:
        raise UsageError(f"cannot read Gemini CLI's settings {file}: {error}") from None
    if not isinstance(settings, dict) or not all(
        isinstance(settings.get(name, {}), dict) for name in ("hooks", "hooksConfig")
    ):
        raise UsageError(f"{file}, and its `hooks` and `hooksConfig`, have to be JSON objects")
    return settings


def _refuse_hooks_off(file: Path) -> None:
    settings = _read_settings(file)
    hooks = settings.get("hooks", {})
    if not all(isinstance(hooks.get(event, []), list) for event in _EVENTS):
        raise UsageError(f"the hooks of each event in {file} have to be a list")
    if settings.get("hooksConfig", {}).get("enabled", True) is not True:
        raise UsageError(
            f"{file} switches Gemini CLI's hooks off, so no call could be recorded; "
            "remove `hooksConfig.enabled` from it"
        )
