"""The report as an in-toto Statement v1, built and validated by in-toto-attestation.

Counts are written as strings, since protobuf stores every number of a predicate as a float.
"""

from collections.abc import Mapping
from hashlib import sha256

import msgspec
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor  # type: ignore[import-untyped]
from in_toto_attestation.v1.statement import Statement  # type: ignore[import-untyped]

from owp_verify import __version__
from owp_verify.credentials.markers import mask_text
from owp_verify.options import Requirements
from owp_verify.reports import story
from owp_verify.reports.json_line import line_of
from owp_verify.verdict import Finding, Report, Round, Verdict

PREDICATE_TYPE = "urn:owp-verify:verdict:v1"
SIMPLE_RESULT_TYPE = "https://in-toto.io/attestation/svr/v0.2"
_VERIFIER = f"urn:owp-verify:verifier:{__version__}"


def render(report: Report, requirements: Requirements) -> str:
    """A Statement of the verdict, whatever it is, as one line of JSON."""
    predicate = {
        "verifier": _verifier(requirements),
        "verdict": report.verdict,
        "claims": report.claims,
        "required": report.required,
        "profile": report.profile,
        "workOrder": report.work_order and report.work_order.digest,
        "level": report.history.level,
        "compared": report.candidate.compared if report.candidate else [],
        "against": [other.bundle_id for other in report.against if other.bundle_id],
        "parties": [
            {
                "role": party.role,
                "keyId": party.key_id,
                "trusted": party.trusted,
                "touched": party.touched,
            }
            for party in report.parties
        ],
        "findings": list(map(_finding, report.findings)),
        "rounds": list(map(_round, report.rounds)),
        "checks": [
            {
                "name": mask_text(check.name),
                "command": story.command_of(check),
                "passed": check.passed,
                "attempts": str(check.attempts),
                "failedAttempts": str(check.failed_attempts),
                "confined": check.confined,
                "usedIgnoredFiles": check.used_ignored_files,
            }
            for check in report.checks
        ],
        "decisions": [
            {
                "decision": decision.decision,
                "signer": decision.signer,
                "decidedAt": decision.decided_at,
                "reason": mask_text(decision.reason),
                "stands": decision.stands,
            }
            for decision in report.decisions
        ],
        "notes": [story.fill(caution) for caution in story.cautions(report)],
        "notEstablished": report.not_established,
    }
    return _statement(report, PREDICATE_TYPE, predicate)


def _finding(finding: Finding) -> dict[str, object]:
    names = ("code", "kind", "claims", "where", "message", "signer", "actor")
    return {name: getattr(finding, name) for name in names}


def _round(one: Round) -> dict[str, object]:
    return {
        "number": str(one.number),
        "workOrder": one.work_order,
        "orderedBy": one.ordered_by,
        "issuedAt": one.issued_at,
        "closed": one.closed,
        "client": one.client,
        "model": one.model,
        "session": one.session,
        "confinement": one.confinement,
        "checksConfined": one.checks_confined,
        "recorded": one.recorded,
        "calls": str(one.calls),
        "denied": str(one.denied),
        "unrecordedPaths": one.unrecorded_paths,
        "overridden": list(map(_finding, one.overridden)),
    }


def simple_result(report: Report, requirements: Requirements, now: str) -> str | None:
    """A Statement with in-toto's standard "simple verification result" predicate.

    Returns None unless the verdict is VERIFIED, since that predicate can only list what passed.
    """
    if report.verdict is not Verdict.VERIFIED:
        return None
    predicate = {
        "verifier": _verifier(requirements),
        "timeCreated": now,
        "properties": [f"OWP_{claim.upper()}" for claim in report.required],
    }
    return _statement(report, SIMPLE_RESULT_TYPE, predicate)


def _statement(report: Report, predicate_type: str, predicate: object) -> str:
    return statement_line(_subjects(report), predicate_type, predicate)


def statement_line(
    subjects: Mapping[str, Mapping[str, str]], predicate_type: str, predicate: object
) -> str:
    """A validated Statement as one line of JSON. `subjects` has each one's digests by its name."""
    described = [ResourceDescriptor(name, digest=digest).pb for name, digest in subjects.items()]
    statement = Statement(described, predicate_type, msgspec.to_builtins(predicate))
    statement.validate()
    # protobuf orders keys differently on each run. Sorting gives one verdict the same bytes.
    return line_of(msgspec.to_builtins(MessageToDict(statement.pb), order="sorted"))


def _subjects(report: Report) -> dict[str, dict[str, str]]:
    if report.bundle_id is None:
        # A Statement needs a subject, so give it one that no real artifact can match.
        digest = sha256(report.input.encode()).hexdigest()
        return {"input": {"owpInputName": digest}}
    digest = report.bundle_id.removeprefix("sha256:")
    subjects = {"bundle": {"sha256": digest}}
    if candidate := report.candidate:
        named = {
            "gitCommit": candidate.commit,
            "gitTree": candidate.tree,
            "owpTree": candidate.manifest_digest,
        }
        if digests := {name: value for name, value in named.items() if value}:
            subjects["candidate"] = digests
    return subjects


def _verifier(requirements: Requirements) -> dict[str, object]:
    """Describe this program and what the caller trusted, which the verdict depends on."""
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
