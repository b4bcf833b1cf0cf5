"""Gemini CLI's tools and folders, as of version 0.72 and those before it."""

from owp_verify.producer.clients.client import READ, WRITE, Client, FileTool

_SUBAGENT_TOOLS = frozenset(
    {"invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist"}
)

GEMINI_CLI = Client(
    command="gemini",
    title="Gemini CLI",
    shells=frozenset({"run_shell_command"}),
    file_tools={
        "read_file": FileTool("file_path", READ),
        "read_many_files": FileTool("paths", READ, is_search=True, pattern="include"),
        "list_directory": FileTool("dir_path", READ),
        "glob": FileTool("dir_path", READ, is_search=True, pattern="pattern"),
        "grep_search": FileTool("dir_path", READ, is_search=True),
        "search_file_content": FileTool("dir_path", READ, is_search=True),
        "write_file": FileTool("file_path", WRITE),
        "replace": FileTool("file_path", WRITE),
    },
    pathless_tools=_SUBAGENT_TOOLS
    | {"activate_skill", "ask_user", "complete_task", "enter_plan_mode", "exit_plan_mode"}
    | {"get_internal_docs", "google_web_search", "update_topic", "write_todos"}
    | {"list_background_processes", "read_background_output"},
    subagent_tools=_SUBAGENT_TOOLS,
    writable_folders=("~/.gemini/tmp/*/plans", "~/.gemini/tmp/*/*/plans", "~/.gemini/tmp/*/memory"),
    readable_folders=("~/.gemini/tmp/*/tool-outputs", "~/.gemini/skills"),
    settings=(".gemini/settings.json",),
    worktrees=".gemini/worktrees",
)
