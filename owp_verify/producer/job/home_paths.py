"""Keeping the user's name out of recorded paths. Version 2 writes the home folder as `/~`."""

import os
import re
from collections.abc import Iterable
from functools import cache

HOME_ROOT = "/~"


def hide_home(text: str) -> str:
    """`text` with `/~` in place of the home folder, wherever a path in it starts with that.

    Clients also name folders after a path, with dashes for its slashes. That becomes `-~`.
    """
    pattern = _home_pattern(os.path.expanduser("~"))
    return pattern.sub(lambda found: f"{found[0][0]}~", text) if pattern else text


def recorded_roots(roots: Iterable[str]) -> list[str]:
    """Roots in the spelling of recorded paths. One that contains the home folder gains `/~`."""
    roots, home = list(roots), os.path.realpath(os.path.expanduser("~"))
    contains_home = any(root != "/" and home.startswith(f"{root}/") for root in roots)
    return list(dict.fromkeys([*map(hide_home, roots), *[HOME_ROOT] * contains_home]))


@cache
def _home_pattern(home: str) -> re.Pattern[str] | None:
    spellings = {path for path in (home.rstrip("/"), os.path.realpath(home)) if len(path) > 1}
    forms = [
        form
        for path in sorted(spellings, key=len, reverse=True)
        if path.startswith("/")
        for form in (
            rf"(?<![\w./~-]){re.escape(path)}(?![^/\s'\":,;)])",
            rf"(?<=/){re.escape(re.sub('[^A-Za-z0-9]', '-', path))}(?![^-/\s])",
        )
    ]
    return re.compile("|".join(forms)) if forms else None
