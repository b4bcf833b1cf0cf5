"""The report as one line of JSON."""

import re

import msgspec

from owp_verify.credentials.masking import masked_report
from owp_verify.verdict import Report

# Only inside strings: all but printable ASCII, and the `##` that starts a CI command.
_ESCAPED = re.compile("[^ -~]+|(?<=#)#")


def render(report: Report) -> str:
    return line_of(masked_report(report))


def line_of(value: object) -> str:
    line = msgspec.json.encode(value).decode()
    is_plain = line.isascii() and "#" not in line and "\x7f" not in line
    return (line if is_plain else _ESCAPED.sub(_escape, line)) + "\n"


def _escape(match: re.Match[str]) -> str:
    return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
