"""One pass over a stream tells which rules may match; only those are then run."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2

from owp_verify.credentials.rules import RULES
lazy from owp_verify.credentials.judge import extents

BLOCK_BYTES = 512 * 1024
_AHEAD_BYTES = 32 * 1024  # the longest credential that is found whole across a block's end
_BEHIND_BYTES = 512
_STRETCH_BYTES = 8 * 1024
_NEXT_LINE_BYTES = 256  # the few rules that can match a line feed go no further past it
_UTF16_TEXT = r"(?:[ -~]\x00){6}"
_UTF16 = len(RULES)

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.dot_nl = True
_OPTIONS.log_errors = False


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    continues: bool = False  # a further line of the credential before it
    utf16: bool = False  # from the first character's ASCII byte to the last one's

    def marker(self) -> bytes:
        marker = f"[masked:{self.kind}]"
        return ("\0".join(marker) if self.utf16 else marker).encode()


class Block(NamedTuple):
    """`window[start:end]` is the next stretch of the stream. Its last span may reach past it."""

    window: bytes
    offset: int  # of the window in the stream
    start: int
    end: int
    spans: list[Span]

    @property
    def masked_to(self) -> int:
        return self.spans[-1].end if self.spans else 0


class _Suspect(NamedTuple):
    """These rules may have a match that begins before `end`, and that ends before `reach`."""

    rules: list[int]
    start: int
    end: int
    reach: int


def is_plainly_clean(content: bytes) -> bool:
    return not _sieve().Match(content)


def blocks(chunks: Iterable[bytes]) -> Iterator[Block]:
    done = 0
    carried: list[Span] = []  # in offsets of the stream: later lines of a key that began earlier
    for window, offset, start, end in _windows(chunks):
        found = [_moved(span, -offset) for span in carried] + _spans_in(window, start, end)
        first = position = max(start, done - offset)
        spans, carried = [], []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if span.start >= end:
                carried.append(_moved(span, offset))
            elif span.start >= position:
                spans.append(span)
                position = span.end
            elif span.end > position:
                spans.append(span._replace(start=position + span.utf16, continues=True))
                position = span.end
        done = offset + position
        yield Block(window, offset, first, end, spans)


def _moved(span: Span, by: int) -> Span:
    return span._replace(start=span.start + by, end=span.end + by)


def _windows(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int, int, int]]:
    """Blocks at fixed offsets, each with what stands before and after it."""
    held = bytearray()
    offset = start = 0
    for chunk in chunks:
        for at in range(0, len(chunk), BLOCK_BYTES):
            held += memoryview(chunk)[at : at + BLOCK_BYTES]
            end = start + BLOCK_BYTES
            if len(held) > end + _AHEAD_BYTES:
                yield bytes(memoryview(held)[: end + _AHEAD_BYTES]), offset, start, end
                del held[: end - _BEHIND_BYTES]
                offset, start = offset + end - _BEHIND_BYTES, _BEHIND_BYTES
    yield bytes(held), offset, start, len(held)


def _spans_in(window: bytes, start: int, end: int) -> list[Span]:
    """The credentials whose match begins between `start` and `end`."""
    suspects = list(_suspects(window, start, end))
    spans = list(_matches(window, suspects))
    if any(_UTF16 in suspect.rules for suspect in suspects):
        # Every other byte of UTF-16 is the ASCII text, whichever the byte order.
        for parity in (0, 1):
            text = window[parity::2]
            bounds = (start + 1 - parity) // 2, (end + 1 - parity) // 2
            for span in _matches(text, _suspects(text, *bounds)):
                first, last = 2 * span.start + parity, 2 * span.end + parity - 1
                if 0 in window[first + 1 : last : 2]:
                    spans.append(span._replace(start=first, end=last, utf16=True))
    return spans


def _suspects(text: bytes, start: int, end: int) -> Iterator[_Suspect]:
    """Sieving a few lines at a time keeps one near miss from costing a pass over the block."""
    while start < end:
        stop = text.find(b"\n", min(start + _STRETCH_BYTES, end)) + 1 or len(text)
        reach = stop + _NEXT_LINE_BYTES
        if rules := _sieve().Match(text[start:reach]):
            yield _Suspect(rules, start, min(stop, end), reach)
        start = stop


def _matches(text: bytes, suspects: Iterable[_Suspect]) -> Iterator[Span]:
    for suspect in suspects:
        for index in sorted(set(suspect.rules) - {_UTF16}):
            rule, pattern = RULES[index], _exact(index)
            group = pattern.groups
            for match in pattern.finditer(text, suspect.start, suspect.reach):
                if match.start() >= suspect.end:
                    break
                for number, (first, last) in enumerate(extents(rule, text, *match.span(group))):
                    yield Span(first, last, rule.kind, continues=number > 0)


@cache
def _exact(index: int) -> Any:
    return re2.compile(RULES[index].pattern.encode(), _OPTIONS)


@cache
def _sieve() -> Any:
    """All rules as one automaton. Long counts are left out, so that it compiles in no time."""
    sieve = re2.Set.SearchSet(_OPTIONS)
    loose = re.sub(r"\{\d\d+(?:,\d*)?\}", "{3,}", "\n".join(rule.pattern for rule in RULES))
    for pattern in [*loose.split("\n"), _UTF16_TEXT]:
        sieve.Add(pattern.encode())
    sieve.Compile()
    return sieve
