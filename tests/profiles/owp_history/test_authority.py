"""Grants, quota, the precedence of denials, and predicates."""

import pytest

from fixtures.builder.job import Job
from fixtures.builder.repository import SOURCE
from fixtures.builder.work_order import DEADLINE, ISSUED_AT, predicate
from tests.support.owp_history_tables import (
    KEYS,
    NOBODY,
    OTHER,
    Breach,
    Sound,
    codes,
    failed,
    judge,
    patched,
    requested,
    says,
)

READ = ["owp.repo_read"]
LATER = "2026-01-05T10:00:00Z"
OUTSIDE = {**SOURCE, "tests/titles.txt": b"A\n"}
UNGUARDED = {"order": {"preconditions": []}}
NARROW_PREDICATE = {"order": {"preconditions.0.arguments.allowed_roots": ["src"]}}
NARROW_GRANT = {"grant#2": {"allowed_read_roots": ["src"]}}
LATE_ROOT = {"order": {"root_grant_template.valid_from": "2026-01-05T09:00:10Z"}}


def bad_grant(message, edits, label="grant#2", signer="manager"):
    return Breach(f"grant-invalid: {message}", {label: edits}, Job.start, signer=signer)


def to_deny(denial, finding, step, changes=None, before=Job.start):
    """Three rows: the step is denied rightly, denied with another code, and wrongly allowed."""
    changes, other = changes or {}, "ROLE_DENIED" if denial != "ROLE_DENIED" else "QUOTA_EXHAUSTED"
    return [
        Sound(f"{denial} for {finding}", changes, lambda job: step(before(job), denied=denial)),
        Breach(
            f"denial-unfounded: {denial} was due",
            changes,
            lambda job: step(before(job), denied=other),
        ),
        Breach(finding, changes, lambda job: step(before(job))),
    ]


def refused_child(message, edits, role="developer", changes=None, before=Job.activate):
    def step(job, **how):
        return job.delegate(role, **how)

    changes = {"grant#2": edits, **(changes or {})}
    return to_deny("CAPABILITY_DENIED", f"not-authorized: {message}", step, changes, before)


def step(method, *arguments, **given):
    return lambda job, **how: method(job, *arguments, **given, **how)


def quota_predicate(**arguments):
    rule = {"metric": "tool_calls", "amount": 1} | arguments
    return {"order": {"preconditions": [predicate("quota_remaining", READ, **rule)]}}


def one_call(job):
    return job.activate().delegate("developer", calls=1).read()


def no_developer_profile():
    def kept(slots):
        return [slot for slot in slots if slot["purpose"] != "developer_test_result"]

    return {"order": {"test_profiles": lambda both: both[1:], "evidence_policy.artifacts": kept}}


GRANTS = [
    Breach(
        "record-malformed: unknown field", {"grant#2": {"protocol_version": "9"}}, signer="manager"
    ),
    bad_grant("read roots are not", {"allowed_read_roots": ["tests", "src"]}),
    bad_grant("signer is not its issuer", {"issuer_key_id": KEYS["maintainer"].id}),
    bad_grant("times are out of order", {"issued_at": LATER}),
    bad_grant("times are out of order", {"valid_from": DEADLINE}),
    bad_grant("no tool call", {"quota.tool_calls": 0}),
    bad_grant("not the work order's template", {"quota.tool_calls": 200}, "grant", "maintainer"),
    bad_grant("neither be delegated", {"may_delegate": True}),
    bad_grant("repair rounds", {"quota.repair_rounds": 1}),
    bad_grant("its subject", {"subject_agent_id": "verifier"}),
    bad_grant(
        "its subject", {"subject_agent_id": "acceptor", "subject_key_id": KEYS["acceptor"].id}
    ),
    bad_grant("another parent, issuer or id", {"parent_grant_id": OTHER}, signer="sidecar"),
    bad_grant("another parent, issuer or id", {"grant_id": OTHER}, signer="sidecar"),
    bad_grant("another parent, issuer or id", {"signed_by": "developer"}, signer="sidecar"),
    bad_grant("another parent, issuer or id", {"signed_by": "manager"}, "grant", "sidecar"),
    Breach(
        "signature-invalid: may not sign",
        {"grant#2": {"signed_by": "sidecar"}},
        signer=None,
        where="grant 2",
    ),
    Breach("record-foreign: belongs to", {"grant#2": {"work_order_digest": OTHER}}, signer=None),
    Breach(
        "grant-invalid: a second time",
        story=lambda job: job.start().delegate("developer").read(),
        alone=True,
    ),
    Breach(
        "grant-invalid: a used id",
        story=lambda job: (
            job.activate()
            .delegate("developer", calls=999, denied="QUOTA_EXHAUSTED")
            .delegate("developer")
            .read()
        ),
        alone=True,
    ),
    Breach(
        "grant-invalid: another party's grant",
        story=lambda job: job.start().read(grant="verifier", denied="ROLE_DENIED"),
        actor=NOBODY,
    ),
    Breach(
        "cause-absent: never issued",
        {"read": {"grant_id": OTHER, "quota_charge.grant_id": OTHER}},
        alone=True,
    ),
]
ROOT_ACTIVATION = [
    Breach(
        "not-authorized: only the Manager activates", story=lambda job: job.activate(by="developer")
    ),
    Breach("not-authorized: once valid", LATE_ROOT, Job.activate),
    Sound("activated once valid", LATE_ROOT, lambda job: job.wait(1).accepted()),
    Breach(
        "not-authorized: only the Manager activates",
        story=lambda job: job.activate(denied="ROLE_DENIED"),
    ),
    Breach("cause-absent: the first receipt", story=Job.terminate, where="receipt 1", alone=True),
    Breach(
        "cause-absent: the first receipt",
        story=lambda job: job.activate().activate(),
        where="receipt 2",
    ),
]
DELEGATION = [
    *refused_child("may only run tests", {"allowed_tools": [*READ, "owp.run_tests"]}, "verifier"),
    *refused_child("may only run tests", {"allowed_write_roots": ["src"]}, "verifier"),
    *refused_child("a Developer may not use", {"allowed_tools": ["owp.compose_proof"]}),
    *refused_child("a Developer may not use", {}, changes=no_developer_profile()),
    *refused_child("read root docs", {"allowed_read_roots": ["docs", "src"]}),
    *refused_child("read root src2", {"allowed_read_roots": ["src", "src2"]}),
    *refused_child("write root tests", {"allowed_write_roots": ["tests"]}),
    *refused_child("end at the deadline", {"expires_at": LATER}),
    *refused_child("longer than its parent", {"expires_at": "2026-01-06T09:00:01Z"}),
    *refused_child(
        "longer than its parent", dict.fromkeys(("issued_at", "valid_from"), "2026-01-05T08:59:59Z")
    ),
    *refused_child("predates the root", {"issued_at": "2026-01-05T08:59:59Z"}),
    *refused_child(
        "300 seconds", {"issued_at": ISSUED_AT}, before=lambda job: job.activate().wait(281)
    ),
    *refused_child(
        "300 seconds", dict.fromkeys(("issued_at", "valid_from"), "2026-01-05T09:00:21Z")
    ),
    *refused_child(
        "which its parent lacks",
        {},
        changes={
            "order": dict.fromkeys(
                ("allowed_tools", "root_grant_template.allowed_tools"),
                lambda tools: [tool for tool in tools if tool != "owp.rollback_patch"],
            )
        },
    ),
    Sound(
        "signed 300 seconds before",
        {"grant#2": {"issued_at": ISSUED_AT, "valid_from": ISSUED_AT}},
        lambda job: job.activate().wait(280).delegate("developer"),
    ),
    Sound(
        "signed in the same second",
        {"grant#2": dict.fromkeys(("issued_at", "valid_from"), "2026-01-05T09:00:20Z")},
    ),
    Sound("a narrower root", {"grant#2": {"allowed_write_roots": ["src/deep"]}}, Job.start),
    Sound(
        "all that is left", story=lambda job: job.start().delegate("developer", "rest", calls=126)
    ),
    *to_deny(
        "QUOTA_EXHAUSTED",
        "quota-exceeded: needs 127 of the quota tool_calls, and the grant has 126",
        step(Job.delegate, "developer", "more", calls=127),
    ),
    # Revoking a grant gives nothing back.
    *to_deny(
        "QUOTA_EXHAUSTED",
        "quota-exceeded: has 126 left",
        step(Job.delegate, "developer", "more", calls=127),
        before=lambda job: job.start().revoke("developer"),
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: does not hold the grant",
        step(Job.delegate, "verifier", "own", by="developer", grant="root"),
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: is for the Manager",
        step(Job.delegate, "verifier", "own", by="developer"),
    ),
    *to_deny(
        "STATE_DENIED",
        "not-authorized: not allowed in the state locally_verified",
        step(Job.delegate, "verifier", "late"),
        before=Job.tested,
    ),
    Sound(
        "delegated during rework",
        story=lambda job: failed(job).delegate("developer", "next").revoke("next"),
    ),
]
USE = [
    *to_deny(
        "STATE_DENIED",
        "not-authorized: state locally_verified",
        Job.read,
        before=Job.tested,
    ),
    *to_deny("STATE_DENIED", "not-authorized: state needs_rework", Job.read, before=failed),
    *to_deny("STATE_DENIED", "not-authorized: state needs_rework", Job.tests, before=failed),
    *to_deny("STATE_DENIED", "not-authorized: state running", Job.rollback, before=patched),
    *to_deny("STATE_DENIED", "not-authorized: state running", Job.retry, before=patched),
    *to_deny("STATE_DENIED", "not-authorized: state running", Job.compose, before=patched),
    *to_deny(
        "STATE_DENIED",
        "not-authorized: state locally_verified",
        step(Job.revoke, "developer"),
        before=Job.tested,
    ),
    *to_deny(
        "STATE_DENIED",
        "not-authorized: state locally_verified",
        Job.request_proposal,
        before=Job.tested,
    ),
    *to_deny(
        "STATE_DENIED",
        "not-authorized: state awaiting_human",
        Job.request_acceptance,
        before=lambda job: job.tested().compose().request_acceptance(),
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: is for the Developer",
        step(Job.read, by="manager"),
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: is for the Developer",
        step(Job.patch, by="verifier"),
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: is for the Verifier",
        step(Job.tests, by="developer"),
        before=patched,
    ),
    *to_deny(
        "ROLE_DENIED",
        "not-authorized: is for the Manager",
        step(Job.compose, by="developer"),
        before=Job.tested,
    ),
    Breach(
        "not-authorized: does not hold the grant",
        story=lambda job: job.start().read(grant="root"),
        alone=True,
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "not-authorized: revoked in receipt 4",
        Job.read,
        before=lambda job: job.start().revoke("developer"),
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "not-authorized: include the tool owp.apply_patch",
        Job.patch,
        {"grant#2": {"allowed_tools": READ}},
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "not-authorized: valid only from",
        Job.read,
        {"grant#2": {"valid_from": "2026-01-05T09:00:40Z"}},
    ),
    Sound("asked once valid", {"grant#2": {"valid_from": "2026-01-05T09:00:39Z"}}),
    Breach(
        "not-authorized: the grant expired",
        story=lambda job: job.start().wait(24 * 3600).read(),
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "outside-roots: reads tests/titles.txt",
        step(Job.read, "tests/titles.txt"),
        NARROW_GRANT,
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "outside-roots: writes tests/titles.txt",
        step(Job.patch, OUTSIDE),
    ),
    *to_deny(
        "CAPABILITY_DENIED",
        "outside-roots: reads tests/a",
        Job.read,
        NARROW_GRANT
        | {"read.path_allowed": {"resolved_entries.0.resolved_relative_path": "tests/a"}},
    ),
    Breach(
        "outside-roots: reads src2/a",
        UNGUARDED,
        lambda job: job.start().read("src2/a"),
        alone=True,
    ),
    Breach(
        "denial-unfounded: it was allowed",
        UNGUARDED,
        lambda job: job.start().read("docs/a", denied="CAPABILITY_DENIED"),
    ),
    *to_deny(
        "APPROVAL_DENIED",
        "not-authorized: refused in receipt 7",
        Job.propose,
        before=lambda job: requested(job).approve(False),
    ),
    *to_deny(
        "APPROVAL_DENIED",
        "not-authorized: approval expired",
        Job.propose,
        before=lambda job: requested(job).approve().wait(581),
    ),
    Sound(
        "the approval's last second", story=lambda job: requested(job).approve().wait(580).propose()
    ),
    *to_deny(
        "PREDICATE_DENIED",
        "not-authorized: path_allowed does not hold",
        step(Job.read, "tests/titles.txt"),
        NARROW_PREDICATE,
    ),
    *to_deny(
        "PREDICATE_DENIED",
        "not-authorized: tool_allowed does not hold",
        Job.patch,
        {"order": {"invariants.0.applies_to_tools": ["owp.apply_patch"]}},
    ),
    *to_deny(
        "PREDICATE_DENIED",
        "not-authorized: quota_remaining does not hold",
        Job.read,
        quota_predicate(),
        one_call,
    ),
    *to_deny(
        "PREDICATE_DENIED",
        "not-authorized: quota_remaining does not hold",
        Job.read,
        quota_predicate(amount=2),
    ),
    *to_deny("QUOTA_EXHAUSTED", "quota-exceeded: has 0 left", Job.read, before=one_call),
    *to_deny(
        "QUOTA_EXHAUSTED",
        "quota-exceeded: repair_rounds",
        Job.retry,
        before=lambda job: failed(job).rollback().retry().patch().tests(1).rollback(),
    ),
    Breach(
        "not-authorized: single-use",
        {"grant#2": {"usage_mode": "single_use"}},
        where="receipt 5",
        alone=True,
    ),
    Sound(
        "a single use, after a denial",
        {"grant#2": {"usage_mode": "single_use"}},
        lambda job: job.start().read("docs/a", denied="CAPABILITY_DENIED").read(),
    ),
    Breach(
        "denial-unfounded: it was allowed",
        story=lambda job: job.start().read(denied="ROLE_DENIED"),
        alone=True,
    ),
    Breach(
        "charge-wrong: replay leaves {'tool_calls': 11}",
        {"read": {"quota_charge.remaining_after": 12}},
        alone=True,
    ),
    Breach("charge-wrong: leaves the quota {}", {"read": {"quota_charge": None}}),
    Breach("charge-wrong: repair_rounds", {"read": {"quota_charge.metric": "repair_rounds"}}),
]
# Each request breaks the rule of its denial, and that of the next one down too.
PRECEDENCE = [
    Sound(
        "state before role",
        story=lambda job: job.tested().read(by="verifier", denied="STATE_DENIED"),
    ),
    Sound(
        "role before capability",
        story=lambda job: (
            job.start().revoke("verifier").read("docs/a", by="verifier", denied="ROLE_DENIED")
        ),
    ),
    Sound(
        "capability before predicate",
        story=lambda job: job.start().read("docs/a", denied="CAPABILITY_DENIED"),
    ),
    Sound(
        "approval before predicate",
        {"order": {"invariants.0.applies_to_tools": ["owp.create_pr_proposal"]}},
        lambda job: requested(job).approve(False).propose(denied="APPROVAL_DENIED"),
    ),
    Sound(
        "predicate before quota",
        NARROW_PREDICATE,
        lambda job: one_call(job).read("tests/a", denied="PREDICATE_DENIED"),
    ),
]
ROWS = GRANTS + ROOT_ACTIVATION + DELEGATION + USE + PRECEDENCE


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_authority_rule(row):
    row.check()


@pytest.mark.parametrize("how", [{"calls": 1}, {"calls": 999, "denied": "QUOTA_EXHAUSTED"}])
def test_a_history_holds_eight_grants_and_eight_refusals(how):
    job = Job().activate()
    for number in range(8 if "denied" in how else 7):
        job.delegate("developer", f"grant {number}", **how)
    assert codes(judge(job)) == {"history-open", "not-accepted"}
    job.delegate("developer", "one too many", **how).terminate()
    limits = [f.receipt for f in judge(job).findings if f.code == "limit-exceeded"]
    assert limits == [len(job.receipts) - 1]


def test_grant_prefix_past_its_size_is_not_read():
    job = Job().accepted()
    job.grants += job.grants[-1:] * 15
    found = [(f.code, f.where) for f in judge(job).findings]
    assert found[-2:] == [("record-repeated", "grant 16"), ("limit-exceeded", "grant 17")]
