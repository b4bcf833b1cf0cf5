"""Where a clone keeps each branch's job: under `owp/` in git's common directory.

All worktrees of a clone share that directory, no commit can contain it, and confinement hides it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple, Self
lazy import fcntl

from bundle_format.errors import UsageError
from owp_verify.git.throwaway import git_folders
from owp_verify.producer.job import Job, is_job
lazy from owp_verify.producer.packing.pack import write_bundle

_DISCARDED = "discarded-"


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

    @property
    def cut_off_file(self) -> Path:
        """Where the bundle of a round that was cut off waits for the next round to close."""
        return self.folder / "cut-off.owp.tar"

    def closed_bundle(self) -> Path | None:
        """Return the bundle of the latest round that was closed in this clone, if there is one."""
        return self.bundle_file if self.bundle_file.exists() else None

    def latest_bundle(self) -> Path | None:
        """As `closed_bundle`, but with any later rounds that were cut off."""
        return self.cut_off_file if self.cut_off_file.exists() else self.closed_bundle()

    def has_open_round(self) -> bool:
        """Whether a round after that one is running, or was cut off."""
        return is_job(self.ledger) or self.cut_off_file.exists()

    def store_ledger(self) -> None:
        """Write the ledger, if there is one, as a bundle, and then delete it.

        After a crash at any step, the ledger or the bundle is whole, and this can be repeated.
        """
        if is_job(self.ledger):
            with Job(self.ledger) as job:
                output = self.bundle_file if job.state.closing else self.cut_off_file
                write_bundle(job.bundle(), output, overwrite=True)
            if output == self.bundle_file:
                self.cut_off_file.unlink(missing_ok=True)
            self.ledger.replace(self.folder / f"{_DISCARDED}{token_hex(8)}")
        for folder in self.folder.glob(f"{_DISCARDED}*"):
            shutil.rmtree(folder)

    def set_aside(self) -> None:
        """Move the bundles to `replaced/`, since the branch goes on with other rounds than theirs.

        They are kept because they may never have been pushed.
        """
        for file in filter(Path.exists, (self.cut_off_file, self.bundle_file)):
            (kept := self.folder / "replaced").mkdir(exist_ok=True)
            file.replace(kept / f"{sha256(file.read_bytes()).hexdigest()[:16]}.owp.tar")

    def take_over(self, former: BranchStore) -> None:
        """Move another store's job into this one, which is empty."""
        with former.locked():
            former.store_ledger()
            for file in filter(Path.exists, (former.cut_off_file, former.bundle_file)):
                file.replace(self.folder / file.name)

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
