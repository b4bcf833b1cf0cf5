"""Keeping credentials out of what is signed and packed. Nothing here returns or prints one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.credentials import mask, mask_stream, mask_text
from owp_verify.credentials.scan import blocks, is_plainly_clean
lazy from owp_verify.credentials.archives import Unscannable, layers

__all__ = ["UNSCANNED", "Secret", "find", "mask", "mask_stream", "mask_text", "refuse"]

UNSCANNED = "unscanned-archive"


class Secret(NamedTuple):
    kind: str
    offset: int  # in bytes, from 0
    line: int  # from 1
    inside: tuple[str, ...] = ()  # the compressed members that offset and line count within

    def __str__(self) -> str:
        inside = "".join(f" in {name}" for name in reversed(self.inside))
        if self.kind == UNSCANNED:
            return f"packed content{inside} that the scan cannot open within its limits"
        return f"what looks like a credential ({self.kind}) at line {self.line}{inside}"


def find(chunks: Iterable[bytes], limits: Limits = DEFAULT_LIMITS) -> Iterator[Secret]:
    """Each credential, those in compressed content too, which `mask` cannot reach."""

    try:
        for inside, content in layers(chunks, limits):
            names = tuple(map(mask_text, inside))
            for kind, offset, line in _places(content):
                yield Secret(kind, offset, line, names)
    except Unscannable:
        yield Secret(UNSCANNED, 0, 1)


def refuse(content: bytes, where: str) -> None:
    """Raise UsageError if `content`, which is about to be signed, holds a credential."""
    if is_plainly_clean(content):
        return
    for kind, offset, line in _places([content]):
        found = Secret(kind, offset, line)
        raise UsageError(
            f"{mask_text(where)} holds {found}; take it out, since signing would keep it"
        )


def _places(chunks: Iterable[bytes]) -> Iterator[tuple[str, int, int]]:
    line = 1
    for block in blocks(chunks):
        position = block.start
        for span in block.spans:
            line += block.window.count(b"\n", position, span.start)
            position = span.start
            if not span.continues:
                yield span.kind, block.offset + span.start, line
        line += block.window.count(b"\n", position, max(block.end, block.masked_to))
