"""The one parallel map. It keeps the input's order, and works only a little ahead of its reader.

Workers only save time. Whatever a worker fails to do is done in the calling process, so a result
never depends on the number of cores.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle
from typing import Protocol
lazy from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor

from owp_verify.concurrency.forks import Fork, can_fork

_AHEAD_PER_WORKER = 4


class Pending[R](Protocol):
    """The part of a Future that is needed here."""

    def result(self) -> R:
        """Wait for the result, and return it."""

    def cancel(self) -> bool:
        """Drop the work if it has not started."""


class Workers[A, R]:
    """Some number of workers that each apply one function."""

    def __init__(
        self, function: Callable[[A], R], submit: Callable[[A], Pending[R]], number: int
    ) -> None:
        self.window = _AHEAD_PER_WORKER * number
        self._function = function
        self._submit = submit

    @classmethod
    def of_executor(
        cls, function: Callable[[A], R], executor: Executor, number: int
    ) -> Workers[A, R]:
        """Workers of an existing executor. `function` must be something that it can send."""
        return cls(function, lambda argument: executor.submit(function, argument), number)

    @classmethod
    def start(
        cls, function: Callable[[A], R], number: int, stack: ExitStack, *, may_fork: bool
    ) -> Workers[A, R]:
        """Start forked workers if that is allowed and safe, else threads. `stack` stops them.

        Threads are slower: they wait for the GIL while the caller runs Python code.
        """
        if may_fork and can_fork():
            turns = cycle([Fork(function, stack) for _ in range(number)])
            return cls(function, lambda argument: next(turns).submit(argument), number)
        return cls.of_executor(function, stack.enter_context(ThreadPoolExecutor(number)), number)

    def submit(self, argument: A) -> Pending[R] | None:
        """Hand one argument to a worker. Returns None if no worker is left."""
        with suppress(BrokenExecutor):
            return self._submit(argument)
        return None

    def result(self, argument: A, pending: Pending[R] | None) -> R:
        """Wait for the worker's result, or compute it here if there is no worker or it died."""
        with suppress(BrokenExecutor):
            if pending:
                return pending.result()
        return self._function(argument)

    def map[T](
        self, jobs: Iterable[tuple[T, A]], stays_here: Callable[[T], bool] | None = None
    ) -> Iterator[tuple[T, R]]:
        """For each (label, argument), yield (label, result). Labels are not sent to a worker."""
        ahead: deque[tuple[T, A, Pending[R] | None]] = deque()

        def oldest() -> tuple[T, R]:
            label, argument, pending = ahead.popleft()
            return label, self.result(argument, pending)

        try:
            for label, argument in jobs:
                is_local = stays_here is not None and stays_here(label)
                ahead.append((label, argument, None if is_local else self.submit(argument)))
                if len(ahead) >= self.window:
                    yield oldest()
            while ahead:
                yield oldest()
        finally:
            for *_, pending in ahead:
                if pending:
                    pending.cancel()
