"""Causal parents, approvals and the state machine."""

import pytest

from fixtures.builder.job import Job
from fixtures.builder.signing import sha
from fixtures.builder.work_order import DEADLINE
from tests.support.owp_history_tables import (
    NOBODY,
    OTHER,
    Breach,
    Sound,
    awaiting,
    composed,
    failed,
    patched,
    proposed,
    requested,
    says,
)

DAY = 24 * 3600


def absent(message, story, changes=None, independent=False):
    return Breach(f"cause-absent: {message}", changes or {}, story, independent)


def impossible(message, story, changes=None, independent=False):
    return Breach(f"impossible-state: {message}", changes or {}, story, independent)


def rolled_back(job):
    return failed(job).rollback()


def rolled_back_twice(job):
    patch = failed(job).active_patch
    job.rollback().active_patch = patch
    return job.rollback()


def retested(job):
    return composed(job).tests()


def expired(job):
    return job.start().expire()


PARENTS = [
    Breach(
        "parents-wrong: [2]; its causes are [2, 4]",
        {"patch": {"parent_receipt_ids": lambda p: p[:1]}},
        alone=True,
    ),
    Breach("parents-wrong: [4, 2]", {"patch": {"parent_receipt_ids": lambda p: p[::-1]}}),
    Breach(
        "parents-wrong: [2, 3]", {"read": {"parent_receipt_ids": lambda p: [*p, sha("receipt 3")]}}
    ),
    Breach("parents-wrong: [2, 0]", {"read": {"parent_receipt_ids": lambda p: [*p, OTHER]}}),
    Breach("parents-wrong: its causes are [7]", {"proof": {"parent_receipt_ids": []}}),
    Sound("a read after the patch", story=lambda job: patched(job).read()),
    Sound("a patch without a read", story=lambda job: job.start().patch().tests().finish()),
    Sound(
        "a read under another grant",
        story=lambda job: job.start().delegate("developer", "b").read(grant="b").patch(),
    ),
    Sound(
        "a failed patch is not in force",
        story=lambda job: job.start().patch(failed="HANDLER_ERROR").read().patch().tests().finish(),
    ),
    Sound(
        "tests denied before any patch",
        story=lambda job: job.start().tests(by="developer", denied="ROLE_DENIED"),
    ),
    Sound(
        "a compose denied before any patch",
        story=lambda job: job.start().compose(denied="STATE_DENIED"),
    ),
    Sound(
        "a compose denied after the proof",
        {"compose.arguments#2": {"previous_report_digest": OTHER}},
        lambda job: composed(job).compose(denied="STATE_DENIED"),
    ),
    Sound(
        "a retry denied before the rollback",
        story=lambda job: failed(job).retry(by="developer", denied="ROLE_DENIED"),
    ),
    Sound(
        "a rollback denied during rework",
        story=lambda job: failed(job).rollback(by="verifier", denied="ROLE_DENIED"),
    ),
    Sound(
        "a retry denied after the next patch",
        story=lambda job: rolled_back(job).retry().patch().retry(denied="STATE_DENIED"),
    ),
]
CAUSES = [
    absent("failed no test run", lambda job: patched(job).tests(1, mode="developer").rollback()),
    absent("not in force", rolled_back_twice),
    absent("failed no test run", lambda job: patched(job).tests(failed="TIMEOUT").rollback()),
    absent("no standing child", lambda job: job.start().revoke("unknown")),
    absent("no standing child", lambda job: job.start().revoke("root")),
    absent("no standing child", lambda job: job.start().revoke("developer").revoke("developer")),
    absent("retry without", lambda job: failed(job).retry()),
    absent("retry without", lambda job: failed(job).rollback(failed="ROLLBACK_FAILED").retry()),
    absent("retry without", lambda job: rolled_back(job).retry().patch().tests(1).retry()),
    absent("not in force", rolled_back, {"rollback": {"target_patch_digest": OTHER}}),
    absent("by another id", rolled_back, {"rollback": {"target_patch_receipt_id": OTHER}}),
    absent("failed no test run", lambda job: patched(job).rollback()),
    Breach(
        "cause-absent: failed no test run",
        story=lambda job: job.tested().rollback(denied="STATE_DENIED"),
        actor=NOBODY,
    ),
    absent("failed no test run", lambda job: rolled_back(job).retry().patch().rollback()),
    absent("not in force", lambda job: job.start().tests()),
    absent("not in force", lambda job: rolled_back(job).retry().tests()),
    absent(
        "not in force", requested, {"request_proposal.arguments": {"target_patch_digest": OTHER}}
    ),
    absent("not in force", proposed, {"propose.arguments": {"target_patch_digest": OTHER}}),
    absent("while another is in force", lambda job: patched(job).patch()),
    absent(
        "cites no decision", proposed, {"propose.arguments": {"approval_receipt_digest": OTHER}}
    ),
    absent("cites no decision", proposed, {"propose.arguments": {"approval_receipt_id": OTHER}}),
    absent(
        "cites no decision",
        lambda job: requested(job).approve().tests(1).rollback().retry().patch().propose(),
    ),
    absent("state version 6", composed, {"compose.arguments": {"expected_state_version": 7}}),
    absent("without the passing run", lambda job: patched(job).compose()),
    absent("without the passing run", lambda job: job.start().compose()),
    absent(
        "wrong previous report", composed, {"compose.arguments": {"previous_report_digest": OTHER}}
    ),
    absent(
        "never composed",
        awaiting,
        {"request_acceptance.arguments": {"composition_report_digest": OTHER}},
    ),
    absent("does not answer", composed, {"proof": {"cause.initiator_receipt_digest": OTHER}}),
    absent("does not answer", composed, {"proof": {"cause.state_version_before": 7}}),
    absent("does not answer", lambda job: job.tested().answer()),
    absent(
        "does not answer",
        lambda job: job.tested().compose(by="developer", denied="ROLE_DENIED").answer(),
    ),
    absent("stands between", lambda job: job.tested().compose(None).terminate()),
]
INDEPENDENT_RUNS = [
    Sound("a run that passes at once", {}, lambda job: retested(job).finish(), True),
    Breach(
        "receipt-inconsistent: only there",
        {"tests#2": {"correlation_factors": None}},
        retested,
        True,
    ),
    Breach(
        "not-authorized: state evidence_incomplete",
        {"tests": {"state_after": "evidence_incomplete"}},
        lambda job: job.tested().tests(),
        True,
    ),
    absent(
        "wrong previous report",
        lambda job: composed(job).compose(None),
        {
            "proof": {
                "system_event_name": "security_violation",
                "state_after": "evidence_incomplete",
            }
        },
        True,
    ),
    absent(
        "used before",
        retested,
        {"tests#2": {"correlation_factors.execution_context_id": sha("context 4")}},
        True,
    ),
    absent(
        "used before",
        retested,
        {"tests#2": {"correlation_factors.container_instance_id_digest": sha("container 6")}},
        True,
    ),
    Breach(
        "cause-absent: without the passing run",
        story=lambda job: composed(job).compose(denied="STATE_DENIED"),
        independent=True,
        actor=NOBODY,
    ),
    absent(
        "without the passing run",
        lambda job: composed(job).tests(failed="TIMEOUT").compose(),
        {},
        True,
    ),
    absent(
        "wrong previous report",
        lambda job: retested(job).compose(),
        {"compose.arguments#2": {"previous_report_digest": OTHER}},
        True,
    ),
    Breach(
        "not-authorized: state evidence_incomplete",
        {},
        lambda job: retested(job).tests(failed="TIMEOUT"),
        True,
    ),
    Breach(
        "not-authorized: state evidence_incomplete",
        {},
        lambda job: composed(job).tests(mode="developer"),
        True,
    ),
    Breach(
        "denial-unfounded: it was allowed",
        {},
        lambda job: composed(job).tests(denied="STATE_DENIED"),
        True,
    ),
    Breach(
        "denial-unfounded: STATE_DENIED was due",
        {},
        lambda job: composed(job).tests(denied="QUOTA_EXHAUSTED"),
        True,
    ),
    Sound(
        "a run denied once one has passed",
        {},
        lambda job: retested(job).tests(denied="STATE_DENIED").finish(),
        True,
    ),
    Sound(
        "a denied attempt is a cause",
        {},
        lambda job: (
            composed(job).tests(failed="TIMEOUT").tests(denied="STATE_DENIED").tests().finish()
        ),
        True,
    ),
    Sound("expiry after a failed run", {}, lambda job: composed(job).tests(1).expire(), True),
    impossible(
        "only one ending", lambda job: composed(job).tests(1).read(denied="STATE_DENIED"), {}, True
    ),
    impossible(
        "only one ending", lambda job: composed(job).tests(1).expire().terminate(), {}, True
    ),
]
APPROVALS = [
    Breach(
        "approval-invalid: may not stay open",
        {"order": {"approval_gates.0.max_validity_seconds": 599}},
        requested,
    ),
    Sound(
        "open for as long as the gate allows",
        {"order": {"approval_gates.0.max_validity_seconds": 600}},
        proposed,
    ),
    Breach(
        "approval-invalid: may not stay open",
        story=lambda job: patched(job).wait(DAY - 659).request_proposal(),
    ),
    Sound(
        "open until the deadline", story=lambda job: patched(job).wait(DAY - 660).request_proposal()
    ),
    Breach(
        "approval-invalid: may not stay open",
        {"request_acceptance": {"expires_at": "2026-01-05T10:01:31Z"}},
    ),
    Sound("open for an hour", {"request_acceptance": {"expires_at": "2026-01-05T10:01:30Z"}}),
    Breach(
        "approval-invalid: may not stay open",
        {"request_acceptance": {"expires_at": "2026-01-05T09:01:29Z"}},
    ),
    Sound(
        "open for no time", {"request_acceptance": {"expires_at": "2026-01-05T09:01:30Z"}}, awaiting
    ),
    Sound(
        "a denied final request has any expiry",
        {"request_acceptance#2": {"expires_at": DEADLINE}},
        lambda job: awaiting(job).request_acceptance(denied="STATE_DENIED"),
    ),
    absent("not in the history", proposed, {"approve": {"request_receipt_digest": OTHER}}),
    Breach(
        "approval-invalid: a second time", story=lambda job: requested(job).approve(False).approve()
    ),
    Breach(
        "approval-invalid: another scope",
        {"approve": {"approved_scope.target_patch_digest": OTHER}},
        proposed,
    ),
    Breach("approval-invalid: or expiry", {"approve": {"expires_at": DEADLINE}}, proposed),
    Breach(
        "approval-invalid: while its request was open",
        {"approve": {"decided_at": "2026-01-05T09:00:59Z"}},
        proposed,
    ),
    Sound("decided at once", {"approve": {"decided_at": "2026-01-05T09:01:00Z"}}, proposed),
    Breach(
        "approval-invalid: while its request was open",
        story=lambda job: requested(job).wait(592).approve(),
    ),
    Sound("decided in the last second", story=lambda job: requested(job).wait(591).approve()),
    Breach(
        "approval-invalid: approves in the state locally_verified",
        story=lambda job: requested(job).tests().approve(),
    ),
    Sound(
        "refused after the tests", story=lambda job: requested(job).tests().approve(False).finish()
    ),
]
STATES = [
    impossible("starts in retrying", patched, {"read": {"state_before": "retrying"}}),
    impossible("leads to running", patched, {"read": {"state_after": "locally_verified"}}),
    impossible("leads to running", Job.activate, {"activate": {"state_after": "issued"}}),
    impossible(
        "leads to running",
        lambda job: job.start().read("a", denied="CAPABILITY_DENIED"),
        {"read": {"state_after": "frozen"}},
    ),
    impossible("leads to needs_rework", failed, {"tests": {"state_after": "locally_verified"}}),
    impossible("leads to locally_verified", Job.tested, {"tests": {"state_after": "proof_ready"}}),
    impossible(
        "leads to running",
        lambda job: patched(job).tests(mode="developer"),
        {"tests": {"state_after": "locally_verified"}},
    ),
    impossible("leads to running", lambda job: patched(job).tests(by="developer")),
    impossible("leads nowhere", Job.tested, {"tests": {"predicate_results": []}}),
    impossible(
        "leads nowhere", Job.tested, {"tests": {"predicate_results.0.error_code": "FAIL_CLOSED"}}
    ),
    impossible(
        "leads to retrying",
        lambda job: rolled_back(job).retry(),
        {"retry": {"state_after": "running"}},
    ),
    impossible("leads to running", lambda job: patched(job).retry()),
    impossible(
        "leads to awaiting_human", awaiting, {"request_acceptance": {"state_after": "accepted"}}
    ),
    impossible("leads to evidence_incomplete", awaiting, {}, True),
    impossible(
        "leads to rejected",
        lambda job: job.start().terminate(),
        {"terminate": {"state_after": "accepted"}},
    ),
    impossible("leads to frozen", expired, {"expire": {"state_after": "running"}}),
    impossible("leads nowhere", lambda job: patched(job).compose()),
    impossible(
        "leads to frozen",
        lambda job: job.tested().compose("security_violation"),
        {"violation": {"state_after": "proof_ready"}},
    ),
    impossible("leads to proof_ready", lambda job: composed(job).compose(), {}, True),
    impossible(
        "the evidence is evidence_incomplete",
        composed,
        {"proof": {"state_after": "proof_ready"}},
        True,
    ),
    impossible("ended as rejected", lambda job: job.start().terminate().terminate()),
    impossible(
        "ended as rejected", lambda job: job.start().terminate().read(denied="STATE_DENIED")
    ),
    impossible("ended as frozen", lambda job: expired(job).expire()),
    impossible("deadline passing", lambda job: job.start().expire(late=0)),
    impossible("deadline passing", expired, {"expire": {"cause.deadline": "2026-01-05T10:00:00Z"}}),
    impossible("deadline passing", expired, {"expire": {"cause.observed_at": DEADLINE}}),
    impossible("deadline passing", expired, {"expire": {"cause.tip_receipt_digest": OTHER}}),
    Sound(
        "a security violation",
        story=lambda job: job.tested().compose("security_violation").terminate(),
    ),
]
ROWS = PARENTS + CAUSES + INDEPENDENT_RUNS + APPROVALS + STATES


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_causal_rule(row):
    row.check()
