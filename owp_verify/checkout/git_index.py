"""What a git checkout tracks, read without starting git. The format is gitformat-index(5)."""

import hashlib
import os
import struct
from collections.abc import Iterator

from dulwich.repo import Repo, UnsupportedExtension

from bundle_format.errors import UsageError
from owp_verify.checkout.walker import Staged

_HEADER = struct.Struct(">4sII")
_EXTENSION = struct.Struct(">4sI")
_EXTENDED_FLAG, _STAGE_FLAGS = 0x4000, 0x3000
_SKIP_WORKTREE = 0x40  # in the first byte of the extended flags


def tracked_entries(root: str) -> tuple[dict[str, Staged], str]:
    """Each tracked path with its entry in the index, and the repository's object format."""
    try:
        with Repo(root) as repository:
            path, object_format = repository.index_path(), repository.object_format
        with open(path, "rb") as file:
            index = file.read()
        entries = dict(_entries(index, object_format.oid_length))
        _require_checksum(index, object_format.name)
        return entries, object_format.name
    except UnsupportedExtension as error:
        raise UsageError(f"cannot read {root}: it uses git's extension {error}") from None
    except Exception as error:  # dulwich has no common base for its errors
        raise UsageError(f"cannot read the git index of {root}: {error}") from None


def checked_out_commit(folder: str) -> str | None:
    """The commit at a submodule's HEAD, or None if it is not checked out."""
    if not os.path.lexists(os.path.join(folder, ".git")):
        return None
    try:
        with Repo(folder) as repository:
            return repository.head().decode()
    except Exception as error:
        raise UsageError(f"cannot read the submodule {folder}: {error!r}") from None


def _entries(index: bytes, id_bytes: int) -> Iterator[tuple[str, Staged]]:
    """Parse an index. dulwich's reader would take longer than hashing the files does."""
    signature, version, count = _HEADER.unpack_from(index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("it is in no known format")
    fixed, position, name = struct.Struct(f">24xI12x{id_bytes}sH"), _HEADER.size, b""
    for _ in range(count):
        mode, object_id, flags = fixed.unpack_from(index, position)
        start = position + fixed.size + (2 if flags & _EXTENDED_FLAG else 0)
        is_skipped = bool(flags & _EXTENDED_FLAG and index[start - 2] & _SKIP_WORKTREE)
        if version == 4:
            dropped, start = _varint(index, start)
            end = index.index(0, start)
            name, position = name[: len(name) - dropped] + index[start:end], end + 1
        else:
            end = index.index(0, start)
            name, position = index[start:end], position + (end - position + 8) // 8 * 8
        path = name.decode(errors="surrogateescape")
        if flags & _STAGE_FLAGS:
            raise ValueError(f"it has a merge conflict in {path}")
        yield path, Staged(f"{mode:o}", object_id.hex(), is_skipped)
    while position < len(index) - id_bytes:
        signature, size = _EXTENSION.unpack_from(index, position)
        if not signature[:1].isupper():
            raise ValueError(
                "it is split or sparse, and so does not list every file; run "
                "`git update-index --no-split-index` or `git sparse-checkout disable`"
            )
        position += _EXTENSION.size + size


def _require_checksum(index: bytes, algorithm: str) -> None:
    """Refuse a damaged index, where a wrong name would look like a deleted file.

    With `index.skipHash`, git writes zeros in place of the checksum.
    """
    hasher = hashlib.new(algorithm)
    hasher.update(memoryview(index)[: -hasher.digest_size])
    if index[-hasher.digest_size :] not in (hasher.digest(), bytes(hasher.digest_size)):
        raise ValueError("it does not match its checksum")


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = (value + 1) << 7 | data[position] & 0x7F
    return value, position + 1
