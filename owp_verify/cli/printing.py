"""Printing text that may quote a bundle or a log."""

import sys
from collections.abc import Iterable

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from owp_verify.reports.escaping import escape
lazy from owp_verify.credentials import mask_text


def print_lines(lines: Iterable[str]) -> None:
    """Print lines with credentials masked and control characters escaped."""
    sys.stdout.writelines(escape(mask_text(line)) + "\n" for line in lines)
    sys.stdout.flush()


def print_rows(rows: Iterable[tuple[str, str]], label_width: int) -> None:
    """Print labelled rows: as a table that fits a terminal, or one plain line each to a pipe."""
    if not sys.stdout.isatty():
        print_lines(f"{label:<{label_width}}{text}" for label, text in rows)
        return
    table = Table.grid()
    table.add_column(style="bold", min_width=label_width, no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape(mask_text(cell))) for cell in row))
    Console().print(table)
