"""Many inputs on many cores or machines: in batches, in order, and only a few batches ahead."""

import os
import pickle
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from msgspec import structs

from owp_verify.demands import Demands, Input, Options, name_of

T = TypeVar("T")
Task = tuple[Input, Callable[..., T]]  # an input and its judge
Batch = list[Task[T]]

_FEWEST_FOR_PROCESSES = 32
_BATCH_INPUTS = 32
_BATCH_BYTES = 4 << 20
_BATCHES_AHEAD = 4  # for each worker
_OWN_TO_A_PROCESS = ("/dev/fd/", "/dev/std", "/proc/")

_unpickled = lru_cache(maxsize=1)(pickle.loads)


class Workers(NamedTuple):
    executor: Executor
    number: int


def spread(tasks: Iterable[Task[T]], demands: Demands, options: Options) -> Iterator[T]:
    if (address := options.get("scheduler")) is not None:
        from owp_verify.cluster import connect

        with connect(address) as cluster:
            yield from _in_order(tasks, demands, Workers(*cluster))
    elif (executor := options.get("executor")) is not None:
        yield from _in_order(tasks, demands, Workers(executor, demands.jobs))
    else:
        rest = iter(tasks)
        first = list(islice(rest, _FEWEST_FOR_PROCESSES))
        if len(first) < _FEWEST_FOR_PROCESSES:
            yield from (judge(source, demands) for source, judge in first)
            return
        with _processes(demands.jobs) as workers:
            yield from _in_order(chain(first, rest), demands, workers)


def _in_order(tasks: Iterable[Task[T]], demands: Demands, workers: Workers) -> Iterator[T]:
    # Thousands of keys, or a large tree, would otherwise be pickled again for each batch.
    on_one_core = pickle.dumps(structs.replace(demands, jobs=1, processes=False))
    window = _BATCHES_AHEAD * workers.number
    ahead: deque[tuple[Batch[T], Future[list[T]] | None]] = deque()

    def oldest() -> list[T]:
        # What no worker can do, or was doing when it died, is done here.
        batch, future = ahead.popleft()
        with suppress(BrokenExecutor):
            if future:
                return future.result()
        return _judge_batch(batch, on_one_core)

    try:
        for batch, can_travel in _batches(tasks, window):
            future = None
            with suppress(BrokenExecutor):
                if can_travel:
                    future = workers.executor.submit(_judge_batch, batch, on_one_core)
            ahead.append((batch, future))
            if len(ahead) >= window:
                yield from oldest()
        while ahead:
            yield from oldest()
    finally:
        for _, future in ahead:
            if future:
                future.cancel()


def _judge_batch(batch: Batch[T], pickled_demands: bytes) -> list[T]:
    demands = _unpickled(pickled_demands)
    return [judge(source, demands) for source, judge in batch]


def _batches(tasks: Iterable[Task[T]], window: int) -> Iterator[tuple[Batch[T], bool]]:
    """Batches start small and grow, so that a short run also keeps every worker busy."""
    folder = os.getcwd()
    batch: Batch[T] = []
    batch_bytes = 0
    for taken, (source, judge) in enumerate(tasks):
        name = name_of(source)
        size = _size_for_a_worker(source)
        if size is not None:
            batch.append((os.path.join(folder, name), partial(judge, name=name)))
            batch_bytes += size
        is_full = len(batch) > min(taken // window, _BATCH_INPUTS) or batch_bytes >= _BATCH_BYTES
        if batch and (is_full or size is None):
            yield batch, True
            batch, batch_bytes = [], 0
        if size is None:
            yield [(source, judge)], False
    if batch:
        yield batch, True


def _size_for_a_worker(source: Input) -> int | None:
    """None for a stream or a pipe, which no other process can open."""
    if not isinstance(source, str | os.PathLike) or os.fspath(source).startswith(_OWN_TO_A_PROCESS):
        return None
    try:
        status = os.stat(source)
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) else None


@contextmanager
def _processes(number: int) -> Iterator[Workers]:
    import multiprocessing
    import sys
    import threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    pool: Executor
    if sys.platform == "linux" and threading.active_count() > 1:
        # A fork would inherit another thread's locks, and a spawn runs the caller's script again.
        pool = ThreadPoolExecutor(number)
    else:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        pool = ProcessPoolExecutor(number, context, initializer=_end_with_parent)
    with pool:
        yield Workers(pool, number)


def _end_with_parent() -> None:
    import multiprocessing
    import signal
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
