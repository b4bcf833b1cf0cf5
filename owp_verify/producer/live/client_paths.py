"""Which path a receipt gets for a file in a client's own folders or in a git worktree."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from owp_verify.producer.live.adapters import Adapter


class ClientPaths:
    """The `map_path` of an admission, for a client that runs with `environment`."""

    def __init__(self, adapter: Adapter, workspace: str, environment: Mapping[str, str]) -> None:
        self._client, self._workspace = adapter.client, Path(workspace)
        self._temporary = os.path.realpath(environment.get("TMPDIR") or "/tmp")
        # A confined client has a private home, whose links lead into the user's real one.
        self._homes = {
            os.path.realpath(each.get("HOME") or Path.home()): adapter.state_folder(each).resolve()
            for each in (environment, os.environ)
        }
        self._state_name = adapter.state_name

    def __call__(self, path: str, direction: str) -> str | None:
        """Leave out the client's housekeeping, and map a worktree's file to the workspace's."""
        if not os.path.isabs(path):
            return self._outside_worktrees(path)
        for home, state in self._homes.items():
            usual = Path(path)
            if usual.is_relative_to(state):  # the user may have moved or linked that folder
                usual = Path(home, self._state_name, usual.relative_to(state))
            if self._client.owns(usual.as_posix(), direction, home, self._temporary):
                return None
        return path

    def _outside_worktrees(self, path: str) -> str:
        inner = PurePosixPath(path)
        for folder in (inner, *inner.parents)[:-1]:
            repository = _repository_of_worktree(self._workspace / folder)
            if repository and repository in (
                (self._workspace / ".git").resolve(),
                _repository_of_worktree(self._workspace),
            ):
                return str(inner.relative_to(folder))
        return self._client.outside_worktree(path)


def _repository_of_worktree(folder: Path) -> Path | None:
    """A linked worktree has a file `.git` that says `gitdir: REPOSITORY/worktrees/NAME`."""
    if not os.path.isfile(folder / ".git"):
        return None
    with (folder / ".git").open("rb") as file:
        named = os.fsdecode(file.readline(4096).removeprefix(b"gitdir:").strip())
    entry = (folder / named).resolve()
    return entry.parent.parent if entry.parent.name == "worktrees" else None
