"""Git's built-in conversions between a file in a checkout and the content that git stores.

They follow gitattributes(5) and the Git LFS pointer format. No filter program is ever run.
"""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

LONGEST_POINTER = 1024
_LFS_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_LFS_POINTER = re.compile(re.escape(_LFS_VERSION) + rb"oid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_EXPANDED_IDENT = re.compile(rb"\$Id:[^$\n]*\$")
_LONE_LF = re.compile(rb"(?<!\r)\n")
_UNPRINTABLE = bytes({*range(32), 127} - set(b"\b\t\n\f\r\x1b"))
_WITH_MARK = "-BOM"  # as in UTF-16LE-BOM


class Conversion(NamedTuple):
    """What git does to one file. With the defaults, it does nothing."""

    is_text: bool = False  # CRLF is stored as LF
    guesses: bool = False  # but only if the content looks like text
    writes_crlf: bool = False
    ident: bool = False
    lfs: bool = False
    encoding: str | None = None
    filter: str | None = None  # the name of any other filter, in lower case

    @property
    def changes_checkout(self) -> bool:
        """Whether checking the file out can give other bytes than git stores."""
        return self.writes_crlf or self.ident or self.lfs or self.encoding is not None

    def skips(self, start: bytes) -> bool:
        """Whether the first bytes of a file show that it is stored as it is, LFS aside."""
        is_binary = not self.is_text or (self.guesses and b"\0" in start)
        return is_binary and not (self.ident or self.encoding)

    def stored(self, content: bytes) -> bytes:
        """The content that `git add` makes of a file, LFS aside."""
        if self.encoding:
            with suppress(LookupError, UnicodeError):  # git refuses such a file
                text = content.decode(self.encoding.upper().removesuffix(_WITH_MARK))
                content = text.removeprefix("\ufeff").encode()
        if self.is_text and not (self.guesses and is_binary(content)):
            content = content.replace(b"\r\n", b"\n")
        return _EXPANDED_IDENT.sub(b"$Id$", content) if self.ident else content

    def checked_out(self, stored: bytes, blob_id: str) -> bytes:
        """The file that a checkout makes of stored content, LFS aside."""
        if self.ident:
            stored = stored.replace(b"$Id$", b"$Id: %b $" % blob_id.encode())
        if self.writes_crlf and not (self.guesses and (b"\r" in stored or is_binary(stored))):
            stored = _LONE_LF.sub(b"\r\n", stored)
        if self.encoding and stored:
            with suppress(LookupError, UnicodeError):
                name = self.encoding.upper()
                mark = codecs.BOM_UTF8 if name.endswith(_WITH_MARK) else b""
                stored = (mark + stored).decode().encode(name.removesuffix(_WITH_MARK))
        return stored


def is_binary(content: bytes) -> bool:
    """Git's guess: a NUL, a CR without its LF, or more than one control character in 128."""
    if b"\0" in content or content.count(b"\r") != content.count(b"\r\n"):
        return True
    kept = content.translate(None, _UNPRINTABLE)
    printable = len(kept) - kept.count(b"\r") - kept.count(b"\n")
    return printable >> 7 < len(content) - len(kept) - content.endswith(b"\x1a")


def lfs_pointer(sha256: str, size: int) -> bytes:
    """What git stores for a file that Git LFS keeps."""
    return _LFS_VERSION + b"oid sha256:%b\nsize %d\n" % (sha256.encode(), size)


def lfs_target(content: bytes) -> tuple[str, int] | None:
    """The SHA-256 and size that a pointer names, or None if `content` is no pointer."""
    found = _LFS_POINTER.fullmatch(content)
    return (found[1].decode(), int(found[2])) if found else None
