"""Where several inputs are judged: here one by one, or on other cores or machines."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from owp_verify.demands import Demands, Input, Options, read_demands

T = TypeVar("T")


def demands_on(count: int | None, options: Options) -> Demands:
    return read_demands(is_for_one=count == 1 and not _is_remote(options), **options)


def judge_each(
    tasks: Iterable[tuple[Input, Callable[..., T]]],
    count: int | None,
    demands: Demands,
    options: Options,
) -> Iterator[T]:
    """Each input comes with its judge, which takes it, the demands and the report's `name`."""
    wants_processes = demands.processes and demands.jobs > 1 and count != 1
    if wants_processes or _is_remote(options):
        from owp_verify.parallel import spread

        return spread(tasks, demands, options)
    return (judge(source, demands) for source, judge in tasks)


def _is_remote(options: Options) -> bool:
    return bool(options.get("executor") or options.get("scheduler"))
