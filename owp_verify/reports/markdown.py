"""The report as GitHub Flavored Markdown, for a job summary or a comment.

Whatever comes from a bundle stands in a code span. Escapes would not do: a forge turns bare
addresses, @names and #numbers into links after it has undone them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from owp_verify.credentials.masking import clipped
from owp_verify.reports import wording
from owp_verify.reports.escaping import escape
from owp_verify.verdict import Claim, Finding, Report, Verdict, worst

_MOST_BYTES = 900_000  # GitHub drops a job summary that is over 1 MiB
_MOST_FINDINGS = 50
_LONGEST_TEXT = 1000
_LINE_BREAK = "\\\n  "


def render(reports: Sequence[Report]) -> str:
    if len(reports) == 1:
        return "".join(_within(_MOST_BYTES, _report(reports[0])))
    verdicts = [report.verdict for report in reports]
    worst_first = sorted(reports, key=lambda report: -report.verdict.exit_code)
    rows = (f"| {r.verdict} | {_cell(r.input)} | {_cell(wording.gist(r))} |\n" for r in worst_first)
    details = ("\n" + "".join(_report(r)) for r in worst_first if r.verdict is not Verdict.VERIFIED)
    return "".join(
        [
            f"# {worst(verdicts)}\n\n{wording.tally(verdicts)}\n\n",
            "| Verdict | Input | Summary |\n|---|---|---|\n",
            *_within(_MOST_BYTES // 2, rows),
            *_within(_MOST_BYTES // 2, details),
        ]
    )


def _within(budget: int, pieces: Iterable[str]) -> Iterator[str]:
    for piece in pieces:
        budget -= len(piece.encode())
        if budget < 0:
            yield "\nThe rest is left out for its size; `--format json` has all of it.\n"
            return
        yield piece


def _report(report: Report) -> Iterator[str]:
    yield f"## {report.verdict}: {_code(report.input)}\n\n{wording.headline(report)}\n\n"
    yield "| Claim | Verdict | Asks |\n|---|---|---|\n"
    for claim in Claim:
        optional = "" if claim in report.required else " (not required)"
        verdict = f"**{report.claims[claim]}**{optional}"
        yield f"| {claim} | {verdict} | {wording.CLAIM_QUESTIONS[claim]} |\n"
    yield from _findings(report)
    if report.bundle_id:
        yield "\n### The work\n"
        if report.claims[Claim.INTACT] is not Verdict.VERIFIED:
            yield f"\n{wording.NOT_VOUCHED_FOR}\n"
        for label, text in wording.facts(report):
            yield f"\n- {label}: {_code(text)}" if label else f"{_LINE_BREAK}{_code(text)}"
        yield "\n"
    if report.parties:
        yield "\n| Role | Party | Key | Signed | Trust |\n|---|---|---|--:|---|\n"
    for party in report.parties:
        cells = [party.role, party.name, party.key_id[:20]]
        source = _cell(wording.key_source(party))
        yield f"| {' | '.join(map(_cell, cells))} | {party.signed:,} | {source} |\n"
    if report.not_established:
        yield "\n### Not established\n\n"
        yield from (f"- {_prose(limit)}\n" for limit in report.not_established)


def _findings(report: Report) -> Iterator[str]:
    # The first of each code goes ahead of any repeat, so that a flood of one hides no other.
    firsts = {finding.code: finding for finding in reversed(report.findings)}
    shown = sorted(report.findings, key=lambda f: f is not firsts[f.code])[:_MOST_FINDINGS]
    for heading, party, findings in wording.by_party(report, shown):
        yield f"\n### {heading} {party and _code(party)}".rstrip() + "\n\n"
        yield from (_finding(finding, report) for finding in findings)
    if left_out := len(report.findings) - len(shown) + report.findings_omitted:
        yield f"\nLeft out: {wording.counted(left_out, 'more finding')}.\n"


def _finding(finding: Finding, report: Report) -> str:
    lines = [f"- **{finding.kind} {finding.code}**, bears on {', '.join(finding.claims)}"]
    for label, text in wording.finding_lines(finding, report):
        lines.append(f"{label}: {_prose(text) if label == 'Next' else _code(text)}")
    return _LINE_BREAK.join(lines) + "\n"


def _prose(text: str) -> str:
    """A sentence of ours, which may quote a bundle. Only plain words go outside a code span."""
    is_plain = re.fullmatch(r"[A-Z](?:[A-Za-z0-9 ,;'()-]|[.:](?= |$)|\.(?=\d))*", text)
    return text if is_plain else _code(text)


def _code(text: str) -> str:
    text = escape(clipped(text, _LONGEST_TEXT))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    if len(fence) > 8:  # some parsers give up on a long fence
        text, fence = text.replace("`", "\\x60"), "`"
    padding = " " * (len(fence) > 1 or not text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _cell(text: str) -> str:
    return _code(text.replace("|", "\\x7c"))
