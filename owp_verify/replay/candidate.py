"""A delivered tree, and how two trees differ."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

lazy from bundle_format.git_trees import Difference, Trees
lazy from bundle_format.wire.open_order import TreeRef
lazy from bundle_format.wire.open_v2 import Content

# The exit codes of a command that timed out, is not executable, or was not found. A control that
# ends with one does not show that its check can fail.
DID_NOT_RUN = frozenset({124, 126, 127})


class File(Struct, frozen=True, array_like=True, gc=False):
    """A file as it is compared: by mode and content."""

    mode: str  # git's
    sha256: str
    size: int

    @classmethod
    def of(cls, listed: Listed) -> File:
        """The same file, from any manifest's entry for it."""
        return cls(listed.mode, listed.sha256, listed.size)


class Listed(Protocol):
    """A file as any manifest lists it."""

    @property
    def mode(self) -> str: ...
    @property
    def sha256(self) -> str: ...
    @property
    def size(self) -> int: ...


Tree = Mapping[str, File]


class GitChange(Struct, kw_only=True):
    """A job's whole change, from the tree where it leaves its target to its last candidate."""

    id: str
    fork: TreeRef
    differences: list[Difference]
    steps: list[str]  # the trees of the fork, of each commit between, and of the candidate
    trees: Trees  # enough to compare each step with the next
    contents: Mapping[str, Content]  # by git id
    target: str | None
    branch: str | None


class Delivery(Struct, kw_only=True):
    """The candidate that a finished history names. No later receipt can change it."""

    commit: str | None
    manifest_digest: str | None
    tree: str | None = None  # the git tree id, in place of a manifest
    change: GitChange | None = None
    changed_paths: list[str] = []
    files: Mapping[str, Listed] | None = None  # all of them; with `tree`, only the changed ones
    base_files: Mapping[str, Listed] | None = None
    is_tree: Callable[[Tree], bool] | None = None  # decides where `files` is not at hand
    follows_base: bool = True  # the commit is the base commit, or has it as its only parent
    replayed: bool = False


def differing_paths(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    """The sorted paths whose entries differ, or that only one side has."""
    paths = [path for path, file in one.items() if other.get(path) != file]
    return sorted(paths + [path for path in other if path not in one])


def some_of(names: Sequence[str], most: int = 10) -> str:
    """The first few names for a message, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
