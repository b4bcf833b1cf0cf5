"""The documents that Readproof evidence lists inside its Statement."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from bundle_format.wire.readproof import Statement


class Embedded(NamedTuple):
    """A document that a Readproof Statement lists."""

    uri: str
    sha256: str
    content: bytes | None  # only if it is embedded and has that digest
    is_altered: bool


def embedded_documents(statement: bytes) -> Iterator[Embedded]:
    """Yield each document, checking embedded content against its digest.

    Raises ValueError if the Statement is not Readproof's.
    """
    for entry in msgspec.json.decode(statement, type=Statement).predicate.entries:
        digest = entry.content_hash.removeprefix("sha256:")
        try:
            content = entry.content()
        except ValueError:
            yield Embedded(entry.uri, digest, None, is_altered=True)
            continue
        if sha256(content or b"").hexdigest() == digest:
            yield Embedded(entry.uri, digest, content or b"", is_altered=False)
        else:
            yield Embedded(entry.uri, digest, None, is_altered=content is not None)
