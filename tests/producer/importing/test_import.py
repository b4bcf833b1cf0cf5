"""Importing the known logs, as users do."""

import gzip
import json
import os
import random
import subprocess
from compression import zstd
from hashlib import sha256

import pytest

import owp_verify
from bundle_format.errors import FormatError, UsageError
from owp_verify.producer.orders import QuotaDraft, read_order_file
from owp_verify.sources import open_bundle
from tests.support.doc_commands import run_page
from tests.support.logs import at, calls_in, imported, json_lines, new_job, receipts_of
from tests.support.paths import ROOT
from tests.support.recording import BIN, commit, write

EXAMPLE = ROOT / "examples/import-log"
ROOT = "/home/dev/shop"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def entry(kind, block, second, **more):
    line = {"type": kind, "parentUuid": None, "sessionId": "s1", "cwd": ROOT}
    return line | {"timestamp": at(second), "message": {"content": [block]}} | more


def use(second, tool="Read", path="src/app.py", **more):
    arguments = {"file_path": f"{ROOT}/{path}"}
    block = {"type": "tool_use", "id": f"t{second}", "name": tool, "input": arguments}
    return entry("assistant", block, second, **more)


def result(second, content="ok", is_error=False, **more):
    block = {"type": "tool_result", "tool_use_id": f"t{second}", "content": content}
    return entry("user", block | {"is_error": is_error}, second, **more)


SESSION = [
    {"type": "summary", "summary": "Fix", "leafUuid": "u"},
    use(1),
    result(1, "é"),
    use(2, "Edit"),
    result(2, "No match", is_error=True),
    use(3, "Write", "src/new.py"),
]
SESSION_CALLS = [
    (at(1), "Read", ["src/app.py"], [], "succeeded"),
    (at(2), "Edit", [], ["src/app.py"], "failed"),
    (at(3), "Write", [], ["src/new.py"], None),
]


@pytest.fixture
def made(tmp_path):
    return new_job(tmp_path)


def test_transcript(made, tmp_path, run_bundle):
    write(tmp_path, {"s1.jsonl": (content := json_lines(SESSION))})
    done = run_bundle("import", tmp_path / "s1.jsonl", "--root", ROOT, *made.options)
    assert "Records: 6 read, 5 used, 1 skipped\n  1 skipped: a message" in done.stdout
    assert calls_in(made) == SESSION_CALLS
    seal = receipts_of(made)[-1]
    assert (seal.source, seal.format, seal.size) == ("s1.jsonl", "claude-code", len(content))
    assert seal.sha256 == sha256(content).hexdigest()
    assert (seal.records_read, seal.records_skipped) == (6, 1)
    bundle = made.finish()
    assert made.verify(bundle).verdict.name == "VERIFIED"
    assert b"No match" not in bundle.read_bytes() and ROOT.encode() not in bundle.read_bytes()


def shuffled(seed):
    return lambda lines: json_lines(random.Random(seed).sample(lines, len(lines)))


@pytest.mark.parametrize(
    "saved",
    [
        lambda lines: b"\xef\xbb\xbf" + json_lines(lines).replace(b"\n", b"\r\n \r\n"),
        lambda lines: json_lines(lines).decode().encode("utf-16"),
        lambda lines: json_lines(lines).rstrip(),
        lambda lines: json_lines(lines).replace(b"}\n", b"}", 3),
        lambda lines: b"\0" * 9000 + json_lines(lines).replace(b"\n", b"\0\0\n\0") + b"\0" * 9,
        lambda lines: b"\n" * 300_000 + json_lines(lines),
        lambda lines: json_lines([{"new": [1.5], **line} for line in lines]),
        lambda lines: json_lines(lines + lines),
        lambda lines: json_lines(lines).replace(b"T09:00:02Z", b"T14:30:02.5+05:30"),
        lambda lines: "\n".join(json.dumps(line, indent=2) for line in lines).encode(),
        lambda lines: gzip.compress(json_lines(lines)),
        lambda lines: b"".join(zstd.compress(json_lines([line])) for line in lines),
        *map(shuffled, range(4)),
    ],
)
def test_same_receipts_however_it_was_saved(tmp_path, saved):
    def digests(folder, content):
        made = new_job(tmp_path / folder, record_content=True)
        imported(made, content, root=ROOT)
        assert calls_in(made) == SESSION_CALLS
        return [receipt.evidence for receipt in receipts_of(made)[2:]]

    assert digests("saved", saved(SESSION)) == digests("clean", json_lines(SESSION))


def test_output_cut_inside_an_emoji(made):
    imported(made, json_lines([use(1, path="src/\ud83d"), result(1, "half \ud83d")]), root=ROOT)
    assert calls_in(made) == [(at(1), "Read", ["src/\\ud83d"], [], "succeeded")]


@pytest.mark.parametrize("place", ["s1/subagents/", "s1/subagents/workflow/", ""])
def test_breach_by_a_sub_agent_is_refuted(made, tmp_path, place):
    started = result(1, toolUseResult={"agentId": "a1"})
    files = {
        f"{place}agent-a1.jsonl": json_lines([use(2), use(3, "Write", "../.profile")]),
        "agent-other.jsonl": json_lines([use(4, sessionId="s2")]),
    }
    write(tmp_path, files)
    report = imported(made, json_lines([use(1, "Task"), started, use(5)]), root=ROOT)
    assert [call[0] for call in calls_in(made)] == [at(1), at(2), at(3), at(5)]
    assert report.breaching_calls == 1
    assert not any(getattr(receipt, "denial", None) for receipt in receipts_of(made))
    verified = made.verify(made.finish(anyway=True))
    breach = next(finding for finding in verified.findings if finding.code == "outside-roots")
    assert verified.verdict.name == "REFUTED"
    assert f"{place}agent-a1.jsonl line 2" in breach.message
    assert "/home/dev/.profile" in breach.message


def test_absent_sub_agent_file(made):
    log = json_lines([use(1, "Task"), result(1, toolUseResult={"agentId": "a1"})])
    with pytest.raises(UsageError, match=r"line 2: .*agent-a1\.jsonl.*--allow-missing"):
        imported(made, log, root=ROOT)
    assert imported(made, log, root=ROOT, allow_missing=True).calls == 1
    assert made.verify(made.finish(anyway=True)).verdict.name == "UNKNOWN"


def test_call_whose_paths_the_log_lacks_is_not_verified(made, tmp_path, run_bundle):
    write(tmp_path, {"spans.json": json_lines([export(span(1, "write_file", None))])})
    done = run_bundle("import", tmp_path / "spans.json", *made.options)
    assert "1 call(s) may touch files that the log does not name" in done.stdout
    assert made.verify(made.finish(anyway=True)).verdict.name == "UNKNOWN"


def test_blocked_call_breaks_no_rule_and_uses_no_quota(tmp_path):
    made = new_job(tmp_path, quotas=[QuotaDraft("calls", 1)])
    refused = result(1, "No", is_error=True, toolDenialKind="permission-rule")
    command = use(2, "Bash", isSidechain=True, agentId="a1")
    command["message"]["content"][0]["input"] = {"command": "make secret | tail"}
    log = [use(1, "Write", "../.profile"), refused, command, result(2)]
    assert not imported(made, json_lines(log), root=ROOT).breaches
    assert [call[-1] for call in calls_in(made)] == ["blocked", "succeeded"]
    recorded = receipts_of(made)[-3]
    assert (recorded.subagent, recorded.programs) == ("a1", ["make", "tail"])
    assert made.verify(made.finish()).verdict.name == "VERIFIED"


def test_call_past_the_quota_or_deadline(tmp_path):
    made = new_job(tmp_path, quotas=[QuotaDraft("calls", 1)])
    late = use(3) | {"timestamp": "2200-01-01T00:00:00Z"}
    first, second = imported(made, json_lines([use(1), use(2), late]), root=ROOT).breaches
    assert "line 2" in first and "quota" in first
    assert "line 3" in second and "expired" in second


def test_log_from_another_folder_needs_its_root(made):
    with pytest.raises(UsageError, match=f"worked in {ROOT}.*--root"):
        imported(made, json_lines(SESSION))
    here = json_lines(SESSION).replace(ROOT.encode(), bytes(made.repo.resolve()))
    imported(made, here)
    assert calls_in(made) == SESSION_CALLS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json_lines(SESSION)[:-30], "line 6: is cut short"),
        (json_lines(SESSION) + b"oops\n" + json_lines(SESSION), "line 7: is not valid JSON"),
        (json_lines(SESSION) + b'{"a": "\xe9"}', "line 7: is not UTF-8"),
        (json_lines(SESSION) + b'{"a":' * 100_000, "line 7: is nested too deeply"),
        (json_lines(SESSION).replace(b"02Z", b"02"), "line 4: the time .* has no zone"),
        (json_lines([*SESSION, use(4, "")]), "line 7: has a call that names no tool"),
        (json_lines([*SESSION, use(4, "x" * 5000)]), "line 7: this cannot be recorded"),
        (json_lines(SESSION)[:-30] + b"\0" * 9 + json_lines(SESSION), "line 6: is not valid"),
        (json_lines(SESSION) + b" \r\n\n\r" * 50_000 + b"oops\n", "line 150007: is not valid"),
        (json_lines([{"type": "tool.start", "id": 1, "status": "x"}]), "log that .* does not read"),
        (json_lines(SESSION[:1]), "holds no tool call"),
        (gzip.compress(json_lines(SESSION))[:-9], "is cut short"),
        (zstd.compress(json_lines(SESSION))[:-9], "is cut short"),
        (b"", "is empty"),
        (bytes(range(256)), "is not UTF-8|is no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failed_import_leaves_the_job_as_it_was(made, content, cause):
    before = receipts_of(made)
    with pytest.raises((UsageError, FormatError), match=cause):
        imported(made, content, root=ROOT)
    assert receipts_of(made) == before
    assert imported(made, json_lines(SESSION), root=ROOT).calls == 3


def test_no_call_is_imported_twice(made):
    imported(made, json_lines(SESSION), root=ROOT)
    for again in (json_lines(SESSION), gzip.compress(json_lines(SESSION))):
        with pytest.raises(UsageError, match="imported into this job before"):
            imported(made, again, root=ROOT)
    grown = imported(made, json_lines([*SESSION, use(4)]), root=ROOT)
    assert grown.calls == 1 and grown.skipped["imported before"] == 5
    assert made.verify().verdict.name == "VERIFIED"


def test_dry_run(made):
    before, log = receipts_of(made), json_lines([use(1, "Write", "README.md")])
    assert imported(made, log, root=ROOT, dry_run=True).breaching_calls == 1
    assert receipts_of(made) == before
    assert imported(made, log, root=ROOT).calls == 1


def test_order_that_admits_no_log(tmp_path):
    with pytest.raises(UsageError, match='level = "imported"'):
        imported(new_job(tmp_path, level="observed"), json_lines(SESSION), root=ROOT)


def test_credential_in_a_log_stays_out(tmp_path):
    made = new_job(tmp_path, record_content=True)
    imported(made, json_lines([use(1, path=TOKEN), result(1, f"a\n{TOKEN}\n")]), root=ROOT)
    bundle = made.finish()
    assert TOKEN[4:].encode() not in bundle.read_bytes()
    assert made.verify(bundle).verdict.name == "VERIFIED"


def test_codex_rollout(made):
    def line(kind, second, **payload):
        return {"timestamp": at(second), "type": kind, "payload": payload}

    def item(second, kind, call_id, **members):
        return line("response_item", second, type=kind, call_id=call_id, **members)

    patch = "*** Begin Patch\n*** Update File: app.py\n*** End Patch"
    moved = {f"{ROOT}/src/a.py": {"type": "update", "move_path": f"{ROOT}/src/b.py"}}
    ran = "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\nExit code: 1\n"
    rollout = [
        line("session_meta", 0, cwd=ROOT),
        item(1, "function_call", "c1", name="shell", arguments='{"command": ["ls"]}'),
        item(1, "function_call_output", "c1", output='{"metadata": {"exit_code": 2}}'),
        item(2, "function_call", "c1", name="exec_command", arguments="{}"),
        line("event_msg", 2, type="exec_command_end", call_id="c1", exit_code=0),
        item(2, "function_call_output", "c1", output=ran),
        line("turn_context", 3, cwd=f"{ROOT}/src"),
        item(3, "custom_tool_call", "c3", name="apply_patch", input=patch, status="completed"),
        line("event_msg", 3, type="patch_apply_end", call_id="c3", changes={}, success=True),
        item(3, "custom_tool_call_output", "c3", output="Exit code: 1\nWall time: 0\nOutput:\n"),
        item(4, "function_call", "c4", name="find", namespace="mcp__docs__", arguments="{}"),
        item(4, "function_call_output", "c4", output=[{"type": "input_text", "text": "x"}]),
        line("event_msg", 5, type="patch_apply_end", call_id="c5", changes=moved, success=True),
        line("response_item", 6, type="web_search_call", status="completed", action={}),
    ]
    report = imported(made, zstd.compress(json_lines(rollout)), root=ROOT)
    assert (report.log_format, report.skipped.total()) == ("codex", 4)
    assert calls_in(made) == [
        (at(1), "shell", [], [], "failed"),
        (at(2), "exec_command", [], [], "succeeded"),
        (at(3), "apply_patch", [], ["src/app.py"], "failed"),
        (at(4), "mcp__docs__find", [], [], "unknown"),
        (at(5), "apply_patch", [], ["src/a.py", "src/b.py"], "succeeded"),
        (at(6), "web_search", [], [], "succeeded"),
    ]


def span(second, tool, arguments, agent="fixer", **members):
    attributes = {
        "gen_ai.operation.name": {"stringValue": "execute_tool" if tool else "invoke_agent"},
        "gen_ai.tool.name": {"stringValue": tool},
        "gen_ai.agent.name": {"stringValue": agent},
        "gen_ai.tool.call.arguments": arguments,
    }
    return {
        "traceId": "AB" * 16,
        "spanId": f"{second:016x}",
        "startTimeUnixNano": f"{1772442000 + second}999999999",
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
    } | members


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("top", ["resourceSpans", "batches"])
def test_otlp_spans(made, indent, top):
    path = {"kvlistValue": {"values": [{"key": "path", "value": {"stringValue": "README.md"}}]}}
    writing = span(2, "write_file", path, status={"code": 2})
    reading = span(1, "read_file", {"stringValue": '{"path": "src/app.py"}'})
    reading["startTimeUnixNano"] = int(reading["startTimeUnixNano"])
    batches = [export(writing, reading), export(reading, span(0, "", None))]
    text = "\n".join(json.dumps(batch, indent=indent) for batch in batches)
    report = imported(made, text.replace("resourceSpans", top).encode())
    assert (report.log_format, report.records_read, report.skipped.total()) == ("otlp", 4, 2)
    assert calls_in(made) == [
        (at(1), "read_file", ["src/app.py"], [], "succeeded"),
        (at(2), "write_file", [], ["README.md"], "failed"),
    ]
    assert f"line {7 if indent else 1})" in report.breaches[0]


def test_each_agent_acts_under_its_own_grant(tmp_path):
    made = new_job(tmp_path, parties=["developer-2"])
    spans = [span(1, "plan", None, "developer-2"), span(2, "plan", None, "developer")]
    imported(made, json_lines([export(*spans)]))
    actors = [receipt.request.actor for receipt in receipts_of(made) if hasattr(receipt, "request")]
    assert actors == ["developer-2", "developer"]
    with pytest.raises(UsageError, match="line 1: say which grant acts"):
        imported(made, json_lines([export(span(3, "plan", None, "stranger"))]))


def test_agent_os_worker_folder(made, tmp_path, run_bundle):
    files = {
        "context/brief.md": b"Brief",
        "job.lock": b"",
        "ledger.jsonl": b'{"a": 1}\r\n',
        "output/report.bin": bytes(range(256)),
        "worker_input.json": b"{}",
    }
    write(tmp_path / "worker-job-1", files)
    done = run_bundle("import", tmp_path / "worker-job-1", *made.options)
    assert "5 file(s) as evidence" in done.stdout
    assert run_bundle("import", tmp_path / "worker-job-1", *made.options).returncode == 2
    seal = receipts_of(made)[-1]
    listing = "".join(f"{sha256(files[name]).hexdigest()}  {name}\n" for name in files)
    assert (seal.format, seal.sha256) == ("agent-os-worker", sha256(listing.encode()).hexdigest())
    report = made.verify(path := made.finish())
    assert any("own hash chain" in limit for limit in report.not_established)
    with open_bundle(path) as bundle:
        carried = {part.sha256: bundle.read(part) for part in bundle.parts("evidence")}
    assert {file.name: carried[file.sha256] for file in seal.evidence} == files


def test_drafted_order_fits_its_log(made, tmp_path, run_bundle):
    commit(made.repo, {"src/new.py": "x = 1\n"})
    write(tmp_path, {"s1.jsonl": json_lines([*SESSION, use(4, "Write", "../.profile")])})
    log, order = [tmp_path / "s1.jsonl", "--root", ROOT, "--keys", made.keys], tmp_path / "o.toml"
    assert "--draft-order" in run_bundle("import", *log).stderr
    drafting = ["import", *log, "--draft-order", order, "--repo", made.repo, "--check", "true"]
    assert "--base" in run_bundle(*drafting).stderr
    assert "  writes /home/dev/.profile" in run_bundle(*drafting, "--base", "HEAD~1").stdout
    draft = read_order_file(order)
    assert (draft.tools, draft.write_roots) == (["Edit", "Read", "Write"], ["src"])
    assert run_bundle("start", order, "--job", tmp_path / "j", "--keys", made.keys).returncode == 0
    done = run_bundle("import", *log, "--job", tmp_path / "j")
    assert "1 call(s) broke the work order" in done.stdout and "line 7" in done.stdout


def test_example(tmp_path):
    env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    subprocess.run([EXAMPLE / "run.sh", "my out"], cwd=tmp_path, env=env, check=True)
    out = tmp_path / "my out"
    report = owp_verify.verify(out / "bundle.owp.tar", trust=out / "trust.toml")
    assert report.verdict.name == "VERIFIED"


def test_manual(tmp_path):
    assert "VERIFIED" in "".join(run_page("docs/importing.md", tmp_path))
