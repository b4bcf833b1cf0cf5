"""Claude Code transcripts, with the files of their sub-agents."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import (
    Call,
    EndOfLog,
    Outcome,
    Record,
    Result,
    Skipped,
    Source,
)
from owp_verify.producer.ledgers.text.json_text import json_objects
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
_NO_CALL = Skipped("a message or note that is no tool call")


def recognises(source: Source) -> bool:
    """Other agents' logs have `tool_use` blocks too, but not in lines of the type `assistant`."""
    head = source.head
    return bool(_MARK.search(head) or (_ASSISTANT.search(head) and '"tool_use"' in head))


def records(source: Source) -> Iterator[Record]:
    path, transcripts = Path(source.location), _Transcripts(source)
    yield from transcripts.read(TextFile(source.location, source.limits))
    if path.name.startswith("agent-"):
        return
    for file in _agent_files(path, transcripts.sessions):
        if agent := _AGENT_ID.fullmatch(file.name):
            transcripts.agents_read.add(agent[1])
            name = file.relative_to(path.parent).as_posix()
            yield from transcripts.read(TextFile(str(file), source.limits, name))
    for agent_id, where in transcripts.agents_started.items():
        if agent_id not in transcripts.agents_read and not source.allow_missing:
            raise UsageError(
                f"{where}: the calls of this sub-agent are in agent-{agent_id[:80]}.jsonl, which "
                "is not beside the transcript or under <session>/subagents/; copy it there, or "
                "pass --allow-missing"
            )


class _Transcripts:
    def __init__(self, source: Source) -> None:
        self._times = source.times
        self.sessions: set[str] = set()
        self.agents_started: dict[str, str] = {}  # and where
        self.agents_read: set[str] = set()

    def read(self, file: TextFile) -> Iterator[Record]:
        folder = None
        for number, entry in json_objects(file):
            if isinstance(cwd := entry.get("cwd"), str):
                folder = cwd
            if isinstance(session := entry.get("sessionId"), str):
                self.sessions.add(session)
            message, is_used = entry.get("message"), False
            blocks = message.get("content") if isinstance(message, dict) else None
            for block in blocks if isinstance(blocks, list) else ():
                # The API's own tools have a prefix: server_tool_use, web_search_tool_result.
                kind = str(block.get("type")) if isinstance(block, dict) else ""
                if kind.endswith("tool_use"):
                    is_used = True
                    yield Call(
                        line=number,
                        tool=str(block.get("name") or ""),
                        arguments=block.get("input"),
                        id=str(block.get("id") or "") or None,
                        time=self._times.read(entry.get("timestamp"), file.name, number),
                        folder=folder,
                    )
                elif kind.endswith("tool_result"):
                    is_used = True
                    self._note_agent(entry, file, number)
                    yield Result(str(block.get("tool_use_id")), _outcome(block))
            if not is_used:
                yield _NO_CALL
            elif entry.get("isSidechain"):
                self.agents_read.add(str(entry.get("agentId")))
        yield EndOfLog(file.name, file.sha256, file.size)

    def _note_agent(self, entry: dict[str, Any], file: TextFile, number: int) -> None:
        details = entry.get("toolUseResult")
        if (
            isinstance(details, dict)
            and details.get("agentId")
            and details.get("totalToolUseCount") != 0
        ):
            self.agents_started[str(details["agentId"])] = f"{file.name} line {number}"


def _outcome(block: dict[str, Any]) -> Outcome:
    if block.get("is_error"):
        return Outcome("failed", block.get("content"), "the log marks it as an error")
    return Outcome("succeeded", block.get("content"))


def _agent_files(transcript: Path, sessions: set[str]) -> list[Path]:
    """Older versions keep them beside the transcripts of all sessions."""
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
