"""An audit as one HTML page for a non-programmer: the answer, the exceptions, then the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from owp_verify.reports.html import document
from owp_verify.reports.html.markup import Content, Html, note, table, tag
from owp_verify.repository.audit_reports.rows import Row, Summary
from owp_verify.repository.judging import EXEMPT

_MOST_BARS = 52
_WIDTH, _HEIGHT, _MARGIN = 1000, 150, 22
# From the bottom of a bar to its top, with the words of the legend.
_LAYERS = {
    "REFUTED": "Exception: the evidence speaks against it",
    "UNKNOWN": "Exception: evidence is missing",
    "VERIFIED": "Authorized, tested and accepted",
    EXEMPT: "Needs no evidence",
}


def render(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """The whole page."""
    exceptions, others = list[Html](), list[Html]()
    for row in rows:
        (exceptions if row.is_exception else others).append(_table_row(row))
    tone = {0: "VERIFIED", 3: "UNKNOWN", 4: "REFUTED"}[summary.exit_code]
    answer = f"{summary.exceptions:,} exception(s)" if summary.exceptions else "No exceptions"
    headings = ("Result", "Date", "Change")
    main = [
        tag(f"header.{tone}", tag("h1", tag("span.verdict", answer)), tag("p", summary.headline)),
        note(f"Audit of {summary.name}. ", summary.sample),
        _section("Exceptions", table("audit", (*headings, "Why"), exceptions))
        if exceptions
        else None,
        _section("Coverage over time", _picture(summary)) if summary.by_day else None,
        _section("Covered and exempt changes", table("audit", (*headings, "Who and how"), others))
        if others
        else None,
        _section(
            "What this does not show",
            tag(
                "p",
                "That a check is a good one, or who typed a line. A date is its writer's own word.",
            ),
            tag("p", summary.limits[-1]),
            note(f"The last commit is {summary.end}."),
        ),
    ]
    yield document(f"{answer}: audit of {summary.name}", main)


def _section(title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), *content)


def _table_row(row: Row) -> Html:
    commits = f"{len(row.commits)} commits, up to " * (len(row.commits) > 1) + row.commits[-1][:12]
    change = [tag("p", row.subject), note(f"{commits}, by {row.author}; {row.path_count} file(s)")]
    return tag(
        f"tr.{row.verdict}",
        tag("td", tag("b.verdict", row.verdict)),
        tag("td.date", row.committed_at[:10]),
        tag("td", change),
        tag("td", _details(row)),
    )


def _details(row: Row) -> Iterator[Html]:
    for finding in row.findings[:5]:
        yield tag("p", finding.message[:1].upper() + finding.message[1:] + ".")
    if row.verdict == EXEMPT:
        yield tag("p", f"Only exempt files: {', '.join(row.paths[:5]) or 'none changed'}.")
    if row.ordered_by:
        accepted = f", accepted by {', '.join(row.accepted_by)}" if row.accepted_by else ""
        yield tag("p", f"Ordered by {', '.join(row.ordered_by)}{accepted}: {row.objective}")
        facts = [f"tested with {check}" for check in row.checks] + row.agents + row.notes
        yield note("; ".join(facts))


def _picture(summary: Summary) -> Html:
    """A bar for each period, as high as its number of changes, and split by verdict."""
    days = {date.fromisoformat(day): counts for day, counts in summary.by_day.items()}
    first, last = min(days), max(days)
    span = (last - first).days // _MOST_BARS + 1
    periods = [Counter[str]() for _ in range((last - first).days // span + 1)]
    for day, counts in days.items():
        periods[(day - first).days // span].update(counts)
    most, width = max(period.total() for period in periods), min(_WIDTH / len(periods), 80)
    shapes = []
    for position, period in enumerate(periods):
        top, start = float(_HEIGHT + _MARGIN), first + timedelta(position * span)
        for verdict, meaning in _LAYERS.items():
            if count := period[verdict]:
                # One exception among thousands of changes must still be seen.
                top -= (height := max(count / most * _HEIGHT, 4))
                place = {"x": position * width, "y": top, "width": width * 0.85, "height": height}
                label = tag("title", f"From {start}: {count}. {meaning}")
                shapes.append(
                    tag(f"rect.{verdict}", label, **{k: f"{v:.1f}" for k, v in place.items()})
                )
    view = f"0 0 {_WIDTH} {_HEIGHT + _MARGIN}"
    legend = [tag(f"span.key.{verdict}", meaning) for verdict, meaning in _LAYERS.items()]
    caption = (
        f"{first} to {last}. Each bar is {span} day(s), and the highest has {most:,} change(s)."
    )
    return tag(
        "figure.coverage",
        tag("svg", shapes, viewBox=view, role="img", aria_label=caption),
        tag("figcaption", note(caption), tag("p", legend)),
    )
