"""Deciding which parts of a bundle may be written, given the scan and the user's allowances.

SPEC.md 13 has the rules.
"""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from msgspec import structs

from bundle_format.errors import UsageError
from bundle_format.limits import Limits
from bundle_format.manifest import MANIFEST_NAME, Manifest, Part
from bundle_format.strict_json import encode
from bundle_format.wire import readproof
from owp_verify.credentials import Secret, find, mask, mask_text

_MOST_LISTED = 10


def is_named(name: str, pattern: str) -> bool:
    """Whether a name equals the pattern, or matches it as a glob in which `*` also matches `/`."""
    return name == pattern or fnmatchcase(name, pattern)


class FalseAlarms:
    """The user's allowances, each PART or PART:LINE, matched against the names of some parts."""

    def __init__(self, allowed: Iterable[str], names: Sequence[str]) -> None:
        self.whole: set[str] = set()
        self.unmatched: list[str] = []
        self._lines: set[tuple[str, int]] = set()
        for given in allowed:
            pattern, _, line = given.rpartition(":")
            if whole := {name for name in names if is_named(name, given)}:
                self.whole |= whole
            elif line.isdecimal() and (named := [n for n in names if is_named(n, pattern)]):
                self._lines |= {(name, int(line)) for name in named}
            else:
                self.unmatched.append(given)

    def named(self) -> set[str]:
        """The parts that an allowance names, as a whole or by a line."""
        return self.whole | {name for name, _ in self._lines}

    def without(self, names: Sequence[str], found: Iterable[Secret]) -> Iterator[Secret]:
        """Drop the allowed findings. `names` are parts that all have the scanned content."""
        for secret in found if self.whole.isdisjoint(names) else ():
            if secret.inside or self._lines.isdisjoint((name, secret.line) for name in names):
                yield secret


def refuse_unmatched(allowed: Iterable[str], names: Sequence[str]) -> None:
    """Raise UsageError for an allowance that names no part, which is probably a typing mistake."""
    for given in FalseAlarms(allowed, names).unmatched:
        raise UsageError(f"--allow-secret {mask_text(given)} names no part of this bundle")


class Screen:
    """Scans the manifest and the parts of one bundle."""

    def __init__(self, manifest: Manifest, allowed: Sequence[str], limits: Limits) -> None:
        self._manifest = manifest
        self._limits = limits
        self._allowed = FalseAlarms(allowed, [MANIFEST_NAME, *(p.name for p in manifest.parts)])

    def check_manifest(self) -> None:
        """Raise UsageError for a credential in the manifest, which cannot be withheld."""
        if MANIFEST_NAME in self._allowed.whole:
            return
        raw = encode(self._manifest)
        if mask(raw) is raw:
            return
        entries = [*self._manifest.parts, *self._manifest.damage]
        texts = (str(value) for entry in entries for value in structs.astuple(entry))
        shown = next((masked for text in texts if (masked := mask_text(text)) != text), "a name")
        raise UsageError(
            f"the manifest holds what looks like a credential, in {shown}; nothing was written. "
            f"If it is none, pass --allow-secret {MANIFEST_NAME}"
        )

    def secrets_in(self, parts: Sequence[Part], chunks: Iterable[bytes]) -> list[Secret]:
        """The first few findings in the content that `parts` share. May not read all `chunks`."""
        is_statement = self._manifest.profile == readproof.PROFILE and any(
            part.role == readproof.STATEMENT_ROLE for part in parts
        )
        found = self._in_statement(parts[0], chunks) if is_statement else find(chunks, self._limits)
        standing = self._allowed.without([part.name for part in parts], found)
        return list(islice(standing, _MOST_LISTED))

    def _in_statement(self, part: Part, chunks: Iterable[bytes]) -> Iterator[Secret]:
        self._limits.enforce("part_bytes", part.size, part.name)
        raw = b"".join(chunks)
        yield from find([raw], self._limits)
        for uri, content in readproof.embedded_contents(raw):
            for secret in find([content], self._limits):
                yield secret._replace(inside=(mask_text(uri), *secret.inside))
