"""Speaking of a database without its password."""

import re
from urllib.parse import unquote, unquote_plus

_SCHEME = re.compile(r"\s*([A-Za-z][\w+.:-]*)://")
_PASSWORD = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
_SETTING = re.compile(r"(?:pass\w*|pwd|secret|token|key)\s*=\s*([^&;\s]+)", re.IGNORECASE)


def is_url(location: str) -> bool:
    return _SCHEME.match(location) is not None


def shown(location: str) -> str:
    """In a URL that is mistyped, any part after the scheme may be the password."""
    if scheme := _SCHEME.match(location):
        return f"{scheme[1]}://…"
    return without_password(location, location)


def without_password(message: str, location: str) -> str:
    passwords = {
        spelling
        for url in (location, unquote(location))  # a setting may hold a whole ODBC string
        for password in _PASSWORD.findall(url) + _SETTING.findall(url)
        for spelling in (password, unquote(password), unquote_plus(password))
    }
    for password in sorted(filter(None, passwords), key=len, reverse=True):
        message = message.replace(password, "***")
    return message
