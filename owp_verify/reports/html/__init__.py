"""The report as one HTML file that loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from owp_verify import __version__
from owp_verify.reports import wording
from owp_verify.reports.html.delegation import Delegation
from owp_verify.reports.html.files import Files
from owp_verify.reports.html.markup import Content, Html, joined, note, table, tag, text
from owp_verify.reports.html.observation import Observation
from owp_verify.reports.html.timeline import Timeline
from owp_verify.verdict import Claim, Finding, Report, Verdict, worst

__all__ = ["Observation", "article", "page"]

_MARKS = {Verdict.VERIFIED: "✓", Verdict.UNKNOWN: "?", Verdict.REFUTED: "✕"}
_SIGNS_FOR = {
    "maintainer": "order, approvals",
    "manager": "grants",
    "developer": "its own requests",
    "verifier": "check results",
    "sidecar": "every receipt",
    "acceptor": "the decision",
}
_CONTENT_BYTES = 1_000_000  # of diffs and evidence, over all inputs
_FINDING_BYTES = 400_000


def page(reports: Sequence[Report], articles: Sequence[Html]) -> str:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    style_digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_digest}'; base-uri 'none'"
    verdicts = [report.verdict for report in reports]
    subject = reports[0].input if len(reports) == 1 else wording.tally(verdicts)
    body = tag(
        "body",
        tag("main", _index(reports) if len(reports) > 1 else None, articles),
        tag("footer.note", f"Written by owp-verify {__version__}. This page itself is not signed."),
    )
    # All text is ASCII by now, so it is also right where standard output is not UTF-8.
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}; form-action \'none\'">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', f'{worst(verdicts)}: {subject}')}\n"
        f"<style>{style}</style></head>\n{body}</html>\n"
    )


def article(report: Report, seen: Observation, command: str, number: int, of: int) -> Html:
    """One input's part of the page. `command` is the one that reproduces its verdict."""
    prefix = f"{number}-" if of > 1 else ""
    timeline = Timeline(report, seen, prefix)
    files = Files(seen, timeline, max(_CONTENT_BYTES // of, 20_000))
    sections: dict[str, Content] = {"Findings": _findings(report, timeline, prefix)}
    if report.bundle_id:
        sections |= {
            "Who signed what": _parties(report),
            "Delegation": Delegation(report, seen, timeline).render(),
            "Timeline": timeline.render(),
            "Changes": files.changes(),
            "Evidence": files.evidence(),
        }
    if report.not_established:
        sections["Not established"] = tag("ul", [tag("li", n) for n in report.not_established])
    sections["Reproduce"] = [
        tag("pre.command", tag("span", text(command, 100_000))),
        note(f"It exits with {report.verdict.exit_code}, given the same bundle and keys."),
    ]
    ids = {title: prefix + title.lower().replace(" ", "-") for title in sections}
    return tag(
        "article",
        _summary(report),
        tag("nav", [tag("a", title, href=f"#{ids[title]}") for title in sections]),
        [tag("section", tag("h2", title), sections[title], id=ids[title]) for title in sections],
        id=f"input-{number}",
    )


def _verdict(verdict: Verdict, element: str = "b") -> Html:
    return tag(
        f"{element}.verdict.{verdict}", tag("i", _MARKS[verdict], aria_hidden="true"), verdict
    )


def _index(reports: Sequence[Report]) -> Html:
    verdicts = [report.verdict for report in reports]
    rows = [
        tag(
            "tr",
            tag("td", _verdict(report.verdict)),
            tag("td", tag("a", report.input, href=f"#input-{number}")),
            tag("td", wording.gist(report)),
        )
        for number, report in enumerate(reports, 1)
    ]
    overall = worst(verdicts)
    return tag(
        "article",
        tag(f"header.{overall}", _verdict(overall, "h1"), tag("p", wording.tally(verdicts))),
        table("index", ["Verdict", "Input", "Summary"], rows),
    )


def _summary(report: Report) -> Iterator[Content]:
    about = tag("p", tag("code", report.input), tag("span", wording.headline(report)))
    yield tag(f"header.{report.verdict}", _verdict(report.verdict, "h1"), about)
    yield tag(
        "ul.claims",
        [
            tag(
                "li",
                tag(
                    "h2", claim, None if claim in report.required else tag("small", "not required")
                ),
                _verdict(report.claims[claim]),
                note(wording.CLAIM_QUESTIONS[claim]),
            )
            for claim in Claim
        ],
    )
    if report.bundle_id and report.claims[Claim.INTACT] is not Verdict.VERIFIED:
        yield tag("p.caution", wording.NOT_VOUCHED_FOR)
    facts = wording.facts(report, longest_objective=1900)
    yield tag("dl", [[label and tag("dt", label), tag("dd", fact)] for label, fact in facts])


def _findings(report: Report, timeline: Timeline, prefix: str) -> Iterator[Content]:
    if not report.findings:
        yield note("None.")
        return
    numbers = {id(finding): number for number, finding in enumerate(report.findings, 1)}
    longest = min(max(_FINDING_BYTES // len(report.findings), 160), 4000)
    for heading, party, findings in wording.by_party(report, report.findings):
        yield tag("h3", f"{heading} {party}")
        for finding in findings:
            yield tag(
                f"div.finding.{finding.kind.verdict}",
                tag(
                    "h4",
                    f"{finding.kind} ",
                    tag("code", finding.code),
                    tag("small", f"{finding.kind.verdict} for {', '.join(finding.claims)}"),
                ),
                tag("dl", _finding_lines(finding, report, timeline, longest)),
                id=f"{prefix}finding-{numbers[id(finding)]}",
            )
    if report.findings_omitted:
        yield note(f"{report.findings_omitted:,} more findings of the same codes are left out.")


def _finding_lines(
    finding: Finding, report: Report, timeline: Timeline, longest: int
) -> Iterator[Html]:
    for label, line in wording.finding_lines(finding, report):
        shown = text(line, longest)
        if label == "Where" and finding.receipt is not None:
            shown = timeline.link(finding.receipt, shown)
        yield joined([tag("dt", label), tag("dd", shown)])


def _parties(report: Report) -> Html:
    if not report.parties:
        return note("No validly signed record names the parties.")
    rows = [
        tag(
            "tr",
            tag("td", party.role),
            tag("td", text(party.name, 200)),
            tag("td", tag("code", f"{party.key_id[:40]}…", title=party.key_id)),
            tag("td", wording.counted(party.signed, "record")),
            tag("td.quiet", _SIGNS_FOR.get(party.role)),
            tag("td", tag("b" if party.trusted else "span", wording.key_source(party))),
        )
        for party in report.parties
    ]
    return table("parties", ["Role", "Party", "Key", "Signed", "Signs for", "Trust"], rows)
