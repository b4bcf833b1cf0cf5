"""Reading Gemini CLI sessions."""

import json
from hashlib import sha256

import pytest

from tests.support.logs import at, saved, staged_calls

SHELL = "run_shell_command"
HEADER = {"sessionId": "s", "projectHash": sha256(b"/srv/shop/src").hexdigest()}


def message(second, tool, status, response=None, *, agent=None, **arguments):
    call = {"id": "c", "name": tool, "args": arguments, "status": status, "agentId": agent}
    call["result"] = response and [{"functionResponse": {"response": response}}]
    return {"id": f"m{second}", "timestamp": at(second), "type": "gemini", "toolCalls": [call]}


@pytest.mark.parametrize(
    ("status", "response", "expected"),
    [
        ("success", {"output": "Output: a\nExit Code: 1\nProcess Group PGID: 7"}, "failed"),
        ("success", {"output": "Output: a\nExit Code: 1\nb\nProcess Group PGID: 7"}, "succeeded"),
        ("success", {"output": "Output: a\nExit Code: 0\nSignal: 0"}, "succeeded"),
        ("success", {"output": "Output: a\nExit Code: (none)\nSignal: 9"}, "failed"),
        ("success", {"output": "Command moved to background (PID: 7)."}, "unknown"),
        ("error", {"error": "Tool execution denied by policy."}, "blocked"),
        ("cancelled", {"error": "[Operation Cancelled] Reason: User denied execution."}, "blocked"),
        ("cancelled", {"error": "[Operation Cancelled] Reason: Aborted"}, "failed"),
        ("executing", None, None),
    ],
)
def test_last_copy_of_a_message_gives_the_outcome(tmp_path, status, response, expected):
    copies = [message(1, SHELL, "scheduled"), message(1, SHELL, status, response)]
    session = saved(tmp_path / "s.jsonl", [HEADER, *copies, {"$rewindTo": "m1"}])
    assert staged_calls(session) == ([(SHELL, [], expected)], [])


def test_session_as_one_document_that_ran_in_a_subfolder(tmp_path):
    context = {
        "type": "user",
        "content": [{"text": "**Workspace Directories:**\n  - /srv/shop/src"}],
    }
    messages = [context, message(1, "replace", "success", file_path="../a")]
    (tmp_path / "s.json").write_text(json.dumps(HEADER | {"messages": messages}, indent=2))
    assert staged_calls(tmp_path / "s.json") == ([("replace", ["a"], "succeeded")], [])


def test_sub_agent_is_followed_or_is_a_gap(tmp_path):
    session = saved(tmp_path / "s.jsonl", [HEADER, message(1, "invoke_agent", "error", agent="x")])
    assert len(staged_calls(session)[1]) == 1
    own = [HEADER | {"sessionId": "x"}, message(2, "write_file", "success", file_path="/etc/a")]
    saved(tmp_path / "s/x.jsonl", own)
    calls, gaps = staged_calls(session)
    assert (calls[1:], gaps) == ([("write_file", ["/etc/a"], "succeeded")], [])
