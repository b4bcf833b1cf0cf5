"""The two kinds of error, a fault in the input or a mistake by the caller, and their texts."""

import re

_OPEN_QUOTATION = r"""(?<![\w"'])(?:"[^"]*|'[^']*)\Z"""


class FormatError(Exception):
    """A fault in the input. `code` is one of the codes in SPEC.md, and `where` names the place."""

    def __init__(self, code: str, where: str, message: str) -> None:
        super().__init__(code, where, message)
        self.code = code
        self.where = where
        self.message = message

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


class UsageError(ValueError):
    """The caller's mistake: a bad option, or a path or key that cannot be opened."""


def shortened(text: str, most: int) -> str:
    """Cut text to at most `most` characters, and only between words.

    Reports mask credentials by their shape, and would miss one that is cut in two. So a word that
    does not fit is left out whole.
    """
    if len(text) <= most:
        return text
    note = f"… ({len(text):,} characters in all)"
    kept = text[: text.rfind(" ", 0, max(most - len(note), 0)) + 1]
    # A quoted password can have blanks, so a quotation that the cut leaves open goes too.
    return re.sub(_OPEN_QUOTATION, "", kept) + note


def quoted(text: str) -> str:
    """Quote a value from the input for a message, shortened if it is long."""
    return repr(shortened(text, 200))
