"""An audit as text, JSON Lines, CSV or Markdown. Each function yields its output in pieces."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

import msgspec

from owp_verify.reports.escaping import escape, visible
from owp_verify.reports.json_line import line_of
from owp_verify.reports.markdown import table_cell
from owp_verify.repository.audit_reports.rows import Row, Summary

COLUMNS = (
    *("commits", "committed_at", "subject", "author", "verdict", "reason", "objective"),
    *("ordered_by", "ordered_at", "checks", "accepted_by", "accepted_at", "agents", "rounds"),
    *("notes", "path_count", "paths", "bundle_id"),
)
# A spreadsheet runs a cell that starts with one of these, also in their full-width forms. Where
# the separator is `;` or a tab, a cell can start in the middle of our text.
_FORMULA = re.compile(r'(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_LONGEST_CELL = 32_000  # Excel holds 32,767 characters


def text(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """One line for each change, with its people or its reason, and then the summary."""
    for row in rows:
        more = f" (+{len(row.commits) - 1})" if len(row.commits) > 1 else ""
        commit = f"{row.commits[-1][:10]}{more}"
        yield escape(f"{row.verdict:<9}{commit}  {row.committed_at[:10]}  {row.subject}") + "\n"
        details = [row.reason] if row.is_exception else [_people(row), *row.notes]
        if any(details):
            yield escape(f"{'':9}{'; '.join(details)}") + "\n"
    yield "\n" + "".join(f"{escape(line)}\n" for line in (summary.headline, *summary.limits))


def json_lines(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """One JSON object for each change."""
    return (line_of(msgspec.to_builtins(row)) for row in rows)


def spreadsheet(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """CSV with a heading. No cell can act as a formula."""
    yield _csv_line(COLUMNS)
    for row in rows:
        yield _csv_line(_cell(getattr(row, column)) for column in COLUMNS)


def markdown(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """The summary, a table of the exceptions, and one of all other changes."""
    listed = list(rows)
    yield f"# Audit of {table_cell(summary.name)}\n\n{summary.headline}\n"
    for title, last, some in (
        ("Exceptions", "Why", [row for row in listed if row.is_exception]),
        ("Covered and exempt changes", "People", [row for row in listed if not row.is_exception]),
    ):
        if some:
            yield f"\n## {title}\n\n| Verdict | Commit | Date | Change | {last} |\n"
            yield "|---|---|---|---|---|\n"
        for row in some:
            detail = (
                row.reason
                if row.is_exception
                else "; ".join(filter(None, [_people(row), *row.notes]))
            )
            cells = (row.verdict, f"`{row.commits[-1][:10]}`", row.committed_at[:10])
            texts = (table_cell(text or "-") for text in (row.subject, detail))
            yield f"| {' | '.join([*cells, *texts])} |\n"
    yield "".join(f"\n{table_cell(limit)}\n" for limit in summary.limits)


def _people(row: Row) -> str:
    if not row.ordered_by:
        return ""
    return f"ordered by {', '.join(row.ordered_by)}; accepted by {', '.join(row.accepted_by)}"


def _cell(value: object) -> str:
    written = "; ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return _FORMULA.sub(r"\1'", visible(written))[:_LONGEST_CELL]


def _csv_line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue()
