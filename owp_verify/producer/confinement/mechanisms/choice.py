"""Choosing the best mechanism that works on this machine."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum

from bundle_format.errors import UsageError
from owp_verify.producer.confinement.mechanisms import bubblewrap, landlock, seatbelt
from owp_verify.producer.confinement.mechanisms.access import Access, Restrictions

_VARIABLE = "OWP_CONFINEMENT"


class Mechanism(StrEnum):
    """A way to confine a program. Its value is the name that is signed into the record."""

    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    SEATBELT = "seatbelt"
    UNCONFINED = "unconfined"

    @property
    def can_mount(self) -> bool:
        """Whether it can show one folder in the place of another."""
        return self is Mechanism.BUBBLEWRAP

    def restrictions(self, access: Access, mentioned: Iterable[str]) -> Restrictions:
        """Return what enforces `access`. `mentioned` holds the command and its environment."""
        match self:
            case Mechanism.BUBBLEWRAP:
                return bubblewrap.restrictions(access, mentioned)
            case Mechanism.LANDLOCK:
                return landlock.restrictions(access)
            case Mechanism.SEATBELT:
                return seatbelt.restrictions(access)
            case Mechanism.UNCONFINED:
                return Restrictions()


def choose_mechanism(*, unconfined: bool = False) -> Mechanism:
    """Return the best mechanism that works here, or raise a UsageError that says what to install.

    The variable OWP_CONFINEMENT narrows the choice to one mechanism. It cannot turn confinement
    off: only `unconfined` does that.
    """
    if unconfined:
        return Mechanism.UNCONFINED
    candidates = {
        "linux": [Mechanism.BUBBLEWRAP, Mechanism.LANDLOCK],
        "darwin": [Mechanism.SEATBELT],
    }.get(sys.platform, [])
    if not candidates:
        raise UsageError("confinement needs Linux or macOS; on Windows, install WSL 2")
    if wanted := os.environ.get(_VARIABLE):
        if wanted not in candidates:
            raise UsageError(f"{_VARIABLE} must be {' or '.join(candidates)}, not {wanted!r}")
        candidates = [Mechanism(wanted)]
    problems = []
    for mechanism in candidates:
        if (problem := _problem(mechanism)) is None:
            return mechanism
        problems.append(problem)
    raise UsageError(
        f"no confinement is available: {', and '.join(problems)}. Install bubblewrap "
        "(apt install bubblewrap) and allow it user namespaces, or pass --unconfined"
    )


def _problem(mechanism: Mechanism) -> str | None:
    if mechanism is Mechanism.BUBBLEWRAP:
        return bubblewrap.problem()
    if mechanism is Mechanism.SEATBELT:
        return None if os.path.exists(seatbelt.PROGRAM) else f"{seatbelt.PROGRAM} is missing"
    if landlock.abi_version() < landlock.SCOPES_ABI:
        return "Landlock needs Linux 6.12 or later, with Landlock enabled"
    return None
