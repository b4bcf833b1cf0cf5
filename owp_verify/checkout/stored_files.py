"""A working tree's files as git would store them, whatever its checkout converted or left out."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, SYMLINK_MODE, object_id
from bundle_format.git_trees import Entry
from owp_verify.checkout.attributes import Attributes
from owp_verify.checkout.conversions import (
    LONGEST_POINTER,
    Conversion,
    is_binary,
    lfs_pointer,
    lfs_target,
)
from owp_verify.checkout.settings import Settings
from owp_verify.checkout.walker import Found, Staged, hash_content, read_chunks

REGULAR_MODES = (FILE_MODE, EXECUTABLE_MODE)


class StoredFiles:
    """Converts what the walker found. A plain folder has no `settings`, and converts nothing.

    The recorder converts as `git add` does. The verifier passes `exact`: a conversion then counts
    only if checking its result out gives the very file again, so that it can hide nothing.
    `staged_content` returns a blob of the index, if the caller can read those.
    """

    def __init__(
        self,
        root: str,
        found: Mapping[str, Found],
        staged: Mapping[str, Staged],
        object_format: str,
        settings: Settings | None,
        *,
        exact: bool = False,
        staged_content: Callable[[str], bytes] = lambda blob_id: b"",
    ) -> None:
        self.root, self.found = root, found
        self._staged, self._object_format, self._settings = staged, object_format, settings
        self._exact, self._staged_content = exact, staged_content
        self._converted: dict[str, Conversion] = {}

    def entry(self, path: str, wanted: str | None = None) -> Entry:
        """A file's entry in a git tree. Bytes whose id is the staged or `wanted` one stay as is."""
        file, staged = self.found[path], self._staged.get(path)
        if self._settings is None or file.mode not in REGULAR_MODES:
            return Entry(file.mode, file.id)
        mode, staged_mode = file.mode, staged.mode if staged else FILE_MODE
        if staged_mode == SYMLINK_MODE and not self._settings.has_links:
            return Entry(SYMLINK_MODE, file.id)
        if not self._settings.has_modes:
            mode = staged_mode if staged_mode in REGULAR_MODES else FILE_MODE
        if file.id == wanted or (staged and file.id == staged.id) or not file.size:
            return Entry(mode, file.id)
        return Entry(mode, self._converted_id(path, staged) or file.id)

    def content(self, path: str) -> tuple[int, Iterator[bytes]]:
        """Read a file anew, as the content that `entry` named. Returns its size and its bytes."""
        if conversion := self._converted.get(path):
            stored = self._stored(path, conversion)
            return len(stored), iter([stored])
        return self.found[path].size, self.raw_chunks(path)

    def filter_of(self, path: str) -> str | None:
        """The filter that a file's attributes name, other than Git LFS."""
        is_file = self.found[path].mode in REGULAR_MODES
        return self._attributes.conversion(path).filter if is_file else None

    def raw_chunks(self, path: str) -> Iterator[bytes]:
        """Read a file's own bytes."""
        return read_chunks(self.root, path, self.found[path].mode, self.found[path].size)

    @cached_property
    def _attributes(self) -> Attributes:
        def read(path: str) -> bytes:
            is_file = path in self.found and self.found[path].mode in REGULAR_MODES
            return b"".join(self.raw_chunks(path)) if is_file else b""

        assert self._settings
        return Attributes(read, self._settings)

    def _converted_id(self, path: str, staged: Staged | None) -> str | None:
        assert self._settings
        conversion, file = self._attributes.conversion(path), self.found[path]
        if conversion == Conversion():
            return None
        start = next(self.raw_chunks(path))
        if conversion.lfs and not (file.size <= LONGEST_POINTER and lfs_target(start)):
            pointer = object_id("blob", self._stored(path, conversion), self._object_format)
            if self._settings.has_lfs or (staged and staged.id == pointer):
                self._converted[path] = conversion
                return pointer
        conversion = conversion._replace(lfs=False)
        if conversion.skips(start):
            return None
        content = b"".join(self.raw_chunks(path))
        blob_id = object_id("blob", conversion.stored(content), self._object_format)
        if staged and conversion.guesses and blob_id not in (staged.id, file.id):
            # Git keeps CRLF in a file whose staged content has it.
            keeping, old = conversion._replace(is_text=False), self._staged_content(staged.id)
            kept_id = object_id("blob", keeping.stored(content), self._object_format)
            if kept_id == staged.id or (b"\r\n" in old and not is_binary(old)):
                conversion, blob_id = keeping, kept_id
        if self._exact and conversion.checked_out(conversion.stored(content), blob_id) != content:
            return None
        if blob_id != file.id:
            self._converted[path] = conversion
        return blob_id

    def _stored(self, path: str, conversion: Conversion) -> bytes:
        if not conversion.lfs:
            return conversion.stored(b"".join(self.raw_chunks(path)))
        if not (file := self.found[path]).sha256:
            file = hash_content(file.mode, file.size, self.raw_chunks(path), self._object_format)
        return lfs_pointer(file.sha256, file.size)
