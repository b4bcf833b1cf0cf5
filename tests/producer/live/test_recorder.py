"""The recorder, fed by hand with the events and transcripts that a client would give it."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

from bundle_format.errors import UsageError
from owp_verify.producer import recording
from owp_verify.producer.clients.tool_paths import ToolPaths
from owp_verify.producer.confinement import Mechanism, Sandbox
from owp_verify.producer.live.adapters import adapter_for
from owp_verify.producer.live.admission import Admission
from owp_verify.producer.live.approvals import RunningRecorder
from owp_verify.producer.live.recorder import Recorder
from tests.support.recorded_receipts import calls, documents, unknown_in
from tests.support.recording import new_job, write

TRANSCRIPT = "home/.claude/projects/repo/s.jsonl"
DEPLOY = {"command": "deploy"}


@contextmanager
def serving(made, *command):
    home = made.job.with_name("home")
    adapter_for(command).client_state(command, {"HOME": str(home)})
    box = Sandbox(Mechanism.UNCONFINED, made.repo, home, home, {"HOME": str(home)})
    box.access.hidden.append(made.keys)
    with made.open() as job, Recorder(job, adapter_for(command), command, box) as recorder:
        yield recorder


def settings_of(recorder):
    with open(recorder.launch.command[2]) as file:
        return json.load(file)


def send(recorder, made, name, use="1", tool="Bash", given=DEPLOY, headers=None):
    hook = settings_of(recorder)["hooks"][name][-1]["hooks"][0]
    event = {"hook_event_name": name, "cwd": str(made.repo), "session_id": "s"}
    event |= {"transcript_path": str(made.job.parent / TRANSCRIPT)}
    event |= {"tool_name": tool, "tool_input": given, "tool_use_id": use}
    body, headers = json.dumps(event).encode(), headers or hook["headers"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(hook["url"], body, headers)) as reply:
        return reply.read().decode()


def write_transcript(made, *uses, time="2999-01-01T00:00:00Z"):
    blocks = [{"type": "tool_use", "id": use, "name": "Bash", "input": DEPLOY} for use in uses]
    line = {"type": "assistant", "timestamp": time, "message": {"content": blocks}}
    write(made.job.parent, {TRANSCRIPT: json.dumps(line) + "\n"})


def test_only_the_maintainers_signature_approves_a_call(tmp_path):
    made = new_job(tmp_path, approval_tools=["Bash"])
    with serving(made, "claude") as recorder, recording.Job(made.job) as job:
        assert "owp-bundle approve 3" in send(recorder, made, "PreToolUse")
        running = RunningRecorder.of(made.job)
        assert "deploy" in job.known_arguments(job.call_awaiting_approval(3), running.arguments(3))
        altered = job.sign_approval(made.signer("maintainer"), 3)
        altered.tool = "Monitor"
        for approval in (altered, job.sign_approval(made.signer("developer"), 3)):
            with pytest.raises(UsageError, match="refused"):
                running.submit(approval)
        assert "deny" in send(recorder, made, "PreToolUse", "2")
        assert running.submit(job.sign_approval(made.signer("maintainer"), 3))
        assert send(recorder, made, "PreToolUse", "3") == "{}"
        assert "deny" in send(recorder, made, "PreToolUse", "4")
    assert RunningRecorder.of(made.job) is None


@pytest.mark.parametrize(
    ("logged", "results", "gap"),
    [
        (["1"], 1, None),
        (["1"], 0, None),
        (["1", "2"], 1, "missed: 1 of Bash"),
        (None, 1, "does not exist"),
        (["1"], 2, "no open call"),
    ],
)
def test_when_a_round_counts_as_recorded(tmp_path, logged, results, gap):
    made = new_job(tmp_path)
    with serving(made, "claude") as recorder:
        for name in ["PreToolUse"] + ["PostToolUse"] * results:
            send(recorder, made, name)
        if logged:
            write_transcript(made, *logged)
        summary = recorder.finish()
    assert gap in summary.gaps[0] if gap else summary.recorded
    assert calls(made) == [("Bash", "succeeded" if results else unknown_in(made))]


def test_the_earlier_calls_of_a_resumed_session_are_not_missed(tmp_path):
    made = new_job(tmp_path)
    write_transcript(made, "old", time="2020-01-01T00:00:00Z")
    with serving(made, "claude") as recorder:
        send(recorder, made, "PreToolUse")
        assert recorder.finish().recorded


def test_the_recorder_needs_its_token_and_reads_no_hidden_file(tmp_path):
    made = new_job(tmp_path, read_roots=[".", "/"])
    with serving(made, "claude", "--settings", '{"model": "mine"}') as recorder:
        assert settings_of(recorder)["model"] == "mine"
        with pytest.raises(urllib.error.HTTPError, match="403") as refused:
            send(recorder, made, "PreToolUse", headers={"Authorization": "Bearer wrong"})
        refused.value.close()
        key = {"file_path": str(made.keys / "acceptor.key")}
        assert "deny" in send(recorder, made, "PreToolUse", tool="Read", given=key)
    assert (calls(made), documents(made)) == ([("Read", "blocked")], [])


def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(tmp_path):
    made = new_job(tmp_path, {"docs/acceptor.key": "harmless"})

    def swap_while_opening(path, _direction):
        steps.append(path)
        if len(steps) == 2:  # the path has been resolved for the last time
            (made.repo / "docs").rename(made.repo / "moved")
            (made.repo / "docs").symlink_to(made.keys)
        return path

    with made.open() as job:
        admission, steps = Admission(job, keys=made.keys), []
        admission.map_path = swap_while_opening
        admission.admit("Read", {}, ToolPaths(["docs/acceptor.key"], []), made.repo)
    assert (made.repo / "docs").is_symlink() and documents(made) == []


def test_the_forwarder_blocks_on_a_bad_event_and_without_a_recorder(tmp_path):
    made = new_job(tmp_path)
    with serving(made, "gemini"):
        settings = json.loads((tmp_path / "home/gemini/.gemini/settings.json").read_text())
        command = settings["hooks"]["BeforeTool"][0]["hooks"][0]["command"]
        bad = subprocess.run(command, shell=True, input=b"{", capture_output=True)
    gone = subprocess.run(command, shell=True, input=b"{}", capture_output=True)
    assert (bad.returncode, gone.returncode) == (2, 2)
    assert b"no hook event" in bad.stderr and b"blocked" in gone.stderr


def test_gemini_is_not_started_where_a_project_switches_hooks_off(tmp_path):
    made = new_job(tmp_path, {".gemini/settings.json": '{"hooksConfig": {"enabled": false}}'})
    with pytest.raises(UsageError, match="hooks off"), serving(made, "gemini"):
        pass
