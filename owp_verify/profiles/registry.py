"""The profiles by name. Each is imported only when a bundle needs it."""

from collections.abc import Collection
from typing import Protocol

from bundle_format.bundle import Bundle
from owp_verify.replay.context import Context
lazy from owp_verify.profiles import owp_history, owp_packages, readproof
lazy from owp_verify.profiles.open.job import open_profile


class Profile(Protocol):
    """What the pipeline needs of a profile's package."""

    @property
    def ROLES(self) -> Collection[str]:
        """The roles of the parts that it knows."""

    def check(self, bundle: Bundle, context: Context) -> None:
        """Run steps 2 to 5 of SPEC 4."""


def profile_named(name: str) -> Profile | None:
    """The profile that a manifest names, or None if this release does not have it."""
    match name:
        case "openworkproof/0.1":
            return owp_history
        case "openworkproof/package":
            return owp_packages
        case "owp-open/1" | "owp-open/2":
            return open_profile(name)
        case "readproof/1":
            return readproof
    return None
