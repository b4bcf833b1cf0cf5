"""Finding the running round whose call the user approves from another terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from owp_verify.git.user_checkout import UserCheckout
from owp_verify.producer.confinement.guard import path_without
from owp_verify.producer.job import Job, is_job
from owp_verify.producer.rounds.branch_store import BranchStore
from owp_verify.producer.rounds.ordering import maintainer_key
from owp_verify.producer.rounds.project import open_project


@contextmanager
def running_round(folder: Path) -> Iterator[tuple[Job, Callable[[], Signer]]]:
    """Give the open round of the branch around `folder`, and a function that loads the user's key.

    The agent is still at work, so no program is taken from a folder that it can write.
    """
    checkout = UserCheckout.around(folder)
    with path_without(checkout.top), open_project(checkout) as project:
        store = BranchStore.of(checkout.top, checkout.branch() or "HEAD")
        if not is_job(store.ledger):
            raise UsageError(
                f"no `owp-bundle run` is working on {store.branch}; go to its worktree, "
                "or name a job with --job"
            )
        with Job(store.ledger) as job:
            yield job, partial(maintainer_key, project)
