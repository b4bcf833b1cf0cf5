"""Codex: command hooks that run the forwarder, given with `-c`."""

import json
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256

lazy import tomlkit

from owp_verify.producer.clients import CODEX
from owp_verify.producer.clients.codex import PATCH_TOOL
from owp_verify.producer.live.adapters.adapter import (
    HOOK_SECONDS,
    TOOL_ERROR,
    Adapter,
    Launch,
    Setup,
    install_forwarder,
)
from owp_verify.producer.live.events import Ending, Event, ToolUse
lazy from owp_verify.producer.confinement import ClientState

# Each event, with the name that Codex gives it when it records that a hook is trusted.
_EVENTS = {
    "SessionStart": "session_start",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
}
_WITHOUT_SANDBOX = re.compile(r"danger-full-access|--yolo|--dangerously-bypass-approvals")
_CONFIG_OPTION = re.compile(r"-c|--config(?:=|\Z)")


class Codex(Adapter):
    """The adapter for `codex`."""

    client = CODEX
    log_format = "codex"
    state_name = ".codex"
    state_variable = "CODEX_HOME"
    sessions_name = "sessions"
    fixed_names = (
        *("config.toml", "hooks.json", ".env", "AGENTS.md", "AGENTS.override.md", "agents"),
        *("packages", "plugins", "prompts", "rules", "skills", "shell_snapshots"),
    )
    why_silent = "It got no prompt, or managed settings allow only their own hooks."
    has_call_ids = False
    reads_mentions = False

    def client_state(self, command: Sequence[str], environment: Mapping[str, str]) -> ClientState:
        """Codex runs its tools in a sandbox of its own, unless the command turns that off."""
        nests = not any(map(_WITHOUT_SANDBOX.search, command))
        return super().client_state(command, environment)._replace(nests_sandbox=nests)

    def attach(self, setup: Setup) -> Launch:
        """Add the hooks with `-c`, which outranks the user's and the project's settings.

        Codex skips a hook unless its digest is marked as trusted. We mark only ours, so a
        project's hooks still need the user's review. `--no-daemon` keeps the session out of
        Codex's shared server, which is not confined.
        """
        hook = {"type": "command", "command": install_forwarder(setup), "timeout": HOOK_SECONDS}
        values: dict[str, object] = {"features.hooks": True}
        trusted = {}
        for event, label in _EVENTS.items():
            hooks = [hook | {"async": False}]
            if event == "PreToolUse":
                hooks[0]["onFailure"] = "block"
            values[f"hooks.{event}"] = [{"hooks": hooks}]
            identity = {"event_name": label, "hooks": hooks}
            text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            state = {"enabled": True, "trusted_hash": f"sha256:{sha256(text.encode()).hexdigest()}"}
            trusted[f"/<session-flags>/config.toml:{label}:0:0"] = state
        values["hooks.state"] = trusted
        options = [f"--config={name}={_inline_toml(value)}" for name, value in values.items()]
        program, *arguments = setup.command
        # A `-c` after a subcommand replaces all before it, so ours go beside the user's last one.
        end = arguments.index("--") if "--" in arguments else len(arguments)
        at = max((n for n in range(end) if _CONFIG_OPTION.match(arguments[n])), default=0)
        arguments[at:at] = options
        if "--no-daemon" not in arguments:
            arguments.insert(0, "--no-daemon")
        return Launch([program, *arguments], {})

    def as_hook_saw(self, logged: ToolUse) -> ToolUse:
        """A hook gets only the text of a command or a patch, and every shell is `Bash`."""
        tool, given = logged.tool_name, logged.tool_input
        if tool == "write_stdin" or tool not in {*self.client.shells, PATCH_TOOL}:
            return logged
        if isinstance(given, dict):
            given = given.get("cmd") or given.get("command") or given.get("input")
        name = tool if tool == PATCH_TOOL else "Bash"
        return ToolUse(tool_name=name, tool_input={"command": given})

    def tool_name(self, event: Event) -> str:
        """Hooks get a tool's namespace and name with nothing between them."""
        return re.sub(r"^collaboration(?=[a-z])", "collaboration__", event.tool_name)

    def ending(self, event: Event) -> Ending:
        """A shell's result has no exit code. Any other tool that fails sends no event at all."""
        response = event.tool_response
        if event.tool_name in self.client.shells:
            return Ending("unknown", response, "Codex does not tell a hook the exit code")
        if isinstance(response, dict) and response.get("isError"):
            return Ending("failed", response, TOOL_ERROR)
        if event.tool_name == PATCH_TOOL and re.match(r"Exit code: (?!0\b)", str(response)):
            return Ending("failed", response, TOOL_ERROR)
        return Ending("succeeded", response)

    def passed_hook(self, use: ToolUse, ending: Ending, *, is_mentioned: bool) -> bool:
        """Codex has hooks for shells, patches and MCP tools, but not for input to an open shell.

        A script that fails may never have reached its call.
        """
        tool = use.tool_name
        if tool == "Bash" and ending.status == "failed":
            return "Script failed" not in str(ending.output)
        has_hook = tool in ("Bash", PATCH_TOOL) or tool.startswith("mcp__")
        return has_hook and ending.status == "succeeded"


def _inline_toml(value: object) -> str:
    array = tomlkit.array()
    array.append(value)  # an array writes the tables in it on one line
    return array.as_string()[1:-1]
