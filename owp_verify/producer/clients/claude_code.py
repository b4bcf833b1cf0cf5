"""Claude Code's tools and folders, as of version 2.1 and those before it."""

from owp_verify.producer.clients.client import READ, WRITE, Client, FileTool

_SUBAGENT_TOOLS = frozenset({"Agent", "Task"})

CLAUDE_CODE = Client(
    command="claude",
    title="Claude Code",
    shells=frozenset({"Bash", "PowerShell", "Monitor"}),
    file_tools={
        "Read": FileTool("file_path", READ),
        "NotebookRead": FileTool("notebook_path", READ),
        "LS": FileTool("path", READ),
        "LSP": FileTool("filePath", READ),
        "Glob": FileTool("path", READ, is_search=True, pattern="pattern"),
        "Grep": FileTool("path", READ, is_search=True),
        "Write": FileTool("file_path", WRITE),
        "Edit": FileTool("file_path", WRITE),
        "MultiEdit": FileTool("file_path", WRITE),
        "NotebookEdit": FileTool("notebook_path", WRITE),
    },
    pathless_tools=_SUBAGENT_TOOLS
    | {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ReportFindings", "StructuredOutput"}
    | {"TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop"}
    | {"BashOutput", "KillShell", "ListAgents", "SendMessage", "ScheduleWakeup", "Skill"}
    | {"CronCreate", "CronDelete", "CronList", "ExitWorktree", "ToolSearch", "WebSearch"},
    subagent_tools=_SUBAGENT_TOOLS,
    writable_folders=("~/.claude/plans", "~/.claude/projects/*/memory", "$TMPDIR/claude-*/-*"),
    readable_folders=(
        "~/.claude/projects/*/*/tool-results",
        "~/.claude/projects/*/*/subagents",
        "~/.claude/plugins",
        "~/.claude/skills",
        "$TMPDIR/claude/-*",
    ),
    settings=(".claude/settings.json", ".claude/settings.local.json"),
    worktrees=".claude/worktrees",
)
