"""Reads the lines of one Codex rollout.

One call can appear three times: as a response item, as an event and as an output. Inside a script
it has only the event.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from owp_verify.producer.clients import CODEX
from owp_verify.producer.clients.codex import PATCH_TOOL, SCRIPT_TOOL, tool_name
from owp_verify.producer.clients.tool_paths import file_uri_path
from owp_verify.producer.ledgers.logs.call_ids import CallIdentities
from owp_verify.producer.ledgers.logs.codex.outputs import (
    item_outcome,
    output_text,
    running_session,
)
from owp_verify.producer.ledgers.logs.codex.scripts import Script, command_of
from owp_verify.producer.ledgers.logs.outcomes import combined
from owp_verify.producer.ledgers.protocol import Call, Outcome, Record, Result, Skipped, Source
from owp_verify.producer.ledgers.text.json_text import (
    as_list,
    as_object,
    as_text,
    json_objects,
    structured,
)
from owp_verify.producer.ledgers.text.lines import TextFile

_EVENT_TOOLS = {
    "patch_apply_end": PATCH_TOOL,
    "FileChange": PATCH_TOOL,
    "mcp_tool_call_end": "mcp",
    "McpToolCall": "mcp",
    "exec_command_end": "exec_command",
    "CommandExecution": "exec_command",
    "view_image_tool_call": "view_image",
    "ImageView": "view_image",
}
_RUNNING_SCRIPT = re.compile(r"Script running with cell ID (\w+)")
_MENTIONS_PATCH = re.compile("apply_?patch")
_FORK_NOTICE = "You are the newly spawned agent"
_RECENT_CALLS = 10_000
_MOST_HELD = 256  # of outcomes, scripts and commands that wait for a later line
_NO_CALL = Skipped("a message or event that is no tool call")
_ECHO = Skipped("an event about a call that has its own line")
_WRAPPER = Skipped("the script around other calls")

Item = dict[str, Any]


class Rollout:
    """Reads one file, and notes the sub-agents that it starts."""

    def __init__(self, source: Source, file: TextFile, *, is_subagent: bool) -> None:
        self.thread: str | None = None
        self.subagents: dict[str, int] = {}  # the line at which each thread starts
        self.unnamed_subagents: dict[str, int] = {}  # the same by call, where no thread is named
        self._times, self._file, self._is_subagent = source.times, file, is_subagent
        self._folder: str | None = None
        self._conversation: str | None = None  # the thread that all its forks descend from
        self._identities = CallIdentities()
        self._recent: OrderedDict[str | None, Call] = OrderedDict()
        self._named_spawns: set[str | None] = set()
        # By call id, what a later line may add to:
        self._held_outcomes: OrderedDict[str, Outcome] = OrderedDict()
        self._held_patches: dict[str | None, Call] = {}
        self._scripts: dict[str | None, Script] = {}
        self._running_commands: dict[str, str | None] = {}
        # The id of the call that started each running command, script or wait for a script:
        self._started_by: dict[str, str] = {}

    def records(self) -> Iterator[Record]:
        """Yield the file's records. `subagents` is complete once they have all been taken."""
        for number, line in json_objects(self._file):
            # The first rollouts had bare items, without a time.
            kind, item = str(line.get("type")), as_object(line.get("payload")) or line
            item_kind = str(item.get("type"))
            if kind == "event_msg":
                yield from self._read_event(item, line, number)
            elif item_kind.endswith("_call"):
                yield from self._read_call(item, line, number)
            elif item_kind.endswith("_output"):
                yield from self._read_output(item, number)
            else:
                self._read_context(kind, item)
                yield _NO_CALL
            yield from self._release(_MOST_HELD)
        yield from self._release(0)

    def _read_context(self, kind: str, item: Item) -> None:
        if kind in ("session_meta", "turn_context"):
            self._folder = as_text(item.get("cwd")) or self._folder
        if kind == "session_meta":
            # A fork goes on with a copy of its parent's lines, this one included.
            self._conversation = as_text(item.get("forked_from_id") or item.get("id"))
            if self.thread is None:
                self.thread = as_text(item.get("id"))
                self._is_subagent |= "subagent" in as_object(item.get("source"))

    def _release(self, most: int) -> Iterator[Record]:
        while len(self._scripts) > most:
            yield from self._finish_script(next(iter(self._scripts)), None)
        while len(self._held_patches) > most:
            yield self._held_patches.pop(next(iter(self._held_patches)))
        while len(self._held_outcomes) > most:
            call_id, outcome = self._held_outcomes.popitem(last=False)
            self._running_commands.pop(call_id, None)
            yield Result(call_id, outcome)

    def _new_call(self, tool: str, call_id: str | None, line: Item, number: int) -> Call:
        call = Call(
            line=number,
            tool=tool,
            id=call_id,
            time=self._times.read(line.get("timestamp"), self._file.name, number),
            folder=self._folder,
            client=CODEX,
            subagent=self.thread if self._is_subagent else None,
        )
        call.identity = self._identities.of(call, self._conversation)
        return call

    def _read_call(self, item: Item, line: Item, number: int) -> Iterator[Record]:
        kind = str(item["type"]).removesuffix("_call")
        name = item.get("name") or as_object(item.get("function")).get("name")
        tool = str(name or ("" if kind in ("function", "custom_tool") else kind))
        call = self._new_call(tool_name(item.get("namespace"), tool), _id(item), line, number)
        given = next((item[key] for key in ("arguments", "input", "action") if key in item), None)
        call.arguments = structured(given)
        if "call_id" not in item and item.get("status") in ("completed", "failed"):
            call.outcome = item_outcome(tool, item)  # the API ran it, so no output follows
        cell = f"cell {as_object(call.arguments).get('cell_id')}"
        if call.tool == SCRIPT_TOOL and kind == "custom_tool":
            yield from self._finish_script(call.id, None)
            self._scripts[call.id] = Script(call)
            return
        if call.tool == "wait" and cell in self._started_by:
            self._started_by[f"wait {call.id}"] = self._started_by.pop(cell)
            yield _WRAPPER
            return
        if call.id in self._held_outcomes:  # an earlier call had this id too
            yield Result(str(call.id), self._held_outcomes.pop(str(call.id)))
        self._remember(call)
        if call.tool in CODEX.shells and _MENTIONS_PATCH.search(str(given)):
            # The files that a shell command patches may be named only in its event.
            yield from filter(None, [self._held_patches.pop(call.id, None)])
            self._held_patches[call.id] = call
        else:
            yield call

    def _remember(self, call: Call) -> None:
        session = as_object(call.arguments).get("session_id")
        self._recent[call.id] = Call(line=call.line, tool=call.tool, arguments=session)
        if len(self._recent) > _RECENT_CALLS:
            self._recent.popitem(last=False)

    def _read_output(self, item: Item, number: int) -> Iterator[Record]:
        call_id = str(item.get("call_id"))
        script_id = self._started_by.pop(f"wait {call_id}", call_id)
        if script_id in self._scripts:
            if running := _RUNNING_SCRIPT.match(output_text(item.get("output"))):
                self._started_by[f"cell {running[1]}"] = script_id
            else:
                yield from self._finish_script(script_id, item_outcome(SCRIPT_TOOL, item))
            yield _WRAPPER
            return
        yield from filter(None, [self._held_patches.pop(call_id, None)])
        call = self._recent.get(call_id) or Call(line=number, tool="")
        outcome = item_outcome(call.tool, item)
        if call.tool in CODEX.subagent_tools:
            self._note_spawn(call_id, outcome, number)
        session = running_session(item.get("output"))
        if session and call.tool != "write_stdin":
            self._started_by[f"session {session}"] = call_id
        elif call.tool == "write_stdin" and _has_exited(outcome):
            yield from self._settle(self._started_by.pop(f"session {call.arguments}", ""), outcome)
        outcome = combined(self._held_outcomes.pop(call_id, None), outcome) or outcome
        call.outcome = Outcome(outcome.status)
        if outcome.status is None:
            self._held_outcomes[call_id] = outcome
        else:
            yield Result(call_id, outcome)

    def _settle(self, call_id: str, final: Outcome | None) -> Iterator[Record]:
        """Give a call that was still running at the time of its output the way that it ended."""
        if held := self._held_outcomes.pop(call_id, None):
            self._running_commands.pop(call_id, None)
            yield Result(call_id, combined(final, held) or held)

    def _finish_script(self, call_id: str | None, outcome: Outcome | None) -> Iterator[Record]:
        script = self._scripts.pop(call_id, None)
        for call in script.calls_without_event(outcome) if script else ():
            is_command = call.tool in CODEX.shells and call.tool != "write_stdin"
            if is_command and call.outcome and call.outcome.status is None:
                self._held_outcomes[str(call.id)], call.outcome = call.outcome, None
                self._running_commands[str(call.id)] = command_of(call.arguments)
            yield call

    def _read_event(self, event: Item, line: Item, number: int) -> Iterator[Record]:
        if event.get("type") != "item_started":
            event = as_object(event.get("item")) or event
        self._note_subagents(event, number)
        tool, call_id = _EVENT_TOOLS.get(str(event.get("type"))), _id(event)
        if tool is None or event.get("source") == "unified_exec_interaction":
            yield _NO_CALL
            return
        own_line, held = self._recent.get(call_id), self._held_patches.get(call_id)
        if call_id and own_line and (tool != PATCH_TOOL or own_line.tool == tool or held):
            if held and tool == PATCH_TOOL:
                held.writes = _changed_paths(event)
            if own_line.outcome is None:
                self._held_outcomes[call_id] = item_outcome(tool, event)
            else:
                yield from self._settle(call_id, item_outcome(tool, event))
            yield _ECHO
            return
        call = self._new_call(tool, call_id and f"{call_id} event", line, number)
        _fill_from_event(call, event)
        yield from self._place_in_script(call)

    def _place_in_script(self, event: Call) -> Iterator[Record]:
        """Yield the event's call, unless it ends a command that an earlier script left running."""
        for exactly in (True, False):
            if any(script.claim(event, exactly=exactly) for script in self._scripts.values()):
                break
            command = command_of(event.arguments) if exactly else None
            for call_id, running in self._running_commands.items():
                if running == command and event.tool in CODEX.shells:
                    yield from self._settle(call_id, event.outcome)
                    return
        yield event

    def _note_spawn(self, call_id: str, outcome: Outcome, number: int) -> None:
        if thread := as_text(as_object(outcome.output).get("agent_id")):
            self.subagents.setdefault(thread, number)
            return
        has_started = outcome.status not in ("failed", "blocked")
        is_own_start = output_text(outcome.output).startswith(_FORK_NOTICE)
        if has_started and not is_own_start and call_id not in self._named_spawns:
            self.unnamed_subagents[call_id] = number

    def _note_subagents(self, event: Item, number: int) -> None:
        threads = [event.get("new_thread_id")]
        if event.get("kind") != "interacted":  # a sub-agent can send to any other thread
            threads.append(event.get("agent_thread_id"))
        if event.get("tool") in ("spawn_agent", "spawnAgent"):
            threads += as_list(event.get("receiver_thread_ids"))
        for thread in filter(None, map(as_text, threads)):
            self.subagents.setdefault(thread, number)
            call_id = _id(event) or as_text(event.get("event_id"))
            self._named_spawns.add(call_id)
            self.unnamed_subagents.pop(str(call_id), None)


def _fill_from_event(call: Call, event: Item) -> None:
    call.outcome = item_outcome(call.tool, event)
    if call.tool == PATCH_TOOL:
        call.arguments, call.writes = as_object(event.get("changes")), _changed_paths(event)
    elif call.tool == "mcp":
        invocation = as_object(event.get("invocation")) or event
        call.tool = f"mcp__{invocation.get('server')}__{invocation.get('tool')}"
        call.arguments = invocation.get("arguments")
    elif call.tool == "view_image":
        path = as_text(event.get("path")) or ""
        call.arguments = {"path": file_uri_path(path) or path}
    else:
        call.arguments = {"command": event.get("command")}


def _changed_paths(event: Item) -> list[str]:
    changes = as_object(event.get("changes"))
    moves = (as_object(change).get("move_path") for change in changes.values())
    return [file_uri_path(path) or path for path in [*changes, *map(str, filter(None, moves))]]


def _has_exited(outcome: Outcome) -> bool:
    return outcome.status == "succeeded" or str(outcome.reason).startswith("exit code")


def _id(item: Item) -> str | None:
    return str(item.get("call_id") or item.get("id") or "") or None
