"""One MCP connection: decides for each line whether it may pass, and records calls in the job."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.wire.open_receipts import Status
from owp_verify.producer.clients.tool_paths import (
    PathRule,
    ToolPaths,
    file_uri_path,
    mcp_tool_paths,
)
from owp_verify.producer.live import jsonrpc
from owp_verify.producer.live.admission import Admission
from owp_verify.producer.live.jsonrpc import CALL, READ, Message, Refused, member
from owp_verify.producer.paths import resolved_path
from owp_verify.replay.roots import matches

_TASK_METHODS = ("tasks/get", "tasks/result", "tasks/cancel")


class Pending(NamedTuple):
    """A request that the server has yet to answer."""

    request_id: object
    method: str
    subject: str = ""  # the resource's URI, the task's id, or the tool and its arguments
    call: int | None = None


class Session:
    """The state of one connection. It is not safe to share between threads.

    `folders` are where the server may start a relative path, the likeliest first. Such a path has
    to be allowed from each of them. With `follows_roots`, the client's MCP roots count too.
    """

    def __init__(
        self,
        admission: Admission,
        folders: Sequence[str],
        warn: Callable[[str], None],
        rules: Sequence[PathRule] = (),
        prefix: str = "",
        *,
        follows_roots: bool = True,
    ) -> None:
        self._admission, self._job = admission, admission.job
        self._warn, self._rules, self._prefix = warn, rules, prefix
        self._cwd, self._other_folders = folders[0], dict.fromkeys(folders[1:])
        self._follows_roots = follows_roots
        self._read_only: set[str] = set()  # the tools that the server lists with `readOnlyHint`
        self._pending: dict[str, Pending] = {}  # by request id
        self._open: set[int] = set()  # calls without an outcome
        self._awaiting_input: dict[tuple[str, str], list[int]] = {}  # by subject and state
        self._tasks: dict[str, int] = {}

    def from_client(self, line: bytes) -> bytes | None:
        """Return None to pass a line on to the server, or else our reply, which may be empty."""
        if not line.strip():
            return None
        try:
            messages = jsonrpc.unambiguous_messages(line)
        except Refused as refusal:
            return self._refuse(line, refusal)
        requests = [message for message in messages if "method" in message and "id" in message]
        if any(map(self._reuses_id, requests)):
            # Under that id, the reply would pass for the answer to the earlier request.
            problem = "a request has the id of one that is still unanswered"
            return jsonrpc.to_line(jsonrpc.error_reply(None, jsonrpc.INVALID_REQUEST, problem))
        for message in messages:
            self._note_roots(message)
        for request in requests:
            if reply := self._take(request):
                return jsonrpc.to_line(reply)
        for message in messages:
            if message.get("method") == "notifications/cancelled":
                key = jsonrpc.id_key(member(message.get("params"), "requestId"))
                if key in self._pending:
                    self._finish(self._pending[key].call, "failed", "the client cancelled it")
        return None

    def from_server(self, line: bytes) -> bytes:
        """Return the line for the client, with an error in place of any refused document."""
        if not self._pending:
            return line
        try:
            messages, is_batch = jsonrpc.messages_in(line)
        except Refused as refusal:
            raise UsageError(f"an answer of the server cannot be recorded: {refusal}") from None
        passed = [self._answer(message) or message for message in messages]
        if all(new is old for new, old in zip(passed, messages, strict=True)):
            return line
        return jsonrpc.to_line(passed if is_batch else passed[0])

    def end(self, reason: str) -> bytes:
        """Give every open call its outcome, and the client an error for each that it awaits."""
        replies = [
            jsonrpc.error_reply(pending.request_id, jsonrpc.INTERNAL_ERROR, reason)
            for pending in self._pending.values()
            if pending.call in self._open or pending.method == READ
        ]
        self._pending.clear()
        for call in sorted(self._open):
            self._finish(call, "failed", reason)
        return b"".join(map(jsonrpc.to_line, replies))

    def _refuse(self, line: bytes, refusal: Refused) -> bytes:
        self._warn(f"not passed on: {refusal}")
        try:
            messages, is_batch = jsonrpc.messages_in(line)
        except Refused:
            messages, is_batch = [], False
        ids = [message["id"] for message in messages if "method" in message and "id" in message]
        replies = [
            jsonrpc.error_reply(each, refusal.code, str(refusal))
            for each in (ids if messages else [None])
        ]
        return jsonrpc.to_line(replies if is_batch else replies[0]) if replies else b""

    def _reuses_id(self, request: Message) -> bool:
        return jsonrpc.id_key(request["id"]) in self._pending

    def _take(self, request: Message) -> Message | None:
        """Note a request that may pass, or reply to one that may not."""
        pending, params = Pending(request["id"], request["method"]), request.get("params")
        refusal = None
        try:
            if pending.method == CALL:
                what = [member(params, "name"), member(params, "arguments") or {}]
                subject = json.dumps(what, sort_keys=True)
                call, refusal = self._admit(request["params"], subject)
                pending = pending._replace(subject=subject, call=call)
            elif pending.method == READ:
                pending = pending._replace(subject=request["params"]["uri"])
                refusal = self._bars_resource(pending.subject)
            elif pending.method in _TASK_METHODS:
                pending = pending._replace(subject=str(member(params, "taskId")))
        except (UsageError, OSError) as error:
            refusal = f"not recorded, so not run: {error}"
        if refusal:
            return _denial(pending, refusal)
        self._pending[jsonrpc.id_key(pending.request_id)] = pending
        return None

    def _admit(self, params: Message, subject: str) -> tuple[int, str | None]:
        tool, arguments = self._prefix + params["name"], params.get("arguments") or {}
        named = self._paths(params["name"], arguments)
        state = params.get("requestState")
        is_later_round = state is not None or params.get("inputResponses") is not None
        if is_later_round and (calls := self._awaiting_input.get((subject, repr(state)))):
            call = calls.pop(0)
            if not calls:
                del self._awaiting_input[subject, repr(state)]
            if not (
                self._job.state.closing or self._admission.would_refuse(tool, named, self._cwd)
            ):
                return call, None
            self._finish(call, "blocked", "the grant no longer allowed its next round")
        call, refusal = self._admission.admit(tool, arguments, named, self._cwd)
        if not refusal:
            self._open.add(call)
        elif self._other_folders and any(map(_is_relative, (*named.reads, *named.writes))):
            refusal += ". This server has several folders, so a path may need to be absolute"
        return call, refusal

    def _paths(self, tool: str, arguments: object) -> ToolPaths:
        """Find a call's paths, with each relative one also from the server's other folders."""
        rules = [rule._replace(tool="*") for rule in self._rules if matches([rule.tool], tool)]
        # A tool that the server lists as read-only takes its paths as `read_file` does.
        named = mcp_tool_paths("read_file" if tool in self._read_only else tool, arguments, rules)
        reads, writes = (
            paths
            + [os.path.join(f, p) for f in self._other_folders for p in paths if _is_relative(p)]
            for paths in named
        )
        return ToolPaths(reads, writes)

    def _note_roots(self, message: Message) -> None:
        """A server may work in the roots that the client names, in a reply or in a later round."""
        inputs = member(message.get("params"), "inputResponses")
        answers = [message.get("result"), *(inputs.values() if isinstance(inputs, dict) else ())]
        for roots in (member(answer, "roots") for answer in answers if self._follows_roots):
            for root in roots if isinstance(roots, list) else ():
                folder = file_uri_path(str(member(root, "uri")))
                if folder and folder != self._cwd:
                    self._other_folders[folder] = None

    def _note_tools(self, tools: object) -> None:
        for tool in tools if isinstance(tools, list) else ():
            is_read_only = member(member(tool, "annotations"), "readOnlyHint") is True
            note = self._read_only.add if is_read_only else self._read_only.discard
            note(str(member(tool, "name")))

    def _bars_resource(self, uri: str) -> str | None:
        """Check only for reserved places. Grants are checked on the answer, with its content."""
        given = file_uri_path(uri)
        paths = self._admission.resolve(ToolPaths([given] if given else [], []), self._cwd)
        return self._admission.trespass(paths)

    def _answer(self, message: Message) -> Message | None:
        """Record an answer. Returns what the client gets in its place, if anything."""
        if not _is_answer(message):
            return None
        pending = self._pending.pop(jsonrpc.id_key(message["id"]), None)
        if pending is None:
            return None
        result = message.get("result")
        if pending.method == READ:
            refusal = self._use_resources(member(result, "contents"), None, pending.subject)
            return _denial(pending, refusal) if refusal else None
        if pending.method in _TASK_METHODS:
            return self._task_answer(pending, message)
        if pending.method == "tools/list":
            self._note_tools(member(result, "tools"))
        if pending.call is None:
            return None
        kind = member(result, "resultType")
        task = member(result if kind == "task" else member(result, "task"), "taskId")
        if task is not None:
            self._tasks[str(task)] = pending.call
        elif kind != "input_required":
            return self._conclude(pending, pending.call, message)
        elif pending.call in self._open:
            key = pending.subject, repr(member(result, "requestState"))
            self._awaiting_input.setdefault(key, []).append(pending.call)
        return None

    def _task_answer(self, pending: Pending, message: Message) -> Message | None:
        """The task may stem from an earlier connection. Its documents are judged all the same."""
        call, task = self._tasks.get(pending.subject), message.get("result")
        if pending.method == "tasks/result":
            return self._conclude(pending, call, message)
        status = member(task, "status")
        if status in ("failed", "cancelled"):
            self._finish(call, "failed", f"its task ended as {status}")
        elif status == "completed" and member(task, "result") is not None:
            return self._conclude(pending, call, message["result"])
        return None

    def _conclude(self, pending: Pending, call: int | None, answer: Message) -> Message | None:
        result = answer.get("result")
        if not isinstance(result, dict):
            self._finish(call, "failed", "the server answered with an error", answer.get("error"))
            return None
        blocks = result.get("content")
        embedded = [member(b, "resource") for b in blocks] if isinstance(blocks, list) else []
        if refusal := self._use_resources(embedded, call if call in self._open else None):
            self._finish(call, "failed", f"it ran, and its answer was withheld: {refusal}", result)
            return _denial(pending, refusal)
        if result.get("isError"):
            self._finish(call, "failed", "the tool reported an error", result)
        else:
            self._finish(call, "succeeded", None, result)
        return None

    def _use_resources(self, contents: object, call: int | None, asked: str = "") -> str | None:
        try:
            for resource in filter(None, contents) if isinstance(contents, list) else ():
                if refusal := self._use_resource(resource, call, asked):
                    return refusal
        except (ValueError, TypeError, OSError) as error:
            return f"not recorded, so not passed on: {error}"
        return None

    def _use_resource(self, resource: object, call: int | None, asked: str) -> str | None:
        uri, text = str(member(resource, "uri") or asked), member(resource, "text")
        if refusal := self._bars_resource(uri):
            return refusal
        if isinstance(text, str):
            content = text.encode(errors="surrogatepass")
        else:
            content = b64decode(member(resource, "blob"))
        # A file has the same name here as where a tool reads it.
        given, asked_path = file_uri_path(uri), file_uri_path(asked or uri)
        path = resolved_path(given, self._cwd, self._admission.workspace) if given else None
        alias = self._admission.spelled(asked_path, self._cwd) if asked_path else asked or uri
        return self._admission.use_document(path or uri, content, alias=alias, path=path, call=call)

    def _finish(
        self, call: int | None, status: Status, reason: str | None, output: object = None
    ) -> None:
        if call is None or call not in self._open:
            return
        self._open.remove(call)
        try:
            self._job.record_outcome(call, status, reason=reason, output=output)
        except UsageError as error:
            self._warn(f"the call in receipt {call} stays without its outcome: {error}")


def server_folders(command: Sequence[str]) -> list[str]:
    """Return the current folder, and each folder that a server's command line names.

    A server may start relative paths at one of those, as MCP's filesystem server does.
    """
    words = [*command[1:], *(part for word in command[1:] for part in re.split(r"[\s=,'\"]", word))]
    named = filter(os.path.isdir, map(os.path.expanduser, words))
    return list(dict.fromkeys(map(os.path.realpath, [".", *named])))


def _is_relative(path: str) -> bool:
    return not os.path.isabs(os.path.expanduser(path))


def _is_answer(message: Message) -> bool:
    """A server may also log JSON with an `id`, and even with an `error`, to standard output."""
    if "method" in message or "id" not in message:
        return False
    if "jsonrpc" in message:
        return "result" in message or "error" in message
    return message.keys() <= {"id", "result", "error"} and len(message) > 1


def _denial(pending: Pending, refusal: str) -> Message:
    if pending.method in (CALL, "tasks/result"):
        return jsonrpc.tool_error(pending.request_id, refusal)
    return jsonrpc.error_reply(pending.request_id, jsonrpc.INVALID_PARAMS, refusal)
