"""Noticing that the machine's clock has been set forward.

Receipts cannot go back in time. So one receipt from a clock that is wrongly past a grant's expiry
would end that grant for good.
"""

import time
from pathlib import Path

from msgspec import Struct


class Boot(Struct):
    """One run of the operating system. `began_at` changes only when someone sets the clock."""

    id: str
    began_at: int  # seconds since 1970, by the clock as it was then


def current_boot() -> Boot | None:
    """Return None where the system does not say how long it has run. Linux does."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        uptime = float(Path("/proc/uptime").read_text().split()[0])
    except OSError:
        return None
    return Boot(boot_id, round(time.time() - uptime))


def seconds_set_forward(since: Boot | None) -> int:
    """How far the clock was set forward since `since` was taken. 0 if that is unknown."""
    now = current_boot()
    return max(now.began_at - since.began_at, 0) if now and since and now.id == since.id else 0
