"""Confining a check, so that it tests exactly one folder and has none of the user's credentials."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from owp_verify.git.throwaway import git_folders, read_settings
from owp_verify.producer.confinement import credentials
from owp_verify.producer.confinement.files import copy_paths, make_parents
from owp_verify.producer.confinement.home import PrivateHome
from owp_verify.producer.confinement.mechanisms import bubblewrap
from owp_verify.producer.confinement.mechanisms.access import Access, all_except, is_within
from owp_verify.producer.confinement.mechanisms.choice import Mechanism
from owp_verify.producer.confinement.relocation import Relocation, relocate
from owp_verify.producer.confinement.sandbox import Sandbox, scratch_folder

# No check needs these, and compiled Python or a cached result could stand in for the candidate.
_LEFT_OUT = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"}


@contextmanager
def confine_check(
    mechanism: Mechanism,
    workspace: Path,
    folder: Path,
    ignored: Iterable[str] = (),
    *,
    hidden: Sequence[Path] = (),
    environment: Mapping[str, str] = os.environ,
) -> Iterator[Sandbox]:
    """Give a sandbox in which `folder` takes the place of `workspace`.

    `folder` holds the files to test, lies outside the workspace, and is used up by the check.
    `ignored` names the workspace's top-most ignored paths. The check can use and change them,
    but the originals stay as they are. `hidden` names the ledger and any key folders.
    """
    workspace, folder = workspace.resolve(), folder.resolve()
    unreadable = credentials.key_paths(workspace, read_settings(workspace), hidden)
    # The repository's configuration can hold a token, as it does in CI.
    unreadable += [*credentials.credential_paths(), *git_folders(workspace)]
    inside = [path for path in unreadable if path.is_relative_to(workspace)]
    given = [name for name in ignored if _make_room(workspace, folder, name, inside)]
    paths = [workspace / name for name in given]
    with scratch_folder(workspace) as scratch:
        access = Access(writable=[scratch], hidden=unreadable)
        if mechanism.can_mount and paths and bubblewrap.has_overlays():
            access.overlays = [path for path in paths if path.is_dir(follow_symlinks=False)]
        copied = [path for path in paths if path not in access.overlays]
        copy_paths([p for path in copied for p in all_except(path, inside)], workspace, folder)
        relocation = None
        if mechanism.can_mount:
            access.writable_mounts[workspace] = folder
        else:
            relocation = Relocation(relocate(workspace, folder, scratch, environment))
            environment = relocation.environment(environment)
            access.writable.append(folder)
            # If a path to the workspace was missed, the check fails instead of testing that.
            access.hidden.append(workspace)
        home, temporary = Path.home(), scratch / "tmp"
        if mechanism is not Mechanism.UNCONFINED:
            private = PrivateHome(home := scratch / "home")
            private.create(access.hidden)
            environment = private.environment(credentials.without_secrets(environment), temporary)
        start = workspace if mechanism.can_mount else folder
        sandbox = Sandbox(mechanism, start, home, temporary, dict(environment), access, relocation)
        sandbox.ignored = [name.rstrip("/") for name in given]
        with sandbox:
            yield sandbox


def _make_room(workspace: Path, folder: Path, name: str, hidden: Sequence[Path]) -> bool:
    """Create the parents of an ignored path in `folder`. Return False if it is to be left out."""
    path = workspace / name
    if path.name in _LEFT_OUT or path.parent.name in _LEFT_OUT or is_within(path, hidden):
        return False
    if not os.path.lexists(path) or os.path.lexists(folder / name):
        return False
    try:
        make_parents(folder, name)
    except NotADirectoryError:
        return False
    return True
