"""What a git checkout tracks, read without starting git."""

import os
from collections.abc import Iterator

from dulwich.index import IndexEntry
from dulwich.repo import Repo

from bundle_format.errors import UsageError


def tracked_entries(root: str) -> Iterator[tuple[str, str, str]]:
    """Each tracked path, with its mode and object id in the index."""
    try:
        with Repo(root) as repository:
            entries = list(repository.open_index().items())
    except Exception as error:  # dulwich has no common base for its errors
        raise UsageError(f"cannot read the git index of {root}: {error!r}") from None
    for path, entry in entries:
        if not isinstance(entry, IndexEntry):
            raise UsageError(f"{root} has a merge conflict in {os.fsdecode(path)}")
        yield path.decode(errors="surrogateescape"), f"{entry.mode:o}", entry.sha.decode()


def checked_out_commit(folder: str) -> str | None:
    """None for a submodule that is not checked out."""
    if not os.path.lexists(os.path.join(folder, ".git")):
        return None
    try:
        with Repo(folder) as repository:
            return repository.head().decode()
    except Exception as error:
        raise UsageError(f"cannot read the submodule {folder}: {error!r}") from None
