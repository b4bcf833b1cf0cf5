"""Reading Claude Code transcripts: outcomes, sub-agents and the client's own folders."""

import pytest

from tests.support.logs import at, imported, json_lines, new_job, saved, staged_calls


def use(name, tool="Bash", second=1, **arguments):
    block = {"type": "tool_use", "id": name, "name": tool, "input": arguments}
    line = {"type": "assistant", "parentUuid": None, "cwd": "/srv/shop", "sessionId": "s"}
    return line | {"timestamp": at(second), "message": {"content": [block]}}


def result(name, error=None, **members):
    block = {"type": "tool_result", "tool_use_id": name, "content": error, "is_error": bool(error)}
    return {"type": "user", "parentUuid": None, "message": {"content": [block]}, **members}


def progress(entry):
    return {
        "type": "progress",
        "data": {"type": "agent_progress", "agentId": "x", "message": entry},
    }


REFUSAL = "The user doesn't want to proceed with this tool use."


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (result("a", "No", permissionDecision={"decision": "reject"}), "blocked"),
        (result("a", "No", toolDenialKind="permission-rule"), "blocked"),
        (result("a", REFUSAL), "blocked"),
        (result("a", REFUSAL, permissionDecision={"decision": "accept"}), "failed"),
        (result("a", "Cut off", toolDenialKind="interrupted"), "failed"),
        (result("a", f"Exit code 1\n{REFUSAL}"), "failed"),
        (result("a", toolUseResult={"interrupted": True}), "failed"),
        (result("a", toolUseResult={"backgroundTaskId": "b"}), "unknown"),
    ],
)
def test_outcome(tmp_path, answer, status):
    assert staged_calls(saved(tmp_path / "s", [use("a"), answer])) == ([("Bash", [], status)], [])


def test_file_tool_without_a_path_is_harmless_only_if_it_failed(tmp_path):
    lines = [use("a", "Write"), result("a", "Invalid"), use("b", "Write"), result("b")]
    calls, _ = staged_calls(saved(tmp_path / "s", lines))
    assert calls == [("Write", [], "failed"), ("Write", None, "succeeded")]


def test_call_that_started_counts_once_with_or_without_its_message(tmp_path):
    def started(name):
        line = {"type": "call-started", "timestamp": at(5), "toolUseId": name, "name": "Write"}
        return line | {"input": {"file_path": name}}

    lines = [started("a"), use("a", "Write", file_path="a"), result("a"), started("b")]
    calls, _ = staged_calls(saved(tmp_path / "s", lines))
    assert calls == [("Write", ["a"], "succeeded"), ("Write", ["b"], None)]


def test_sub_agent_in_progress_lines_and_in_its_own_file_counts_once(tmp_path):
    inner = use("b", "Write", 2, file_path="/etc/a")
    done = result("a", toolUseResult={"agentId": "x", "totalToolUseCount": 2})
    session = saved(tmp_path / "s.jsonl", [use("a", "Task"), progress(inner), done])
    calls, gaps = staged_calls(session)
    assert calls[1:] == [("Write", ["/etc/a"], None)]
    assert gaps == ["s.jsonl line 3: 1 call(s) of sub-agent x are missing"]

    own = [inner | {"timestamp": at(3)}, result("b"), use("c", second=4)]
    saved(tmp_path / "s/subagents/agent-x.jsonl", own)
    calls, gaps = staged_calls(session)
    assert (calls[1:], gaps) == ([("Write", ["/etc/a"], "succeeded"), ("Bash", [], None)], [])


@pytest.mark.parametrize(
    ("answers", "gap_count"),
    [
        ([], 1),
        ([result("a")], 1),
        ([result("a", toolUseResult={"agentId": "x", "status": "async_launched"})], 1),
        ([result("a", toolUseResult={"agentId": "x", "totalToolUseCount": 0})], 0),
        ([result("a", "Agent type 'b' not found")], 0),
        ([use("b") | {"isSidechain": True}, result("a")], 0),
    ],
)
def test_sub_agent_whose_calls_are_nowhere_is_a_gap(tmp_path, answers, gap_count):
    session = saved(tmp_path / "s", [use("a", "Agent"), *answers])
    assert len(staged_calls(session, allow_missing=True)[1]) == gap_count


def test_resumed_session_adds_only_its_new_calls(tmp_path):
    made, name = new_job(tmp_path), "toolu_01" + "Ab3" * 8
    imported(made, json_lines([use(name, command="ls")]), root="/srv/shop")
    resumed = [use(name, second=9, command="ls"), use(name, "Write", 9, file_path="/etc/a")]
    report = imported(made, json_lines(resumed), root="/srv/shop")
    assert (report.calls, report.breaching_calls) == (1, 1)


@pytest.mark.parametrize(
    ("tool", "path", "recorded"),
    [
        ("Write", "/home/dev/.claude/plans/a.md", []),
        ("Write", "/private/tmp/claude-501/-home-dev-shop/s/scratchpad/a", []),
        ("Read", "~/go/pkg/mod/a.go", []),
        ("Write", "/home/dev/shop/.claude/worktrees/fix/src/a", ["src/a"]),
        ("Write", "/home/dev/go/pkg/mod/a.go", ["/home/dev/go/pkg/mod/a.go"]),
        ("Write", "/home/dev/.claude/plans/../settings.json", ["/home/dev/.claude/settings.json"]),
        ("Write", "/home/other/.claude/plans/a.md", ["/home/other/.claude/plans/a.md"]),
        ("Write", "/srv/live/.claude/plans/a.md", ["/srv/live/.claude/plans/a.md"]),
        ("Write", "/tmp/a", ["/tmp/a"]),
    ],
)
def test_only_housekeeping_is_left_out(tmp_path, tool, path, recorded):
    session = saved(tmp_path / "s", [use("a", tool, file_path=path)])
    assert staged_calls(session, "/home/dev/shop")[0] == [(tool, recorded, None)]
