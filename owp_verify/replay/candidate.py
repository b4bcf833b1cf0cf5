"""A delivered tree, and how two trees differ."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct


class File(Struct, frozen=True, array_like=True, gc=False):
    mode: str  # git's
    sha256: str
    size: int

    @classmethod
    def of(cls, listed: Listed) -> File:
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


class Delivery(Struct, kw_only=True):
    """The candidate that a finished history names. No later receipt can change it."""

    commit: str | None
    manifest_digest: str | None
    changed_paths: list[str] = []
    files: Mapping[str, Listed] | None = None
    base_files: Mapping[str, Listed] | None = None
    is_tree: Callable[[Tree], bool] | None = None  # decides where `files` is not at hand
    follows_base: bool = True  # the commit is the base commit, or has it as its only parent
    replayed: bool = False


def differing_paths(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    paths = [path for path, file in one.items() if other.get(path) != file]
    return sorted(paths + [path for path in other if path not in one])


def some_of(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
