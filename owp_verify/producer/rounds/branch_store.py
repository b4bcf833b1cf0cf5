"""Where a clone keeps each branch's job: under `owp/` in git's common directory.

All worktrees of a clone share that directory, no commit can contain it, and confinement hides it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self
lazy import fcntl

from bundle_format.errors import UsageError
from owp_verify.git.throwaway import git_folders
from owp_verify.producer.job import is_job


class BranchStore(NamedTuple):
    """The folder of one branch's job."""

    branch: str
    folder: Path

    @classmethod
    def of(cls, top: Path, branch: str) -> Self:
        """Name the store of a branch, given the top of any worktree. This creates nothing."""
        # A branch's name can be too long for a file, or differ from another only in case.
        name = sha256(os.fsencode(branch)).hexdigest()[:32]
        return cls(branch, stores_folder(top) / name)

    @property
    def ledger(self) -> Path:
        """The job folder of a round that is running, or that was cut off."""
        return self.folder / "ledger"

    @property
    def bundle_file(self) -> Path:
        """Where the bundle of the latest closed round is kept."""
        return self.folder / "job.owp.tar"

    def closed_bundle(self) -> Path | None:
        """Return the bundle of the latest round that was closed in this clone, if there is one."""
        return self.bundle_file if self.bundle_file.exists() else None

    def has_open_round(self) -> bool:
        """Whether a round after that one is running, or was cut off."""
        return is_job(self.ledger)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs off this branch. The lock ends with the process, however that ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"another `owp-bundle run` is working on {self.branch}; wait for it, "
                    "or use another branch in another worktree"
                ) from None
            yield


def stores_folder(top: Path) -> Path:
    """Return the folder that holds the stores of all of a clone's branches."""
    return git_folders(top)[1] / "owp" / "branches"
