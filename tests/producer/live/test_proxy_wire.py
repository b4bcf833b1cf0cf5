"""The proxy on lines that no SDK would send, in front of a server that logs what reaches it."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from bundle_format.wire import open_receipts as wire
from tests.support.paths import SUPPORT
from tests.support.recorded_receipts import assert_verifies, calls, documents, receipts
from tests.support.recording import BIN, new_job

SERVER = SUPPORT / "scripted_server.py"
CALL = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"deploy"}}'


@pytest.fixture
def made(tmp_path):
    return new_job(tmp_path)


def line(value):
    return json.dumps(value).encode() + b"\n"


def request(number, method, answer=None, **params):
    """With `answer`, the server replies with those members."""
    if answer is not None:
        params["_meta"] = {"reply": line({"jsonrpc": "2.0", "id": number, **answer}).decode()}
    return line({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


@contextmanager
def connected(made, *options):
    server = [sys.executable, SERVER, made.job.with_name("log")]
    command = [BIN / "owp-bundle", "proxy", *made.options, "--unconfined", *options, "--", *server]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=made.repo
    ) as proxy:
        yield proxy


def exchange(proxy, sent):
    proxy.stdin.write(sent)
    proxy.stdin.flush()
    return json.loads(proxy.stdout.readline())


def reached_server(made):
    return made.job.with_name("log").read_bytes()


def test_everything_else_passes_byte_for_byte(made):
    answer = ' { "id" : 1, "result": {"content": [], "n": 1.50, "t": "\\u00e9é"} }\r\nnot JSON\n'
    sent = [
        b'{ "method" : "notifications/x", "params": {"n": 1e2, "t": "\\u00e9"} }\r\n',
        b'[{"id":8,"method":"ping"},{"id":9,"result":{}}]\n',
        request(1, "tools/call", name="t", arguments={"text": "x" * 3_000_000})[:-3]
        + b',"_meta":%b}}\n' % json.dumps({"reply": answer}).encode(),
    ]
    with connected(made) as proxy:
        assert proxy.communicate(b"".join(sent), 60)[0] == answer.encode()
    assert (proxy.returncode, reached_server(made)) == (0, b"".join(sent))
    assert calls(made) == [("t", "succeeded")]


def test_no_call_reaches_the_server_unjudged(made):
    answered = [
        f"[{CALL}]",
        f"[[{CALL}]]",
        CALL + CALL,
        "\ufeff" + CALL,
        f'{{"id":1,"method":"ping","params":\r{CALL}\r}}',
        CALL.replace('"id":1', '"id":null'),
        CALL.replace('"id":1', '"id":1,"method":"ping"'),
        CALL.replace('"method"', '"method":"ping","Method"'),
        CALL.replace('"params"', '"params":{"name":"a"},"param\u017f"'),
        CALL.replace('"name"', '"name":"a","NAME"'),
        CALL.replace('"name"', '"name":"a","n\\u0061me"'),
        CALL.replace("tools/call", "Tools/Call"),
        CALL.replace("tools/call", "tools/call\\u0000"),
        CALL.replace('"tools/call"', '["tools/call"]'),
        CALL.replace('"deploy"', '"deploy "'),
        CALL.replace('"deploy"', '"deploy","arguments":"{}"'),
        CALL.replace('{"name":"deploy"}', '["deploy"]'),
        "[" * 5000,
    ]
    with connected(made) as proxy:
        proxy.stdin.write(CALL.replace('"id":1,', "").encode() + b"\n")
        for text in answered:
            reply = exchange(proxy, text.encode() + b"\n")
            assert "error" in (reply[0] if isinstance(reply, list) else reply), text
        assert proxy.communicate(timeout=60)[0] == b""
    assert (reached_server(made), calls(made)) == (b"", [])


def test_an_id_in_use_is_refused_so_that_no_answer_is_misfiled(made):
    first = request(1, "tools/call", name="slow")
    with connected(made) as proxy:
        proxy.stdin.write(first)
        for again in (request("1", "ping", {"result": {}}), first):
            assert "still unanswered" in exchange(proxy, again)["error"]["message"]
        assert "server ended" in json.loads(proxy.communicate(timeout=60)[0])["error"]["message"]
    assert (reached_server(made), calls(made)) == (first, [("slow", "failed")])


def test_errors_cancellation_and_tasks(made):
    started = {"result": {"task": {"taskId": "t", "status": "working"}}}
    with connected(made, "--prefix=s.") as proxy:
        exchange(proxy, request(1, "tools/call", {"error": {"code": -1}}, name="a"))
        proxy.stdin.write(request(2, "tools/call", name="b"))
        proxy.stdin.write(line({"method": "notifications/cancelled", "params": {"requestId": 2}}))
        exchange(proxy, request(3, "tools/call", started, name="c", task={}))
        assert calls(made) == [("s.a", "failed"), ("s.b", "failed"), ("s.c", None)]
        exchange(proxy, request(4, "tasks/result", {"result": {"content": []}}, taskId="t"))
    assert calls(made)[2] == ("s.c", "succeeded")
    assert receipts(made, wire.Finished)[1].reason == "the client cancelled it"
    assert_verifies(made)


def test_a_later_round_is_free_only_for_the_same_call_under_a_standing_grant(made):
    more = {"result": {"resultType": "input_required", "requestState": "s"}}

    def round_of(number, path, **params):
        return request(number, "tools/call", more, name="w", arguments={"path": path}, **params)

    with connected(made) as proxy:
        exchange(proxy, round_of(1, "src/a"))
        assert exchange(proxy, round_of(2, "setup.py", requestState="s"))["result"]["isError"]
        assert exchange(proxy, round_of(3, "src/a", requestState="s"))["result"] == more["result"]
        with made.open() as job:
            job.revoke(made.signer("manager"), "developer")
        assert exchange(proxy, round_of(4, "src/a", requestState="s"))["result"]["isError"]
    assert [status for _, status in calls(made)] == ["blocked", *["CAPABILITY_DENIED"] * 2]
    assert reached_server(made).count(b"\n") == 2


def test_a_file_outside_the_read_roots_is_withheld(made):
    outside = {"uri": made.repo.with_name("notes").as_uri(), "text": "private"}
    embedded = {"result": {"content": [{"type": "resource", "resource": outside}]}}
    key = (made.keys / "sidecar.key").as_uri()
    with connected(made) as proxy:
        replies = [
            exchange(proxy, sent)
            for sent in (
                request(1, "resources/read", {"result": {"contents": [outside]}}, uri="a://b"),
                request(2, "tools/call", embedded, name="fetch"),
                request(3, "resources/read", uri=key),
            )
        ]
    assert "private" not in str(replies) and "key folder" in replies[2]["error"]["message"]
    assert [denial for *_, denial in documents(made)] == ["CAPABILITY_DENIED"] * 2
    assert reached_server(made).count(b"\n") == 2
    assert_verifies(made)


def test_a_job_that_closes_meanwhile_admits_nothing(made):
    with connected(made) as proxy:
        exchange(proxy, request(1, "ping", {"result": {}}))
        made.finish()
        assert "closed" in str(exchange(proxy, request(2, "tools/call", name="t"))["result"])
    assert b"tools/call" not in reached_server(made)


def test_terminating_the_proxy_ends_the_server_and_the_open_calls(made):
    with connected(made) as proxy:
        exchange(proxy, request(1, "tools/call", name="t") + request(2, "ping", {"result": {}}))
        proxy.terminate()
        assert proxy.wait(30) == 128 + 15
    assert calls(made) == [("t", "failed")]


def test_a_slow_client_gets_every_answer_of_a_server_that_has_ended(made):
    answer = {"result": {"content": [{"type": "text", "text": "x" * 30_000}]}}
    with connected(made) as proxy:
        proxy.stdin.write(b"".join(request(n, "tools/call", answer, name="t") for n in range(4)))
        proxy.stdin.close()
        time.sleep(2.5)
        assert [json.loads(text)["result"] for text in proxy.stdout] == [answer["result"]] * 4
    assert calls(made) == [("t", "succeeded")] * 4


def test_a_child_that_keeps_the_servers_output_open_is_not_waited_for(made):
    # The child ends when its input does, which is after the proxy.
    server = ["sh", "-c", "exec 3<&0; cat <&3 & exit 3"]
    command = [BIN / "owp-bundle", "proxy", *made.options, "--", *server]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as proxy:
        assert proxy.wait(30) == 3


def test_a_server_that_cannot_start(made, run_bundle):
    done = run_bundle("proxy", *made.options, "--", made.repo / "absent")
    assert done.returncode == 2 and "cannot start the server" in done.stderr


@pytest.mark.parametrize("extra", ["9" * 5000, "[" * 20_000 + "]" * 20_000], ids=["long", "deep"])
def test_an_answer_that_cannot_be_read_is_not_passed_on(made, extra):
    contents = '[{"uri":"wiki://a","text":"unrecorded"}]'
    reply = f'{{"id":1,"result":{{"contents":{contents},"extra":{extra}}}}}\n'
    sent = request(1, "resources/read", uri="wiki://a", _meta={"reply": reply})
    with connected(made) as proxy:
        assert "error" in exchange(proxy, sent)
        assert proxy.wait(30) == 2
    assert documents(made) == []


def test_the_server_gets_no_variable_that_leads_to_a_key(made, run_bundle):
    key = made.keys / "sidecar.key"
    extra = {"MY_DIR": made.keys, "MY_FILE": key, "MY_KEY": key.read_text(), "MY_OWN": "kept"}
    done = run_bundle("proxy", "sh", "-c", "env | grep -E '^(MY|OWP)_'", env=made.env | extra)
    assert done.stdout == "MY_OWN=kept\n"


@pytest.mark.parametrize("method", ["tasks/result", "tasks/get"])
def test_the_documents_of_a_task_from_an_earlier_connection_are_judged(made, method):
    resource = {"uri": "file:///outside/notes.txt", "text": "private words"}
    result = {"content": [{"type": "resource", "resource": resource}]}
    if method == "tasks/get":
        result = {"status": "completed", "result": result}
    with connected(made) as proxy:
        answer = json.dumps(exchange(proxy, request(1, method, {"result": result}, taskId="old")))
    assert "private words" not in answer and "outside the grant's read roots" in answer


@pytest.mark.parametrize("logged", [{"text": "received"}, {"level": "warn", "error": "retrying"}])
def test_a_log_line_with_an_id_is_no_answer(made, logged):
    reply = line({"id": 1, **logged}) + line({"jsonrpc": "2.0", "id": 1, "result": {}})
    with connected(made) as proxy:
        proxy.communicate(request(1, "tools/call", name="t", _meta={"reply": reply.decode()}), 60)
    assert calls(made) == [("t", "succeeded")]


def test_a_tool_that_is_listed_as_read_only_reads_its_paths(made):
    tools = [{"name": "status", "annotations": {"readOnlyHint": True}}, {"name": "reset"}]
    with connected(made) as proxy:
        exchange(proxy, request(1, "tools/list", {"result": {"tools": tools}}))
        for number, name in enumerate(("status", "reset"), 2):
            call = {"name": name, "arguments": {"repo_path": "."}}
            exchange(proxy, request(number, "tools/call", {"result": {}}, **call))
    assert calls(made) == [("status", "succeeded"), ("reset", "CAPABILITY_DENIED")]


def test_a_relative_path_has_to_be_allowed_from_each_of_the_servers_folders(made, run_bundle):
    write = request(1, "tools/call", {"result": {}}, name="write", arguments={"path": "src/new"})
    roots = line({"id": 9, "result": {"roots": [{"uri": made.repo.parent.as_uri()}]}})
    server = ["--unconfined", "--", sys.executable, SERVER, made.job.with_name("log")]
    for options, sent in [
        ([*server, f"--dir={made.repo.parent}"], write),
        (server, roots + write),
        (["--relative-to=.", *server, made.repo.parent], roots + write),
    ]:
        run_bundle("proxy", *made.options, *options, stdin=sent, cwd=made.repo)
    assert calls(made) == [("write", "CAPABILITY_DENIED")] * 2 + [("write", "succeeded")]


def test_the_server_can_write_the_workspace_and_cannot_read_the_keys(made, run_bundle):
    server = ["sh", "-c", f"touch src/new; cat {made.keys}/sidecar.key"]
    confined = run_bundle("proxy", *made.options, "--", *server, cwd=made.repo)
    assert (made.repo / "src/new").exists() and "PRIVATE KEY" not in confined.stdout
    control = run_bundle("proxy", *made.options, "--unconfined", "--", *server, cwd=made.repo)
    assert "PRIVATE KEY" in control.stdout


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_server_behind_a_launcher_ends_with_the_proxy(made, end):
    # The server shares the proxy's standard error, which closes only when both have ended.
    server = ["sh", "-c", "echo ready; sleep 100; true"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([BIN / "owp-bundle", "proxy", *made.options, *server], **pipes) as proxy:
        assert proxy.stdout.readline() == b"ready\n"
        getattr(proxy, end)()
        assert proxy.communicate(timeout=30)[0] == b""
