"""Reading Codex rollouts: outcomes, scripts, forks and sub-agents."""

import json

import pytest

from owp_verify.producer.importing import LogReading, import_log
from owp_verify.producer.ledgers import Source
from tests.support.logs import at, new_job, saved, staged_calls

PATCH = "*** Begin Patch\n*** Add File: src/a\n+a\n*** End Patch"
HEADER = "Chunk ID: 1\nWall time: 0.1 seconds\n"


def rollout(path, items, start=0):
    lines = [
        {"timestamp": at(second), "type": kind, "payload": payload}
        for second, (kind, payload) in enumerate(items, start)
    ]
    return saved(path, lines)


def meta(thread="one", **members):
    return "session_meta", {"id": thread, "cwd": "/srv/shop", **members}


def call(name, tool="exec_command", **arguments):
    item = {"type": "function_call", "name": tool, "arguments": json.dumps(arguments)}
    return "response_item", item | {"call_id": name}


def script(name, code):
    item = {"type": "custom_tool_call", "name": "exec", "input": code}
    return "response_item", item | {"call_id": name}


def output(name, *texts):
    content = texts[0] if len(texts) == 1 else [{"text": text} for text in texts]
    return "response_item", {"type": "function_call_output", "call_id": name, "output": content}


def event(kind, name, /, **members):
    return "event_msg", {"type": "item_completed", "item": {"type": kind, "id": name, **members}}


def ran(name, command, code=0):
    return event("CommandExecution", name, command=["sh", "-c", command], exit_code=code)


def patched(name):
    return event("FileChange", name, changes={"/srv/shop/src/a": {}}, status="completed")


def calls_of(tmp_path, *items):
    return staged_calls(rollout(tmp_path / "rollout.jsonl", [meta(), *items]))[0]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"Command: a\nOutput:\nb\n{HEADER}Process exited with code 2\nOutput:\n", "failed"),
        (f"{HEADER}Process exited with code 0\nOutput:\nExit code: 1\n", "succeeded"),
        (f"{HEADER}Output:\nProcess exited with code 0\n", "unknown"),
        (f"{HEADER}Process running with session ID 7\nOutput:\n", "unknown"),
        ("aborted by user after 3.0s", "failed"),
        ("exec_command failed for `a`: SandboxDenied { message: `: Rejected( }", "failed"),
        ('exec_command failed for `a`: CreateProcess { message: "Rejected(a)" }', "blocked"),
        ("Command blocked by PreToolUse hook: no", "blocked"),
        ("Words that a later version may write", "unknown"),
    ],
)
def test_outcome(tmp_path, text, status):
    assert calls_of(tmp_path, call("a"), output("a", text)) == [("exec_command", [], status)]


def test_command_that_ends_later_gets_its_exit_code(tmp_path):
    calls = calls_of(
        tmp_path,
        *(call("a"), output("a", f"{HEADER}Process running with session ID 7\n")),
        *(call("b"), output("b", f"{HEADER}Process running with session ID 8\n")),
        ran("a", "make", 2),
        call("c", "write_stdin", session_id=8),
        output("c", f"{HEADER}Process exited with code 0\n"),
    )
    assert [status for _, _, status in calls] == ["failed", "succeeded", "succeeded"]


def test_patch_through_the_shell_is_one_call(tmp_path):
    items = [call("a", cmd="apply_patch < file"), patched("a"), output("a", "Done")]
    assert calls_of(tmp_path, *items) == [("exec_command", ["src/a"], "succeeded")]


DONE = output("s", "Script completed\n", "{}")
APPLY = f"await tools.apply_patch({json.dumps(PATCH)});"
LIST = "await tools.exec_command({cmd: 'ls'});"
BLOCKED = output("s", "Script failed\n", "Script error:\nCommand blocked by PreToolUse hook: no")
FAILED = output("s", "Script failed\n", "Script error:\napply_patch verification failed")
LISTED, APPLIED = ("exec_command", [], "succeeded"), ("apply_patch", ["src/a"], "succeeded")


@pytest.mark.parametrize(
    ("code", "lines", "expected"),
    [
        (LIST + APPLY, [ran("e", "ls"), patched("f"), DONE], [LISTED, APPLIED]),
        (f"for (a of b) {LIST}", [ran("e", "ls"), ran("f", "ls"), DONE], [LISTED, LISTED]),
        (f"const p = `{PATCH}`\ntools.apply_patch(p)", [FAILED], [(*APPLIED[:2], "failed")]),
        (LIST + APPLY, [ran("e", "ls"), BLOCKED], [(*APPLIED[:2], "blocked"), LISTED]),
        (LIST + APPLY, [BLOCKED], [("exec", ["src/a"], "failed")]),
        (LIST + LIST, [DONE], [("exec_command", [], "unknown")] * 2),
        (LIST, [output("s", "Script completed\n", '{"exit_code": 0}')], [LISTED]),
        (LIST, [DONE, ran("e", "ls", 1)], [("exec_command", [], "failed")]),
        (
            APPLY,
            [
                *(output("s", "Script running with cell ID 1\n"), call("w", "wait", cell_id="1")),
                *(patched("e"), output("w", "Script completed\n")),
            ],
            [APPLIED],
        ),
        (
            f"tools.exec_command({json.dumps({'cmd': f'apply_patch <<E\n{PATCH}\nE'})})",
            [patched("e"), DONE],
            [("exec_command", ["src/a"], "succeeded")],
        ),
        ("tools.view_image({path: '/etc/' + a})", [DONE], [("view_image", None, "unknown")]),
        ("tools[name](a)", [DONE], [("exec", None, "unknown")]),
        ("text('tools.a()') // tools.b()", [DONE], [("exec", [], "succeeded")]),
    ],
)
def test_script_gives_the_calls_that_it_made(tmp_path, code, lines, expected):
    assert calls_of(tmp_path, script("s", code), *lines) == expected


def test_sub_agents_are_followed_at_any_depth_and_into_the_next_day(tmp_path):
    spawn = [call("a", "spawn_agent"), output("a", '{"agent_id": "two"}')]
    first = rollout(tmp_path / "2026/03/02/rollout-one.jsonl", [meta(), *spawn])
    started = event("SubAgentActivity", "b", kind="started", agent_thread_id="three")
    rollout(tmp_path / "2026/03/02/rollout-two.jsonl", [meta("two"), started], 10)
    (gap,) = staged_calls(first)[1]
    assert gap == "rollout-two.jsonl line 2: the rollout of sub-agent three is missing"

    rollout(tmp_path / "2026/03/03/rollout-three.jsonl", [meta("three"), patched("c")], 20)
    assert staged_calls(first) == ([("spawn_agent", [], "succeeded"), APPLIED], [])


def test_sub_agent_that_is_not_named_is_a_gap(tmp_path):
    items = [meta(), call("a", "spawn_agent"), output("a", '{"task_name": "b"}')]
    assert len(staged_calls(rollout(tmp_path / "one.jsonl", items))[1]) == 1


@pytest.mark.parametrize(
    ("order", "counts"),
    [("parent fork other", [3, 1, 3]), ("fork parent", [4, 0]), ("leader parent", [3, 0])],
)
def test_each_call_counts_once_across_imports(tmp_path, order, counts):
    # The model uses one id twice, and so does an unrelated session.
    history = [call("a", cmd="ls"), call("a", cmd="ls"), script("s", LIST)]
    rollout(tmp_path / "parent.jsonl", [meta("parent"), *history, ran("e", "ls"), DONE])
    fork = [meta("fork", forked_from_id="parent"), meta("parent"), *history, DONE, call("b")]
    rollout(tmp_path / "fork.jsonl", fork, 60)
    rollout(tmp_path / "other.jsonl", [meta("other"), *history], 120)
    started = event("SubAgentActivity", "b", kind="started", agent_thread_id="parent")
    rollout(tmp_path / "leader.jsonl", [meta("leader"), started])
    with new_job(tmp_path).open() as job:
        readings = [
            LogReading(Source(str(tmp_path / f"{name}.jsonl")), root="/srv/shop")
            for name in order.split()
        ]
        assert [import_log(job, reading).calls for reading in readings] == counts
