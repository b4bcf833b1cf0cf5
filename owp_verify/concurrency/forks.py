"""A worker that is a forked copy of this process, reached over two pipes.

A process pool would create files for its locks, and verifying must write nothing.
"""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
lazy import fcntl
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor

_PIPE_BYTES = 1 << 20  # room for several arguments, so that `submit` does not wait for the worker


def can_fork() -> bool:
    """Return whether forking is safe, which it is only on Linux and with a single thread.

    A child inherits the locks of other threads, and nothing would release them. The kernel is
    asked, since `threading` does not see threads that a C library or `_thread` started.
    """
    if sys.platform != "linux":
        return False
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class Fork[A, R]:
    """Applies `function` to each submitted argument, and returns the results in that order."""

    def __init__(self, function: Callable[[A], R], stack: ExitStack) -> None:
        forking = multiprocessing.get_context("fork")
        arguments, self._arguments = forking.Pipe(duplex=False)
        self._results, results = forking.Pipe(duplex=False)
        with suppress(OSError):  # the system may allow less
            fcntl.fcntl(self._arguments, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

        def serve() -> None:
            self._close()  # so that the pipes close when the parent ends
            with suppress(Exception, KeyboardInterrupt):
                while True:
                    results.send(function(arguments.recv()))

        stack.callback(self._close)
        worker = forking.Process(target=serve, daemon=True)
        with arguments, results, suppress(OSError, AssertionError):  # a daemon may have no child
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)

    def submit(self, argument: A) -> Fork[A, R]:
        """Send an argument to the worker. Call `result` once for each."""
        with suppress(OSError):
            self._arguments.send(argument)
        return self

    def result(self) -> R:
        """The oldest result not yet taken. Raises BrokenExecutor if the worker has died."""
        try:
            result: R = self._results.recv()
        except OSError, EOFError:
            raise BrokenExecutor from None
        return result

    def cancel(self) -> bool:
        """Nothing to cancel: the worker is killed when its stack closes."""
        return False

    def _close(self) -> None:
        self._arguments.close()
        self._results.close()
