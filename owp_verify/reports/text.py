"""The text report: which rows it has, and how they look as plain text.

`terminal` draws the same rows in colour. It is loaded only then, so a pipe never waits for rich.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from owp_verify.reports import index, story, wording
from owp_verify.reports.escaping import escape
from owp_verify.reports.rows import Row
from owp_verify.verdict import Claim, Report, Verdict, worst
lazy from owp_verify.reports import terminal

WIDTH = 100

_NARROWEST = 40
_BLANK = Row("", "", indent=0)


def render(report: Report, *, colour: bool = False, width: int = WIDTH) -> str:
    """The whole report for one input, wrapped to `width` columns."""
    return _draw(_rows(report), colour, max(width, _NARROWEST))


def one_line(report: Report, *, colour: bool = False) -> str:
    """One input's line in a list of many."""
    entry = index.entry_for(report)
    details = [
        entry.ordered and f"ordered {entry.ordered}",
        entry.decision,
        entry.commit and f"commit {entry.commit}",
    ]
    text = f"{report.input}  {entry.summary}"
    if any(details):
        text += f"  [{'; '.join(filter(None, details))}]"
    row = Row(report.verdict, text, indent=10, label_style=report.verdict, wraps=False)
    return _draw([row], colour, WIDTH)


def summary(verdicts: Sequence[Verdict], *, colour: bool = False) -> str:
    """The last line after many inputs, which counts the verdicts."""
    row = Row("", wording.tally(verdicts), indent=0, style=worst(verdicts), wraps=False)
    return _draw([_BLANK, row], colour, WIDTH)


def _rows(report: Report) -> Iterator[Row]:
    verdict = report.verdict
    yield Row(verdict, report.input, indent=len(verdict) + 2, label_style=verdict, wraps=False)
    yield Row("", wording.headline(report), indent=0, style="heading")
    if disclaimer := wording.disclaimer(report):
        yield Row("", disclaimer, indent=0)
    for label, words in [*story.lines(report), *story.keys(report)]:
        style = "note" if label in (story.NOTE, story.OVERRIDDEN) else "label"
        yield Row(label, story.fill(words), label_style=style)
    yield from _claims(report)
    yield from _findings(report)
    if report.not_established:
        yield Row("", "Not established", indent=0, style="heading")
        yield from (Row("  -", limit, indent=4) for limit in report.not_established)
    for label, words in story.digests(report, with_base=False):
        yield Row(label, story.fill(words), style="label")


def _claims(report: Report) -> Iterator[Row]:
    """The verdict on each claim, unless the headline already says it all."""
    is_all_verified = report.verdict is Verdict.VERIFIED and len(report.required) == len(Claim)
    if is_all_verified or wording.is_only_mismatch(report):
        return
    words = {claim: f"{claim} {report.claims[claim]}" for claim in Claim}
    required = "  ".join(words[claim] for claim in Claim if claim in report.required)
    yield Row("Claims", required, indent=8, style="verdicts")
    for claim in Claim:
        if claim not in report.required:
            yield Row("", f"{words[claim]} (not required)", indent=8, style="verdicts")


def _findings(report: Report) -> Iterator[Row]:
    for heading, party, findings in wording.by_party(report, report.findings):
        yield _BLANK
        yield Row("", f"{heading} {party}".rstrip(), indent=0, style="heading")
        for number, finding in enumerate(findings):
            if number:
                yield _BLANK
            title = [f"{finding.kind} {finding.code}", wording.affected_claims(finding)]
            yield Row("", ", ".join(filter(None, title)), indent=2, style=finding.kind.verdict)
            for label, text in wording.finding_lines(finding, report):
                yield Row(f"    {label}", text)
    if omitted := report.findings_omitted:
        yield _BLANK
        yield Row("", f"{omitted} more findings of the same codes are left out.", indent=0)
    if report.findings:
        yield _BLANK


def _draw(rows: Iterable[Row], colour: bool, width: int) -> str:
    safe = [_fit(row._replace(text=escape(row.text)), width) for row in rows]
    if colour:
        return terminal.draw(safe, width)
    return "".join(f"{line}\n" for row in safe for line in _plain_lines(row, width))


def _fit(row: Row, width: int) -> Row:
    """Move a long single word to the left if it then fits, so that a digest can be copied whole."""
    room = width - len(row.text)
    if " " not in row.text and len(row.label) < room < row.indent:
        return row._replace(indent=room)
    return row


def _plain_lines(row: Row, width: int) -> list[str]:
    label = row.label.ljust(row.indent)
    if not row.wraps or not row.text:
        return [label + row.text]
    return textwrap.wrap(
        row.text,
        width,
        initial_indent=label,
        subsequent_indent=" " * row.indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
