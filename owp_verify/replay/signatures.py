"""Checking the signatures of a long history on all cores, while replay goes on."""

import _thread
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, cycle, islice
from typing import TypeVar

import msgspec

from bundle_format.signing import holds
from owp_verify.replay.forks import Fork, can_fork

T = TypeVar("T")

_MOST_WORKERS = 6  # replay cannot keep more of them busy
_BATCHES_AHEAD = 4  # for each worker; they fit into its pipe
_FEWEST_BATCHES = 4  # with fewer, starting workers costs more than it saves
_FEWEST_CHECKS = 12  # and with fewer of these, so does starting a thread


class SignatureCheck(msgspec.Struct, array_like=True, gc=False):
    signature_and_message: bytes
    public_key: bytes
    result: bool | None = None

    def holds(self) -> bool:
        if self.result is None:
            self.result = holds(self.signature_and_message, self.public_key)
        return self.result


Checks = Sequence[SignatureCheck]
Submit = Callable[[Checks], Callable[[], object]]  # returns what waits for the results


def checked_ahead(
    batches: Iterable[tuple[T, Checks]], cores: int, may_fork: bool
) -> Generator[T, None, None]:
    """Yield each batch in order, its checks made by workers where that pays.

    A check that no worker has made is made when it is asked for, so none can be lost.
    """
    remaining = iter(batches)
    first = list(islice(remaining, _FEWEST_BATCHES if cores > 1 else 0))
    if len(first) < _FEWEST_BATCHES:
        few = [check for _, checks in first for check in checks]
        if len(few) >= _FEWEST_CHECKS:
            _check_from_both_ends(few)
        yield from (batch for batch, _ in chain(first, remaining))
        return
    workers = min(cores, _MOST_WORKERS)
    with ExitStack() as stack:
        start = _processes if may_fork and can_fork() else _threads
        submit = start(workers, stack)
        waiting: deque[tuple[T, Callable[[], object]]] = deque()
        for batch, checks in chain(first, remaining):
            waiting.append((batch, submit(checks)))
            if len(waiting) > _BATCHES_AHEAD * workers:
                done, wait = waiting.popleft()
                wait()
                yield done
        for done, wait in waiting:
            wait()
            yield done


def _results(checks: Checks) -> bytes:
    return bytes([check.holds() for check in checks])


def _check_from_both_ends(checks: Checks) -> None:
    """For a short history. `Thread.start` would wait for as long as two signatures take."""
    running = _thread.allocate_lock()

    def from_the_back() -> None:
        with running:
            _results(checks[::-1])

    with suppress(RuntimeError):  # no thread is to be had
        _thread.start_new_thread(from_the_back, ())
    _results(checks)
    with running:
        pass


def _threads(workers: int, stack: ExitStack) -> Submit:
    """libsodium releases the GIL, but takes it between checks, so these wait while replay runs."""
    from concurrent.futures import ThreadPoolExecutor

    pool = stack.enter_context(ThreadPoolExecutor(workers))
    return lambda checks: pool.submit(_results, checks).result


def _processes(workers: int, stack: ExitStack) -> Submit:
    decode = msgspec.msgpack.Decoder(list[SignatureCheck]).decode
    turns = cycle([Fork(lambda packed: _results(decode(packed)), stack) for _ in range(workers)])

    def submit(checks: Checks) -> Callable[[], None]:
        fork = next(turns)
        fork.ask(msgspec.msgpack.encode(checks))

        def wait() -> None:
            if results := fork.next_answer():
                for check, result in zip(checks, results, strict=True):
                    check.result = bool(result)

        return wait

    return submit
