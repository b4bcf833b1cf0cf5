"""An audit as one HTML page for a non-programmer: the answer, the exceptions, then the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from owp_verify.reports.html import document
from owp_verify.reports.html.markup import Content, Html, note, table, tag
from owp_verify.repository.audit_reports.rows import Row, Summary, counted
from owp_verify.repository.judging import EXEMPT
from owp_verify.verdict import Finding

_MOST_BARS = 52
_WIDTH, _HEIGHT, _MARGIN = 1000, 150, 22
_BARS_FOR_A_DATE = 8
# From the bottom of a bar to its top, with the words of the legend.
_LAYERS = {
    "REFUTED": "Exception: the evidence speaks against it",
    "UNKNOWN": "Exception: evidence is missing",
    "VERIFIED": "Authorized, tested and accepted",
    EXEMPT: "Needs no evidence",
}
# The usual exceptions, for a reader who knows none of the finding's own words.
_TITLES = {
    "change-uncovered": "No signed order, test or acceptance matches this change.",
    "not-accepted": "It lacks a valid acceptance.",
    "rejected": "A reviewer rejected it.",
    "withdrawn": "A reviewer withdrew their acceptance.",
    "trust-in-doubt": "The list of trusted people was changed earlier, without approval.",
    "check-pending": "A required test has no result.",
    "check-failed": "A required test failed.",
    "policy-unmet": "It does not meet the team's policy.",
    "change-outside-roots": "It changes files that its order did not allow.",
}
_WORDS = {
    "VERIFIED": "Signatures show that a listed person ordered the work, that the required "
    "tests passed, and that enough listed people accepted exactly this change.",
    EXEMPT: "It changes only files for which the team's policy asks no evidence.",
    "UNKNOWN": "Some of that evidence is missing, as after a direct push. This is an exception.",
    "REFUTED": "The evidence speaks against it, as a failed test or a rejection does. This is an "
    "exception.",
    "Job": "The signed record of one piece of work: its order, what was done, and its tests.",
    "Trust file": "The team's list of people, their keys, and the rules that changes must meet.",
    "Not recorded": "No record was made of how a part was written, as when a person edits by hand. "
    "That part is tested and accepted like the rest.",
}


def render(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """The whole page."""
    exceptions, others = list[Html](), list[Html]()
    for row in rows:
        (exceptions if row.is_exception else others).append(_table_row(row))
    answer = counted(summary.exceptions, "exception") if summary.exceptions else "No exceptions"
    title = [tag("h1", tag("span.verdict", answer)), tag("p", summary.headline)]
    days, headings = sorted(summary.by_day), ("Result", "Date", "Change")
    period = f", with changes from {days[0]} to {days[-1]}" if days else ""
    main = [
        tag(f"header.{summary.verdict}", title),
        note(f"An audit of the commits {summary.name}{period}. ", summary.sample),
    ]
    if exceptions:
        main.append(_section("Exceptions", table("audit", (*headings, "Why"), exceptions)))
    if days:
        main.append(_section("Coverage over time", _picture(summary)))
    words = [tag("p", tag("b", f"{word}: "), meaning) for word, meaning in _WORDS.items()]
    limits = [
        "This does not show that a test is a good one, or who typed a line. Each date and each "
        "commit's author is its writer's own word.",
        *summary.limits,
        f"The last commit is {summary.end}.",
    ]
    main.append(_section("How to read this", words, [note(limit) for limit in limits]))
    if others:
        listed = table("audit", (*headings, "Who and how"), others)
        main.append(_section("Covered and exempt changes", listed))
    yield document(f"{answer}: audit of {summary.name}", main)


def _section(title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), *content)


def _table_row(row: Row) -> Html:
    commits = f"{len(row.commits)} commits, up to " * (len(row.commits) > 1) + row.commits[-1][:12]
    files = counted(row.path_count, "file") if row.path_count != 1 else row.paths[0]
    change = [tag("p", row.subject), note(f"{commits}, by {row.author}"), note(files)]
    return tag(
        f"tr.{row.verdict}",
        tag("td", tag("b.verdict", row.verdict)),
        tag("td.date", row.committed_at[:10]),
        tag("td", change),
        tag("td", _details(row)),
    )


def _details(row: Row) -> Iterator[Html]:
    # A later finding with the same code is the policy's, which also gives the cause.
    for finding in list({finding.code: finding for finding in row.findings}.values())[:5]:
        yield from _explained(finding)
    if row.verdict == EXEMPT:
        yield tag("p", f"Only exempt files: {', '.join(row.paths[:5]) or 'none changed'}.")
    if row.ordered_by:
        accepted = f", and accepted by {', '.join(row.accepted_by)}" if row.accepted_by else ""
        yield tag("p", f"Ordered by {', '.join(row.ordered_by)}{accepted}.")
        facts = [f"order: {row.objective}"] * (row.objective != row.subject)
        facts += [f"tested with {check}" for check in row.checks] + row.agents + row.notes
        if facts:
            yield note(_sentence("; ".join(facts)))


def _explained(finding: Finding) -> Iterator[Html]:
    if finding.code in _TITLES:
        yield tag("p", tag("b", _TITLES[finding.code]))
    is_about_all = finding.where in ("change", "decision", "withdrawal")
    yield note(
        _sentence(finding.message if is_about_all else f"{finding.where}: {finding.message}")
    )


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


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
        if position % _BARS_FOR_A_DATE == 0 and position * width < _WIDTH * 0.9:
            place = {"x": position * width, "y": top + _MARGIN - 5}
            at = {name: f"{value:.1f}" for name, value in place.items()}
            shapes.append(tag("text", str(start), fill="currentColor", font_size="13", **at))
        for verdict, meaning in _LAYERS.items():
            if count := period[verdict]:
                # One exception among thousands of changes must still be seen.
                top -= (height := max(count / most * _HEIGHT, 4))
                place = {"x": position * width, "y": top, "width": width * 0.85, "height": height}
                label = tag("title", f"From {start}: {count}. {meaning}")
                shapes.append(
                    tag(f"rect.{verdict}", label, **{k: f"{v:.1f}" for k, v in place.items()})
                )
    view = f"0 0 {_WIDTH} {_HEIGHT + 2 * _MARGIN}"
    legend = [tag(f"span.key.{verdict}", meaning) for verdict, meaning in _LAYERS.items()]
    caption = f"Each bar is {counted(span, 'day')}, and the highest has {counted(most, 'change')}."
    return tag(
        "figure.coverage",
        tag("svg", shapes, viewBox=view, role="img", aria_label=caption),
        tag("figcaption", note(caption), tag("p", legend)),
    )
