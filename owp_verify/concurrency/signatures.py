"""Verifying the signatures of a long history on all cores, while replay goes on."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from itertools import chain, islice

from msgspec import msgpack

from bundle_format.signatures.signing import SignatureCheck
lazy from owp_verify.concurrency.ordered import Workers

_MOST_WORKERS = 6  # replay cannot keep more of them busy
_FEWEST_BATCHES = 4  # with fewer, starting workers costs more than it saves


def checked_ahead[T](
    batches: Iterable[tuple[T, Sequence[SignatureCheck]]], cores: int, may_fork: bool
) -> Generator[T]:
    """Yield each batch in order, after workers have filled in the results of its checks.

    A short history gets no workers. Its checks run when their result is asked for.
    """
    remaining = iter(batches)
    first = list(islice(remaining, _FEWEST_BATCHES if cores > 1 else 0))
    if len(first) < _FEWEST_BATCHES:
        yield from (batch for batch, _ in chain(first, remaining))
        return
    with ExitStack() as stack:
        workers = Workers.start(_results, min(cores, _MOST_WORKERS), stack, may_fork=may_fork)
        jobs = ((job, msgpack.encode(job[1])) for job in chain(first, remaining))
        for (batch, checks), results in workers.map(jobs):
            for check, result in zip(checks, results, strict=True):
                check.result = bool(result)
            yield batch


def _results(packed: bytes) -> bytes:
    return bytes([check.is_valid() for check in msgpack.decode(packed, type=list[SignatureCheck])])
