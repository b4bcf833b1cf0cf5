"""What a confined program may touch, described without reference to any mechanism."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Access:
    """Everything is readable and nothing is writable, except as listed. All paths are resolved.

    Where one listed path lies inside another, the inner one decides.
    """

    writable: list[Path] = field(default_factory=list)
    read_only: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    # Only bubblewrap can do the next three. The first two map a path to what is shown there.
    writable_mounts: dict[Path, Path] = field(default_factory=dict)
    read_only_mounts: dict[Path, Path] = field(default_factory=dict)
    overlays: list[Path] = field(default_factory=list)  # writable, but the changes are discarded
    outputs: list[int] = field(default_factory=list)  # our descriptors for its output and errors
    shares_terminal: bool = False
    keeps_login: bool = False  # on macOS, a login is stored in the keychain
    nests_sandbox: bool = False  # the program makes mounts for a sandbox of its own


@dataclass
class Restrictions:
    """How a mechanism enforces an `Access` on one command."""

    wrapper: list[str] = field(default_factory=list)  # the program that runs the command
    ruleset: int | None = None  # the descriptor of a Landlock ruleset, for the caller to close
    syscall_filter: bytes = b""


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Return whether `path` is one of `folders` or lies inside one."""
    return any(path.is_relative_to(folder) for folder in folders)


def all_except(folder: Path, excluded: Iterable[Path]) -> list[Path]:
    """Return the fewest paths that cover everything in `folder` apart from `excluded`."""
    inside = [path for path in excluded if path.is_relative_to(folder)]
    if not inside or folder.is_symlink():
        return [] if folder in inside else [folder]
    if folder in inside:
        return []
    try:
        children = list(folder.iterdir())
    except PermissionError, FileNotFoundError, NotADirectoryError:
        return []
    on_the_way = {folder / path.relative_to(folder).parts[0] for path in inside}
    return [
        path
        for child in children
        for path in (all_except(child, inside) if child in on_the_way else [child])
    ]
