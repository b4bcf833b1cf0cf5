"""Decompressing gzip, xz, bzip2 and zstd streams within the limits.

The standard library's file readers are not used. They give an xz header all the memory that it asks
for, ignore data after an xz or bzip2 stream, and never stop on a stream that yields nothing.
"""

from collections.abc import Callable
from typing import Any
lazy import bz2
lazy import lzma
lazy import zlib
lazy from compression import zstd

from bundle_format.limits import Limits

MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # a skippable frame, which pzstd writes first
}
_INPUT_BYTES = 32 * 1024
_ZLIB_GZIP_MODE = 31
_ZSTD_HUGE_WINDOW = b"\x28\xb5\x2f\xfd\x00\xa0\x00\x00\x00"  # starts a frame that asks for 1 GiB


class Decompressor:
    """Reads one or more joined streams of one `kind`, which is a value of `MAGIC`.

    Raises EOFError for input that is cut short, FormatError past a limit, and the library's own
    errors for damage.
    """

    def __init__(self, kind: str, read: Callable[[int], bytes], limits: Limits) -> None:
        self._kind, self._read, self._limits = kind, read, limits
        self._stream = _new_stream(self._kind, self._limits.window_bytes)
        self._streams = 1
        self._packed = b""
        self._bytes_read = self._padding = 0

    def read(self, size: int) -> bytes:
        """Return up to `size` decompressed bytes. Empty means the end."""
        while size and (not self._stream.eof or self._start_next_stream()):
            if data := self._unpack(size):
                return data
            if not self._stream.eof:
                self._packed = self._read_packed()
                if not self._packed:
                    raise EOFError
        return b""

    def _unpack(self, size: int) -> bytes:
        try:
            data: bytes = self._stream.decompress(self._packed, size)
        except Exception as error:
            if error.args == _window_error(self._kind):
                self._limits.enforce("window_bytes", self._limits.window_bytes + 1, "input")
            raise
        self._packed = getattr(self._stream, "unconsumed_tail", b"")  # only zlib hands input back
        return data

    def _start_next_stream(self) -> bool:
        """Skip any zeros after a stream and start the next one. False if there is none."""
        packed = self._stream.unused_data
        while True:
            self._packed = packed.lstrip(b"\0")
            self._padding += len(packed) - len(self._packed)
            self._limits.enforce("padding_bytes", self._padding, "input")
            if self._packed:
                break
            if not (packed := self._read_packed()):
                return False
        self._streams += 1
        self._limits.enforce("members", self._streams, "input")
        self._stream = _new_stream(self._kind, self._limits.window_bytes)
        return True

    def _read_packed(self) -> bytes:
        packed = self._read(_INPUT_BYTES)
        self._bytes_read += len(packed)
        self._limits.enforce("total_bytes", self._bytes_read, "input")
        return packed


def _new_stream(kind: str, window_bytes: int) -> Any:
    if kind == "xz":
        return lzma.LZMADecompressor(lzma.FORMAT_XZ, min(window_bytes, 2**63))
    if kind == "zstd":
        window_log = min(max(window_bytes.bit_length() - 1, 10), 31)
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: window_log}
        return zstd.ZstdDecompressor(options=options)
    if kind == "bzip2":
        return bz2.BZ2Decompressor()
    return zlib.decompressobj(_ZLIB_GZIP_MODE)


def _window_error(kind: str) -> tuple[object, ...] | None:
    """Return the arguments of the library's error for a window that is too large.

    lzma and zstd raise the same class for that as for damage, with no code. So we provoke the
    error to have one to compare with, which works however the library words it.
    """
    if kind in ("xz", "zstd"):
        sample = lzma.compress(b"x", preset=0) if kind == "xz" else _ZSTD_HUGE_WINDOW
        try:
            _new_stream(kind, window_bytes=1).decompress(sample)
        except (lzma.LZMAError, zstd.ZstdError) as error:
            return error.args
    return None
