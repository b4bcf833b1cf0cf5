"""Elements whose every plain string is masked and escaped, so that no caller can forget to."""

import re
from collections.abc import Iterable
from functools import lru_cache
from html import escape

from owp_verify.credentials.masking import masked
from owp_verify.reports.escaping import visible

_LONGEST_TEXT = 16_000
_LONGEST_REPEATED = 200


class Html(str):
    """Finished markup."""


type Content = "str | Iterable[Content] | None"


def text(plain: str, most_bytes: int = _LONGEST_TEXT) -> Html:
    """Clipped after escaping, so that the limit holds for the file."""
    escaped = escape(visible(masked(plain)[: most_bytes + 1]), quote=False)
    # The page may be printed into a CI log, where these start commands.
    escaped = escaped.replace("##", "#&#35;").replace("::", ":&#58;")
    if not escaped.isascii():
        escaped = escaped.encode("ascii", "xmlcharrefreplace").decode()
    if len(escaped) > most_bytes:
        escaped = re.sub("&[^;]*$", "", escaped[:most_bytes]) + "&hellip;"
    return Html(escaped)


_repeated_text = lru_cache(maxsize=1024)(text)  # headings and labels, on every input's page


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return _repeated_text(content) if len(content) < _LONGEST_REPEATED else text(content)
    return Html("".join(map(joined, content or ())))


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    """`name` may carry classes, as in `td.number`. An underscore in an attribute is a hyphen."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{joined(content)}</{name}>")


def table(name: str, headings: Iterable[str], rows: Content) -> Html:
    head = tag("tr", [tag("th", heading, scope="col") for heading in headings])
    return tag("div.wide", tag(f"table.{name}", tag("thead", head), tag("tbody", rows)))


def note(*content: Content) -> Html:
    return tag("p.note", *content)
