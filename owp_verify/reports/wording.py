"""The words that all formats use for verdicts, parties and findings.

Nothing here is escaped, since each format has its own way. `story` describes the work itself.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from owp_verify.credentials.masking import clipped
from owp_verify.verdict import Claim, Finding, Kind, Party, Report, Verdict

CLAIM_QUESTIONS = {
    Claim.INTACT: "Is it complete, unchanged, and signed with keys that you trust?",
    Claim.AUTHORIZED: "Did every action stay within what was permitted?",
    Claim.TESTED: "Did the required checks pass on the delivered files?",
    Claim.ACCEPTED: "Did the Acceptor accept exactly this work?",
}
MASKED = "What looks like a credential is masked, so a change to it may not show."

_COMPARED = {"commit": "your commit", "candidate": "your files", "replay": "its replay"}
_NOT_INTACT = "What follows is only what the bundle says. It is not established."
_OTHER_WORK = "What follows describes the work in this bundle."
_HEADLINE_FOR_KIND = {
    Kind.ALTERED: "The bundle was changed or damaged.",
    Kind.VIOLATION: "A signed record shows that a rule was broken.",
    Kind.REJECTED: "The work did not succeed.",
    Kind.MISMATCH: "This is not the code that you asked about.",
    Kind.MISSING: "Evidence is missing, so this cannot be decided.",
    Kind.UNTRUSTED: "The keys that you trust do not vouch for this.",
    Kind.UNFINISHED: "The evidence does not show finished work.",
    Kind.UNSUPPORTED: "The input, or a part of it, could not be read.",
}
_HEADLINE_FOR_CODE = {
    "id-mismatch": "This is not the bundle that you asked about.",
    "work-order-mismatch": "This is not the work order that you asked about.",
    "rejected": "The work was rejected.",
    "withdrawn": "The acceptance was withdrawn.",
    "check-failed": "A required check failed.",
    "tests-failed": "The tests failed.",
    "check-not-run": "A required check was not run as ordered.",
    "control-passed": "A required check also passes without the work.",
    "against-unreadable": "A file that you gave with --against could not be read.",
    "check-pending": "A required check has no result yet.",
    "policy-unmet": "The work does not meet your policy.",
    "not-accepted": "The work has not been accepted.",
    "no-checks": "The work order requires no check, so nothing was tested.",
}
_DAMAGE = "Missing or damaged (nobody is blamed)"
_HEADING_WITHOUT_PARTY = {
    Kind.ALTERED: _DAMAGE,
    Kind.MISSING: _DAMAGE,
    Kind.MISMATCH: "Not what you asked about",
}


def headline(report: Report) -> str:
    """Say what the verdict means: the claims that are established, or else the main problem."""
    if report.verdict is Verdict.VERIFIED:
        about_work = [claim for claim in report.required if claim is not Claim.INTACT]
        said = f"The work was {listed(about_work)}." if about_work else "The bundle is intact."
        candidate = report.candidate
        compared = [_COMPARED[what] for what in candidate.compared] if candidate else []
        if compared:
            said += f" It matches {listed(compared)}."
        if any(one.overridden for one in report.rounds):
            said += " A later order overrides findings in an earlier round."
        return said
    if not (findings := deciding_findings(report)):
        return "The required claims are not established."
    first = findings[0]
    sentence = _HEADLINE_FOR_CODE.get(first.code) or _HEADLINE_FOR_KIND[first.kind]
    if is_only_mismatch(report) and _is_otherwise_intact(report):
        return f"{sentence} The bundle itself shows no damage."
    return sentence


def is_only_mismatch(report: Report) -> bool:
    """Whether the verdict is REFUTED only because the caller asked about something else.

    A mismatch refutes all four claims. Formats leave those out then, since "intact: REFUTED"
    would read as if the bundle had been tampered with.
    """
    kinds = {f.kind for f in report.findings if f.kind.verdict is Verdict.REFUTED}
    return kinds == {Kind.MISMATCH}


def disclaimer(report: Report) -> str | None:
    """The warning that goes above the description of the work, if one is needed."""
    if report.work_order is None or report.claims[Claim.INTACT] is Verdict.VERIFIED:
        return None
    return _OTHER_WORK if is_only_mismatch(report) and _is_otherwise_intact(report) else _NOT_INTACT


def _is_otherwise_intact(report: Report) -> bool:
    """Whether the caller trusts the Maintainer, and only mismatches count against `intact`."""
    return any(party.trusted and party.role == "maintainer" for party in report.parties) and all(
        finding.kind is Kind.MISMATCH or Claim.INTACT not in finding.claims
        for finding in report.findings
    )


def listed(words: Sequence[str]) -> str:
    """Join words as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 file" or "2,000 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def candidate_words(commit: str | None, tree: str | None) -> str:
    """Name a candidate by its commit, or by its tree if it has no commit."""
    return f"commit {commit}" if commit else f"tree {tree}"


def tally(verdicts: Sequence[Verdict]) -> str:
    """Say how many inputs got each verdict."""
    counts = Counter(verdicts)
    each = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict)
    return f"{counted(len(verdicts), 'input')}: {each}"


def deciding_findings(report: Report) -> list[Finding]:
    """The findings that affect a required claim, most serious first.

    A mismatch comes after other refuting findings, so that it never hides real damage.
    """
    deciding = [f for f in report.findings if not set(f.claims).isdisjoint(report.required)]
    return sorted(deciding, key=lambda f: (-f.kind.verdict.exit_code, f.kind is Kind.MISMATCH))


def gist(report: Report) -> str:
    """A few words for a list of inputs: the main finding, or the objective if there is none."""
    findings = deciding_findings(report)
    if not findings:
        order = report.rounds[0] if report.rounds else report.work_order
        breaches = sum(len(one.overridden) for one in report.rounds)
        warning = f" ({counted(breaches, 'finding')} overridden)" * bool(breaches)
        return clipped(order.objective, 60) + warning if order else headline(report)
    more = len(report.findings) + report.findings_omitted - 1
    first = f"{findings[0].code} ({clipped(findings[0].where, 60)})"
    return f"{first}, and {more:,} more" if more else first


def name_of(party: Party) -> str:
    """The caller's own name for a party's key, or else the name in the work order."""
    return clipped(party.trusted_as or party.name, 100)


def short_name(report: Report, key_id: str) -> str:
    """The name of whoever holds a key, or the start of its id if the report does not know it."""
    return next((name_of(p) for p in report.parties if p.key_id == key_id), key_id[:20])


def party_name(report: Report, key_id: str) -> str:
    """Identify the holder of a key by name, roles and key id, as a finding needs it."""
    roles = ", ".join(party.role for party in report.parties if party.key_id == key_id)
    if not roles:
        return key_id
    name = short_name(report, key_id)
    return f"{name} ({key_id[:20]})" if name == roles else f"{name} ({roles}, {key_id[:20]})"


def key_source(party: Party) -> str:
    """Say whether the caller supplied a party's key, or only the bundle did."""
    touch = {True: "; security key, touched", False: "; security key, NOT touched", None: ""}
    if not party.trusted:
        return "key from the bundle" + touch[party.touched]
    is_named = party.trusted_as and party.trusted_as != party.name
    return (f"your key for {party.trusted_as}" if is_named else "your key") + touch[party.touched]


def by_party(report: Report, findings: Iterable[Finding]) -> list[tuple[str, str, list[Finding]]]:
    """Group findings as (heading, party, findings). Groups that name nobody come last."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault(_heading(finding), []).append(finding)
    return [
        (heading, key_id and party_name(report, key_id), groups[heading, key_id])
        for heading, key_id in sorted(groups, key=lambda group: not group[1])
    ]


def _heading(finding: Finding) -> tuple[str, str]:
    # A signer who truthfully records a violation is not at fault, so prefer the actor.
    if finding.actor:
        return "Rules broken by", finding.actor
    if finding.signer and finding.kind is Kind.VIOLATION:
        return "Rules broken by an unidentified party, as recorded by", finding.signer
    if finding.signer:
        return "Negative result, signed by", finding.signer
    return _HEADING_WITHOUT_PARTY.get(finding.kind, "Problems (nobody is blamed)"), ""


def affected_claims(finding: Finding) -> str:
    """Say which claims a finding affects. Empty for a mismatch: see `is_only_mismatch`."""
    return "" if finding.kind is Kind.MISMATCH else f"affects {', '.join(finding.claims)}"


def finding_lines(finding: Finding, report: Report) -> Iterator[tuple[str, str]]:
    """The details of a finding, each with its label."""
    yield "Where", finding.where
    yield "What", finding.message
    if finding.signer:
        yield "Signer", party_name(report, finding.signer)
    if finding.actor and finding.actor != finding.signer:
        yield "Actor", party_name(report, finding.actor)
    yield "Next", finding.advice
