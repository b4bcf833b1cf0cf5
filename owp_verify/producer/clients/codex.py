"""Codex CLI's tools and folders, as of version 0.177 and those before it.

Codex reads files with shell commands, and writes them with `apply_patch`, whose paths are in the
text of the patch.
"""

from owp_verify.producer.clients.client import READ, Client, FileTool

PATCH_TOOL = "apply_patch"
SCRIPT_TOOL = "exec"  # runs JavaScript, which calls the other tools

_AGENT_CONTROLS = (
    *("wait_agent", "close_agent", "interrupt_agent", "resume_agent", "list_agents"),
    *("send_input", "send_message", "followup_task"),
)
_SUBAGENT_TOOLS = frozenset({"spawn_agent", "collaboration__spawn_agent"})

CODEX = Client(
    command="codex",
    title="Codex",
    # Its hooks call every shell `Bash`. `write_stdin` types into a command that is still running.
    shells=frozenset(
        {"Bash", "exec_command", "local_shell", "shell", "shell_command", "write_stdin"}
    ),
    file_tools={"view_image": FileTool("path", READ)},
    pathless_tools=_SUBAGENT_TOOLS
    | {"update_plan", "request_user_input", "tool_search", "web_search", "wait"}
    | {prefix + name for prefix in ("", "collaboration__") for name in _AGENT_CONTROLS},
    subagent_tools=_SUBAGENT_TOOLS,
    writable_folders=(),
    readable_folders=("~/.codex/skills", "~/.codex/plugins"),
    settings=(".codex/config.toml", ".codex/hooks.json"),
)


def tool_name(namespace: object, name: str) -> str:
    """Join a tool's name with its namespace, as Codex's hooks do for an MCP server's tools."""
    if not namespace or namespace == "functions":
        return name
    return f"{str(namespace).rstrip('_')}__{name}"
