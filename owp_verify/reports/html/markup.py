"""Builds HTML. Every plain string is masked and escaped here, so no caller can forget to."""

import re
from collections.abc import Iterable
from functools import lru_cache
from html import escape

from owp_verify.credentials.markers import mask_text
from owp_verify.reports.escaping import visible

_LONGEST_TEXT = 16_000
_LONGEST_REPEATED = 200


class Html(str):
    """Markup that is safe already, and is not escaped again."""


type Content = "str | Iterable[Content] | None"


def text(plain: str, most_bytes: int = _LONGEST_TEXT) -> Html:
    """Mask and escape a string. It is cut after escaping, so `most_bytes` bounds the output."""
    escaped = escape(visible(mask_text(plain)[: most_bytes + 1]), quote=False)
    # The page may be printed into a CI log, where these start commands.
    escaped = escaped.replace("##", "#&#35;").replace("::", ":&#58;")
    if not escaped.isascii():
        escaped = escaped.encode("ascii", "xmlcharrefreplace").decode()
    if len(escaped) > most_bytes:
        escaped = re.sub("&[^;]*$", "", escaped[:most_bytes]) + "&hellip;"
    return Html(escaped)


_repeated_text = lru_cache(maxsize=1024)(text)  # headings and labels, on every input's page


def joined(content: Content) -> Html:
    """Flatten nested content into markup, escaping each plain string."""
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return _repeated_text(content) if len(content) < _LONGEST_REPEATED else text(content)
    return Html("".join(map(joined, content or ())))


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    """Build an element. `name` may carry classes, as in `td.number`.

    An underscore in an attribute's name becomes a hyphen. Attributes that are None are left out.
    """
    name, *classes = name.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{joined(content)}</{name}>")


def table(name: str, headings: Iterable[str], rows: Content) -> Html:
    """A table with the class `name`, which scrolls sideways on a narrow screen."""
    head = tag("tr", [tag("th", heading, scope="col") for heading in headings])
    return tag("div.wide", tag(f"table.{name}", tag("thead", head), tag("tbody", rows)))


def note(*content: Content) -> Html:
    """A paragraph of small print."""
    return tag("p.note", *content)
