"""Deciding which of a job's changed files may go into its bundle.

Changed files are optional parts, so leaving one out does not change the verdict. That makes a
false alarm cheap, and lets the scan be strict. This module knows no version of the format.
"""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from heapq import nsmallest
from typing import NamedTuple

from owp_verify.credentials import UNSCANNED, Secret
from owp_verify.credentials.search import find_with_fingerprints
from owp_verify.producer.packing.screen import FalseAlarms

_MOST_PER_FILE = 10


class Version(NamedTuple):
    """One side of a changed file: the name of its part, and a function that reads it anew."""

    name: str
    chunks: Callable[[], Iterable[bytes]]


class LeftOut(NamedTuple):
    """A part that stays out of the bundle, with its first few findings of each sort."""

    name: str
    added: list[Secret]  # on lines that the work added or changed
    existing: list[Secret]  # on lines that the base had already


class Screened(NamedTuple):
    """The parts that may go into the bundle, and those that stay out."""

    carried: list[Version]
    left_out: list[LeftOut]


def screen_changes(
    changes: Iterable[tuple[Version | None, Version | None]], allowed: Collection[str]
) -> Screened:
    """Scan each pair of base and candidate. `allowed` has the values of `--allow-secret`."""
    screened = Screened([], [])
    for base, candidate in changes:
        old, new = _findings(base), _findings(candidate)
        in_base = {fingerprint for _, fingerprint in old if fingerprint}
        standing = _not_allowed(candidate, new, allowed)
        old = _not_allowed(base, old, allowed)
        if base and old:
            screened.left_out.append(LeftOut(base.name, [], _first(s for s, _ in old)))
        elif base:
            screened.carried.append(base)
        if candidate and standing:
            added = _first(secret for secret, mark in standing if mark not in in_base)
            existing = _first(secret for secret, mark in standing if mark in in_base)
            screened.left_out.append(LeftOut(candidate.name, added, existing))
        elif candidate:
            screened.carried.append(candidate)
    return screened


def describe_left_out(left_out: Sequence[LeftOut]) -> Iterator[str]:
    """The lines that tell the user of all such files, with what the work added first."""
    if not left_out:
        return
    yield "These files stay out of the bundle, since they seem to hold credentials."
    added = [f"  {part.name}: {_places(part.added)}" for part in left_out if part.added]
    existing = [f"  {part.name}: {_places(part.existing)}" for part in left_out if part.existing]
    if added:
        yield from ["Added by this work:", *added]
    if existing:
        yield from ["In the base already:", *existing]
    yield "The verdict is not affected, but --replay needs the candidate's files."
    example = next((part for part in left_out if part.added), left_out[-1]).name
    yield (
        "Revoke what is real. After a false alarm, pass "
        f"--allow-secret {shlex.quote(example)} when you write the bundle."
    )


type _Found = list[tuple[Secret, bytes | None]]


def _findings(version: Version | None) -> _Found:
    return list(find_with_fingerprints(version.chunks())) if version else []


def _not_allowed(version: Version | None, found: _Found, allowed: Collection[str]) -> _Found:
    if not (version and found):
        return []
    names = [version.name]
    standing = set(FalseAlarms(allowed, names).without(names, (secret for secret, _ in found)))
    return [entry for entry in found if entry[0] in standing]


def _first(secrets: Iterable[Secret]) -> list[Secret]:
    return nsmallest(_MOST_PER_FILE, secrets, key=lambda secret: (secret.inside, secret.offset))


def _places(secrets: list[Secret]) -> str:
    places = [
        str(secret)
        if secret.inside or secret.kind == UNSCANNED
        else f"line {secret.line} ({secret.kind})"
        for secret in secrets
    ]
    return ", ".join(dict.fromkeys(places)) + " and maybe more" * (len(secrets) == _MOST_PER_FILE)
