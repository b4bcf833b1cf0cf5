"""The report as one HTML file that loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from owp_verify import __version__
from owp_verify.reports import index, story, wording
from owp_verify.reports.html.delegation import Delegation
from owp_verify.reports.html.files import Files
from owp_verify.reports.html.markup import Content, Html, joined, note, table, tag, text
from owp_verify.reports.html.observation import Observation
from owp_verify.reports.html.timeline import Timeline, Timelines
from owp_verify.verdict import Claim, Finding, Report, Verdict, worst

__all__ = ["Observation", "article", "page"]

_MARKS = {Verdict.VERIFIED: "✓", Verdict.UNKNOWN: "?", Verdict.REFUTED: "✕"}
_SIGNS_FOR = {
    "maintainer": "order, approvals",
    "manager": "grants",
    "developer": "its own requests",
    "verifier": "check results",
    "sidecar": "every receipt",
    "acceptor": "decisions",
}
_CONTENT_BYTES = 1_000_000  # of diffs and evidence, over all inputs
_FINDING_BYTES = 400_000


def page(reports: Sequence[Report], articles: Sequence[Html]) -> str:
    """The whole page, from each input's report and `article`. Several inputs get an index."""
    verdicts = [report.verdict for report in reports]
    subject = reports[0].input if len(reports) == 1 else wording.tally(verdicts)
    main = [_index(reports) if len(reports) > 1 else None, articles]
    return document(f"{worst(verdicts)}: {subject}", main)


def document(title: str, main: Content) -> str:
    """A self-contained page around some content. It can load nothing, and run no script."""
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    style_digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_digest}'; base-uri 'none'"
    body = tag(
        "body",
        tag("main", main),
        tag("footer.note", f"Written by owp-verify {__version__}. This page itself is not signed."),
    )
    # The page is all ASCII, so it also prints correctly where the encoding is not UTF-8.
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}; form-action \'none\'">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n"
        f"<style>{style}</style></head>\n{body}</html>\n"
    )


def article(report: Report, seen: Observation, command: str, number: int, of: int) -> Html:
    """One input's part of the page. It is input `number` of `of`.

    `command` is the command line that reproduces its verdict.
    """
    prefix = f"{number}-" if of > 1 else ""
    timeline = Timelines(report, seen, prefix)
    files = Files(seen, timeline, max(_CONTENT_BYTES // of, 20_000))
    sections: dict[str, Content] = {}
    if report.findings:
        sections["Findings"] = _findings(report, timeline, prefix)
    if report.not_established:
        sections["Not established"] = tag("ul", [tag("li", n) for n in report.not_established])
    if report.bundle_id:
        sections |= {
            "Changes": files.changes(),
            "Timeline": timeline.each(Timeline.render),
            "Delegation": timeline.each(lambda one: Delegation(report, one).render()),
            "Evidence": files.evidence(),
            "Who signed what": _parties(report),
        }
    sections["Reproduce"] = [
        tag("pre.command", tag("span", text(command, 100_000))),
        note(f"It exits with {report.verdict.exit_code}, given the same bundle and keys."),
    ]
    if report.bundle_id:
        sections["Digests"] = _labelled("digests", story.digests(report))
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
    numbered = sorted(enumerate(reports, 1), key=lambda each: index.natural_order(each[1].input))
    rows = [
        tag(
            "tr",
            tag("td", _verdict(report.verdict)),
            tag("td", tag("a", report.input, href=f"#input-{number}")),
            [tag("td", cell) for cell in index.entry_for(report)],
        )
        for number, report in numbered
    ]
    overall = worst(verdicts)
    return tag(
        "article",
        tag(f"header.{overall}", _verdict(overall, "h1"), tag("p", wording.tally(verdicts))),
        table("index", ["Verdict", "Input", *index.HEADINGS], rows),
    )


def _summary(report: Report) -> Iterator[Content]:
    about = tag("p", tag("b", wording.headline(report)), tag("code", report.input))
    yield tag(f"header.{report.verdict}", _verdict(report.verdict, "h1"), about)
    if disclaimer := wording.disclaimer(report):
        yield tag("p.caution", disclaimer)
    yield _labelled("story", story.lines(report, longest_text=1900))
    if not wording.is_only_mismatch(report):
        yield tag("ul.claims", [_claim(claim, report) for claim in Claim])


def _claim(claim: Claim, report: Report) -> Html:
    optional = None if claim in report.required else tag("small", "not required")
    question = note(wording.CLAIM_QUESTIONS[claim])
    return tag("li", tag("h2", claim, optional), _verdict(report.claims[claim]), question)


def _labelled(name: str, lines: Iterable[story.Line]) -> Html:
    """A description list with the class `name`. Each item's class is its label, for the CSS."""
    items = []
    for label, words in lines:
        kind = "is-" + (label.lower().replace(" ", "-") or "continued")
        items.append([label and tag(f"dt.{kind}", label), tag(f"dd.{kind}", story.fill(words))])
    return tag(f"dl.{name}", items)


def _findings(report: Report, timeline: Timelines, prefix: str) -> Iterator[Content]:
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
                    tag("small", wording.affected_claims(finding)),
                ),
                tag("dl", _finding_lines(finding, report, timeline, longest)),
                id=f"{prefix}finding-{numbers[id(finding)]}",
            )
    if report.findings_omitted:
        yield note(f"{report.findings_omitted:,} more findings of the same codes are left out.")


def _finding_lines(
    finding: Finding, report: Report, timeline: Timelines, longest: int
) -> Iterator[Html]:
    for label, line in wording.finding_lines(finding, report):
        shown = text(line, longest)
        if label == "Where" and finding.receipt is not None:
            shown = timeline.link(finding.round, finding.receipt, shown)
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
