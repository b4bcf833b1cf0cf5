"""Keeps the password in a database URL out of messages."""

import re
from urllib.parse import unquote, unquote_plus

_SCHEME = re.compile(r"\s*([A-Za-z][\w+.:-]*)://")
_PASSWORD = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
_SETTING = re.compile(r"(?:pass\w*|pwd|secret|token|key)\s*=\s*([^&;\s]+)", re.IGNORECASE)


def is_url(location: str) -> bool:
    """Whether the location is a URL, and not a path."""
    return _SCHEME.match(location) is not None


def shown(location: str) -> str:
    """Return the location for a message.

    Of a URL, only the scheme is shown. In a mistyped URL, any other part may be the password.
    """
    if scheme := _SCHEME.match(location):
        return f"{scheme[1]}://…"
    return without_password(location, location)


def without_password(message: str, location: str) -> str:
    """Replace each spelling of any password in `location` with stars."""
    passwords = {
        spelling
        for url in (location, unquote(location))  # a setting may hold a whole ODBC string
        for password in _PASSWORD.findall(url) + _SETTING.findall(url)
        for spelling in (password, unquote(password), unquote_plus(password))
    }
    for password in sorted(filter(None, passwords), key=len, reverse=True):
        message = message.replace(password, "***")
    return message
