"""What the formats for people say about a report. Each format escapes it in its own way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from owp_verify.credentials.masking import clipped
from owp_verify.replay.candidate import some_of
from owp_verify.verdict import Claim, Finding, Kind, Party, Report, Verdict

CLAIM_QUESTIONS = {
    Claim.INTACT: "Is it whole, and signed with keys that you trust?",
    Claim.AUTHORIZED: "Was every action within its grant, quota and causal order?",
    Claim.TESTED: "Did the required checks pass on this candidate?",
    Claim.ACCEPTED: "Did the Acceptor accept just this history and candidate?",
}
NOT_VOUCHED_FOR = "The bundle is not shown to be intact, so nothing that it says is established."
MASKED = "What looks like a credential is masked, so a change to it may not show."

_COMPARED = {"commit": "your commit", "candidate": "your files", "replay": "its replay"}
_DAMAGE = "Missing or damaged, which anyone could have caused"
_NO_PARTY = {
    Kind.ALTERED: _DAMAGE,
    Kind.MISSING: _DAMAGE,
    Kind.MISMATCH: "Not what you asked for",
}


def headline(report: Report) -> str:
    """What the verdict says, in a sentence."""
    claims = [claim for claim in report.required if report.claims[claim] is report.verdict]
    if report.verdict is Verdict.VERIFIED:
        return f"Established: {', '.join(claims)}."
    lead = "Refuted" if report.verdict is Verdict.REFUTED else "Not established"
    return f"{lead}: {', '.join(claims)}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def candidate_words(commit: str | None, tree: str | None) -> str:
    return f"commit {commit}" if commit else f"tree {tree}"


def tally(verdicts: Sequence[Verdict]) -> str:
    counts = Counter(verdicts)
    each = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict)
    return f"{counted(len(verdicts), 'input')}: {each}"


def deciding_findings(report: Report) -> list[Finding]:
    """Those that bear on a required claim, the ones that refute first."""
    bearing = [f for f in report.findings if not set(f.claims).isdisjoint(report.required)]
    return sorted(bearing, key=lambda finding: -finding.kind.verdict.exit_code)


def gist(report: Report) -> str:
    """The chief reason for the verdict, or else what the work was."""
    findings = deciding_findings(report)
    if not findings:
        return clipped(report.work_order.objective, 60) if report.work_order else headline(report)
    more = len(report.findings) + report.findings_omitted - 1
    first = f"{findings[0].code} ({clipped(findings[0].where, 60)})"
    return f"{first}, and {more:,} more" if more else first


def party_name(report: Report, key_id: str) -> str:
    parties = [party for party in report.parties if party.key_id == key_id]
    if not parties:
        return key_id
    roles = ", ".join(party.role for party in parties)
    name = parties[0].trusted_as or parties[0].name
    return f"{name} ({key_id[:20]})" if name == roles else f"{name} ({roles}, {key_id[:20]})"


def key_source(party: Party) -> str:
    if not party.trusted:
        return "key from the bundle"
    is_named = party.trusted_as and party.trusted_as != party.name
    return f"your key for {party.trusted_as}" if is_named else "your key"


def by_party(report: Report, findings: Iterable[Finding]) -> list[tuple[str, str, list[Finding]]]:
    """Findings under a heading and the party that it ends in, if any. Parties come first."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault(_heading(finding), []).append(finding)
    return [
        (heading, key_id and party_name(report, key_id), groups[heading, key_id])
        for heading, key_id in sorted(groups, key=lambda group: not group[1])
    ]


def _heading(finding: Finding) -> tuple[str, str]:
    # Whoever records a breach truthfully is not at fault, so the actor goes before the signer.
    if finding.actor:
        return "Rules broken by", finding.actor
    if finding.signer and finding.kind is Kind.VIOLATION:
        return "Rules broken by an unidentified party, as recorded by", finding.signer
    if finding.signer:
        return "A negative end, signed by", finding.signer
    return _NO_PARTY.get(finding.kind, "Blamed on no party"), ""


def facts(report: Report, longest_objective: int = 240) -> Iterator[tuple[str, str]]:
    """Labelled lines. One without a label goes on from the line before."""
    if report.bundle_id:
        yield "Bundle", report.bundle_id
    if order := report.work_order:
        yield "Ordered", clipped(order.objective, longest_objective)
        base = [order.repository, order.base_commit and f"from commit {order.base_commit[:12]}"]
        writable = f"may write {some_of(order.write_roots, 5) or 'nothing'}"
        yield "", ", ".join(filter(None, [*base, writable]))
        yield "Work order", order.digest
    history = report.history
    if history.receipts:
        level = f"; actions are {history.level}" if history.level else ""
        yield "History", f"{counted(history.receipts, 'receipt')}, {history.denied:,} denied{level}"
    if candidate := report.candidate:
        name = candidate_words(candidate.commit, candidate.manifest_digest)
        matched = " and ".join(_COMPARED[what] for what in candidate.compared)
        yield "Candidate", name
        about = [f"matches {matched}"] if matched else []
        if candidate.changed_paths:
            about.append(f"changes {some_of(candidate.changed_paths, 5)}")
        if about:
            yield "", "; ".join(about)
    for stamp in report.timestamps:
        yield "Timestamp", f"existed by {stamp.existed_by}, says {stamp.authority}"
    for other in report.against:
        yield "Against", f"{other.input} ({other.bundle_id or 'no bundle'})"
        yield from (("", f"taken: {sentence}") for sentence in other.taken)
        yield from (("", f"left: {sentence}") for sentence in other.left)


def finding_lines(finding: Finding, report: Report) -> Iterator[tuple[str, str]]:
    yield "Where", finding.where
    yield "What", finding.message
    if finding.signer:
        yield "Signer", party_name(report, finding.signer)
    if finding.actor and finding.actor != finding.signer:
        yield "Actor", party_name(report, finding.actor)
    yield "Next", finding.advice
