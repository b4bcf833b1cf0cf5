"""Starting commands under a mechanism, and ending all of their processes."""

import marshal
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile, gettempdir, mkdtemp
from typing import IO, Self

from bundle_format.errors import UsageError
from owp_verify.producer.confinement.files import remove
from owp_verify.producer.confinement.mechanisms.access import Access
from owp_verify.producer.confinement.mechanisms.choice import Mechanism
from owp_verify.producer.confinement.relocation import Relocation

type Stream = int | IO[bytes] | None

_HERE = Path(__file__).parent


class Process(subprocess.Popen[bytes]):
    """A confined command. If a signal ends it, its exit code is 128 plus the signal's number."""

    def kill(self) -> None:
        """End the command and every process that it started."""
        self.terminate()  # this is the supervisor, which has to live to do that


@dataclass
class Sandbox:
    """A prepared confinement. Leaving it as a context manager ends all that it started."""

    mechanism: Mechanism
    folder: Path  # where commands start, and where they see the workspace's files
    home: Path  # their HOME
    temporary: Path  # their TMPDIR
    environment: dict[str, str]
    access: Access = field(default_factory=Access)
    relocation: Relocation | None = None  # if `folder` is a copy: rewrites paths in commands
    ignored: list[str] = field(default_factory=list)  # the ignored paths that a check was given
    notes: list[str] = field(default_factory=list)  # for the user; complete after leaving
    lock: int | None = None  # a descriptor that stays open until the last process has ended
    _running: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def run(self, command: Sequence[str], *, env: Mapping[str, str] | None = None) -> int:
        """Run a command with our own standard streams, and return its exit code.

        Ctrl-C is left to the command, since an interactive agent uses it to interrupt a step.
        """
        process = self.start(command, env=env)
        while True:
            with suppress(KeyboardInterrupt):
                return process.wait()

    def start(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
    ) -> Process:
        """Start a command, with `env` added to its environment. Streams are as for `Popen`.

        Raises UsageError if the confinement cannot be set up, so that this is never taken for a
        failure of the command. A command that cannot be run exits with 126 or 127.
        """
        if self.relocation:
            command = [self.relocation.text(word) for word in command]
        environment = self.environment | {"PWD": str(self.folder)} | dict(env or {})
        python = [os.path.realpath(sys.executable), "-I", "-S"]
        mentioned = [*command, *environment.values(), python[0], str(_HERE), str(Path.home())]
        access = replace(self.access, outputs=[_descriptor(stdout, 1), _descriptor(stderr, 2)])
        restrictions = self.mechanism.restrictions(access, mentioned)
        with ExitStack() as stack:
            # The launcher is passed open, since a mount may put the candidate's files at its path.
            unused = [launcher := os.open(_HERE / "launcher.py", os.O_RDONLY)]
            unused += [] if restrictions.ruleset is None else [restrictions.ruleset]
            lifeline, our_end = os.pipe()
            self._running.callback(os.close, our_end)
            answer, ready = os.pipe()
            for descriptor in (*unused, lifeline, ready):
                stack.callback(os.close, descriptor)
            reply = self._running.enter_context(os.fdopen(answer, "rb"))
            # The command's variables go in a file, so that none acts before it is confined.
            instructions = stack.enter_context(TemporaryFile())
            what = (list(command), str(self.folder), environment)
            how = (restrictions.ruleset, restrictions.syscall_filter, ready, unused)
            marshal.dump((*what, *how), instructions)
            instructions.seek(0)
            passed = [*unused, ready, instructions.fileno()]
            terminal = "shared" if self.access.shares_terminal else "detached"
            supervised = [str(lifeline), ",".join(map(str, passed)), terminal]
            launched = [*python, f"/dev/fd/{launcher}", str(instructions.fileno())]
            process = Process(
                [*python, _HERE / "supervisor.py", *supervised, *restrictions.wrapper, *launched],
                cwd="/",
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                pass_fds=[*passed, lifeline, *([] if self.lock is None else [self.lock])],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
            self._running.enter_context(process)
            self._running.callback(process.kill)
        if not reply.read(1):
            raise UsageError(
                f"{self.mechanism} could not confine {command[0]} (exit code {process.wait()})"
            )
        return process


def _descriptor(stream: Stream, inherited: int) -> int:
    if stream is None:
        return inherited
    return stream if isinstance(stream, int) else stream.fileno()


@contextmanager
def scratch_folder(workspace: Path) -> Iterator[Path]:
    """Give a new private folder that holds an empty `tmp`, and delete it afterwards."""
    if Path(gettempdir()).resolve().is_relative_to(workspace):
        raise UsageError(f"{gettempdir()} lies inside the workspace; set TMPDIR to another folder")
    folder = Path(mkdtemp(prefix="owp-")).resolve()
    try:
        (folder / "tmp").mkdir()
        yield folder
    finally:
        remove(folder)
