"""Text from a bundle, made unable to act as anything but text in a terminal or a CI log."""

import re

# GitHub reads `::name::` after leading blanks; it, Azure and TeamCity read `##name[` anywhere.
_CI_COMMAND = re.compile(r"(?<=:):|(?<=#)#(?=\w*\[)")


def visible(text: str) -> str:
    """One line, with control and invisible characters spelled out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape(text: str) -> str:
    """As `visible`, with CI commands spelled out too."""
    return _CI_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", visible(text))
