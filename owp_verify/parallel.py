"""Many inputs on many cores or machines: in batches, in order, and only a few batches ahead."""

import os
import pickle
import stat
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from msgspec import structs

from owp_verify.demands import Demands, Input, Options, name_of
from owp_verify.verdict import Report

Judge = Callable[..., Report]  # of an input, the demands and the report's `name`
Batch = list[tuple[Input, str]]  # each input with the name that its report has

_FEWEST_FOR_PROCESSES = 32
_BATCH_INPUTS = 32
_BATCH_BYTES = 4 << 20
_BATCHES_AHEAD = 4  # for each worker
_OWN_TO_A_PROCESS = ("/dev/fd/", "/dev/std", "/proc/")

_unpickled = lru_cache(maxsize=1)(pickle.loads)


class Workers(NamedTuple):
    executor: Executor
    number: int


def spread(
    judge: Judge, inputs: Iterable[Input], demands: Demands, options: Options
) -> Iterator[Report]:
    if (address := options.get("scheduler")) is not None:
        from owp_verify.cluster import connect

        with connect(address) as cluster:
            yield from _in_order(judge, inputs, demands, Workers(*cluster))
    elif (executor := options.get("executor")) is not None:
        yield from _in_order(judge, inputs, demands, Workers(executor, demands.jobs))
    else:
        rest = iter(inputs)
        first = list(islice(rest, _FEWEST_FOR_PROCESSES))
        if len(first) < _FEWEST_FOR_PROCESSES:
            yield from (judge(source, demands) for source in first)
            return
        with _processes(demands.jobs) as workers:
            yield from _in_order(judge, chain(first, rest), demands, workers)


def _in_order(
    judge: Judge, inputs: Iterable[Input], demands: Demands, workers: Workers
) -> Generator[Report, None, None]:
    # Thousands of keys, or a large tree, would otherwise be pickled again for each batch.
    on_one_core = pickle.dumps(structs.replace(demands, jobs=1, processes=False))
    window = _BATCHES_AHEAD * workers.number
    ahead: deque[tuple[Batch, Future[list[Report]] | None]] = deque()

    def oldest() -> list[Report]:
        # What no worker can do, or was doing when it died, is done here.
        batch, future = ahead.popleft()
        with suppress(BrokenExecutor):
            if future:
                return future.result()
        return _judge_batch(judge, batch, on_one_core)

    try:
        for batch, can_travel in _batches(inputs, window):
            future = None
            with suppress(BrokenExecutor):
                if can_travel:
                    future = workers.executor.submit(_judge_batch, judge, batch, on_one_core)
            ahead.append((batch, future))
            if len(ahead) >= window:
                yield from oldest()
        while ahead:
            yield from oldest()
    finally:
        for _, future in ahead:
            if future:
                future.cancel()


def _judge_batch(judge: Judge, batch: Batch, pickled_demands: bytes) -> list[Report]:
    demands = _unpickled(pickled_demands)
    return [judge(source, demands, name=name) for source, name in batch]


def _batches(inputs: Iterable[Input], window: int) -> Iterator[tuple[Batch, bool]]:
    """Batches start small and grow, so that a short run also keeps every worker busy."""
    folder = os.getcwd()
    batch: Batch = []
    batch_bytes = 0
    for taken, source in enumerate(inputs):
        name = name_of(source)
        size = _size_for_a_worker(source)
        if size is not None:
            batch.append((os.path.join(folder, name), name))
            batch_bytes += size
        is_full = len(batch) > min(taken // window, _BATCH_INPUTS) or batch_bytes >= _BATCH_BYTES
        if batch and (is_full or size is None):
            yield batch, True
            batch, batch_bytes = [], 0
        if size is None:
            yield [(source, name)], False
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
