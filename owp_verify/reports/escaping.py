"""Escapes text from a bundle, so that it cannot control a terminal or a CI runner."""

import re

# GitHub reads `::name::` after leading blanks; it, Azure and TeamCity read `##name[` anywhere.
_CI_COMMAND = re.compile(r"(?<=:):|(?<=#)#(?=\w*\[)")


def visible(text: str) -> str:
    """Replace control and invisible characters with escapes. The result is one line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape(text: str) -> str:
    """Like `visible`, and also escape what a CI runner would read as a command."""
    return _CI_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", visible(text))
