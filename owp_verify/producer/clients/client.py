"""The description of an agent client. Each client's module fills in one `Client`."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

READ, WRITE, NONE = "read", "write", "none"

# Where package managers keep the source of dependencies. Agents read it to learn an API.
DEPENDENCY_CACHES = (
    "~/go/pkg/mod",
    "~/.cargo/registry/src",
    "~/.cargo/git/checkouts",
    "~/.rustup/toolchains",
    "~/.m2/repository",
    "~/.gradle/caches/modules-2",
    "~/.nuget/packages",
    "~/.pub-cache/hosted",
    "~/.cache/uv/archive-v0",
    "~/.cache/pypoetry/virtualenvs",
    "~/.bun/install/cache",
)


class FileTool(NamedTuple):
    """One of a client's tools that reads or writes the files which its arguments name."""

    argument: str  # the argument that holds the path, or a list of paths
    direction: str  # READ or WRITE
    is_search: bool = False  # without a path, it searches the current folder
    pattern: str | None = None  # the argument with glob patterns, which can lead out of the path


class Client(NamedTuple):
    """An agent client's tools and folders.

    A folder starts with `~` (the user's home) or `$TMPDIR`. In it, `*` stands for any part of one
    name.
    """

    command: str  # the program that starts it
    title: str
    shells: frozenset[str]  # tools that run a command
    file_tools: Mapping[str, FileTool]
    pathless_tools: frozenset[str]  # they touch no file, whatever their arguments are called
    subagent_tools: frozenset[str]  # they start a sub-agent
    writable_folders: tuple[str, ...]  # where it has the agent keep plans, notes and scratch files
    readable_folders: tuple[str, ...]  # where it keeps long outputs and skills for the agent
    settings: tuple[str, ...]  # files that set its hooks, below a project's or the home folder
    worktrees: str | None = None  # the folder of the workspace in which it makes git worktrees

    def owns(self, path: str, direction: str, home: str, temporary: str) -> bool:
        """Whether reading or writing `path` is the client's housekeeping, and not work.

        Reading a dependency's source counts as that too. All three paths are absolute, with
        links and `..` already resolved.
        """
        folders = self.writable_folders
        if direction == READ:
            folders += self.readable_folders + DEPENDENCY_CACHES
        spellings = (
            name + path.removeprefix(start.rstrip("/"))
            for name, start in (("~", home), ("$TMPDIR", temporary))
            if path.startswith(start.rstrip("/") + "/")
        )
        return any(re.match(_pattern(folders), spelling) for spelling in spellings)

    def outside_worktree(self, path: str) -> str:
        """Map a path in one of the client's worktrees to the same file of the workspace.

        `path` is relative to the workspace. Any other path is returned as it is.
        """
        if self.worktrees is None or not path.startswith(f"{self.worktrees}/"):
            return path
        return path.removeprefix(f"{self.worktrees}/").partition("/")[2] or "."


def _pattern(folders: Iterable[str]) -> str:
    choices = "|".join(re.escape(folder).replace(r"\*", "[^/]*") for folder in folders)
    return rf"(?:{choices})(?:/|\Z)" if choices else "(?!)"
