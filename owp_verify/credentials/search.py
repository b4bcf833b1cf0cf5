"""Reporting where the credentials in some content are, without their values."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
lazy from hashlib import sha256

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.credentials.markers import mask_text
from owp_verify.credentials.scan import blocks, is_plainly_clean
lazy from owp_verify.credentials.archives import Unscannable, layers

UNSCANNED = "unscanned-archive"
_LEAD_BYTES = 200  # of the line before a credential, which its fingerprint covers


class Secret(NamedTuple):
    """The kind and place of something that looks like a credential."""

    kind: str
    offset: int  # in bytes, from 0
    line: int  # from 1
    inside: tuple[str, ...] = ()  # the archive members that offset and line refer to, outer first

    def __str__(self) -> str:
        inside = "".join(f" in {name}" for name in reversed(self.inside))
        if self.kind == UNSCANNED:
            return f"packed content{inside} that the scan cannot open"
        return f"what looks like a credential ({self.kind}) at line {self.line}{inside}"


def find(chunks: Iterable[bytes], limits: Limits = DEFAULT_LIMITS) -> Iterator[Secret]:
    """Yield each credential, including those in compressed content, which `mask` cannot reach."""
    return (secret for secret, _ in find_with_fingerprints(chunks, limits))


def find_with_fingerprints(
    chunks: Iterable[bytes], limits: Limits = DEFAULT_LIMITS
) -> Iterator[tuple[Secret, bytes | None]]:
    """Like `find`, with a digest of each credential and the text before it on its line.

    The digest tells whether another version of the file has the same credential. Never store or
    show one, since a weak password can be guessed from it. Unscanned content has none.
    """
    try:
        for inside, content in layers(chunks, limits):
            names = tuple(map(mask_text, inside))
            for secret, fingerprint in _in_plain_content(content):
                yield secret._replace(inside=names), fingerprint
    except Unscannable:
        yield Secret(UNSCANNED, 0, 1), None


def refuse(content: bytes, where: str) -> None:
    """Raise UsageError if `content`, which is about to be signed, holds a credential."""
    if is_plainly_clean(content):
        return
    for found, _ in _in_plain_content([content]):
        raise UsageError(
            f"{mask_text(where)} holds {found}; take it out, since signing would keep it"
        )


def _in_plain_content(chunks: Iterable[bytes]) -> Iterator[tuple[Secret, bytes]]:
    """A private key has a span for each line, so a credential ends where the next one begins."""
    line, current, hasher = 1, None, sha256()
    for block in blocks(chunks):
        position = block.start
        for span in block.spans:
            line += block.window.count(b"\n", position, span.start)
            position = span.start
            if not span.continues:
                if current:
                    yield current, hasher.digest()
                current = Secret(span.kind, block.offset + span.start, line)
                lead = block.window[max(0, span.start - _LEAD_BYTES) : span.start]
                hasher = sha256(lead.rpartition(b"\n")[2].strip())
            hasher.update(block.window[span.start : span.end])
        line += block.window.count(b"\n", position, max(block.end, block.masked_to))
    if current:
        yield current, hasher.digest()
