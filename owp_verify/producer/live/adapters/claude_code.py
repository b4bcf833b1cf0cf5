"""Claude Code: hooks of the type `http`, given with `--settings`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
lazy import shlex

from bundle_format.errors import UsageError
from owp_verify.producer.clients import CLAUDE_CODE
from owp_verify.producer.live.adapters.adapter import (
    HOOK_SECONDS,
    IN_BACKGROUND,
    TOOL_ERROR,
    Adapter,
    Launch,
    Setup,
)
from owp_verify.producer.live.address import HOST
from owp_verify.producer.live.events import Ending, Event, ToolUse

_BLOCKING_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit")
# Claude Code lets a call run when its hook is late, so the hook gives up this much earlier.
_SPARE_SECONDS = 30
# Each of these variables switches hooks off, and a project's settings could set it.
_HOOKS_ON = {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"}
_REFUSED = re.compile(
    r"Claude requested permissions|Permission (?:to|for) .* denied|The user doesn't want to"
    r"|This command requires approval|PreToolUse:",
    re.DOTALL,
)


class ClaudeCode(Adapter):
    """The adapter for `claude`."""

    client = CLAUDE_CODE
    log_format = "claude-code"
    state_name = ".claude"
    state_variable = "CLAUDE_CONFIG_DIR"
    sessions_name = "projects"
    fixed_names = (
        *("settings.json", "settings.local.json", "remote-settings.json", "CLAUDE.md"),
        *(".claude.json", "../.claude.json", "agents", "commands", "hooks", "local"),
        *("output-styles", "plugins", "rules", "skills", "shell-snapshots", "session-env"),
    )
    why_silent = "It got no prompt, or --bare, --safe-mode or managed settings switch hooks off."

    def attach(self, setup: Setup) -> Launch:
        """Add the hooks with `--settings`, which outranks the user's and the project's settings."""
        settings, arguments = _take_settings(setup.command[1:], setup.workspace)
        url = setup.address.url("/events")
        headers = setup.address.headers
        hook = {"type": "http", "url": url, "headers": headers, "timeout": HOOK_SECONDS}
        hooks = settings.setdefault("hooks", {})
        for event in _BLOCKING_EVENTS:
            hooks.setdefault(event, []).append({"hooks": [hook | {"onFailure": "block"}]})
        hooks.setdefault("PostToolBatch", []).append({"hooks": [hook]})
        settings["disableAllHooks"] = False
        settings["env"] = settings.get("env", {}) | _HOOKS_ON
        files = [self.state_folder(setup.environment) / "settings.json"]
        files += self._project_settings(setup)
        # The lists of all settings are joined. Without any list, every URL is allowed.
        if "allowedHttpHookUrls" in settings or any(
            file.is_file() and b"allowedHttpHookUrls" in file.read_bytes() for file in files
        ):
            settings.setdefault("allowedHttpHookUrls", []).append(url)
        (file := setup.folder / "settings.json").write_text(json.dumps(settings))
        bypassed = setup.environment.get("no_proxy") or setup.environment.get("NO_PROXY")
        no_proxy = bypassed if bypassed == "*" else ",".join(filter(None, [bypassed, HOST]))
        command = [setup.command[0], "--settings", str(file), *arguments]
        return Launch(command, {"NO_PROXY": no_proxy, "no_proxy": no_proxy})

    def ending(self, event: Event) -> Ending:
        """A failure has an event of its own. A task in the background has only started."""
        response = event.tool_response
        if event.hook_event_name == "PostToolUseFailure":
            reason = "it was interrupted" if event.is_interrupt else TOOL_ERROR
            return Ending("failed", event.error, reason)
        if isinstance(response, dict) and event.tool_name in self.client.shells:
            if response.get("interrupted"):
                return Ending("failed", response, "it was interrupted")
            if response.get("backgroundTaskId") or event.tool_name == "Monitor":
                return Ending("unknown", response, IN_BACKGROUND)
        return Ending("succeeded", response)

    def refusal_by_client(self, use: ToolUse) -> Ending | None:
        """A refused call gets no result event, and its batch has the message for the model."""
        if isinstance(use.tool_response, str) and _REFUSED.match(use.tool_response[:4096]):
            return Ending("blocked", use.tool_response, "the client's own permissions refused it")
        return None

    def passed_hook(self, use: ToolUse, ending: Ending, *, is_mentioned: bool) -> bool:
        """A call with invalid arguments fails before the hook, and is listed only in its batch."""
        is_run_by_api = (use.tool_use_id or "").startswith("srvtoolu_")
        is_invalid = ending.status == "failed" and is_mentioned
        return not (is_run_by_api or is_invalid or ending.status == "blocked")


def command_hook_settings(command: Sequence[str], deadline_seconds: float) -> dict[str, Any]:
    """Return the settings that install `owp-bundle hook`, whose command line is `command`.

    A call is blocked even if the command cannot start. At the end of a turn a failure is ignored,
    since blocking there would make the agent go on.
    """
    line, timeout = shlex.join(command), round(deadline_seconds) + _SPARE_SECONDS
    hook = {"type": "command", "timeout": timeout}
    blocking = hook | {"command": f"{line} || exit 2", "onFailure": "block"}
    closing = hook | {"command": f"{line} || exit 1"}
    hooks = {event: [{"matcher": "*", "hooks": [blocking]}] for event in _BLOCKING_EVENTS}
    hooks |= {event: [{"matcher": "*", "hooks": [closing]}] for event in ("Stop", "SessionEnd")}
    return {"hooks": hooks, "disableAllHooks": False}


def _take_settings(arguments: list[str], cwd: Path) -> tuple[dict[str, Any], list[str]]:
    """Split off the user's own `--settings`, since Claude Code obeys only the last one."""
    given, rest, words = "{}", [], iter(arguments)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word == "--settings":
            given = next(words, "")
        elif word.startswith("--settings="):
            given = word.partition("=")[2]
        else:
            rest.append(word)
    try:
        settings = json.loads(given if given.lstrip()[:1] == "{" else (cwd / given).read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read Claude Code's --settings: {error}") from None
    if not isinstance(settings, dict):
        raise UsageError("Claude Code's --settings has to be a JSON object")
    return settings, rest
