"""gzip, xz and bzip2 streams.

The library's file readers would give an xz header all the memory that it asks for, pass over
data after an xz or bzip2 stream, and read a stream that never yields a byte for ever.
"""

from collections.abc import Callable
from typing import Any
lazy import bz2
lazy import lzma
lazy import zlib
lazy from compression import zstd

from bundle_format.limits import Limits

MAGIC = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"BZh": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}
_INPUT_BYTES = 32 * 1024
_ZLIB_GZIP_MODE = 31


class Decompressor:
    """Raises EOFError for input that is cut short, and the library's own errors for damage."""

    def __init__(self, kind: str, read: Callable[[int], bytes], limits: Limits) -> None:
        self._kind, self._read, self._limits = kind, read, limits
        self._stream = self._new_stream()
        self._streams = 1
        self._packed = b""
        self._bytes_read = 0

    def read(self, size: int) -> bytes:
        while size and (not self._stream.eof or self._start_next_stream()):
            if data := self._unpack(size):
                return data
            if not self._stream.eof:
                self._packed = self._more()
                if not self._packed:
                    raise EOFError
        return b""

    def _unpack(self, size: int) -> bytes:
        try:
            data: bytes = self._stream.decompress(self._packed, size)
        except Exception as error:
            if str(error).startswith("Memory usage limit"):
                self._limits.enforce("window_bytes", self._limits.window_bytes + 1, "input")
            raise
        self._packed = getattr(self._stream, "unconsumed_tail", b"")  # the others keep theirs
        return data

    def _start_next_stream(self) -> bool:
        """Streams can be joined, and archivers pad them with zeros."""
        packed = self._stream.unused_data
        while not packed.lstrip(b"\0"):
            if not (packed := self._more()):
                return False
        self._streams += 1
        self._limits.enforce("members", self._streams, "input")
        self._stream, self._packed = self._new_stream(), packed.lstrip(b"\0")
        return True

    def _more(self) -> bytes:
        packed = self._read(_INPUT_BYTES)
        self._bytes_read += len(packed)
        self._limits.enforce("total_bytes", self._bytes_read, "input")
        return packed

    def _new_stream(self) -> Any:
        if self._kind == "xz":
            return lzma.LZMADecompressor(lzma.FORMAT_XZ, min(self._limits.window_bytes, 2**63))
        if self._kind == "zstd":
            window_log = min(max(self._limits.window_bytes.bit_length() - 1, 10), 31)
            options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: window_log}
            return zstd.ZstdDecompressor(options=options)
        if self._kind == "bzip2":
            return bz2.BZ2Decompressor()

        return zlib.decompressobj(_ZLIB_GZIP_MODE)
