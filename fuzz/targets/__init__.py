"""Each target has `seeds()`, which yields inputs, and `run(data)`, which raises on a fault.

An input's first byte chooses among the target's ways of reading the rest.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

NAMES = ("archives", "json_shapes", "patches", "logs", "settings")

Way = Callable[[bytes], object]


def seed(ways: Sequence[Way], way: Way, content: bytes) -> bytes:
    """Return the input that sends `content` to `way`."""
    return bytes([ways.index(way)]) + content


def dispatch(ways: Sequence[Way], data: bytes) -> None:
    """Pass an input, without its first byte, to the reader that this byte chooses."""
    if data:
        ways[data[0] % len(ways)](data[1:])


def saved(name: str, content: bytes) -> Path:
    """Write content to a scratch file, and return its path."""
    path = scratch() / name
    path.write_bytes(content)
    return path


def scratch() -> Path:
    """Return this process's temporary folder."""
    return Path(_scratch().name)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="owp-fuzz-")
