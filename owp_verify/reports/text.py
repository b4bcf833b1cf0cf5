"""The report for a person at a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from owp_verify.reports import wording
from owp_verify.reports.escaping import escape
from owp_verify.verdict import Claim, Party, Report, Verdict, worst

WIDTH = 100

_LABEL_WIDTH = 12
_COLOURS = {Verdict.VERIFIED: "1;32", Verdict.UNKNOWN: "1;33", Verdict.REFUTED: "1;31"}


def render(report: Report, *, colour: bool = False, width: int = WIDTH) -> str:
    page = _Page(colour, width)
    page.lines.append(f"{page.verdict(report.verdict)}  {escape(report.input)}")
    page.row("", wording.headline(report))
    for label, text in wording.facts(report):
        page.row(label, text)
    for index, line in enumerate(_parties(report.parties)):
        page.row("" if index else "Parties", line)
    if any(c not in report.required or report.claims[c] is not report.verdict for c in Claim):
        _claims(report, page)  # else the headline has them all
    _findings(report, page)
    if report.not_established:
        page.lines += [""] * bool(report.findings) + ["Not established"]
        for limit in report.not_established:
            page.row("  -", limit, indent=4)
    return "\n".join(page.lines) + "\n"


def one_line(report: Report, *, colour: bool = False) -> str:
    verdict = _Page(colour).verdict(report.verdict, report.verdict.ljust(8))
    return f"{verdict}  {escape(report.input)}  {escape(wording.gist(report))}\n"


def summary(verdicts: Sequence[Verdict], *, colour: bool = False) -> str:
    return f"\n{_Page(colour).verdict(worst(verdicts), wording.tally(verdicts))}\n"


class _Page:
    def __init__(self, colour: bool, width: int = WIDTH) -> None:
        self.lines: list[str] = []
        self._colour = colour
        self._width = max(width, 40)

    def verdict(self, verdict: Verdict, text: str | None = None) -> str:
        text = text or verdict.value
        return f"\x1b[{_COLOURS[verdict]}m{text}\x1b[0m" if self._colour else text

    def row(self, label: str, text: str, indent: int = _LABEL_WIDTH) -> None:
        text = escape(text)
        if " " not in text and len(label) < self._width - len(text) < indent:
            indent = self._width - len(text)  # a digest is copied whole, so it moves to the left
        self.lines += textwrap.wrap(
            text,
            self._width,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _parties(parties: Sequence[Party]) -> Iterator[str]:
    names = [p.role if p.name == p.role else f"{p.role} {p.name}" for p in parties]
    width = min(max(map(len, names), default=0), 18)
    for name, party in zip(names, parties, strict=True):
        source = wording.key_source(party).removeprefix("key ")  # it stands beside the key
        yield f"{name:<{width}}  signed {party.signed:<2,} {party.key_id[:20]}  {source}"


def _claims(report: Report, page: _Page) -> None:
    """Those that are not required get a line each, since they would not fit beside the others."""
    words = {claim: f"{claim} {page.verdict(report.claims[claim])}" for claim in Claim}
    required = "  ".join(words[claim] for claim in Claim if claim in report.required)
    page.lines.append("Claims".ljust(_LABEL_WIDTH) + required)
    for claim in Claim:
        if claim not in report.required:
            page.lines.append(f"{'':<{_LABEL_WIDTH}}{words[claim]} (not required)")


def _findings(report: Report, page: _Page) -> None:
    for heading, party, findings in wording.by_party(report, report.findings):
        page.lines += ["", escape(f"{heading} {party}").rstrip()]
        for index, finding in enumerate(findings):
            title = page.verdict(finding.kind.verdict, f"{finding.kind} {finding.code}")
            page.lines += [""] * bool(index)
            page.lines.append(f"  {title}, bears on {', '.join(finding.claims)}")
            for label, text in wording.finding_lines(finding, report):
                page.row(f"    {label}", text)
    if omitted := report.findings_omitted:
        page.lines += ["", f"{omitted} more findings of the same codes are left out."]
