"""Reads a Gemini CLI session, and those of its sub-agents.

A session is JSON Lines, or one JSON document in older versions. Gemini CLI writes a message again
whenever one of its calls changes, and the last copy counts. `$rewindTo` lines are ignored: they
take messages out of the conversation, but those calls have run.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from owp_verify.producer.clients import GEMINI_CLI
from owp_verify.producer.ledgers.logs.outcomes import blocked, exited, failed
from owp_verify.producer.ledgers.protocol import Call, EndOfLog, Outcome, Record, Skipped, Source
from owp_verify.producer.ledgers.text.json_text import as_list, as_object, as_text, json_objects
from owp_verify.producer.ledgers.text.lines import TextFile, head_of

SIGNED = False
_MARK = re.compile(r'"projectHash"\s*:|"type"\s*:\s*"gemini"')
_FIRST_FOLDER = re.compile(r"Workspace Directories:\*\*\n +- (.+)|working in the directory: (.+)")
_DENIAL = re.compile(
    r"Tool execution (?:blocked|denied by policy|for \S+ (?:denied|requires user confirmation))"
    r"|\[Operation Cancelled\] (?:Reason: )?User (?:denied|did not allow)"
    r"|Command was cancelled by user before it could start"
)
# A command's result ends with lines such as these, whatever its status says.
_TRAILER = re.compile(
    r"(?:\n(?:Exit Code|Signal|Background PIDs|Process Group PGID): .*){1,4}"
    r"(?:\n</untrusted_context>)?\s*\Z"
)
_TRAILER_CHARACTERS = 2000
_EXIT_CODE = re.compile(r"Exit Code: (-?[0-9]{1,10})$", re.MULTILINE)
_SIGNAL = re.compile(r"Signal: (?:[1-9]|SIG)")
_CANCELLED = re.compile(r"(?:<untrusted_context>\n)?Command was (?:automatically )?cancelled")
_IN_BACKGROUND = re.compile(r"(?:<untrusted_context>\n)?Command (?:is running in|moved to) backg")
_CALLS_HELD = 256
_NO_CALL = Skipped("a message or note that is no tool call")
_REWRITTEN = Skipped("an earlier state of a call")

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    """Look for the session's header, or for a message of the model."""
    return _MARK.search(source.head) is not None


def records(source: Source) -> Iterator[Record]:
    """Read the session, then the files in `SESSION/` beside it, which are its sub-agents'."""
    first = Path(source.location)
    paths, started, folder = {first: None}, list[tuple[str | None, str]](), None
    for path in (queue := [first]):
        file = TextFile(str(path), source.limits, path.relative_to(first.parent).as_posix())
        session = _Session(source, file, folder)
        yield from session.records()
        folder, started = folder or session.folder, started + session.started
        for other in _files_of_subagents(first.parent, session.id):
            if other not in paths:
                paths[other] = None
                queue.append(other)
        gaps = list(_gaps(started, queue[1:])) if path == queue[-1] else []
        yield EndOfLog(file.name, file.sha256, file.size, gaps=gaps)


def call_outcome(tool: str, status: object, parts: object) -> Outcome | None:
    """Read the outcome from a call's status and the response parts that the model was sent."""
    if status not in ("success", "error", "cancelled"):
        return None
    part = as_object(next(iter(as_list(parts)), parts))
    response = as_object(as_object(part.get("functionResponse")).get("response"))
    if status != "success" or response.get("error"):
        return error_outcome(response.get("error"), parts)
    if tool not in GEMINI_CLI.shells:
        return Outcome("succeeded", parts)
    text = as_text(response.get("output"))
    if text is None or _IN_BACKGROUND.match(text):
        return Outcome(None, parts)
    trailer = match[0] if (match := _TRAILER.search(text[-_TRAILER_CHARACTERS:])) else ""
    if _CANCELLED.match(text) or _SIGNAL.search(trailer):
        return failed(parts)
    # Current versions leave out an exit code of 0.
    return exited(int(codes[-1]) if (codes := _EXIT_CODE.findall(trailer)) else 0, parts)


def error_outcome(message: object, output: object = None) -> Outcome:
    """Tell from a call's error message whether it was blocked, or ran and failed."""
    return blocked(output) if _DENIAL.match(as_text(message) or "") else failed(output)


class _Session:
    """Reads one file."""

    def __init__(self, source: Source, file: TextFile, folder: str | None) -> None:
        self.id: str | None = None
        self.folder = folder
        self.started: list[tuple[str | None, str]] = []  # each sub-agent's id, and where it starts
        self._times, self._file = source.times, file
        self._is_subagent = False
        self._project_hash: object = None
        self._held: OrderedDict[str, tuple[Call, str | None]] = OrderedDict()

    def records(self) -> Iterator[Record]:
        for number, entry in json_objects(self._file):
            if "projectHash" in entry:
                self._read_header(entry)
            listed = as_list(entry.get("messages") or as_object(entry.get("$set")).get("messages"))
            for message in listed or [entry]:
                yield from self._message_records(as_object(message), number)
        while self._held:
            yield self._release()

    def _read_header(self, header: Entry) -> None:
        self.id, self._project_hash = as_text(header.get("sessionId")), header["projectHash"]
        self._is_subagent = header.get("kind") == "subagent"
        for folder in as_list(header.get("directories")):
            self._try_folder(str(folder))
        if (marker := Path(self._file.path).absolute().parent.parent / ".project_root").is_file():
            self._try_folder(head_of(str(marker)).strip())

    def _try_folder(self, folder: str) -> None:
        """The header has only the digest of the folder in which the session ran."""
        if sha256(folder.encode(errors="replace")).hexdigest() == self._project_hash:
            self.folder = folder

    def _message_records(self, message: Entry, number: int) -> Iterator[Record]:
        if not (logged_calls := as_list(message.get("toolCalls"))):
            if self.folder is None and message.get("type") == "user":
                text = as_object(next(iter(as_list(message.get("content"))), None)).get("text")
                if named := _FIRST_FOLDER.search(as_text(text) or ""):
                    self._try_folder(named[1] or named[2])
            yield _NO_CALL
        for position, logged in enumerate(map(as_object, logged_calls)):
            tool = str(logged.get("name") or "")
            identity = f"{self.id}/{message.get('id', number)}/{logged.get('id') or position}"
            time = message.get("timestamp") or logged.get("timestamp")
            call = Call(
                line=number,
                tool=tool,
                arguments=logged.get("args"),
                id=identity,
                identity=identity,
                time=self._times.read(time, self._file.name, number),
                folder=self.folder,
                outcome=call_outcome(tool, logged.get("status"), logged.get("result")),
                client=GEMINI_CLI,
                subagent=self.id if self._is_subagent else None,
            )
            if identity in self._held:
                call.outcome = call.outcome or self._held[identity][0].outcome
                yield _REWRITTEN
            self._held[identity] = call, as_text(logged.get("agentId"))
            if len(self._held) > _CALLS_HELD:
                yield self._release()

    def _release(self) -> Call:
        call, agent = self._held.popitem(last=False)[1]
        was_blocked = call.outcome is not None and call.outcome.status == "blocked"
        if agent or (call.tool in GEMINI_CLI.subagent_tools and not was_blocked):
            self.started.append((agent, f"{self._file.name} line {call.line}"))
        return call


def _files_of_subagents(chats: Path, session: str | None) -> list[Path]:
    if not (session and re.fullmatch(r"[\w-]{1,200}", session, re.ASCII)):
        return []
    return sorted(filter(Path.is_file, (chats / session).rglob("*.json*")))


def _gaps(started: list[tuple[str | None, str]], files: list[Path]) -> Iterator[str]:
    found = {file.name.partition(".")[0] for file in files}
    unclaimed = len(found - {agent for agent, _ in started})
    for agent, where in started:
        if agent is None and unclaimed:
            unclaimed -= 1
        elif agent not in found:
            yield f"{where}: the session of the sub-agent that this call starts is missing"
