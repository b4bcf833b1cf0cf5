import json
import os
import subprocess
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from bundle_format.wire import open_receipts as wire
from owp_verify.producer.orders.draft import DocumentDraft, QuotaDraft
from tests.support.recorded_receipts import (
    agent_keys,
    assert_verifies,
    calls,
    documents,
    receipts,
    unknown_in,
)
from tests.support.recording import BIN, FILES, git, new_job
from tests.support.ssh_keys import running_agent


def options_for(made):
    return ["--job", made.job, "--keys", agent_keys(made)]


def event(made, tool, given, name="PreToolUse", use="toolu_1", **more):
    fields = {"session_id": "s", "transcript_path": "t", "cwd": str(made.repo)}
    call = {"tool_name": tool, "tool_input": given, "tool_use_id": use}
    return json.dumps({"hook_event_name": name, **fields, **call, **more}).encode()


@pytest.fixture
def hook(run_bundle):
    def fire(made, *call, **more):
        return run_bundle("hook", *options_for(made), stdin=event(made, *call, **more))

    return fire


@pytest.fixture
def made(tmp_path):
    return new_job(tmp_path)


def test_a_session_is_recorded_and_verifies(tmp_path, hook):
    made = new_job(tmp_path, level="signed")
    edit, shell = {"file_path": str(made.repo / "src/app.py")}, {"command": "make"}
    for done in (
        hook(made, "Edit", edit),
        hook(made, "Bash", shell, use="toolu_2"),
        hook(made, "Bash", shell, "PostToolUseFailure", "toolu_2", error="private words"),
        hook(made, "Edit", edit, "PostToolUse", tool_response={"cut": "\ud83d"}),
    ):
        # Any reply could skip the user's own permission prompt.
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert calls(made) == [("Edit", "succeeded"), ("Bash", "failed")]
    first = receipts(made, wire.Called)[0].request
    assert (first.signer_key_id, first.writes) == (made.signer("developer").key_id, ["src/app.py"])
    bundle = made.finish()
    assert made.verify(bundle).verdict.name == "VERIFIED"
    assert b"private words" not in bundle.read_bytes()


def test_paths_are_resolved_before_they_are_judged(made, hook):
    (made.repo / "src/link").symlink_to("../absent.txt")
    for path in ("src/../README.md", "src/link", str(made.repo.parent / "x"), "~/x"):
        done = hook(made, "Write", {"file_path": path})
        assert done.returncode == 2 and "outside the grant's write roots" in done.stderr
    assert calls(made) == [("Write", "CAPABILITY_DENIED")] * 4
    (made.repo / "src/link").unlink()
    assert_verifies(made)


def test_no_grant_opens_the_keys_the_job_or_the_settings(tmp_path, hook):
    made = new_job(tmp_path, read_roots=[".", "/"], write_roots=[".", "/"])
    for tool, given, cause in [
        ("Read", {"file_path": "../agent-keys/sidecar.key"}, "the key folder"),
        ("Grep", {"pattern": "PRIVATE", "path": ".."}, "the key folder"),
        ("Write", {"file_path": str(made.job / "job.sqlite3")}, "the job folder"),
        ("Edit", {"file_path": ".claude/settings.local.json"}, "the hook's settings"),
    ]:
        done = hook(made, tool, given)
        assert done.returncode == 2 and cause in done.stderr
    assert {status for _, status in calls(made)} == {"blocked"}
    assert documents(made) == []
    assert_verifies(made)


def test_a_read_is_a_document_and_its_pin_is_enforced(tmp_path, hook):
    pin = sha256(FILES["docs/guide.md"].encode()).hexdigest()
    made = new_job(tmp_path, documents=[DocumentDraft("docs/guide.md", fresh=True, sha256=pin)])
    guide, read = made.repo / "docs/guide.md", {"file_path": "docs/guide.md"}
    assert hook(made, "Read", read).returncode == 0
    assert documents(made) == [("docs/guide.md", pin, None)]
    guide.write_text("changed")
    assert "is pinned to" in hook(made, "Read", read).stderr
    guide.unlink()
    guide.symlink_to("../README.md")
    assert "is pinned to" in hook(made, "Read", read).stderr
    assert [status for _, status in calls(made)] == [None, "blocked", "blocked"]
    guide.unlink()
    guide.write_text(FILES["docs/guide.md"])
    assert_verifies(made)


def test_reading_a_pipe_or_nothing_records_no_document(made, hook):
    os.mkfifo(made.repo / "pipe")
    for path in ("pipe", "absent"):
        assert hook(made, "Read", {"file_path": path}).returncode == 0
    assert documents(made) == []


def test_an_approval_lets_the_same_call_through_once(tmp_path, hook, run_bundle):
    made, call = new_job(tmp_path, approval_tools=["Bash"]), ("Bash", {"command": "deploy"})
    assert "owp-bundle approve 3" in hook(made, *call).stderr
    with made.open() as job:
        job.approve(made.signer("maintainer"), 3)
    assert [hook(made, *call).returncode for _ in range(2)] == [0, 2]


@pytest.mark.parametrize(
    "raw", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"cwd": "."}'], ids=len
)
def test_a_bad_event_blocks(made, run_bundle, raw):
    done = run_bundle("hook", *options_for(made), stdin=raw)
    assert done.returncode == 2 and "standard input is no" in done.stderr


def test_every_failure_of_the_job_blocks(made, hook, run_bundle):
    raw = event(made, "Bash", {})
    for options in (["--job", "absent", "--keys", made.keys], [*options_for(made), "--what"]):
        assert run_bundle("hook", *options, stdin=raw).returncode == 2
    assert "no open call" in hook(made, "Bash", {}, "PostToolUse").stderr
    with made.open() as job, job.batch():
        done = run_bundle("hook", *options_for(made), "--deadline=0.3", stdin=raw)
    assert done.returncode == 2 and "no answer within" in done.stderr
    made.finish()
    done = hook(made, "Bash", {})
    assert done.returncode == 2 and "closed" in done.stderr
    with made.open() as job:
        job.store.set("tip", b"damaged")
    done = hook(made, "Bash", {})
    assert done.returncode == 2 and "not recorded" in done.stderr
    assert calls(made) == []


def test_a_call_past_the_limits_blocks(made, hook):
    for paths in (["a/" * 300_000], [f"src/{n}" for n in range(5000)]):
        done = hook(made, "mcp__files__touch", {"paths": paths})
        assert done.returncode == 2 and "4096" in done.stderr


def test_input_that_never_ends_blocks(made):
    command = [BIN / "owp-bundle", "hook", *options_for(made), "--deadline=0.2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.wait(30) == 2


def test_the_settings_work_from_anywhere_and_block_on_an_import_error(tmp_path, run_bundle):
    made = new_job(tmp_path / "it's $here")
    keys = f"--keys={agent_keys(made).name}"
    printed = run_bundle("hook", "--job=job", keys, "--settings", cwd=made.job.parent)
    hooks = json.loads(printed.stdout)["hooks"]
    assert {"PreToolUse", "PostToolUse", "PostToolUseFailure", "SessionEnd"} <= set(hooks)
    command, raw = hooks["PreToolUse"][0]["hooks"][0]["command"], event(made, "Bash", {})
    assert subprocess.run(command, shell=True, input=raw, cwd="/").returncode == 0
    (tmp_path / "msgspec.py").write_text("raise ImportError")
    broken = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, shell=True, input=raw, env=broken, capture_output=True)
    assert done.returncode == 2 and b"ImportError" in done.stderr
    assert calls(made) == [("Bash", None)]


def test_parallel_hooks_neither_fork_the_chain_nor_overspend(tmp_path):
    made = new_job(tmp_path, quotas=[QuotaDraft("calls", 5)])
    command = [BIN / "owp-bundle", "hook", *options_for(made)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(command, **pipes) for _ in range(12)]
    for number, process in enumerate(processes):
        process.stdin.write(event(made, "Read", {"file_path": "README.md"}, use=f"toolu_{number}"))
    for process in processes:
        process.stdin.close()
    assert sorted(process.wait(60) for process in processes) == [0] * 5 + [2] * 7
    assert calls(made) == [("Read", None)] * 5 + [("Read", "QUOTA_EXHAUSTED")] * 7
    assert_verifies(made)


def test_no_grant_opens_a_key_that_is_linked_into_the_key_folder(tmp_path, hook):
    made = new_job(tmp_path, read_roots=[".", str(tmp_path)])
    link, elsewhere = agent_keys(made) / "developer.key", tmp_path / "id_ed25519"
    link.symlink_to(link.rename(elsewhere))
    for path in (link, elsewhere):
        done = hook(made, "Read", {"file_path": str(path)})
        assert done.returncode == 2 and "the key folder" in done.stderr


def test_the_hook_refuses_to_serve_beside_a_key_that_could_accept_the_work(made, hook, run_bundle):
    for options in (made.options, [*made.options, "--settings"]):
        done = run_bundle("hook", *options, stdin=event(made, "Bash", {}))
        assert done.returncode == 2 and "maintainer.key" in done.stderr
    (made.keys / "acceptor.key").copy(agent_keys(made) / "backup")
    assert "could sign with backup" in hook(made, "Bash", {}).stderr
    assert calls(made) == []


def test_calls_with_one_id_each_get_their_own_outcome(made, hook):
    for tool in ("Bash", "Grep"):
        hook(made, tool, {})
    hook(made, "Bash", {}, "PostToolUseFailure")
    hook(made, "Grep", {}, "PostToolUse")
    assert calls(made) == [("Bash", "failed"), ("Grep", "succeeded")]


def test_a_worktrees_files_are_judged_as_the_workspaces(made, hook):
    git(made.repo, "worktree", "add", "--quiet", "src/trees/one")
    for name in ("src/app.py", "README.md"):
        hook(made, "Edit", {"file_path": f"src/trees/one/{name}"})
    assert calls(made) == [("Edit", None), ("Edit", "CAPABILITY_DENIED")]


def test_a_rule_for_one_shell_covers_the_others(tmp_path, hook):
    made = new_job(tmp_path, approval_tools=["Bash"])
    assert "APPROVAL_DENIED" in hook(made, "Monitor", {"command": "deploy"}).stderr
    assert "APPROVAL_DENIED" in hook(made, "run_shell_command", {}, "BeforeTool").stderr


def test_an_outcome_that_the_client_does_not_give_is_no_success(made, hook):
    hook(made, "Bash", {"command": "false"}, turn_id="1")
    hook(made, "Bash", {"command": "false"}, "PostToolUse", turn_id="1", tool_response="")
    hook(made, "Grep", {}, use="cut off")
    assert hook(made, "", {}, "SessionEnd").returncode == 0
    assert calls(made) == [("Bash", unknown_in(made)), ("Grep", unknown_in(made))]


def test_after_the_close_the_agent_can_still_read(made, hook):
    made.finish()
    for tool, path, code in [("Read", "README.md", 0), ("Read", "../x", 2), ("Write", "src/a", 2)]:
        assert hook(made, tool, {"file_path": path}).returncode == code
    assert hook(made, "Read", {"file_path": "README.md"}, "PostToolUse").returncode == 0


def test_the_hook_refuses_to_serve_beside_an_ssh_agent_that_could_accept(made, hook, monkeypatch):
    key = load_pem_private_key((made.keys / "acceptor.key").read_bytes(), None)
    copy = made.keys.parent / "id_ed25519"
    copy.touch(0o600)
    copy.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    with running_agent(monkeypatch):
        assert hook(made, "Bash", {}).returncode == 0
    with running_agent(monkeypatch, copy):
        done = hook(made, "Bash", {})
    assert done.returncode == 2 and "through ssh-agent" in done.stderr
