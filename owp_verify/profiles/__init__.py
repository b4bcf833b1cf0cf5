"""What each protocol adds to the replay core. Each is imported only when a bundle needs it."""

from collections.abc import Collection
from importlib import import_module
from typing import Protocol

from bundle_format.bundle import Bundle
from owp_verify.replay.audit import Audit

_MODULES = {
    "openworkproof/0.1": "v01",
    "openworkproof/package": "packages",
    "owp-open/1": "open",
    "readproof/1": "readproof",
}


class Profile(Protocol):
    ROLES: Collection[str]  # of the parts that it knows

    def check(self, bundle: Bundle, audit: Audit) -> None: ...


def profile_named(name: str) -> Profile | None:
    return import_module(f"{__name__}.{_MODULES[name]}") if name in _MODULES else None
