"""Running an agent confined, with its calls recorded if it is a client that we know."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from owp_verify.producer.confinement import Mechanism, confine_agent
from owp_verify.producer.job import Job
from owp_verify.producer.job.private_keys import environment_without_keys
from owp_verify.producer.live.adapters import adapter_for
lazy from owp_verify.producer.live.recorder import Recorder, Summary


@dataclass(frozen=True)
class AgentRun:
    """How the agent's command ended, and what the recorder saw."""

    exit_code: int
    summary: Summary | None  # None for a command that is no known client


def refuse_missing_program(command: Sequence[str], workspace: Path) -> None:
    """Refuse a command that cannot be started, before a mistyped name costs a round."""
    program = str(workspace / command[0]) if os.sep in command[0] else command[0]
    if not shutil.which(program):
        place = f"a program (commands start in {workspace})" if os.sep in program else "on PATH"
        raise UsageError(f"{command[0]} is not {place}")


def run_agent(
    job: Job,
    command: Sequence[str],
    mechanism: Mechanism,
    hidden: Sequence[Path],
    tell: Callable[[str], object],
    *,
    grant: str | None = None,
    developer: Signer | None = None,
) -> AgentRun:
    """Run a command in the job's workspace, on our terminal, and wait for it.

    `hidden` has the ledger and any key folder. With `developer`, each request is signed.
    """
    workspace, adapter = Path(job.required_workspace()), adapter_for(command)
    environment = environment_without_keys(None)
    state = adapter.client_state(command, environment) if adapter else None
    with confine_agent(mechanism, workspace, state, hidden=hidden, environment=environment) as box:
        if adapter is None:
            ended = AgentRun(box.run(command), None)
        else:
            with Recorder(job, adapter, command, box, grant=grant, agent=developer) as recorder:
                ended = AgentRun(recorder.run(), recorder.finish())
    for note in box.notes:
        tell(f"Note: {note}")
    return ended
