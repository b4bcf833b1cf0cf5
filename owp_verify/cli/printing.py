"""Lines that may quote a bundle or a log."""

import sys
from collections.abc import Iterable

from owp_verify.credentials import mask_text
from owp_verify.reports.escaping import escape


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(escape(mask_text(line)) + "\n" for line in lines)
    sys.stdout.flush()
