"""Replacing each credential with a marker such as `[masked:github-token]`."""

from collections.abc import Iterable, Iterator

from owp_verify.credentials.scan import blocks, is_plainly_clean


def mask(content: bytes) -> bytes:
    """Replace each credential with a marker. Returns the same object if there is none."""
    if is_plainly_clean(content):
        return content
    masked = b"".join(mask_stream([content]))
    return content if masked == content else masked


def mask_text(text: str) -> str:
    """Like `mask`, for text. A lone surrogate, which UTF-8 cannot encode, becomes an escape."""
    return mask(text.encode(errors="backslashreplace")).decode(errors="replace")


def mask_stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Like `mask`, in constant memory. The result does not depend on where the chunks end."""
    for block in blocks(chunks):
        pieces, position = [], block.start
        for span in block.spans:
            pieces += [block.window[position : span.start], span.marker()]
            position = span.end
        pieces.append(block.window[position : block.end])
        yield b"".join(pieces)
