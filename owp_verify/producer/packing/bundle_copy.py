"""Copying a bundle's parts into a fresh tar, without those that must not leave."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import IO, NamedTuple

from bundle_format.archive import tar
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.manifest import BLOB_FOLDER, MANIFEST_NAME, Part
from bundle_format.strict_json import encode
from owp_verify.credentials import Secret, mask_text
from owp_verify.credentials.masking import masked_label
from owp_verify.producer.packing.screen import Screen

Progress = Callable[[int, int], object]  # bytes done, and bytes in all


class Withheld(NamedTuple):
    """A part that was left out because of `secrets` or, if that is empty, on request."""

    part: Part
    secrets: list[Secret]


class Copier:
    """Writes one bundle from one or more copies of it. Messages name a copy by its key."""

    def __init__(
        self, copies: Mapping[str, Bundle], file: IO[bytes], progress: Progress | None = None
    ) -> None:
        self._copies = copies
        self._file = file
        self._progress = progress
        self._manifest = next(iter(copies.values())).manifest
        self._contents: dict[str, list[Part]] = {}
        for part in self._manifest.parts:
            self._contents.setdefault(part.sha256, []).append(part)
        self._done = 0
        self._total = sum(parts[0].size for parts in self._contents.values())
        # Another copy may have what one that is cut short lacks.
        self._may_be_cut = len(copies) > 1

    def write(self, screen: Screen, withhold: Collection[str] = ()) -> list[Withheld]:
        """Write the tar, without the digests in `withhold` and the parts that `screen` flags.

        Every copy is read to its end, so that no damage goes unseen.
        """
        screen.check_manifest()
        manifest = encode(self._manifest)
        _drain(self._written(MANIFEST_NAME, len(manifest), [manifest]))
        withheld = []
        for digest, parts in self._contents.items():
            found = self._write_content(parts, None if digest in withhold else screen)
            if found or (found is not None and digest in withhold):
                withheld += [Withheld(part, found) for part in parts]
        self._file.write(tar.END_OF_ARCHIVE)
        for name, copy in self._copies.items():
            refuse_damaged_source(name, copy, may_be_cut=self._may_be_cut)
        return withheld

    def _write_content(self, parts: list[Part], screen: Screen | None) -> list[Secret] | None:
        """Write the content that `parts` share, unless the screen flags it or there is no screen.

        Returns the findings, or None if no copy has the content.
        """
        found, part = None, parts[0]
        for name, copy in self._copies.items():
            start = self._file.tell()
            try:
                if (chunks := copy.chunks(part, last=True)) is None:
                    continue
                if found is not None or screen is None:
                    _drain(chunks)
                    found = found or []
                    continue
                writing = self._written(BLOB_FOLDER + part.sha256, part.size, chunks)
                secrets = screen.secrets_in(parts, writing)
                _drain(chunks if secrets else writing)
                found = secrets
                if not secrets:
                    continue
            except FormatError as fault:
                _refuse(name, fault, self._may_be_cut)
            self._file.seek(start)
            self._file.truncate()
        return found

    def _written(self, name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        self._file.write(tar.header(name, size))
        for chunk in chunks:
            self._file.write(chunk)
            self._done += len(chunk)
            if self._progress:
                self._progress(min(self._done, self._total), self._total)
            yield chunk
        self._file.write(tar.padding(size))


def refuse_damaged_source(name: str, copy: Bundle, *, may_be_cut: bool = False) -> None:
    """Raise FormatError if the copy is damaged, since a fresh tar would hide the damage."""
    recorded = [(damage.code, damage.where, damage.message) for damage in copy.manifest.damage]
    for fault in copy.finish():
        if fault.args not in recorded:
            _refuse(name, fault, may_be_cut)


def _refuse(name: str, fault: FormatError, may_be_cut: bool) -> None:
    if fault.code == "part-missing" or (may_be_cut and fault.code == "archive-truncated"):
        return
    where = mask_text(f"{name}: " if name else "") + masked_label(fault.where)
    advice = "; hand this copy over as it is, since a fresh one would hide that"
    problem = masked_label(fault.message) + advice * (fault.code != "limit-exceeded")
    raise FormatError(fault.code, where, problem)


def _drain(chunks: Iterable[bytes]) -> None:
    deque(chunks, maxlen=0)
