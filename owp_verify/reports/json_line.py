"""The report as one line of JSON."""

import re

import msgspec

from owp_verify.credentials.masking import masked_report
from owp_verify.verdict import Report

# Everything but printable ASCII, and the `##` of a CI command. Both occur only inside strings.
_ESCAPED = re.compile("[^ -~]+|(?<=#)#")


def render(report: Report) -> str:
    """The report as a line of JSON, with credentials masked."""
    return line_of(masked_report(report))


def line_of(value: object) -> str:
    """Encode a value as one line of ASCII JSON that is safe to print in a terminal or CI log."""
    line = msgspec.json.encode(value).decode()
    is_plain = line.isascii() and "#" not in line and "\x7f" not in line
    return (line if is_plain else _ESCAPED.sub(_escape, line)) + "\n"


def _escape(match: re.Match[str]) -> str:
    return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
