"""The report as GitHub Flavored Markdown, for a job summary or a comment.

All text from a bundle is put in code spans. Backslash escapes are not enough, because GitHub
removes them first and then turns addresses, @names and #numbers into links.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from owp_verify.credentials.masking import clipped
from owp_verify.reports import index, story, wording
from owp_verify.reports.escaping import escape
from owp_verify.verdict import Claim, Finding, Report, Verdict, worst

_MOST_BYTES = 900_000  # GitHub drops a job summary that is over 1 MiB
_MOST_FINDINGS = 50
_LONGEST_TEXT = 1000
_LINE_BREAK = "\\\n  "


def render(reports: Sequence[Report]) -> str:
    """One report in full, or an index of several followed by those that are not VERIFIED."""
    if len(reports) == 1:
        return "".join(_within(_MOST_BYTES, _report(reports[0])))
    verdicts = [report.verdict for report in reports]
    by_name = sorted(reports, key=lambda report: index.natural_order(report.input))
    # The worst come first, so that they are never the ones that are cut for size.
    worst_first = sorted(by_name, key=lambda report: -report.verdict.exit_code)
    rows = map(_index_row, worst_first)
    details = ("\n" + "".join(_report(r)) for r in worst_first if r.verdict is not Verdict.VERIFIED)
    return "".join(
        [
            f"# {worst(verdicts)}\n\n{wording.tally(verdicts)}\n\n",
            f"| Verdict | Input | {' | '.join(index.HEADINGS)} |\n",
            "|---" * (2 + len(index.HEADINGS)) + "|\n",
            *_within(_MOST_BYTES // 2, rows),
            *_within(_MOST_BYTES // 2, details),
        ]
    )


def _index_row(report: Report) -> str:
    cells = [cell and table_cell(cell) for cell in (report.input, *index.entry_for(report))]
    return f"| {report.verdict} | {' | '.join(cells)} |\n"


def _within(budget: int, pieces: Iterable[str]) -> Iterator[str]:
    """Pass pieces on until `budget` bytes are used, and then say that the rest is left out."""
    for piece in pieces:
        budget -= len(piece.encode())
        if budget < 0:
            yield "\nThe rest is left out for its size; `--format json` has all of it.\n"
            return
        yield piece


def _report(report: Report) -> Iterator[str]:
    yield f"## {report.verdict}: {code_span(report.input)}\n\n**{wording.headline(report)}**\n"
    if disclaimer := wording.disclaimer(report):
        yield f"\n{disclaimer}\n"
    yield from _list(story.lines(report))
    if not wording.is_only_mismatch(report):
        yield "\n| Claim | Verdict | Asks |\n|---|---|---|\n"
        for claim in Claim:
            optional = "" if claim in report.required else " (not required)"
            verdict = f"**{report.claims[claim]}**{optional}"
            yield f"| {claim} | {verdict} | {wording.CLAIM_QUESTIONS[claim]} |\n"
    yield from _findings(report)
    if report.not_established:
        yield "\n### Not established\n\n"
        yield from (f"- {_prose(limit)}\n" for limit in report.not_established)
    if report.bundle_id:
        yield "\n### Keys and digests\n"
    if report.parties:
        yield "\n| Role | Party | Key | Signed | Trust |\n|---|---|---|--:|---|\n"
    for party in report.parties:
        cells = [party.role, party.name, party.key_id[:20]]
        source = table_cell(wording.key_source(party))
        yield f"| {' | '.join(map(table_cell, cells))} | {party.signed:,} | {source} |\n"
    yield from _list(story.digests(report))


def _list(lines: Iterable[story.Line]) -> Iterator[str]:
    for label, words in lines:
        text = story.fill(words, code_span)
        yield f"\n- **{label}:** {text}" if label else f"{_LINE_BREAK}{text}"
    yield "\n"


def _findings(report: Report) -> Iterator[str]:
    # Show the first finding of each code before any repeats, so one code cannot hide the others.
    firsts = {finding.code: finding for finding in reversed(report.findings)}
    shown = sorted(report.findings, key=lambda f: f is not firsts[f.code])[:_MOST_FINDINGS]
    for heading, party, findings in wording.by_party(report, shown):
        yield f"\n### {heading} {party and code_span(party)}".rstrip() + "\n\n"
        yield from (_finding(finding, report) for finding in findings)
    if left_out := len(report.findings) - len(shown) + report.findings_omitted:
        yield f"\nLeft out: {wording.counted(left_out, 'more finding')}.\n"


def _finding(finding: Finding, report: Report) -> str:
    title = [f"- **{finding.kind} {finding.code}**", wording.affected_claims(finding)]
    lines = [", ".join(filter(None, title))]
    for label, text in wording.finding_lines(finding, report):
        lines.append(f"{label}: {_prose(text) if label == 'Next' else code_span(text)}")
    return _LINE_BREAK.join(lines) + "\n"


def _prose(text: str) -> str:
    """Write a sentence of ours. It may quote a bundle, so use a code span unless it is plain."""
    is_plain = re.fullmatch(r"[A-Z](?:[A-Za-z0-9 ,;'()-]|[.:](?= |$)|\.(?=\d))*", text)
    return text if is_plain else code_span(text)


def code_span(text: str) -> str:
    """Quote any text, so that it stays text."""
    text = escape(clipped(text, _LONGEST_TEXT))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    if len(fence) > 8:  # some parsers give up on a long fence
        text, fence = text.replace("`", "\\x60"), "`"
    padding = " " * (len(fence) > 1 or not text)
    return f"{fence}{padding}{text}{padding}{fence}"


def table_cell(text: str) -> str:
    """Any text as a code span that stays inside one cell of a table."""
    return code_span(text.replace("|", "\\x7c"))
