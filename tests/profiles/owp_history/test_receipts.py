"""What a receipt must say by itself, and how it must follow the one before it."""

import pytest

from fixtures.builder.chain import grant_id
from fixtures.builder.changes import DROP
from fixtures.builder.job import Job
from fixtures.builder.signing import sha
from fixtures.builder.work_order import DEADLINE, ISSUED_AT
from tests.support.owp_history_tables import (
    KEYS,
    NOBODY,
    OTHER,
    OTHER_COMMIT,
    Breach,
    Sound,
    composed,
    failed,
    judge,
    patched,
    proposed,
    requested,
    says,
)

DAY = 24 * 3600
LATER_REQUEST = {
    "schema_version": "openworkproof-agent-request/0.4",
    "judgment_commitment_id": OTHER,
    "judgment_commitment_digest": OTHER,
    "action_binding_manifest_id": OTHER,
    "action_binding_manifest_digest": OTHER,
}
VERSION_04 = {"read": {"protocol_version": "0.4"}, "read.claim": LATER_REQUEST}


def claim(message, label, edits, story=Job.accepted):
    return Breach(f"claim-invalid: {message}", {label: edits}, story)


def odd(message, label, edits, story=Job.accepted):
    return Breach(f"receipt-inconsistent: {message}", {label: edits}, story)


def ended(job):
    return job.start().terminate()


def rolled_back(job):
    return failed(job).rollback()


def denied_read(job):
    return job.start().read("README.md", denied="CAPABILITY_DENIED")


def at_deadline(job, late=0):
    """After three receipts, the clock stands 40 seconds after the work order's issue."""
    return job.start().wait(DAY - 40 + late)


CLAIMS = [
    claim("did not sign", "terminate.final", {"nested_claim.signature": "A" * 86}, ended),
    claim("did not sign", "approve.final", {"nested_claim.signature": "A" * 86}, proposed),
    claim("did not sign", "read.final", {"nested_claim.signature": "A" * 86}),
    claim("did not sign", "read.final", {"nested_claim.model_id": "another"}),
    claim("in signer_key_id", "read.claim", {"signed_by": "manager"}),
    claim("in work_order_digest", "read.claim", {"work_order_digest": OTHER}),
    claim("in actor_id", "read.claim", {"actor_id": "manager"}),
    claim("in actor_key_id", "read.claim", {"actor_key_id": KEYS["manager"].id}),
    claim("in digest", "read.final", {"nested_claim_digest": OTHER}),
    claim("in tool_name", "read.claim", {"tool_name": "owp.apply_patch"}),
    claim("in grant_id", "read.claim", {"grant_id": grant_id("root")}),
    claim("in nonce", "read.claim", {"nonce": OTHER}),
    claim("in arguments_digest", "read.final", {"request_arguments.path": "src/other.py"}),
    claim("in arguments_digest", "delegate.claim", {"arguments_digest": OTHER}),
    claim("not a party", "read", {"actor_id": "manager"}),
    claim("not a party", "read", {"actor_id": "acceptor", "actor_key_id": KEYS["acceptor"].id}),
    claim(
        "not a party",
        "terminate",
        {"actor_id": "manager", "actor_key_id": KEYS["manager"].id},
        ended,
    ),
    claim("not a party", "proof", {"actor_id": "manager", "actor_key_id": KEYS["manager"].id}),
    claim("in signer_key_id", "terminate.claim", {"signed_by": "manager"}, ended),
    claim(
        "in target_work_order_digest", "terminate.claim", {"target_work_order_digest": OTHER}, ended
    ),
    claim("in decided_at", "terminate.claim", {"decided_at": ISSUED_AT}, ended),
    claim(
        "in reason, decision",
        "approve.claim",
        {"decision": "denied", "reason": "APPROVAL_DENIED"},
        proposed,
    ),
    claim("in request_receipt_id", "approve.claim", {"request_receipt_id": OTHER}, proposed),
    claim(
        "in request_receipt_digest", "approve.claim", {"request_receipt_digest": OTHER}, proposed
    ),
    claim(
        "in approved_scope",
        "approve.claim",
        {"approved_scope.target_patch_digest": OTHER},
        proposed,
    ),
    claim("in expires_at", "approve.claim", {"expires_at": DEADLINE}, proposed),
    claim("digest of its cause", "proof.final", {"input_digest": OTHER}),
    claim("digest of its cause", "proof.final", {"nested_claim_digest": OTHER}),
    claim("in event_name", "proof.claim", {"event_name": "security_violation"}),
    claim("in cause", "proof.claim", {"cause.state_version_before": 0}),
    claim("in input_digest", "proof.claim", {"input_digest": OTHER}),
    claim("in occurred_at", "proof.claim", {"occurred_at": ISSUED_AT}),
    # The Developer asked for a read inside its roots, so the breach is not the Developer's.
    Breach("outside-roots: README.md", {"read.final": {"request_arguments.path": "README.md"}}),
    Breach(
        "outside-roots: README.md",
        {"read": {"output_digest": None}},
        lambda job: job.start().read("README.md"),
    ),
    Breach(
        "outside-roots: README.md",
        {"read": {"output_digest": None}},
        lambda job: job.start().read().read("README.md"),
    ),
]
ENVELOPES = [
    odd("gateway", "read", {"gateway_signer_key_id": KEYS["manager"].id}),
    odd("outcome not_applicable/succeeded", "read", {"policy_decision": "not_applicable"}),
    odd("outcome allow/succeeded", "proof", {"policy_decision": "allow"}),
    odd("outcome allow/failed", "delegate", {"execution_status": "failed"}),
    odd("outcome allow/failed", "compose", {"execution_status": "failed"}),
    odd("error codes", "read", {"policy_error_code": "ROLE_DENIED"}),
    odd("error codes", "read", {"policy_error_code": None}, denied_read),
    odd("error codes", "read", {"execution_error_code": "TIMEOUT"}),
    odd("only there", "read", {"correlation_factors": None}, patched),
    odd("not sorted by path", "patch", {"evidence_refs": lambda refs: refs[::-1]}),
    odd("protocol version", "read", {"protocol_version": "0.4"}),
    odd("protocol version", "read.claim", LATER_REQUEST),
    Breach(
        "receipt-inconsistent: protocol version",
        {"delegate": {"protocol_version": "0.4"}, "delegate.claim": LATER_REQUEST},
    ),
    Sound("a read of version 0.4", VERSION_04),
    Breach(
        "record-malformed: some of the members", {"read.claim": {"judgment_commitment_id": OTHER}}
    ),
    Breach(
        "record-malformed: unknown field", {"read.arguments": {"mode": "raw"}}, where="receipt 4"
    ),
    Breach("record-malformed: unknown field", {"proof.claim": {"cause.more": 1}}),
    Breach("version-unsupported: '0.7'", {"read": {"protocol_version": "0.7"}}, signer=None),
    odd("one unit", "read", {"quota_charge.amount": 2}),
    odd("one unit", "read", {"quota_charge.grant_id": grant_id("root")}),
]
EVENTS = [
    odd("do not fit together", "delegate", {"issued_grant_id": DROP}),
    odd("do not fit together", "delegate", {"parent_grant_id": OTHER}),
    odd("do not fit together", "activate", {"authorizing_grant_id": OTHER}),
    odd("remaining_after", "retry", {"remaining_after": 1}, lambda job: rolled_back(job).retry()),
    odd("rollback ends", "rollback", {"rollback_result": "failed"}, rolled_back),
    odd(
        "rollback ends",
        "rollback",
        {"after_commit": OTHER_COMMIT, "before_commit": OTHER_COMMIT},
        rolled_back,
    ),
    odd("rollback ends", "rollback", {"after_manifest_digest": None}, rolled_back),
    odd("follow from its scope", "request_proposal", {"required_role": "Acceptor"}, requested),
    odd(
        "follow from its scope", "request_proposal", {"request_kind": "final_acceptance"}, requested
    ),
    odd("follow from its scope", "request_acceptance", {"target_action_digest": OTHER}),
    odd("follow from its scope", "request_acceptance.arguments", {"work_order_digest": OTHER}),
    odd("disagree", "approve", {"decision_reason": "APPROVAL_DENIED"}, proposed),
    odd(
        "disagree",
        "approve",
        {"decision": "denied", "decision_reason": "APPROVAL_DENIED"},
        proposed,
    ),
    odd("another work order", "terminate", {"target_work_order_digest": OTHER}, ended),
    odd("error code does not fit", "proof", {"error_code": "SECURITY_VIOLATION"}),
    odd(
        "error code does not fit", "expire", {"error_code": None}, lambda job: job.start().expire()
    ),
]
CALLS = [
    odd("arguments digest", "read.final", {"arguments_digest": OTHER}),
    odd("target paths", "patch.arguments", {"target_paths": lambda paths: paths[::-1]}),
    odd("fixed test belongs", "tests.arguments", {"fixed_test_source_digest": None}),
    odd("approval that it cites", "propose", {"approval_receipt_id": OTHER}, proposed),
    odd("approval that it cites", "read", {"approval_receipt_digest": OTHER}),
    *(
        odd("correlation factors do not fit", "read", {f"correlation_factors.{name}": value})
        for name, value in (
            ("model_id", "another"),
            ("model_version", "2"),
            ("prompt_template_digest", OTHER),
            ("context_source_digest", OTHER),
            ("controller_id", KEYS["manager"].id),
            ("toolchain_id", None),
            ("execution_context_id", None),
            ("container_instance_id_digest", None),
            ("fixed_test_source_digest", OTHER),
        )
    ),
    odd("correlation factors do not fit", "compose", {"correlation_factors.toolchain_id": OTHER}),
    odd("its own diff and result", "patch.arguments", {"patch_digest": OTHER}),
    odd("its own diff and result", "patch.arguments", {"patch_size_bytes": 1}),
    odd("its own diff and result", "tests", {"output_digest": OTHER}),
    odd("its own diff and result", "tests", {"evidence_refs": []}),
    odd("output digest", "read", {"output_digest": None}),
    odd("output digest", "read", {"output_digest": OTHER}, denied_read),
    odd(
        "output digest",
        "read",
        {"output_digest": OTHER},
        lambda job: job.start().read(failed="TIMEOUT"),
    ),
    odd("output digest", "compose", {"output_digest": OTHER}),
    odd("output digest", "propose", {"output_digest": OTHER}, proposed),
]
TIMES = [
    Breach(
        "request-stale: 300 seconds",
        {"read.claim": {"requested_at": "2026-01-05T09:00:41Z"}},
        where="receipt 4",
    ),
    Sound("asked in the same second", {"read.claim": {"requested_at": "2026-01-05T09:00:40Z"}}),
    Breach(
        "request-stale: 300 seconds",
        {"read": {"occurred_at": "2026-01-05T09:05:40Z"}},
        lambda job: job.start().read(),
    ),
    Sound(
        "asked 300 seconds before",
        {"read": {"occurred_at": "2026-01-05T09:05:39Z"}},
        lambda job: job.start().read(),
    ),
    Breach("request-stale: 300 seconds", {"terminate": {"occurred_at": DEADLINE}}, ended),
    Breach(
        "request-stale: work order's time",
        {"delegate.claim": {"requested_at": "2026-01-05T08:59:59Z"}},
    ),
    Sound("asked at the issue", {"activate.claim": {"requested_at": ISSUED_AT}}),
    Sound("a read at the deadline", story=lambda job: at_deadline(job).read()),
    Breach("request-stale: work order's time", story=lambda job: at_deadline(job, 1).read()),
    Breach(
        "request-stale: work order's time",
        story=lambda job: at_deadline(job, 1).read(denied="CAPABILITY_DENIED"),
        actor=NOBODY,
    ),
    Breach("request-stale: work order's time", story=lambda job: at_deadline(job, 1).terminate()),
    Sound(
        "a grant asked for in time and refused late",
        story=lambda job: at_deadline(job, -1).delegate(
            "developer", "late", denied="CAPABILITY_DENIED"
        ),
        changes={"delegate#3": {"occurred_at": "2026-01-06T09:00:01Z"}},
    ),
    Breach(
        "request-stale: work order's time",
        story=lambda job: at_deadline(job, -1).delegate("developer", "late"),
        changes={"delegate#3": {"occurred_at": "2026-01-06T09:00:01Z"}},
    ),
    Sound("terminated after expiry", story=lambda job: job.start().expire().terminate()),
]
CHAIN = [
    Breach(
        "chain-invalid: next number",
        {"read": {"sequence": 5}},
        lambda job: job.start().read(),
        where="receipt 5",
        alone=True,
    ),
    Breach("chain-invalid: next number", {"activate": {"sequence": 2}}, Job.activate, alone=True),
    Breach(
        "chain-invalid: dated earlier",
        story=lambda job: job.start().read().wait(-11).read(),
        where="receipt 5",
    ),
    Sound("two receipts in one second", story=lambda job: job.start().read().wait(-10).read()),
    Breach("chain-invalid: id or the nonce", {"patch": {"nonce": sha("nonce 1")}}, alone=True),
    Breach("chain-invalid: id or the nonce", {"patch": {"receipt_id": sha("receipt 1")}}),
    Breach(
        "chain-broken: does not follow receipt 3",
        {"read": {"previous_receipt_digest": OTHER}},
        signer=None,
    ),
    Breach(
        "chain-broken: the start", {"activate": {"previous_receipt_digest": OTHER}}, signer=None
    ),
    Breach(
        "signature-invalid: may not sign",
        {"read.final": {"signed_by": "developer"}},
        signer=None,
        where="receipt 4",
    ),
    Breach(
        "record-foreign: belongs to the work order",
        {"read": {"work_order_digest": OTHER}},
        signer=None,
        where="receipt 4",
    ),
    Breach(
        "record-foreign: belongs to the work order",
        {"read": {"work_order_digest": OTHER, "more": 1}},
        signer=None,
    ),
]
ROWS = CLAIMS + ENVELOPES + EVENTS + CALLS + TIMES + CHAIN


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_receipt_rule(row):
    row.check()


def test_version_04_references_are_listed_as_not_established():
    def noted(job):
        return any("version 0.4" in limit for limit in judge(job).not_established)

    assert noted(composed(Job(VERSION_04)))
    assert not noted(composed(Job()))


@pytest.mark.parametrize(("count", "limited"), [(64, False), (65, True)])
def test_a_history_holds_64_receipts(count, limited):
    job = Job().activate().delegate("developer", calls=99)
    while len(job.receipts) < count:
        job.read()
    limits = [f.where for f in judge(job).findings if f.code == "limit-exceeded"]
    assert limits == ["receipt 65"] * limited
