"""Turning a client's hook events into calls, documents and outcomes.

Both `owp-bundle hook` and the recorder of `owp-bundle run` use this. All that it remembers
between events is in the job's ledger.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from bundle_format.errors import UsageError
from owp_verify.producer.clients import CLIENTS, READ
from owp_verify.producer.clients.tool_paths import PathRule, is_shell, summarize_call
from owp_verify.producer.live import open_calls
from owp_verify.producer.live.adapters import Adapter
from owp_verify.producer.live.admission import Admission, Admitted, Reserved
from owp_verify.producer.live.client_paths import ClientPaths
from owp_verify.producer.live.events import Ending, Event, Kind, ToolUse
from owp_verify.replay.roots import matches
lazy from owp_verify.producer.live.transcripts import read_transcript

_SHELLS = frozenset().union(*(client.shells for client in CLIENTS.values()))
_MENTION = re.compile(r'(?<![\w@\\])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_CUT_OFF = Ending("unknown", reason="the session ended, and the client gave no result")


class Hook:
    """Handles the events of one client, which runs with `environment`."""

    def __init__(
        self,
        admission: Admission,
        adapter: Adapter,
        environment: Mapping[str, str],
        rules: Sequence[PathRule] = (),
    ) -> None:
        self._admission, self._job = admission, admission.job
        self._adapter, self._client, self._rules = adapter, adapter.client, rules
        admission.map_path = ClientPaths(adapter, admission.workspace, environment)
        self._reserve_settings(admission.workspace)
        self._reserve_settings(environment.get("HOME") or os.path.expanduser("~"))

    def handle(self, event: Event) -> str | None:
        """Record an event. Return why its call or prompt must be blocked, or None."""
        if self._job.state.closing:
            return self._refusal_after_close(event) if event.kind is Kind.CALL else None
        match event.kind:
            case Kind.CALL:
                return self.admit(event).refusal
            case Kind.PROMPT if self._adapter.reads_mentions:
                return self._admission.admit_files(list(_mentioned_files(event)), event.cwd)
            case Kind.RESULT:
                self._record_result(event)
            case Kind.BATCH:
                for use in event.tool_calls:
                    if ending := self._adapter.refusal_by_client(use):
                        self._end(event.session_id, use, ending)
            case Kind.TURN_END | Kind.SESSION_END:
                self._end_from_transcript(event)
        return None

    def admit(self, event: Event) -> Admitted:
        """Record the call that an event announces."""
        self._reserve_settings(event.cwd)
        tool = self._adapter.tool_name(event)
        summary = summarize_call(tool, event.tool_input, self._rules, self._client)
        return self._admission.admit(
            self._name_in_order(tool) if is_shell(tool, self._client) else tool,
            event.tool_input,
            summary.paths,
            event.cwd,
            partial(open_calls.labels_for, event.session_id, event),
            paths_known=summary.paths_known,
            subagent=event.agent_id,
            programs=summary.programs,
        )

    def end_call(self, call: int, ending: Ending) -> None:
        """Record a call's outcome, unless it has one or was denied."""
        with self._job.batch():
            if call in self._job.store.open_calls:
                status, output, reason = ending
                self._job.record_outcome(call, status, output=output, reason=reason)

    def end_session(self, session: str) -> None:
        """Record that the outcome of each call that is still open is unknown."""
        with self._job.batch():
            for call in open_calls.calls_of(self._job, session):
                self.end_call(call, _CUT_OFF)

    def _reserve_settings(self, folder: str) -> None:
        for name in self._client.settings:
            place = Reserved(os.path.join(folder, name), "the hook's settings", may_read=True)
            if place not in self._admission.reserved:
                self._admission.reserved.append(place)

    def _name_in_order(self, shell: str) -> str:
        """Return the name to record a shell tool under, so that rules for any shell apply to it.

        That is its own name, unless the work order has a stricter rule for another shell tool, or
        grants only another one.
        """
        order, granted = self._job.order, self._job.grant(self._admission.grant_id).tools
        patterns = [*granted, *order.approval_tools, *(t for q in order.quotas for t in q.tools)]
        named = _SHELLS.intersection(pattern.removesuffix("*") for pattern in patterns)

        def strictness(name: str) -> tuple[bool, int, bool]:
            quotas, needs_approval = self._job.terms.price_of(name)
            return needs_approval, len(quotas), matches(granted, name)

        return max([shell, *sorted(named)], key=strictness)

    def _refusal_after_close(self, event: Event) -> str | None:
        """Let the agent go on reading, so that it can answer questions about its work."""
        tool, client = self._adapter.tool_name(event), self._client
        paths = summarize_call(tool, event.tool_input, self._rules, client).paths
        file_tool = client.file_tools.get(tool)
        only_reads = file_tool.direction == READ if file_tool else paths.reads and not paths.writes
        if not only_reads or self._job.terms.price_of(tool)[1]:
            return "the job is closed, so only tools that read files may run; start a new job"
        return self._admission.would_refuse(tool, paths, event.cwd)

    def _record_result(self, event: Event) -> None:
        if not self._end(event.session_id, event, self._adapter.ending(event)):
            raise UsageError(f"the job has no open call for this {event.tool_name} result")

    def _end_from_transcript(self, event: Event) -> None:
        with self._job.snapshot():
            if not open_calls.calls_of(self._job, event.session_id):
                return
        try:
            path = event.transcript_path
            if self._adapter.has_call_ids and path and os.path.isfile(path):
                for use, _, ending in read_transcript(self._adapter, path).calls:
                    if ending.status != "unknown":
                        self._end(event.session_id, use, ending)
        finally:
            if event.kind is Kind.SESSION_END:
                self.end_session(event.session_id)

    def _end(self, session: str, use: ToolUse, ending: Ending) -> bool:
        with self._job.batch():
            call = open_calls.find_call(self._job, session, use)
            if call is not None:
                self.end_call(call, ending)
        return call is not None


def _mentioned_files(event: Event) -> Iterator[str]:
    """Yield the files that a prompt names with `@`, which the client reads without a call."""
    for quoted, bare in dict.fromkeys(_MENTION.findall(event.prompt)):
        written = quoted or bare.replace("\\ ", " ")
        # A mention can end in a range of lines, such as `#L5-9`, or in the sentence's punctuation.
        for path in (written, written.partition("#")[0].rstrip(".,;:!?)]}'\"`")):
            if os.path.isfile(os.path.join(event.cwd, os.path.expanduser(path))):
                yield path
                break
