"""A Dask cluster as an executor. This is the only place where verifying opens a socket."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from bundle_format.errors import UsageError

_PATIENCE_SECONDS = 15


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """Connect to a Dask scheduler. Yield an executor, and how many batches it runs at once."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'owp-verify[dask]'") from None
    dask: Any = distributed
    try:
        if not address.startswith("inproc://"):
            # A client that fails on its address takes half a minute to end.
            dask.comm.get_address_host_port(address)
        client = dask.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        _require_same_release(client)
        yield _Cluster(client, dask.KilledWorker), max(sum(client.nthreads().values()), 1)
    except CancelledError:
        raise UsageError(f"lost the Dask scheduler at {address}") from None
    finally:
        client.close()


def _require_same_release(client: Any) -> None:
    # Dask sends a nested function's code, so it also runs on a worker that lacks this package.
    """Refuse a cluster on which a worker has another release, whose verdicts could differ."""

    def release() -> str | None:
        from importlib import import_module, util

        return import_module("owp_verify").__version__ if util.find_spec("owp_verify") else None

    for worker, theirs in client.run(release, on_error="ignore").items():
        if theirs != release():
            raise UsageError(
                f"the Dask worker {worker} needs owp-verify {release()}; it has {theirs or 'none'}"
            )


class _Cluster(Executor):
    """An executor on Dask, which retries a dead worker's task a few times and then gives up."""

    def __init__(self, client: Any, killed_worker: type[Exception]) -> None:
        self._client = client
        self._killed_worker = killed_worker

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        if self._client.status != "running":
            raise CancelledError
        # Wrapped, so that Dask does not search the arguments for tasks of its own.
        task = self._client.submit(partial(function, *arguments, **named), pure=False)
        return _Task(task, self._killed_worker)


class _Task(Future[Any]):
    """A Dask task as a Future. Raises BrokenExecutor if Dask gave up on it."""

    def __init__(self, task: Any, killed_worker: type[Exception]) -> None:
        self._task = task
        self._killed_worker = killed_worker

    def result(self, timeout: float | None = None) -> Any:
        try:
            return self._task.result(timeout)
        except self._killed_worker as error:
            raise BrokenExecutor from error

    def cancel(self) -> bool:
        self._task.release()
        return True
