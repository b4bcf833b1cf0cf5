"""Checking many signatures while replay goes on. libsodium releases the GIL."""

from queue import Empty, SimpleQueue
from threading import Thread
from types import TracebackType

from msgspec import Struct

from bundle_format.signing import holds

_MOST_THREADS = 8  # beyond this, the one thread that replays cannot keep them busy


class SignatureCheck(Struct, gc=False):
    signature_and_message: bytes
    public_key: bytes
    result: bool | None = None

    def run(self) -> bool:
        self.result = holds(self.signature_and_message, self.public_key)
        return self.result


class SignaturePool:
    """Helper threads take checks in order, and whoever waits for one lends a hand.

    Lending a hand also gives up the GIL every few microseconds, which the helpers need
    between checks. A thread that only replayed would starve them.
    """

    def __init__(self, threads: int) -> None:
        self._waiting: SimpleQueue[SignatureCheck | None] = SimpleQueue()
        self._helpers = [Thread(target=self._help) for _ in range(min(threads, _MOST_THREADS) - 1)]
        self.submit = self._waiting.put

    def __enter__(self) -> "SignaturePool":
        for helper in self._helpers:
            helper.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for _ in self._helpers:
            self._waiting.put(None)
        for helper in self._helpers:
            helper.join()

    def result(self, check: SignatureCheck) -> bool:
        while check.result is None:
            try:
                (self._waiting.get_nowait() or check).run()
            except Empty:
                return check.run()
        return check.result

    def _help(self) -> None:
        while check := self._waiting.get():
            check.run()
