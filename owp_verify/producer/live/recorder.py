"""The recorder of `owp-bundle run`: it serves a client's hooks from the process that has the keys.

state = adapter.client_state(command, os.environ)
with confine_agent(mechanism, workspace, state, hidden=[job.folder]) as box:
    with Recorder(job, adapter, command, box) as recorder:
        exit_code = recorder.run()
        summary = recorder.finish()
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple, Self

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from owp_verify.producer.clients.tool_paths import PathRule
from owp_verify.producer.confinement import Sandbox
from owp_verify.producer.job import Job
from owp_verify.producer.live.adapters import Adapter, Launch, Setup
from owp_verify.producer.live.admission import Admission, Reserved
from owp_verify.producer.live.approvals import ApprovalDesk
from owp_verify.producer.live.events import Event, Kind, ToolUse, parse_event
from owp_verify.producer.live.hook import Hook
from owp_verify.producer.live.server import Server
from owp_verify.producer.live.transcripts import LoggedCall, read_transcript


class Summary(NamedTuple):
    """What the recorder saw. The client reported the names, and nothing proves them."""

    client: str
    models: list[str]
    sessions: list[str]
    calls: int  # the denied ones included
    denied: int
    gaps: list[str]  # each is a sentence on why the round does not count as recorded

    @property
    def recorded(self) -> bool:
        """Whether the round counts as recorded."""
        return not self.gaps


class Recorder:
    """Records one run of an agent client in an open job.

    `command` is the client's command line, and `box` is the confinement that it runs in. With
    `agent`, each request is signed with that key.
    """

    def __init__(
        self,
        job: Job,
        adapter: Adapter,
        command: Sequence[str],
        box: Sandbox,
        *,
        grant: str | None = None,
        agent: Signer | None = None,
        rules: Sequence[PathRule] = (),
    ) -> None:
        admission = Admission(job, grant=grant, agent=agent, workspace=box.folder)
        # The recorder is not confined, so it must not read for the agent what the agent cannot.
        admission.reserved += [Reserved(place, "the user's keys") for place in box.access.hidden]
        self._job, self._adapter, self._box = job, adapter, box
        self._hook = Hook(admission, adapter, box.environment, rules)
        self._sessions = (adapter.state_folder(box.environment) / adapter.sessions_name).resolve()
        self._started = datetime.now(UTC)
        self._desk = ApprovalDesk(job)
        self._lock = Lock()  # guards the members below
        self._transcripts: dict[str, str | None] = {}  # by session
        self._models: dict[str, None] = {}
        self._announced = Counter[str]()  # calls that reached admission, by `_identity`
        self._receipts = defaultdict[str, list[int]](list)  # by `_fingerprint`
        self._mentioned: set[str] = set()  # calls that any event told of
        self._denied = 0
        self._gaps: dict[str, None] = {}
        with ExitStack() as stack:
            server = Server({"/events": self._answer, **self._desk.routes})
            stack.callback(server.stop)
            stack.callback(self._desk.close)
            self._desk.open(server.address)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="owp-hook-"))).resolve()
            places = folder, box.temporary, box.folder
            self.launch: Launch = adapter.attach(
                Setup(list(command), box.environment, *places, server.address)
            )
            self._serving = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._serving.close()

    def run(self) -> int:
        """Run the client in its confinement, on our terminal, and return its exit code."""
        return self._box.run(self.launch.command, env=self.launch.variables)

    def finish(self) -> Summary:
        """Stop serving, give every open call its outcome, and look for calls that the hook missed.

        Call it once, after the client has ended in any way.
        """
        self._serving.close()
        title, calls = self._adapter.client.title, self._announced.total()
        missed = Counter[str]()
        for session, transcript in self._transcripts.items():
            try:
                missed += self._compare(session, transcript)
            except (UsageError, OSError) as error:
                self._gaps[f"The calls cannot be compared with {title}'s transcript: {error}"] = (
                    None
                )
            self._hook.end_session(session)
        gaps = list(self._gaps)
        if missed:
            tools = ", ".join(f"{count} of {tool}" for tool, count in missed.most_common(10))
            gaps.append(f"{title}'s transcript shows calls that its hook missed: {tools}.")
        if not self._transcripts:
            gaps.append(f"{title}'s hook never fired. {self._adapter.why_silent}")
        elif not calls and not missed:
            gaps = [f"{title} called no tool."]
        sessions = list(self._transcripts)
        return Summary(title, list(self._models), sessions, calls, self._denied, gaps)

    def _answer(self, body: bytes) -> object:
        event = parse_event(body)
        self._note(event)
        try:
            refusal = self._handle(event)
        except Exception as error:
            cause = str(error) if isinstance(error, UsageError | OSError) else repr(error)
            refusal = f"not recorded: {cause}"
            if event.kind not in (Kind.CALL, Kind.PROMPT):
                # It cannot be blocked any more. This is also how a second, forged result shows.
                with self._lock:
                    self._gaps[f"An event was {refusal}."] = None
                return {}
        return self._adapter.denial(event, f"owp-bundle: {refusal}") if refusal else {}

    def _handle(self, event: Event) -> str | None:
        if event.kind is Kind.RESULT and self._adapter.ending(event).status == "unknown":
            return None  # `finish` looks for the outcome in the transcript
        if event.kind is not Kind.CALL:
            return self._hook.handle(event)
        call, refusal = self._hook.admit(event)
        with self._lock:
            self._receipts[self._fingerprint(event.session_id, event)].append(call)
            self._denied += bool(refusal)
        if refusal:
            with suppress(UsageError), self._job.snapshot():
                self._job.call_awaiting_approval(call)
                self._desk.remember(call, event.tool_input)
        return refusal

    def _note(self, event: Event) -> None:
        with self._lock:
            # The first path is the main transcript. Its reader finds those of sub-agents.
            if not self._transcripts.get(event.session_id):
                path = event.transcript_path and os.path.realpath(event.transcript_path)
                self._transcripts[event.session_id] = path
            if isinstance(event.model, str):
                self._models[event.model] = None
            if event.kind is Kind.CALL:
                self._announced[self._identity(event)] += 1
            self._mentioned.update(map(self._identity, event.tool_calls))

    def _compare(self, session: str, transcript: str | None) -> Counter[str]:
        """End open calls as the transcript shows, and count by tool those that the hook missed."""
        # The agent can forge events, so it must not be able to name any other file.
        if not (transcript and Path(transcript).is_relative_to(self._sessions)):
            raise UsageError("the client kept none in its own folder")
        if not os.path.isfile(transcript):
            raise UsageError(f"{transcript} does not exist")
        missed = Counter[str]()
        calls, gaps = read_transcript(self._adapter, transcript)
        self._gaps |= dict.fromkeys(f"The transcript is incomplete: {gap}." for gap in gaps)
        # A resumed session's transcript begins with the calls of earlier runs.
        logged = [call for call in calls if (call.time or self._started) >= self._started]
        self._end_calls(session, sorted(logged, key=lambda call: call.time or self._started))
        self._models |= dict.fromkeys(self._adapter.models_in(transcript))
        for use, _, ending in logged:
            identity = self._identity(use)
            if not self._adapter.passed_hook(use, ending, is_mentioned=identity in self._mentioned):
                continue
            if self._announced[identity] > 0:
                self._announced[identity] -= 1
            else:
                missed[use.tool_name] += 1
        return missed

    def _end_calls(self, session: str, logged: list[LoggedCall]) -> None:
        """Pair equal calls in order. If their numbers differ, no outcome is certain."""
        equal = defaultdict[str, list[LoggedCall]](list)
        for call in logged:
            equal[self._fingerprint(session, call.use)].append(call)
        with self._job.batch():
            for fingerprint, calls in equal.items():
                if len(calls) == len(receipts := self._receipts[fingerprint]):
                    for receipt, call in zip(receipts, calls, strict=True):
                        self._hook.end_call(receipt, call.ending)

    def _identity(self, use: ToolUse) -> str:
        """Without ids, only the number of calls of each tool can be compared."""
        return (self._adapter.has_call_ids and use.tool_use_id) or use.tool_name

    def _fingerprint(self, session: str, use: ToolUse) -> str:
        arguments = None if self._adapter.has_call_ids else use.tool_input
        text = json.dumps([session, self._identity(use), arguments], sort_keys=True)
        return sha256(text.encode()).hexdigest()
