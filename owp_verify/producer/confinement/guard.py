"""Guarding the paths in a workspace that git, a client or this program would later run or obey.

A mechanism can keep an existing path read-only, but cannot stop a new one from being created in
a writable folder. So the guard notes how things stand before, and puts them back afterwards.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from msgspec import Struct

import bundle_format
import owp_verify
from bundle_format.errors import UsageError
from owp_verify.git.throwaway import Setting
from owp_verify.producer.confinement.files import Kept, is_git, walk
from owp_verify.producer.confinement.mechanisms.access import Access, is_within

_CLIENT_SETTINGS = """
    .claude/settings.json .claude/settings.local.json .claude/hooks .mcp.json
    .codex/config.toml .codex/hooks.json .codex/rules .gemini/settings.json .gemini/.env
""".split()  # noqa: SIM905
# These matter where the user's home links to a repository of such files.
_SHELL_FILES = ".bash_profile .bashrc .config/fish .profile .zprofile .zshenv .zshrc"
# An active virtual environment puts a folder of the workspace first on PATH.
_OUR_PROGRAMS = ["owp-bundle", "owp-verify", "bwrap", "git", "git-lfs", "gpg"]
_OUR_PROGRAMS += ["ssh", "ssh-add", "ssh-keygen"]
COULD_RUN = "could run a command outside the confinement"


class Guard(Struct):
    """The state of a workspace's guarded paths before a confined program ran."""

    workspace: str
    present: list[str]  # these and the next are relative to the workspace
    absent: list[str]
    links: dict[str, str]  # each link on the way to a guarded path, with its target

    @classmethod
    def survey(cls, workspace: Path, settings: Sequence[Setting], more: Iterable[Path]) -> Self:
        """Note the guarded paths, which include `more` and every repository's `.git`."""
        paths = [*map(Path, _CLIENT_SETTINGS), *more, *_installation(workspace)]
        paths += [*_used_by_git(settings), *(Path.home() / name for name in _SHELL_FILES.split())]
        paths += [folder / name for folder in _on_path(workspace) for name in _OUR_PROGRAMS]
        for name in repositories_in(workspace):
            paths += _parts_of_repository(workspace / name)
        whole = {Path(os.path.normpath(workspace / path)) for path in paths}
        guard = cls(str(workspace), [], [], {})
        for path in sorted(whole | {Path(os.path.realpath(path)) for path in whole}):
            if workspace in path.parents:
                guard._note(path.relative_to(workspace))
        return guard

    def _note(self, name: Path) -> None:
        if link := self._first_link(name):
            self.links[link] = os.readlink(Path(self.workspace, link))
        elif os.path.lexists(Path(self.workspace, name)):
            self.present.append(str(name))
        else:
            self.absent.append(str(name))

    def _first_link(self, name: Path) -> str | None:
        steps = [*reversed(name.parents[:-1]), name]
        return next((str(s) for s in steps if os.path.islink(Path(self.workspace, s))), None)

    def covers(self, name: str) -> bool:
        """Return whether a path of the workspace is guarded, or lies in a guarded folder."""
        guarded = (*self.present, *self.absent, *self.links)
        return any(name == each or name.startswith(f"{each}/") for each in guarded)

    def protect(self, access: Access) -> None:
        """Make the workspace writable in `access`, apart from the guarded paths that exist."""
        workspace = Path(self.workspace)
        present = {workspace / name for name in self.present}
        # Listing `.git/config` too would show the real one inside a throw-away git directory.
        paths = [path for path in present if present.isdisjoint(path.parents)]
        access.read_only += paths
        # A folder that is listed cannot be renamed, which would make room for a replacement.
        fixed = [*paths, *(path for path in access.hidden if os.path.exists(path))]
        parents = {each for path in fixed for each in path.parents if workspace in each.parents}
        access.writable += [workspace, *(each for each in parents if not is_within(each, fixed))]

    def restore(self, kept: Kept) -> None:
        """Move away new repositories and new guarded paths, and put changed links back."""
        workspace = Path(self.workspace)
        found = list(repositories_in(workspace, unlock=True))
        for name in (*self.links, *self.absent, *found):
            link = self._first_link(Path(name))
            path = workspace / (link or name)
            if name in self.present or (link and self.links.get(link) == os.readlink(path)):
                continue
            if os.path.lexists(path):
                kept.take(path, link or name, COULD_RUN)
            if name in self.links and (workspace / name).parent.is_dir():
                (workspace / name).symlink_to(self.links[name])


def repositories_in(root: Path, *, unlock: bool = False) -> Iterator[str]:
    """Yield each `.git` under `root`, and the `HEAD` of each folder that is a bare repository.

    Git obeys the configuration of either as soon as the user runs it in that folder.
    """
    for name, entry in walk(root, unlock=unlock):
        if is_git(entry.name):
            yield name
        elif entry.name.upper() == "HEAD":
            beside = (root / name).with_name
            if os.path.lexists(beside("objects")) or os.path.lexists(beside("commondir")):
                yield name


def _parts_of_repository(marker: Path) -> list[Path]:
    if not is_git(marker.name):
        return [marker, *map(marker.with_name, ("config", "commondir", "hooks"))]
    if not marker.is_file():
        return [marker]
    target = os.fsdecode(marker.read_bytes()).removeprefix("gitdir: ").strip()
    return [marker, marker.parent / target] if target and "\0" not in target else [marker]


@contextmanager
def path_without(workspace: Path) -> Iterator[None]:
    """Take the workspace's folders off our own PATH, while a confined program can write there."""
    before = os.environ.get("PATH", os.defpath)
    folders = [each for each in before.split(os.pathsep) if os.path.isabs(each)]
    safe = [each for each in folders if not _is_in(workspace, Path(each))]
    os.environ["PATH"] = os.pathsep.join(safe)
    try:
        yield
    finally:
        os.environ["PATH"] = before


def _is_in(workspace: Path, path: Path) -> bool:
    return path.is_relative_to(workspace) or Path(os.path.realpath(path)).is_relative_to(workspace)


def _on_path(workspace: Path) -> list[Path]:
    return [Path(each) for each in os.get_exec_path() if _is_in(workspace, workspace / each)]


def _installation(workspace: Path) -> list[Path]:
    """Return the folders that this program's code comes from."""
    prefixes = [Path(each).resolve() for each in (sys.prefix, sys.base_prefix)]
    packages = [Path(each.__path__[0]).resolve() for each in (owp_verify, bundle_format)]
    for entry in (Path(each).resolve() for each in sys.path):
        own_folder = any(workspace in p.parents and entry.is_relative_to(p) for p in prefixes)
        if entry.is_relative_to(workspace) and not own_folder:
            raise UsageError(
                f"this program imports modules from {entry}, which the agent has to be able to "
                "write; install owp-verify in an environment of its own (pipx install owp-verify)"
            )
    return [*prefixes, *packages]


def _used_by_git(settings: Sequence[Setting]) -> Iterator[Path]:
    """Yield git's configuration files and hooks, which a project may keep among its files."""
    for setting in settings:
        value = Path(os.path.expanduser(setting.value))
        if setting.file:
            yield setting.file
            if setting.name.startswith("include") and setting.name.endswith(".path"):
                yield setting.file.parent / value
        if setting.name == "core.hookspath":
            yield value.parent if value.name == "_" else value  # husky's hooks call their parent's
        elif setting.name == "core.fsmonitor" and "/" in setting.value:
            yield value
