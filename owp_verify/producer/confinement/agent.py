"""Confining an agent, and bringing its work into the user's repository afterwards.

All that is needed to do so is written to a state folder before the agent starts. If the recorder
dies, the next start finds that folder and finishes the job.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
lazy import fcntl

import msgspec

from bundle_format.errors import UsageError
from owp_verify.git.throwaway import RefusedWork, Throwaway, create_throwaways, read_settings
from owp_verify.producer.confinement import credentials
from owp_verify.producer.confinement.files import Kept, remove
from owp_verify.producer.confinement.guard import Guard, path_without
from owp_verify.producer.confinement.home import ClientState, PrivateHome
from owp_verify.producer.confinement.mechanisms.access import Access
from owp_verify.producer.confinement.mechanisms.choice import Mechanism
from owp_verify.producer.confinement.sandbox import Sandbox, scratch_folder
from owp_verify.producer.confinement.working_copy import WorkingCopy

_PLAN = "plan.json"
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 40, 0.05  # a killed recorder's agent takes a moment to end


class _Plan(msgspec.Struct):
    """What has to be brought back once the agent has ended."""

    guard: Guard
    repositories: list[Throwaway]
    copy: WorkingCopy | None
    client_folders: list[str]
    client_settings: list[str]


@contextmanager
def confine_agent(
    mechanism: Mechanism,
    workspace: Path,
    client: ClientState | None = None,
    *,
    hidden: Sequence[Path] = (),
    environment: Mapping[str, str] = os.environ,
) -> Iterator[Sandbox]:
    """Give a sandbox for an agent, which shares our terminal and can commit.

    On leaving, also by an exception, the workspace's branch, index and files are as the agent
    left them. `hidden` names the ledger and any key folders.
    """
    workspace, client = workspace.resolve(), client or ClientState()
    environment = dict(environment)
    with _locked(workspace) as (state, lock), scratch_folder(workspace) as scratch:
        notes = _finish(workspace, state)
        access = Access([scratch], shares_terminal=True, keeps_login=True)
        sandbox = Sandbox(mechanism, workspace, Path.home(), scratch / "tmp", environment, access)
        sandbox.notes, sandbox.lock = notes, lock
        try:
            if mechanism is not Mechanism.UNCONFINED:
                _prepare(sandbox, state, client, hidden)
            with path_without(workspace), sandbox:
                yield sandbox
        finally:
            sandbox.notes += _finish(workspace, state)


def recover(workspace: Path) -> list[str]:
    """Bring back the work of an agent whose recorder died, and return notes for the user.

    Call this before reading the workspace. It does nothing if no work is waiting.
    """
    workspace = workspace.resolve()
    with _locked(workspace) as (state, _):
        return _finish(workspace, state)


@contextmanager
def _locked(workspace: Path) -> Iterator[tuple[Path, int]]:
    """Give the workspace's state folder and its lock. The folder's path is the same each time,
    since clients file their sessions under the path of the folder that they work in."""
    sessions = credentials.sessions_folder()
    if sessions.is_relative_to(workspace):
        raise UsageError(f"{sessions} lies inside the workspace; set XDG_STATE_HOME elsewhere")
    state = sessions / sha256(os.fsencode(workspace)).hexdigest()[:16]
    try:
        sessions.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(state.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise UsageError(f"cannot use {sessions}: {error.strerror}; set XDG_STATE_HOME") from None
    try:
        for _ in range(_LOCK_TRIES):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(_LOCK_PAUSE_SECONDS)
        else:
            raise UsageError(f"an agent is already working in {workspace}; use another worktree")
        yield state, lock
    finally:
        os.close(lock)


def _prepare(sandbox: Sandbox, state: Path, client: ClientState, hidden: Sequence[Path]) -> None:
    workspace, access = sandbox.folder, sandbox.access
    state.mkdir()
    settings = read_settings(workspace)
    access.hidden = credentials.key_paths(workspace, settings, hidden)
    access.nests_sandbox = client.nests_sandbox
    repositories = create_throwaways(workspace, state / "git", settings)
    for each in repositories[1:]:  # a submodule has hooks and configuration of its own
        settings += each.guarded_settings()
    guard = Guard.survey(workspace, settings, client.settings)
    access.writable += [each.git_dir for each in repositories]
    copy = None
    if sandbox.mechanism.can_mount:
        guard.protect(access)
        for each in repositories:
            _mount(each, access)
    else:
        left_out = [*access.hidden, *(Path(each.tree, ".git") for each in repositories)]
        sandbox.folder = state / "copy" / workspace.name
        copy = WorkingCopy.create(workspace, sandbox.folder, left_out, sandbox.environment)
        access.writable += map(Path, copy.moved.values())
        sandbox.environment = copy.relocation.environment(sandbox.environment)
        for each in repositories:
            each.write_pointer(sandbox.folder / Path(each.tree).relative_to(workspace) / ".git")
    home = PrivateHome(state / "home", client)
    access.writable += [home.folder, *home.create(access.hidden)]
    sandbox.home = home.folder
    outer = credentials.without_keys(sandbox.environment)
    sandbox.environment = home.environment(outer, sandbox.temporary)
    folders, fixed = list(map(str, client.writable)), list(map(str, client.settings))
    plan = msgspec.to_builtins(_Plan(guard, repositories, copy, folders, fixed))
    # Unlike msgspec, json can write a file name that is not valid Unicode.
    (partial := state / "plan.partial").write_text(json.dumps(plan))
    partial.replace(state / _PLAN)


def _mount(repository: Throwaway, access: Access) -> None:
    """Show the throw-away git directory in the place of the real `.git`."""
    real, folder = Path(repository.tree, ".git"), Path(repository.folder)
    if real.is_dir():
        access.writable_mounts[real.resolve()] = repository.git_dir
    else:
        repository.write_pointer(folder / "pointer")
        access.read_only_mounts[real] = folder / "pointer"
    # The mount covers the real objects, so they are shown at another path.
    (borrowed := folder / "borrowed").mkdir()
    access.read_only_mounts[borrowed] = Path(repository.common_dir, "objects")
    repository.borrow_objects_from(borrowed)


def _finish(workspace: Path, state: Path) -> list[str]:
    """Carry out the plan in `state`, if there is one. Each step can be repeated after a crash."""
    kept = Kept(state.parent / "kept")
    if (state / _PLAN).exists():
        plan = msgspec.convert(json.loads((state / _PLAN).read_text()), _Plan)
        try:
            with path_without(workspace):
                _bring_back(plan, state, kept)
        except OSError as error:
            raise UsageError(
                f"cannot bring the agent's work back from {state}: {error}; "
                "put that right and run the command again"
            ) from None
        (state / _PLAN).unlink()
    remove(state)
    return kept.notes


def _bring_back(plan: _Plan, state: Path, kept: Kept) -> None:
    if plan.copy:
        plan.copy.bring_back(plan.guard, kept)
    plan.guard.restore(kept)
    for repository in reversed(plan.repositories):  # a submodule before the commit that names it
        try:
            kept.notes += repository.bring_back()
        except RefusedWork as refusal:
            reason = f"has commits that git refuses ({refusal}), so only its files were kept"
            kept.take(repository.git_dir, f"the agent's repository for {repository.tree}", reason)
    client = ClientState(
        list(map(Path, plan.client_folders)), list(map(Path, plan.client_settings))
    )
    PrivateHome(state / "home", client).save()
