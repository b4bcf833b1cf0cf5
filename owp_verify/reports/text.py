"""The report for a person at a terminal."""

import textwrap
from collections.abc import Iterator

from owp_verify.replay.candidate import some_of
from owp_verify.reports.plain import inert
from owp_verify.verdict import Claim, Finding, Party, Report, Verdict

_LABEL_WIDTH = 12
_COLOURS = {Verdict.VERIFIED: "1;32", Verdict.UNKNOWN: "1;33", Verdict.REFUTED: "1;31"}
_LONGEST_OBJECTIVE = 240
_COMPARED = {"commit": "your commit", "candidate": "your folder", "replay": "its replay"}


def headline(report: Report) -> str:
    """What the verdict says, in a sentence."""
    claims = [claim for claim in report.required if report.claims[claim] is report.verdict]
    if report.verdict is Verdict.VERIFIED:
        return f"Established: {', '.join(claims)}."
    lead = "Refuted" if report.verdict is Verdict.REFUTED else "Not established"
    return f"{lead}: {', '.join(claims)}."


def party_name(report: Report, key_id: str) -> str:
    parties = [party for party in report.parties if party.key_id == key_id]
    if not parties:
        return key_id
    roles = ", ".join(party.role for party in parties)
    return f"{parties[0].trusted_as or parties[0].name} ({roles}, {key_id[:20]})"


def render(report: Report, *, colour: bool = False, width: int = 100) -> str:
    page = _Page(colour, width)
    page.lines.append(f"{page.verdict(report.verdict)}  {inert(report.input)}")
    page.row("", headline(report))
    if report.bundle_id:
        page.row("Bundle", report.bundle_id)
    for label, text in _facts(report):
        page.row(label, text)
    for index, party in enumerate(report.parties):
        page.row("" if index else "Parties", _party(party, report))
    page.lines.append(
        "Claims".ljust(_LABEL_WIDTH) + "  ".join(_claim(c, report, page) for c in Claim)
    )
    for finding in report.findings:
        _finding(finding, report, page)
    if report.findings_omitted:
        page.lines += [
            "",
            f"{report.findings_omitted} more findings of the same codes are left out.",
        ]
    if report.not_established:
        page.lines += ["", "Not established"]
        for limit in report.not_established:
            page.row("  -", limit, indent=4)
    return "\n".join(page.lines) + "\n"


class _Page:
    def __init__(self, colour: bool, width: int) -> None:
        self.lines: list[str] = []
        self._colour = colour
        self._width = max(width, 40)

    def verdict(self, verdict: Verdict, text: str | None = None) -> str:
        text = text or verdict.value
        return f"\x1b[{_COLOURS[verdict]}m{text}\x1b[0m" if self._colour else text

    def row(self, label: str, text: str, indent: int = _LABEL_WIDTH) -> None:
        self.lines += textwrap.wrap(
            inert(text),
            self._width,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    if order := report.work_order:
        objective = order.objective
        cut = len(objective) > _LONGEST_OBJECTIVE
        yield "Ordered", objective[:_LONGEST_OBJECTIVE] + " ..." * cut
        base = [order.repository, order.base_commit and f"from commit {order.base_commit[:12]}"]
        writable = f"may write {some_of(order.write_roots, 5) or 'nothing'}"
        yield "", ", ".join(filter(None, [*base, writable]))
        yield "Work order", order.digest
    history = report.history
    if history.receipts:
        level = f"; actions are {history.level}" if history.level else ""
        yield "History", f"{history.receipts:,} receipts, {history.denied:,} denied{level}"
    if candidate := report.candidate:
        name = (
            f"commit {candidate.commit}"
            if candidate.commit
            else f"tree {candidate.manifest_digest}"
        )
        matched = " and ".join(_COMPARED[what] for what in candidate.compared)
        yield "Candidate", f"{name}, matches {matched}" if matched else name
        if candidate.changed_paths:
            yield "", f"changes {some_of(candidate.changed_paths, 5)}"


def _party(party: Party, report: Report) -> str:
    width = min(max(len(other.name) for other in report.parties), 20)
    yours = f"your key for {party.trusted_as}" if party.trusted_as else "your key"
    source = yours if party.trusted else "key from the bundle"
    who = f"{party.role:<10}  {party.name:<{width}}  {party.key_id[:20]}"
    return f"{who}  signed {party.signed:<3,}  {source}"


def _claim(claim: Claim, report: Report, page: _Page) -> str:
    optional = "" if claim in report.required else " (not required)"
    return f"{claim} {page.verdict(report.claims[claim])}{optional}"


def _finding(finding: Finding, report: Report, page: _Page) -> None:
    title = page.verdict(finding.kind.verdict, f"{finding.kind} {finding.code}")
    page.lines += ["", f"{title}, bears on {', '.join(finding.claims)}"]
    page.row("  Where", finding.where)
    page.row("  What", finding.message)
    if finding.signer:
        page.row("  Signer", party_name(report, finding.signer))
    if finding.actor and finding.actor != finding.signer:
        page.row("  Actor", party_name(report, finding.actor))
    page.row("  Next", finding.advice)
