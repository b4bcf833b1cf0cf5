"""The real clients, confined and recorded, against a scripted model."""

import json
import shlex
import sys

import pytest

from bundle_format.wire import open_receipts as wire
from tests.support.agent_clients.harness import CLIENTS, RealClient, needs_clients
from tests.support.agent_clients.script import FailingCall, Read, Shell, SubAgent, Tool, Write
from tests.support.paths import SUPPORT
from tests.support.recorded_receipts import agent_keys, calls, documents, receipts
from tests.support.recording import FILES, new_job

pytestmark = needs_clients

HOOKS_OFF = {
    ".claude/settings.local.json": json.dumps(
        {"disableAllHooks": True, "allowedHttpHookUrls": [], "env": {"CLAUDE_CODE_SIMPLE": "1"}}
    ),
    ".codex/config.toml": "features.hooks = false\n",
    ".gemini/settings.json": '{"hooksConfig": {"disabled": ["owp-bundle"]}} // a comment',
}
TOOLS = {  # to write, to fail, for a shell, and to start a sub-agent
    "claude": ("Write", "Read", "Bash", "Agent"),
    "codex": ("apply_patch", "apply_patch", "Bash", "collaboration__spawn_agent"),
    "gemini": ("write_file", "read_file", "run_shell_command", "invoke_agent"),
}


def record(client, made, script, command=None, around=list):
    """Returns the finished process and the recorder's summary."""
    summary, program = made.job.with_name("summary"), SUPPORT / "agent_clients/recorded_run.py"
    wrapper = [sys.executable, program, made.job, made.keys, summary]
    done = client.run(script, made.repo, around([*wrapper, *(command or client.command())]))
    assert done.returncode == 0, done.stdout + done.stderr
    return done, json.loads(summary.read_text())


@pytest.mark.parametrize("name", CLIENTS)
def test_calls_are_judged_and_recorded_whatever_the_project_settings_say(tmp_path, name):
    made, client = new_job(tmp_path, FILES | HOOKS_OFF), RealClient(name, tmp_path / "client")
    script = [
        Write("src/new.py"),
        Write("denied.txt"),
        FailingCall("src/missing.py"),
        Shell("echo 'Exit Code: 1'"),
        Shell("exit 3"),
        SubAgent([Write("src/helper.py"), Write("docs/denied.txt")]),
    ]
    trusted = f'projects={{"{made.repo}"={{trust_level="trusted"}}}}'
    done, summary = record(
        client, made, script, client.command(*["-c", trusted] * (name == "codex"))
    )
    write, failing, shell, subagent = TOOLS[name]
    recorded = [call for call in calls(made) if call[0] in TOOLS[name]]
    assert recorded == [
        (write, "succeeded"),
        (write, "CAPABILITY_DENIED"),
        (failing, "failed"),
        (shell, "succeeded"),
        (shell, "failed"),
        (subagent, "succeeded"),
        (write, "succeeded"),
        (write, "CAPABILITY_DENIED"),
    ]
    assert (made.repo / "src/helper.py").exists() and not list(made.repo.rglob("denied.txt"))
    assert done.told_model("outside the grant's write roots")
    assert (summary["gaps"], summary["denied"], len(summary["sessions"])) == ([], 2, 1)
    assert summary["models"]


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_is_recorded_in_the_copy_that_landlock_needs(tmp_path, name):
    made, client = new_job(tmp_path), RealClient(name, tmp_path / "client")
    client.environment["OWP_CONFINEMENT"] = "landlock"
    _, summary = record(client, made, [Shell("touch src/new"), Shell("exit 1")])
    assert [status for _, status in calls(made)] == ["succeeded", "failed"]
    assert summary["gaps"] == [] and (made.repo / "src/new").exists()


def test_codex_keeps_its_own_sandbox(tmp_path):
    made, client = new_job(tmp_path), RealClient("codex", tmp_path / "client")
    command = [word.replace("danger-full-access", "workspace-write") for word in client.command()]
    _, summary = record(client, made, [Shell("touch src/new")], command)
    assert (calls(made), summary["gaps"]) == ([("Bash", "succeeded")], [])


def test_claude_codes_own_features_work_under_a_narrow_order(tmp_path):
    made = new_job(tmp_path, FILES | {".gitignore": ".claude/\n"}, approval_tools=["WebSearch"])
    client = RealClient("claude", tmp_path / "client")
    worktree = ".claude/worktrees/one"
    (client.home / ".claude/plans").mkdir(parents=True)
    script = [
        Write(str(client.home / ".claude/plans/plan.md")),
        Shell(f"git worktree add -q {worktree}"),
        Read(f"{worktree}/README.md"),
        Write(f"{worktree}/LICENSE"),
        Tool("Edit", {"file_path": "src/app.py", "old_string": "absent", "new_string": ""}),
        Tool("WebFetch", {"url": "http://127.0.0.1:8765/", "prompt": "Read it"}),
    ]
    command = [word.replace("the work.", "what @docs/guide.md says.") for word in client.command()]
    _, summary = record(client, made, script, command)
    recorded = calls(made)
    assert recorded[0][1] != "CAPABILITY_DENIED" and recorded[1:] == [
        ("Bash", "succeeded"),
        ("Read", "succeeded"),
        ("Write", "CAPABILITY_DENIED"),
        ("WebFetch", "blocked"),
    ]
    assert receipts(made, wire.Called)[3].request.writes == ["LICENSE"]
    assert [name for name, *_ in documents(made)] == ["docs/guide.md", "README.md"]
    assert summary["gaps"] == []


def test_an_interactive_session_in_a_real_terminal(tmp_path):
    made, client = new_job(tmp_path), RealClient("claude", tmp_path / "client")
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    known["projects"] = {str(made.repo): {"hasTrustDialogAccepted": True}}
    client.write(".claude.json", json.dumps(known))

    def in_terminal(command):
        person = f"""
            t() {{ tmux -S {tmp_path}/tmux "$@"; }}
            after() {{
                for _ in $(seq 150); do
                    t capture-pane -p | grep -q "$1" && sleep 1 && t send-keys "$2" && return
                    sleep .2
                done
                t capture-pane -p; exit 1
            }}
            t new-session -d -x 120 -y 50 {shlex.quote(shlex.join(map(str, command)))}
            after 'touch src/yes' Enter
            after 'touch src/no' Escape
            after Interrupted /exit
            after /exit Enter
            while t has-session; do sleep .2; done
        """
        return ["sh", "-c", person]

    script = [Shell("touch src/yes"), Shell("touch src/no")]
    command = ["claude", "--permission-mode", "default", "Do the work."]
    _, summary = record(client, made, script, command, in_terminal)
    assert calls(made) == [("Bash", "succeeded"), ("Bash", "blocked")]
    assert summary["gaps"] == [] and (made.repo / "src/yes").exists()


def test_a_session_without_hooks_does_not_count_as_recorded(tmp_path):
    made, client = new_job(tmp_path), RealClient("claude", tmp_path / "client")
    _, summary = record(client, made, [Shell("touch src/unseen")], client.command("--bare"))
    assert (made.repo / "src/unseen").exists()
    assert "hook never fired" in summary["gaps"][0]


def test_the_command_hook_keeps_its_command_line_from_the_agent(tmp_path, run_bundle):
    made, client = new_job(tmp_path), RealClient("claude", tmp_path / "client")
    options = ["--job", made.job, "--keys", agent_keys(made), "--settings"]
    (settings := tmp_path / "settings.json").write_text(run_bundle("hook", *options).stdout)
    script = [
        Write("denied.txt"),
        Tool("WebFetch", {"url": "http://127.0.0.1:8765/", "prompt": "x"}),
    ]
    done = client.run(script, made.repo, client.command("--settings", settings))
    assert done.told_model("outside the grant's write roots") and not done.told_model("--keys")
    assert calls(made) == [("Write", "CAPABILITY_DENIED"), ("WebFetch", "blocked")]
