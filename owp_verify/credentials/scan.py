"""Running the rules over a stream in constant memory.

A single automaton, the sieve, tells which rules may match in a few lines. Only those rules then
run there. UTF-16 and text with colour codes are also scanned in their plain form.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2

from owp_verify.credentials.rules import RULES
lazy from owp_verify.credentials.judge import extents

BLOCK_BYTES = 512 * 1024
_AHEAD_BYTES = 32 * 1024  # the longest credential that is found whole across a block's end
_BEHIND_BYTES = 512
_CODE_BYTES = 64  # longer than any usual colour code
_STRETCH_BYTES = 8 * 1024
_NEXT_LINE_BYTES = 256  # the most white space that is followed from a name to its value
_UTF16_TEXT = r"(?:[ -~]\x00){6}"
# A terminal's codes for colour and for erasing, with ESC as a byte or spelled as an escape.
_COLOUR_CODE = r"(?:\[[0-9;:]*[mK]|\(B)"
_SPELLED_ESC = "(?:u001[bB]|x1[bB]|033|e)"
_UTF16, _SPELLED = len(RULES), len(RULES) + 1  # their numbers in the sieve
# These are for Python's engine, since re2's wrapper takes microseconds for each match. A run of
# backslashes is tried once, from its start, so the time stays linear.
_COLOUR = re.compile(rf"\x1b{_COLOUR_CODE}".encode())
_SPELLED_COLOUR = re.compile(rf"\\(?<!\\\\)\\*+{_SPELLED_ESC}{_COLOUR_CODE}".encode())

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.dot_nl = True
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 64 << 20  # at most; with the default, varied source code overflows the automaton


class Span(NamedTuple):
    """A range of bytes to mask."""

    start: int
    end: int
    kind: str
    continues: bool = False  # a further line of the credential before it
    utf16: bool = False  # from the first character's ASCII byte to the last one's

    def marker(self) -> bytes:
        """The bytes that replace the span."""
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
        """Where the last span ends."""
        return self.spans[-1].end if self.spans else 0


class _Suspect(NamedTuple):
    """These rules may have a match that begins before `end`, and that ends before `reach`."""

    rules: list[int]
    start: int
    end: int
    reach: int


def is_plainly_clean(content: bytes) -> bool:
    """Quick check that no rule can match. If it returns False, run the full scan."""
    return not (b"\x1b" in content or _sieve().Match(content))


def blocks(chunks: Iterable[bytes]) -> Iterator[Block]:
    """Split a stream into blocks, each with its spans in order and without overlap."""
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
    """Yield (window, offset, start, end): blocks at fixed offsets, with context around them."""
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
    return _without_colour(_COLOUR, window, start, end, _spans_in_any_encoding)


def _spans_in_any_encoding(window: bytes, start: int, end: int) -> list[Span]:
    suspects = list(_suspects(window, start, end))
    if any(_SPELLED in suspect.rules for suspect in suspects):
        spans = _without_colour(_SPELLED_COLOUR, window, start, end, _plain_spans)
    else:
        spans = list(_matches(window, suspects))
    if any(_UTF16 in suspect.rules for suspect in suspects):
        # Every other byte of UTF-16 is the ASCII text, whichever the byte order.
        for parity in (0, 1):
            text = window[parity::2]
            bounds = (start + 1 - parity) // 2, (end + 1 - parity) // 2
            for span in _plain_spans(text, *bounds):
                first, last = 2 * span.start + parity, 2 * span.end + parity - 1
                if 0 in window[first + 1 : last : 2]:
                    spans.append(span._replace(start=first, end=last, utf16=True))
    return spans


def _plain_spans(text: bytes, start: int, end: int) -> list[Span]:
    return list(_matches(text, _suspects(text, start, end)))


def _without_colour(
    colour: re.Pattern[bytes],
    window: bytes,
    start: int,
    end: int,
    scan: Callable[[bytes, int, int], list[Span]],
) -> list[Span]:
    """Scan the window without its colour codes, which can split a name or a credential."""
    plain = colour.sub(b"", window)
    if len(plain) == len(window):
        return scan(window, start, end)
    # A code across a block's border may shift the bounds a little, so neighbours overlap.
    first = max(0, len(colour.sub(b"", window[:start])) - _CODE_BYTES)
    last = len(plain) - len(colour.sub(b"", window[end:])) + _CODE_BYTES
    if not (found := scan(plain, first, min(last, len(plain)))):
        return []
    places, removed = [0], [0]  # where in `plain` each code stood, and the bytes removed so far
    for code in colour.finditer(window):
        places.append(code.start() - removed[-1])
        removed.append(removed[-1] + len(code[0]))

    def in_window(at: int) -> int:
        return at + removed[bisect_right(places, at) - 1]

    return [
        span._replace(start=in_window(span.start), end=in_window(span.end - 1) + 1)
        for span in found
    ]


def _suspects(text: bytes, start: int, end: int) -> Iterator[_Suspect]:
    """Sieve a few lines at a time, so that one near miss does not cost a pass over the block."""
    while start < end:
        stop = text.find(b"\n", min(start + _STRETCH_BYTES, end)) + 1 or len(text)
        reach = text.find(b"\n", stop + _NEXT_LINE_BYTES) + 1 or len(text)
        if rules := _sieve().Match(text[start:reach]):
            yield _Suspect(rules, start, min(stop, end), reach)
        start = stop


def _matches(text: bytes, suspects: Iterable[_Suspect]) -> Iterator[Span]:
    for suspect in suspects:
        for index in sorted(index for index in suspect.rules if index < len(RULES)):
            rule, pattern = RULES[index], _exact(index)
            group = pattern.groups
            for match in pattern.finditer(text, suspect.start, suspect.reach):
                if match.start() >= suspect.end:
                    break
                found = extents(rule, text, match.start(), *match.span(group))
                for number, (first, last) in enumerate(found):
                    yield Span(first, last, rule.kind, continues=number > 0)


@cache
def _exact(index: int) -> Any:
    return re2.compile(RULES[index].pattern.encode(), _OPTIONS)


@cache
def _sieve() -> Any:
    """All rules as one automaton. Counts of 10 or more are loosened, so it compiles quickly."""
    sieve = re2.Set.SearchSet(_OPTIONS)
    loose = re.sub(r"\{\d\d+(?:,\d*)?\}", "{5,}", "\n".join(rule.pattern for rule in RULES))
    for pattern in [*loose.split("\n"), _UTF16_TEXT, rf"\\{_SPELLED_ESC}{_COLOUR_CODE}"]:
        sieve.Add(pattern.encode())
    sieve.Compile()
    return sieve
