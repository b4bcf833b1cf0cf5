"""The report as a SARIF 2.1.0 log: one run, with an artifact for each input."""

import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from owp_verify import __version__
from owp_verify.reports import story, wording
from owp_verify.reports.escaping import escape
from owp_verify.reports.json_line import line_of
from owp_verify.verdict import Finding, Report, worst

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render(reports: Sequence[Report]) -> str:
    """One SARIF log for all reports."""
    rules = {f.code: _rule(f) for report in reports for f in report.findings}
    verdict = worst(report.verdict for report in reports)
    run = {
        "tool": {
            "driver": {"name": "owp-verify", "version": __version__, "rules": [*rules.values()]}
        },
        "invocations": [{"executionSuccessful": True, "exitCode": verdict.exit_code}],
        # The schema forbids repeated artifacts, but an input can be named twice.
        "artifacts": [*{_uri(report.input): _artifact(report) for report in reports}.values()],
        "results": [_result(f, report) for report in reports for f in report.findings],
        "properties": {"verdict": verdict},
    }
    return line_of({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(finding: Finding) -> dict[str, object]:
    return {
        "id": finding.code,
        "shortDescription": {"text": f"{finding.kind}: {finding.code}"},
        "fullDescription": {"text": f"Makes the claims that it affects {finding.kind.verdict}."},
        "help": {"text": _message(finding.advice)},
        "properties": {"tags": [finding.kind]},
    }


def _artifact(report: Report) -> dict[str, object]:
    return {
        "location": {"uri": _uri(report.input)},
        "roles": ["analysisTarget"],
        "properties": {
            "verdict": report.verdict,
            "summary": wording.headline(report),
            "work": [f"{label}: {text}" for label, text in story.properties(report)],
            "bundleId": report.bundle_id,
            "claims": report.claims,
            "required": report.required,
            "notEstablished": report.not_established,
        },
    }


def _result(finding: Finding, report: Report) -> dict[str, object]:
    lines = dict(wording.finding_lines(finding, report))
    said = f"{finding.kind.verdict}: {lines.pop('Where')}: {lines.pop('What')}"
    identity = line_of([report.bundle_id, finding.code, finding.where, finding.message])
    return {
        "ruleId": finding.code,
        "level": "note" if set(finding.claims).isdisjoint(report.required) else "error",
        "message": {"text": _message(". ".join([said, *map(": ".join, lines.items())]))},
        "locations": [
            {
                "physicalLocation": {
                    "artifactLocation": {"uri": _uri(report.input)},
                    "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1},
                },
                "logicalLocations": [{"name": escape(finding.where)}],
            }
        ],
        # GitHub's code scanning needs a region, and reads only the second of these fingerprints.
        "partialFingerprints": dict.fromkeys(
            ("owpFinding/v1", "primaryLocationLineHash"), sha256(identity.encode()).hexdigest()
        ),
        "properties": {
            "kind": finding.kind,
            "claims": finding.claims,
            "signer": finding.signer,
            "actor": finding.actor,
            "receipt": finding.receipt,
        },
    }


def _message(text: str) -> str:
    """Escape braces and brackets, which SARIF reads as placeholders (3.11.5) and links (3.11.6)."""
    return re.sub(r"[][\\]", r"\\\g<0>", escape(text)).replace("{", "{{").replace("}", "}}")


def _uri(name: str) -> str:
    path = Path(name)
    return path.as_uri() if path.is_absolute() else quote(path.as_posix())
