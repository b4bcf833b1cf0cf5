"""The report as an in-toto Statement v1. It holds no number: protobuf would make it a float."""

from hashlib import sha256

import msgspec

from bundle_format.signatures.dsse import STATEMENT_TYPE
from owp_verify import __version__
from owp_verify.options import Requirements
from owp_verify.reports.json_line import line_of
from owp_verify.verdict import Report, Verdict

PREDICATE_TYPE = "urn:owp-verify:verdict:v1"
SIMPLE_RESULT_TYPE = "https://in-toto.io/attestation/svr/v0.2"
_VERIFIER = f"urn:owp-verify:verifier:{__version__}"


def render(report: Report, requirements: Requirements) -> str:
    predicate = {
        "verifier": _verifier(requirements),
        "verdict": report.verdict,
        "claims": report.claims,
        "required": report.required,
        "profile": report.profile,
        "workOrder": report.work_order and report.work_order.digest,
        "level": report.history.level,
        "compared": report.candidate.compared if report.candidate else [],
        "against": [other.bundle_id for other in report.against],
        "parties": [
            {"role": party.role, "keyId": party.key_id, "trusted": party.trusted}
            for party in report.parties
        ],
        "findings": [
            {
                name: getattr(finding, name)
                for name in ("code", "kind", "claims", "where", "message", "signer", "actor")
            }
            for finding in report.findings
        ],
        "notEstablished": report.not_established,
    }
    return _statement(report, PREDICATE_TYPE, predicate)


def simple_result(report: Report, requirements: Requirements, now: str) -> str | None:
    """The standard predicate lists what passed and cannot say more, so only VERIFIED has one."""
    if report.verdict is not Verdict.VERIFIED:
        return None
    predicate = {
        "verifier": _verifier(requirements),
        "timeCreated": now,
        "properties": [f"OWP_{claim.upper()}" for claim in report.required],
    }
    return _statement(report, SIMPLE_RESULT_TYPE, predicate)


def _statement(report: Report, predicate_type: str, predicate: object) -> str:
    return line_of(
        {
            "_type": STATEMENT_TYPE,
            "subject": _subjects(report),
            "predicateType": predicate_type,
            "predicate": predicate,
        }
    )


def _subjects(report: Report) -> list[object]:
    if report.bundle_id is None:
        # A Statement needs a subject. No artifact can match this one.
        digest = sha256(report.input.encode()).hexdigest()
        return [{"name": "input", "digest": {"owpInputName": digest}}]
    subjects: list[object] = [
        {"name": "bundle", "digest": {"sha256": report.bundle_id.removeprefix("sha256:")}}
    ]
    if candidate := report.candidate:
        named = {"gitCommit": candidate.commit, "owpTree": candidate.manifest_digest}
        if digests := {name: value for name, value in named.items() if value}:
            subjects.append({"name": "candidate", "digest": digests})
    return subjects


def _verifier(requirements: Requirements) -> dict[str, object]:
    """A verdict is worth what the caller trusted, so the Statement carries that."""
    policy = msgspec.json.encode(
        {
            "trust": requirements.trust,
            "required": requirements.required,
            "work_order": requirements.work_order,
            "bundle_id": requirements.bundle_id,
        },
        order="sorted",
    )
    descriptor = {
        "name": "policy",
        "mediaType": "application/json",
        "digest": {"sha256": sha256(policy).hexdigest()},
        "content": policy,
    }
    return {"id": _VERIFIER, "policies": [descriptor]}
