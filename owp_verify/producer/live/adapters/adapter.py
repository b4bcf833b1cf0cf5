"""What every adapter provides, and the parts that several share."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
lazy import shlex

from owp_verify.producer.clients import Client
from owp_verify.producer.live.address import Address
from owp_verify.producer.live.events import Ending, Event, Kind, ToolUse
lazy from owp_verify.producer.confinement import ClientState

HOOK_SECONDS = 75  # after which a client gives up on a hook; the forwarder gives up first
TOOL_ERROR = "the tool reported an error"
IN_BACKGROUND = "it went on in the background"

_SYSTEM_LIBRARIES = ("/usr/include", "/usr/lib", "/usr/local", "/usr/share", "/opt")


class Setup(NamedTuple):
    """What an adapter needs to attach the recorder to a client."""

    command: list[str]  # as the user gave it
    environment: Mapping[str, str]
    folder: Path  # empty, for the adapter's files; the agent can read it and cannot write it
    temporary: Path  # the agent can write it
    workspace: Path
    address: Address


class Launch(NamedTuple):
    """How to start a client with the recorder attached."""

    command: list[str]
    variables: dict[str, str]  # to add to its environment


class Adapter(ABC):
    """Connects one agent client to the recorder. `client` describes its tools and folders."""

    client: Client
    log_format: str  # the name of its transcript's reader
    state_name: str  # its folder in the user's home
    state_variable: str  # the environment variable that moves that folder
    sessions_name: str  # the folder of transcripts in that folder
    fixed_names: tuple[str, ...]  # what a later, unconfined session would run or obey from it
    why_silent: str  # what makes it skip hooks
    has_call_ids = True  # whether its hook and its transcript give a call the same id
    reads_mentions = True  # whether it reads the files that a prompt names with `@`

    @abstractmethod
    def attach(self, setup: Setup) -> Launch:
        """Write the files that attach the recorder, and say how to start the client."""

    @abstractmethod
    def ending(self, event: Event) -> Ending:
        """Return how a call ended, from the event that reports its result."""

    @abstractmethod
    def passed_hook(self, use: ToolUse, ending: Ending, *, is_mentioned: bool) -> bool:
        """Whether a call in the transcript must have reached admission, if hooks were on.

        A client rejects some calls before it asks the hook. `is_mentioned` is true if a later
        event listed the call.
        """

    def refusal_by_client(self, use: ToolUse) -> Ending | None:
        """Return the ending of a call in a batch, if the client's own permissions refused it."""
        return None

    def as_hook_saw(self, logged: ToolUse) -> ToolUse:
        """Return a transcript's call with the tool name and arguments that its event had."""
        return logged

    def tool_name(self, event: Event) -> str:
        """Return the name of an event's tool, as a receipt has it."""
        return event.tool_name

    def denial(self, event: Event, reason: str) -> dict[str, object]:
        """Return the reply that blocks a call or a prompt."""
        if event.kind is not Kind.CALL:
            return {"decision": "block", "reason": reason}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event.hook_event_name, **decision}}

    def models_in(self, transcript: str) -> Iterable[str]:
        """Return the models that a transcript names, for a client whose events name none."""
        return ()

    def state_folder(self, environment: Mapping[str, str]) -> Path:
        """Return the folder that has the client's settings, login and transcripts."""
        moved = environment.get(self.state_variable)
        return Path(moved or Path(environment.get("HOME") or Path.home(), self.state_name))

    def read_roots(self, environment: Mapping[str, str]) -> list[str]:
        """Return the absolute roots that a work order needs so that the agent can read libraries.

        These are the system's libraries, and those of each toolchain on PATH. The client's own
        folders, package caches and worktrees need no root, since `ClientPaths` maps them.
        """
        programs = [Path(each) for each in os.get_exec_path(environment) if os.path.isabs(each)]
        beside = [each.parent / name for each in programs for name in ("lib", "include")]
        found = {each.resolve() for each in (*map(Path, _SYSTEM_LIBRARIES), *beside)}
        outermost = (each for each in found if each.is_dir() and found.isdisjoint(each.parents))
        return sorted(map(str, outermost))

    def client_state(self, command: Sequence[str], environment: Mapping[str, str]) -> ClientState:
        """Say what confinement has to let the client write, and what has to stay unchanged.

        `environment` is the user's own. This also creates the folder of transcripts.
        """
        state = self.state_folder(environment).absolute()
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state / self.sessions_name).mkdir(mode=0o700, exist_ok=True)
        fixed = [Path(os.path.normpath(state / name)) for name in self.fixed_names]
        return ClientState([state], [*fixed, *map(Path, self.client.settings)])

    def _project_settings(self, setup: Setup) -> list[Path]:
        return [setup.workspace / name for name in self.client.settings]


def install_forwarder(setup: Setup) -> str:
    """Put the forwarder into the private folder, and return the shell command that runs it.

    The command names the real interpreter, since the agent may be able to write to a virtual
    environment. The token is in a file, since other users can see command lines.
    """
    program, address = setup.folder / "forwarder.py", setup.folder / "address"
    program.write_bytes(Path(__file__).parent.with_name("forwarder.py").read_bytes())
    address.write_text(str(setup.address))
    command = shlex.join([os.path.realpath(sys.executable), "-I", "-S", str(program), str(address)])
    return f"{command} || {{ echo 'The call is blocked.' >&2; exit 2; }}"
