"""Every log that a real client writes gives the calls and outcomes of its scripted session."""

import json

import pytest

from owp_verify.producer.importing import LogReading, import_log
from owp_verify.producer.ledgers import Source
from tests.support.agent_clients.harness import CLIENTS, RealClient, needs_clients
from tests.support.agent_clients.script import FailingCall, Shell, SubAgent, Write
from tests.support.logs import calls_in, new_job, staged_calls

pytestmark = needs_clients

TOOLS = {
    "claude": ["Bash", "Write", "Read", "Agent"],
    "codex": [
        *("exec_command", "apply_patch", "apply_patch"),
        *("collaboration__spawn_agent", "collaboration__wait_agent"),
    ],
    "gemini": ["run_shell_command", "write_file", "read_file", "invoke_agent", "complete_task"],
}
BLOCKING_HOOK = {
    "type": "command",
    "command": "if grep -q forbidden; then echo Not this one >&2; exit 2; fi",
}


def run_session(name, folder, workspace):
    """Run the client, with a hook of its own that blocks any call with the word "forbidden"."""
    client, extra = RealClient(name, folder / "client", telemetry=True), []
    hooks = [{"matcher": ".*", "hooks": [BLOCKING_HOOK]}]
    if name == "claude":
        client.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": hooks}}))
    elif name == "codex":
        client.write(".codex/hooks.json", json.dumps({"hooks": {"PreToolUse": hooks}}))
        extra = ["--dangerously-bypass-hook-trust"]
    else:
        settings = json.loads((client.home / ".gemini/settings.json").read_text())
        settings["hooks"] = {"BeforeTool": hooks}
        client.write(".gemini/settings.json", json.dumps(settings))
        extra = ["--include-directories", folder / "outside"]
    (folder / "outside").mkdir()
    script = [
        [Shell("true"), Write("src/a")],
        Shell("exit 3"),
        FailingCall("src/missing"),
        Write("forbidden"),
        SubAgent([Write("src/b"), Shell("false")]),
        Write(str(folder / "outside/c")),
    ]
    done = client.run(script, workspace, client.command(*extra))
    assert done.returncode == 0, done.stderr
    return client, done


def scripted_calls(name, outside):
    """Each call's tool, paths and outcome. Some clients need one more call around a sub-agent."""
    shell, write, failing, subagent, *more = TOOLS[name]
    return [
        (shell, [], "succeeded"),
        (write, ["src/a"], "succeeded"),
        (shell, [], "failed"),
        (failing, ["src/missing"], "failed"),
        (write, ["forbidden"], "blocked"),
        *((tool, [], "succeeded") for tool in (subagent, *more)),
        (write, ["src/b"], "succeeded"),
        (shell, [], "failed"),
        (write, [str(outside)], "succeeded"),
    ]


def in_codex_traces(tool, paths, outcome):
    """They have no arguments, no exit codes and no sign that a hook blocked a call."""
    if tool == "exec_command":
        return tool, [], "unknown"
    return tool, None if paths else [], None if outcome == "blocked" else outcome


def in_claude_code_events(tool, paths, outcome):
    """They have no arguments for a file tool that was blocked."""
    return tool, [] if outcome == "blocked" else paths, outcome


@pytest.mark.parametrize("name", CLIENTS)
def test_every_log_gives_the_scripted_session(name, tmp_path):
    made, outside = new_job(tmp_path / "job"), tmp_path / "outside/c"
    client, done = run_session(name, tmp_path, made.repo)
    assert outside.exists() and not (made.repo / "forbidden").exists()
    assert len(client.transcripts()) == 2
    transcript = min(client.transcripts(), key=lambda path: (len(path.parts), path.name))
    together = tmp_path / "together.jsonl"
    together.write_bytes(done.traces.read_bytes() + done.logs.read_bytes())

    partial = {
        ("codex", done.traces): in_codex_traces,
        ("claude", done.logs): in_claude_code_events,
    }
    for log in (transcript, done.traces, done.logs, together):
        as_logged = partial.get((name, log), lambda *call: call)
        expected = [as_logged(*call) for call in scripted_calls(name, outside)]
        calls, gaps = staged_calls(log, made.repo)
        assert (sorted(calls, key=repr), gaps) == (sorted(expected, key=repr), []), log

    with made.open() as job:
        imported = import_log(job, LogReading(Source(str(transcript))))
    (breach,) = imported.breaches
    assert str(outside) in breach
    recorded = [(tool, reads + writes, status) for _, tool, reads, writes, status in calls_in(made)]
    assert sorted(recorded) == sorted(scripted_calls(name, outside))
    assert made.verify(made.finish(anyway=True)).verdict.name == "REFUTED"
