"""Reads a Claude Code transcript, and those of its sub-agents."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bundle_format.errors import UsageError, shortened
from owp_verify.producer.clients import CLAUDE_CODE
from owp_verify.producer.ledgers.logs.call_ids import CallIdentities
from owp_verify.producer.ledgers.logs.outcomes import blocked, failed
from owp_verify.producer.ledgers.protocol import (
    Call,
    EndOfLog,
    Outcome,
    Record,
    Result,
    Skipped,
    Source,
)
from owp_verify.producer.ledgers.text.json_text import as_object, as_text, json_objects
from owp_verify.producer.ledgers.text.lines import TextFile, head_of

SIGNED = False
_MARK = re.compile(
    r'"(?:parentUuid|leafUuid|isSidechain|isSnapshotUpdate|parent_tool_use_id)"\s*:'
    r'|"type"\s*:\s*"queue-operation"'
)
_ASSISTANT = re.compile(r'"type"\s*:\s*"assistant"')
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([\w-]+)"')
_AGENT_FILES = "agent-*.jsonl*"
_AGENT_ID = re.compile(r"agent-(.*?)\.jsonl(?:\.(?:gz|xz|bz2|zst))?")
# How versions without `toolDenialKind` tell the model that a call was not allowed to run.
_DENIAL = re.compile(
    r"(?:<tool_use_error>)?(?:The user doesn't want to (?:proceed with this tool use|take this act)"
    r"|Permission (?:for this \w+(?: use)? (?:was|has been) denied|to use \S+ .*has been denied)"
    r"|Claude requested permissions to |PreToolUse:\S+ hook (?:blocking )?error|Blocked: "
    r"|Hook PreToolUse:\S+ denied|\S+ operation blocked by hook)",
    re.DOTALL,
)
_NEVER_STARTED = re.compile(r"<tool_use_error>(?:InputValidationError|Sibling|Cancel)|Agent type '")
_MAY_HAVE_RUN = ("interrupted", "cancelled")  # values of `toolDenialKind`
_UNNAMED_AGENT = "unnamed"  # the oldest versions give a sub-agent no id
_NO_CALL = Skipped("a message or note that is no tool call")

Entry = dict[str, Any]


def recognises(source: Source) -> bool:
    """Look for Claude Code's own members. Other agents' logs have `tool_use` blocks too."""
    head = source.head
    return bool(_MARK.search(head) or (_ASSISTANT.search(head) and '"tool_use"' in head))


def records(source: Source) -> Iterator[Record]:
    """Read the transcript, then each sub-agent's file. The last log carries the session's gaps."""
    path, subagents = Path(source.location), _Subagents()
    file, own_name = TextFile(source.location, source.limits), _AGENT_ID.fullmatch(path.name)
    main = _Transcript(source, file, subagents, own_name[1] if own_name else None)
    yield from main.records()
    for other in [] if own_name else _agent_files(path, main.sessions):
        if agent := _AGENT_ID.fullmatch(other.name):
            yield EndOfLog(file.name, file.sha256, file.size)
            file = TextFile(str(other), source.limits, other.relative_to(path.parent).as_posix())
            subagents.with_file.update((agent[1], other.parent.name))
            yield from _Transcript(source, file, subagents, agent[1]).records()
    yield EndOfLog(file.name, file.sha256, file.size, gaps=list(subagents.gaps(source)))


class _Subagents:
    """Compares the sub-agents that a session started with those whose calls were found."""

    def __init__(self) -> None:
        self.with_file: set[str] = set()
        self.found: defaultdict[str, set[str | None]] = defaultdict(set)  # each one's call ids
        self._starting: dict[str, str] = {}  # where each call stands whose result names no agent
        self._started: dict[str, str] = {}
        self._expected_calls = Counter[str]()
        self._uncounted: set[str] = set()  # they ran in the background
        self._workflows: dict[str, str] = {}

    def note_call(self, call: Call, file: TextFile) -> None:
        if call.subagent:
            self.found[call.subagent].add(call.id)
        if call.tool in CLAUDE_CODE.subagent_tools:
            self._starting[str(call.id)] = f"{file.name} line {call.line}"

    def note_result(self, result: Result, details: Entry, file: TextFile, line: int) -> None:
        count, outcome = details.get("totalToolUseCount"), result.outcome
        if agent := as_text(details.get("agentId")):
            self._started[agent] = f"{file.name} line {line}"
            if isinstance(count, int):
                self._expected_calls[agent] = max(count, self._expected_calls[agent])
            else:
                self._uncounted.add(agent)
        elif details.get("transcriptDir") and (run := as_text(details.get("runId"))):
            self._workflows[run] = f"{file.name} line {line}"
        if result.call_id in self._starting:
            is_refused = outcome.status == "failed" and _NEVER_STARTED.match(_text(outcome.output))
            if agent or count == 0 or is_refused or outcome.status == "blocked":
                del self._starting[result.call_id]

    def gaps(self, source: Source) -> Iterator[str]:
        for agent, where in self._started.items():
            found, expected = len(self.found.get(agent, ())), self._expected_calls[agent]
            is_needed = agent not in self.with_file and (expected or agent in self._uncounted)
            name = shortened(agent, 200)
            if is_needed and not found and not source.allow_missing:
                raise UsageError(
                    f"{where}: the calls of this sub-agent are in agent-{name}.jsonl, which "
                    "is not beside the transcript or under <session>/subagents/; copy it there, "
                    "or pass --allow-missing"
                )
            if found < expected:
                yield f"{where}: {expected - found} call(s) of sub-agent {name} are missing"
            elif is_needed and agent in self._uncounted:
                yield f"{where}: the transcript of sub-agent {name} is missing"
        for run, where in self._workflows.items():
            if run not in self.with_file:
                yield f"{where}: the transcripts of workflow {shortened(run, 200)} are missing"
        if _UNNAMED_AGENT not in self.found:
            unclaimed = len(self.found.keys() - self._started.keys())
            for where in list(self._starting.values())[unclaimed:]:
                yield f"{where}: the transcript of the sub-agent that this call starts is missing"


class _Transcript:
    """Reads one file."""

    def __init__(
        self, source: Source, file: TextFile, subagents: _Subagents, agent: str | None
    ) -> None:
        self.sessions: set[str] = set()
        self._times, self._file, self._subagents, self._agent = source.times, file, subagents, agent
        self._folder: str | None = None
        self._session: str | None = None
        self._identities = CallIdentities()
        # A call can start before its message is written, and the session can end in between.
        self._only_started: dict[str | None, Call] = {}
        self._unanswered: set[str | None] = set()

    def records(self) -> Iterator[Record]:
        if self._agent:
            self._subagents.found.setdefault(self._agent, set())
        for number, entry in json_objects(self._file):
            self._folder = as_text(entry.get("cwd")) or self._folder
            if session := as_text(entry.get("sessionId")):
                self._session = session
                self.sessions.add(session)
            yield from list(self._entry_records(entry, number)) or [_NO_CALL]
        yield from map(self._noted, self._only_started.values())

    def _entry_records(self, entry: Entry, number: int) -> Iterator[Record]:
        kind, agent = entry.get("type"), self._agent or _subagent_of(entry)
        if kind == "progress":  # some versions repeat a sub-agent's messages in these lines
            data = as_object(entry.get("data"))
            agent = as_text(data.get("agentId") or entry.get("parentToolUseID")) or _UNNAMED_AGENT
            entry = {"timestamp": entry.get("timestamp")} | as_object(data.get("message"))
        elif kind == "call-started":
            call = self._call(entry | {"id": entry.get("toolUseId")}, entry, number, agent)
            if call.id not in self._unanswered:
                self._only_started[call.id] = call
        elif kind == "api-request-blob":  # a copy of what the model was sent
            return
        elif agent:
            self._subagents.found.setdefault(agent, set())
        blocks = as_object(entry.get("message")).get("content")
        for block in blocks if isinstance(blocks, list) else ():
            # The API's own tools have a prefix: server_tool_use, web_search_tool_result.
            kind = str(as_object(block).get("type"))
            if kind.endswith("tool_use"):
                call = self._call(block, entry, number, agent)
                self._only_started.pop(call.id, None)
                self._unanswered.add(call.id)
                yield self._noted(call)
            elif kind.endswith("tool_result"):
                details = as_object(entry.get("toolUseResult") or entry.get("tool_use_result"))
                result = Result(str(block.get("tool_use_id")), _outcome(block, entry, details))
                self._unanswered.discard(result.call_id)
                self._subagents.note_result(result, details, self._file, number)
                yield result

    def _call(self, block: Entry, entry: Entry, number: int, agent: str | None) -> Call:
        return Call(
            line=number,
            tool=str(block.get("name") or ""),
            arguments=block.get("input"),
            id=str(block.get("id") or "") or None,
            time=self._times.read(entry.get("timestamp"), self._file.name, number),
            folder=self._folder,
            client=CLAUDE_CODE,
            subagent=agent,
        )

    def _noted(self, call: Call) -> Call:
        # A fork has a new session id, and Anthropic's API never gives two calls one id.
        is_from_api = str(call.id).startswith("toolu_")
        conversation = "" if is_from_api else call.subagent or self._session
        call.identity = self._identities.of(call, conversation)
        self._subagents.note_call(call, self._file)
        return call


def _subagent_of(entry: Entry) -> str | None:
    if entry.get("isSidechain"):
        return as_text(entry.get("agentId")) or _UNNAMED_AGENT
    # The output of `claude -p --output-format stream-json` names the call, and not the agent.
    return _UNNAMED_AGENT if entry.get("parent_tool_use_id") else None


def _outcome(block: Entry, entry: Entry, details: Entry) -> Outcome:
    output = block.get("content")
    if _was_blocked(block, entry):
        return blocked(output)
    if block.get("is_error") or str(as_object(output).get("type")).endswith("_error"):
        return Outcome("failed", output, "the log marks it as an error")
    if details.get("interrupted") is True or details.get("success") is False:
        return failed(output)
    # The result of a command in the background says only that it started.
    return Outcome(None if details.get("backgroundTaskId") else "succeeded", output)


def _was_blocked(block: Entry, entry: Entry) -> bool:
    if not block.get("is_error"):
        return False
    if decision := as_object(entry.get("permissionDecision")).get("decision"):
        return bool(decision == "reject")
    if kind := entry.get("toolDenialKind"):
        return kind not in _MAY_HAVE_RUN
    return _DENIAL.match(_text(block.get("content"))) is not None


def _text(content: object) -> str:
    first = as_object(content[0]).get("text") if isinstance(content, list) and content else content
    return as_text(first) or ""


def _agent_files(transcript: Path, sessions: set[str]) -> list[Path]:
    """Find a session's sub-agent files. Older versions keep them beside all the transcripts."""
    own = sessions | {transcript.name.partition(".")[0]}
    files = [
        file
        for file in transcript.parent.glob(_AGENT_FILES)
        if file.is_file() and own.intersection(_SESSION_ID.findall(head_of(str(file)))[:1])
    ]
    for folder in transcript.parent.iterdir():
        if folder.name in own:
            files += filter(Path.is_file, (folder / "subagents").rglob(_AGENT_FILES))
    return sorted(files)
