"""A pool of processes on this machine, for work whose results are too large for a Fork's pipes."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

from owp_verify.concurrency.forks import can_fork


def process_pool(number: int) -> Executor:
    """Return a pool of processes that end with this one, or of threads if forking is unsafe."""
    if sys.platform == "linux" and not can_fork():
        return ThreadPoolExecutor(number)  # spawning would run the caller's script again
    start = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(number, start, initializer=_end_with_parent)


def _end_with_parent() -> None:
    """Make this worker exit when its parent dies, and die quietly on Ctrl-C."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
