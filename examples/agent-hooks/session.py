"""Stands in for Claude Code: it runs the hooks of a settings file around a scripted session.

Usage: session.py SETTINGS, in the workspace.
"""

import json
import subprocess
import sys
from pathlib import Path

HOOKS = json.loads(Path(sys.argv[1]).read_text())["hooks"]
SOURCE = str(Path("src/greeting.py").absolute())
CALLS = [
    ("Bash", {"command": "python3 -B check.py"}),
    ("Read", {"file_path": SOURCE}),
    ("Write", {"file_path": str(Path("check.py").absolute()), "content": ""}),
    ("Edit", {"file_path": SOURCE, "old_string": "Helo", "new_string": "Hello"}),
    ("Bash", {"command": "python3 -B check.py"}),
]


def fire(event, **fields):
    """What the hook said if it blocked, and otherwise None."""
    message = {"hook_event_name": event, "session_id": "example", "cwd": str(Path.cwd()), **fields}
    command = HOOKS[event][0]["hooks"][0]["command"]
    done = subprocess.run(
        command, shell=True, input=json.dumps(message), capture_output=True, text=True
    )
    return done.stderr.strip() if done.returncode == 2 else None


def run_tool(tool, given):
    if tool == "Bash":
        return subprocess.check_output(
            given["command"], shell=True, stderr=subprocess.STDOUT, text=True
        )
    path = Path(given["file_path"])
    if tool == "Write":
        path.write_text(given["content"])
    elif tool == "Edit":
        path.write_text(path.read_text().replace(given["old_string"], given["new_string"]))
    return path.read_text()


for number, (tool, given) in enumerate(CALLS):
    call = {"tool_name": tool, "tool_input": given, "tool_use_id": f"toolu_{number}"}
    if refusal := fire("PreToolUse", **call):
        print(f"{tool}: blocked. {refusal}")
        continue
    try:
        problem = fire("PostToolUse", **call, tool_response=run_tool(tool, given))
        print(f"{tool}: succeeded")
    except subprocess.CalledProcessError as failure:
        problem = fire("PostToolUseFailure", **call, error=failure.output)
        print(f"{tool}: failed")
    if problem:
        sys.exit(problem)
