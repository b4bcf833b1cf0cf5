"""A forked copy of this process on plain pipes. A process pool would make files for its locks."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

_PIPE_BYTES = 1 << 20  # holds several questions, so that asking does not wait for a busy worker


def can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


class Fork:
    """Answers questions in order. It only saves time: if it fails, the caller does the work."""

    def __init__(self, answer_to: Callable[[bytes], bytes], stack: ExitStack) -> None:
        import fcntl
        import multiprocessing

        context = multiprocessing.get_context("fork")
        (questions, self._ask), (self._answers, answer) = context.Pipe(False), context.Pipe(False)
        with suppress(OSError):  # the system may allow less
            fcntl.fcntl(self._ask, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

        def serve() -> None:
            self._close()  # so that the pipes end when the parent does
            with suppress(Exception, KeyboardInterrupt):
                while True:
                    answer.send_bytes(answer_to(questions.recv_bytes()))

        stack.callback(self._close)
        worker = context.Process(target=serve, daemon=True)
        with questions, answer, suppress(OSError, AssertionError):  # a daemon may have no child
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)

    def ask(self, question: bytes) -> None:
        with suppress(OSError):
            self._ask.send_bytes(question)

    def next_answer(self) -> bytes | None:
        try:
            return self._answers.recv_bytes()
        except (OSError, EOFError):
            return None

    def _close(self) -> None:
        self._ask.close()
        self._answers.close()
