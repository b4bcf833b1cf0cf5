"""Verifying many inputs: one by one here, or in batches on other cores or machines."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Unpack
lazy import pickle
lazy from concurrent.futures import Executor

from msgspec import structs

from owp_verify.options import (
    Input,
    Options,
    Requirements,
    count_inputs,
    name_of,
    read_requirements,
)
from owp_verify.pipeline import verify_input, verify_listed
from owp_verify.verdict import Report
lazy from owp_verify.concurrency.cluster import connect
lazy from owp_verify.concurrency.ordered import Workers
lazy from owp_verify.concurrency.process_pool import process_pool

# An input, and the function that verifies it, given the requirements and the report's `name`.
type Task[T] = tuple[Input, Callable[..., T]]
type Batch[T] = list[Task[T]]

_FEWEST_FOR_PROCESSES = 32
_BATCH_INPUTS = 32
_BATCH_BYTES = 4 << 20
_OWN_TO_A_PROCESS = ("/dev/fd/", "/dev/std", "/proc/")


def verify_many(paths: Iterable[Input], **options: Unpack[Options]) -> Iterator[Report]:
    """Verify each input alone, and yield the reports in the inputs' order.

    Takes the options of `verify`, and also `executor` (a `concurrent.futures.Executor`) or
    `scheduler` (the address of a Dask scheduler) to run there. The paths in a list must exist.
    Among several inputs, one that cannot be read is UNKNOWN and stops no other.
    """
    count = count_inputs(paths)
    verify = verify_input if count == 1 else verify_listed
    tasks = ((path, verify) for path in paths)
    return judge_each(tasks, count, requirements_for(count, options), options)


def requirements_for(count: int | None, options: Options) -> Requirements:
    """Read the options for a run over `count` inputs (None if that is not known)."""
    return read_requirements(is_for_one=count == 1 and not _is_remote(options), **options)


def judge_each[T](
    tasks: Iterable[Task[T]], count: int | None, requirements: Requirements, options: Options
) -> Iterator[T]:
    """Run each task where the options say, and yield the results in order."""
    if (address := options.get("scheduler")) is not None:
        with connect(address) as (cluster, number):
            yield from _on_workers(tasks, requirements, cluster, number)
        return
    if (executor := options.get("executor")) is not None:
        yield from _on_workers(tasks, requirements, executor, requirements.jobs)
        return
    rest = iter(tasks)
    wants_processes = requirements.processes and requirements.jobs > 1 and count != 1
    first = list(islice(rest, _FEWEST_FOR_PROCESSES if wants_processes else 0))
    if len(first) < _FEWEST_FOR_PROCESSES:
        yield from (judge(source, requirements) for source, judge in chain(first, rest))
        return
    with process_pool(requirements.jobs) as pool:
        yield from _on_workers(chain(first, rest), requirements, pool, requirements.jobs)


def _is_remote(options: Options) -> bool:
    return bool(options.get("executor") or options.get("scheduler"))


def _on_workers[T](
    tasks: Iterable[Task[T]], requirements: Requirements, executor: Executor, number: int
) -> Iterator[T]:
    # Pickled once, since thousands of keys or a large tree would be slow to pickle for each batch.
    pickled = pickle.dumps(structs.replace(requirements, jobs=1, processes=False))
    judge: Callable[[Batch[T]], list[T]] = partial(_judge_batch, pickled)
    workers = Workers.of_executor(judge, executor, number)
    for _, results in workers.map(_batches(tasks, workers.window), stays_here=bool):
        yield from results


def _judge_batch[T](pickled_requirements: bytes, batch: Batch[T]) -> list[T]:
    requirements = _unpickled(pickled_requirements)
    return [judge(source, requirements) for source, judge in batch]


@lru_cache(maxsize=1)
def _unpickled(pickled_requirements: bytes) -> Requirements:
    requirements: Requirements = pickle.loads(pickled_requirements)
    return requirements


def _batches[T](tasks: Iterable[Task[T]], window: int) -> Iterator[tuple[bool, Batch[T]]]:
    """Yield (must stay in this process, batch). Batches start small, to use every worker."""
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
            yield False, batch
            batch, batch_bytes = [], 0
        if size is None:
            yield True, [(source, judge)]
    if batch:
        yield False, batch


def _size_for_a_worker(source: Input) -> int | None:
    """None for a stream or a pipe, which no other process can open."""
    if not isinstance(source, str | os.PathLike) or os.fspath(source).startswith(_OWN_TO_A_PROCESS):
        return None
    try:
        status = os.stat(source)
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) else None
