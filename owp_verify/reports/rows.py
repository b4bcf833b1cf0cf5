"""A row of the text report, as both the plain and the coloured form draw it."""

from typing import NamedTuple


class Row(NamedTuple):
    """A label, and text that starts at the column `indent`.

    A style is a verdict, or one of the other names in `terminal.STYLES`. Plain text ignores it.
    """

    label: str
    text: str
    indent: int = 12
    label_style: str = "label"
    style: str = "plain"
    wraps: bool = True
