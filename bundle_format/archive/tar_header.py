"""Parsing one tar header.

`tarfile` is not used, since it accepts numbers such as `0o17` or `1_0` that other readers refuse.
"""

import re
import struct
from functools import lru_cache

from msgspec import Struct

BLOCK = 512
FILE, FOLDER = b"0", b"5"
OLD_FILE = b"\0"  # a folder if its name ends in a slash
PAX, GLOBAL_PAX, LONG_NAME, LONG_LINK = b"x", b"g", b"L", b"K"

_POSIX_MAGIC, _GNU_MAGIC = b"ustar\0", b"ustar  \0"
_MAGIC_START = 257
_FIELDS = struct.Struct("100s 8s 8s 8s 12s 12s 8s c 100x 6s 66x 8s 8s 155s 12x")
_OCTAL = re.compile(rb" *([0-7]+)[ \0]*|\0*")
_BASE_256 = {0x80: b"\0", 0xFF: b"\xff"}  # GNU's first byte, and the sign byte that it stands for


class Header(Struct, gc=False):
    """The fields of a tar header that we use. `is_ambiguous` if readers disagree about it."""

    name: str
    size: int
    kind: bytes
    is_ambiguous: bool


def starts_a_tar(head: bytes) -> bool:
    """Whether these first bytes of a file are a POSIX or GNU tar header."""
    return head.startswith((_POSIX_MAGIC, _GNU_MAGIC), _MAGIC_START)


def parse_header(block: bytes) -> Header:
    """Parse a 512-byte header. Raises ValueError if it is damaged."""
    name, mode, user, group, size, time, checksum, kind, magic, major, minor, prefix = (
        _FIELDS.unpack(block)
    )
    # Check the unused numbers too: `tarfile` takes a header with a bad one for the archive's end.
    for unused in (mode, user, group, time, major, minor):
        _number(unused)
    _check_sum(block, checksum)
    name, length = name.partition(b"\0")[0], _number(size)
    if prefix[0]:
        name = prefix.partition(b"\0")[0] + b"/" + name
    is_ambiguous = length < 0 or (prefix[0] != 0 and magic != _POSIX_MAGIC)
    return Header(name.decode(errors="surrogateescape"), length, kind, is_ambiguous)


@lru_cache(maxsize=1024)
def _number(field: bytes) -> int:
    if match := _OCTAL.fullmatch(field):
        return int(match[1] or b"0", 8)
    if field[0] in _BASE_256:
        return int.from_bytes(_BASE_256[field[0]] + field[1:], signed=True)
    raise ValueError("a number is not octal")


def _check_sum(block: bytes, field: bytes) -> None:
    """Check the checksum. Its own field counts as blanks, and old writers add signed bytes."""
    excess = sum(block.translate(None, b"\0")) - sum(field) + sum(b" " * 8) - _number(field)
    if field[0] in _BASE_256 or (excess and excess != 256 * sum(byte > 127 for byte in block)):
        raise ValueError("bad checksum")
