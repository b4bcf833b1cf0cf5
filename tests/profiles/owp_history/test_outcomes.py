"""Evidence files, reports, decisions, and which claims each ending establishes."""

import json
from dataclasses import replace

import pytest

from fixtures.builder import shapes, stories
from fixtures.builder.job import Job
from fixtures.builder.repository import FIXED, SOURCE, diff
from fixtures.builder.signing import canonical
from tests.support.owp_history_tables import (
    OTHER,
    OTHER_COMMIT,
    Breach,
    Sound,
    assert_finding,
    awaiting,
    codes,
    composed,
    failed,
    judge,
    outcome,
    patched,
    says,
    verdicts,
)

SLOTS = "evidence_policy.artifacts"
PATCH = diff(SOURCE, FIXED)


def contradicts(message, label, edits, story=Job.accepted):
    return Breach(f"result-contradicts-receipt: {message}", {label: edits}, story)


def rolled_back(job):
    return failed(job).rollback()


def rejected(job):
    return awaiting(job).reject()


def misfiled(message, purpose, to, ordinal=None, story=Job.tested):
    """The Sidecar puts the files of one purpose in the slots of another."""

    def told(job):
        store = job.store
        job.store = lambda given, content, n=None: (
            store(to, content, ordinal) if given == purpose else store(given, content, n)
        )
        return story(job)

    return Breach(f"evidence-misfiled: {message}", story=told)


def reindented(job):
    store = job.store
    job.store = lambda purpose, content, n=None: store(
        purpose, json.dumps(json.loads(content)).encode() if "result" in purpose else content, n
    )
    return job.accepted()


def with_stray_evidence(job):
    job.changes.unused["activate"] = {"evidence_refs": [job.store("patch_input", PATCH)]}
    return job.activate()


def bad_decision(message, edits, story=Job.accepted, code="decision-invalid"):
    return Breach(
        f"{code}: {message}",
        {"decision": edits} if edits else {},
        story,
        signer="acceptor",
        where="decision",
        alone=True,
    )


EVIDENCE = [
    misfiled("slot for a patch_denial_audit", "patch_input", "patch_denial_audit"),
    misfiled(
        "slot for a patch_input",
        "patch_denial_audit",
        "patch_input",
        story=lambda job: job.start().patch(by="verifier", denied="ROLE_DENIED"),
    ),
    misfiled(
        "slot for a verifier_result",
        "developer_test_result",
        "verifier_result",
        story=lambda job: patched(job).tests(mode="developer"),
    ),
    misfiled("slot for a developer_test_result", "verifier_result", "developer_test_result"),
    misfiled("different ordinals", "patch_result", "patch_result", 2),
    misfiled(
        "an earlier receipt's evidence",
        "developer_test_result",
        "developer_test_result",
        1,
        lambda job: patched(job).tests(mode="developer").tests(mode="developer"),
    ),
    Breach("evidence-misfiled: slot for a patch_input", story=with_stray_evidence),
    Breach(
        "evidence-misfiled: fits no evidence slot",
        {"tests": {"evidence_refs.0.media_type": "text/x-diff"}},
    ),
    Breach(
        "evidence-misfiled: fits no evidence slot",
        {"order": {SLOTS + ".0.max_size_bytes": len(PATCH) - 1}},
        alone=True,
    ),
    Sound("a diff that fills its slot", {"order": {SLOTS + ".0.max_size_bytes": len(PATCH)}}),
    Breach(
        "patch-outside-targets: src/legacy.txt, src/notes.txt, but it declares only src/slug.py",
        {"order": {SLOTS + ".0.max_size_bytes": len(PATCH)}},
        lambda job: job.start().patch(targets=["src/slug.py"]),
        actor="developer",
    ),
    Sound(
        "a diff that was never applied",
        story=lambda job: job.start().patch(targets=["src/a"], failed="HANDLER_ERROR"),
    ),
    Breach(
        "evidence-altered: size and digest signed",
        {"tests": {"evidence_refs.0.size_bytes": 1}},
        signer=None,
    ),
]
RESULTS = [
    contradicts("states no result", "tests.result", {"raw": b"{}"}),
    contradicts("states no result", "patch.result", {"raw": b"\xff"}),
    Breach("result-contradicts-receipt: RFC 8785", story=reindented),
    *(
        contradicts(f"its result file has {name}", f"{step}.result", {name: value})
        for step, name, value in (
            ("patch", "patch_digest", OTHER),
            ("patch", "patch_size_bytes", 1),
            ("patch", "replay_profile_digest", OTHER),
            ("patch", "parent_commit", OTHER_COMMIT),
            ("tests", "actual_exit_code", 1),
            ("tests", "test_mode", "developer"),
            ("tests", "candidate_commit", OTHER_COMMIT),
            ("tests", "workspace_manifest_digest", OTHER),
        )
    ),
    *(
        replace(
            contradicts(f"its test run has {name}", "tests.arguments", {name: value}),
            actor="verifier",
        )
        for name, value in (
            ("command_digest", OTHER),
            ("container_image_digest", f"sha256:{OTHER}"),
            ("fixed_test_source_digest", OTHER),
            ("source_commit", OTHER_COMMIT),
        )
    ),
    contradicts(
        "tests_passed has test_evidence_digest",
        "tests.tests_passed",
        {"test_evidence_digest": OTHER},
    ),
    contradicts(
        "starts or ends elsewhere", "rollback", {"before_commit": OTHER_COMMIT}, rolled_back
    ),
    contradicts(
        "starts or ends elsewhere", "rollback", {"after_commit": OTHER_COMMIT}, rolled_back
    ),
    contradicts(
        "starts or ends elsewhere", "rollback", {"after_manifest_digest": OTHER}, rolled_back
    ),
    Breach(
        "candidate-not-tested: tests commit 1111",
        {"tests.arguments": {"candidate_commit": OTHER_COMMIT}},
        where="receipt 6",
    ),
    Breach(
        "candidate-not-tested: the patch produced",
        {"tests.arguments": {"workspace_manifest_digest": OTHER}},
    ),
    Sound(
        "a run that failed to start on another commit",
        {"tests.arguments": {"candidate_commit": OTHER_COMMIT}},
        lambda job: patched(job).tests(failed="WORKSPACE_INTEGRITY_FAILED"),
    ),
]
REPORTS = [
    *(
        Breach(
            f"report-not-derived: in {path.partition('.')[0]}",
            {"report": {path: value}},
            where="receipt 8",
            alone=True,
        )
        for path, value in (
            ("work_order_digest", OTHER),
            ("initiator_receipt_id", OTHER),
            ("artifact_digests", []),
            ("evidence_snapshot_digest", OTHER),
            ("receipt_digests", []),
            ("causal_graph_root", OTHER),
            ("evidence_coverage.scope", False),
            ("independence_assessment.shared_factors", []),
            ("test_evidence_refs", []),
            ("warnings", []),
            ("global_postconditions", []),
            ("composed_at", "2026-01-05T09:00:00Z"),
        )
    ),
    Breach("report-not-derived: differs", {"report": {"remark": "fine"}}, alone=True),
    Breach(
        "candidate-not-tested: reports another candidate (1111",
        {"report": {"final_artifact.candidate_commit": OTHER_COMMIT}},
    ),
    Breach(
        "report-not-derived: in causal_complete",
        {"report": {"causal_complete": True, "verifier_conclusion": "proof_ready"}},
        independent=True,
    ),
    Breach("report-not-derived: lacks a", story=lambda job: patched(job).compose()),
    Breach(
        "report-not-derived: lacks a",
        story=lambda job: patched(job).tests(failed="TIMEOUT").compose(),
    ),
    Breach("report-not-derived: lacks a", {"tests": {"predicate_results": []}}, composed),
    Breach(
        "report-not-derived: lacks a",
        story=lambda job: job.start().patch(by="manager").tests().compose(),
    ),
    Sound(
        "a denied call shares no runtime",
        story=lambda job: (
            job.start()
            .read("a", denied="CAPABILITY_DENIED")
            .patch()
            .tests(by="verifier", mode="developer", denied="ROLE_DENIED")
            .tests()
            .finish()
        ),
    ),
]
DECISIONS = [
    *(
        bad_decision(f"in {name}", {name: value})
        for name, value in (
            ("composition_report_digest", OTHER),
            ("evidence_snapshot_digest", OTHER),
            ("acceptance_request_receipt_id", OTHER),
            ("acceptance_request_receipt_digest", OTHER),
            ("acceptance_id", OTHER),
            ("causal_graph_root", OTHER),
            ("artifact_digests", []),
            ("evidence_coverage", {}),
            ("test_evidence_refs", []),
            ("warnings", []),
            ("global_postconditions", []),
            ("causal_complete", False),
            ("global_postconditions_satisfied", False),
            ("unresolved_failures", [{"code": "A", "subject_ref": "b"}]),
        )
    ),
    bad_decision("in independence_assessment", {"independence_assessment.satisfied": False}),
    bad_decision("in rejection_id", {"rejection_id": OTHER}, rejected),
    bad_decision("in causal_graph_root", {"causal_graph_root": OTHER}, rejected),
    bad_decision(
        "accepts another candidate",
        {"final_artifact.candidate_commit": OTHER_COMMIT},
        code="candidate-not-tested",
    ),
    bad_decision("while the request was open", {"accepted_at": "2026-01-05T09:01:29Z"}),
    bad_decision("while the request was open", {"accepted_at": "2026-01-05T09:11:31Z"}),
    bad_decision("while the request was open", {"rejected_at": "2026-01-05T09:11:31Z"}, rejected),
    Sound("accepted at once", {"decision": {"accepted_at": "2026-01-05T09:01:30Z"}}),
    Sound("accepted in the last second", {"decision": {"accepted_at": "2026-01-05T09:11:30Z"}}),
    bad_decision("decided twice", {}, lambda job: job.accepted().reject()),
    bad_decision("does not end in a proof", {}, lambda job: composed(job).accept()),
    bad_decision("does not end in a proof", {}, lambda job: composed(job).terminate().accept()),
    bad_decision(
        "does not end in a proof",
        {},
        lambda job: composed(job).read(denied="STATE_DENIED").request_acceptance().accept(),
    ),
    bad_decision(
        "does not end in a proof",
        {},
        lambda job: composed(job).request_acceptance(by="developer", denied="ROLE_DENIED").accept(),
    ),
    Breach(
        "decision-invalid: does not end in a proof",
        {"request_acceptance.arguments": {"composition_report_digest": OTHER}},
        signer="acceptor",
    ),
    Breach(
        "signature-invalid: may not sign", {"decision": {"signed_by": "maintainer"}}, signer=None
    ),
    Breach(
        "decision-unmatched: history of 9 receipts other than the 10",
        story=lambda job: job.accepted().terminate(),
        signer=None,
    ),
    Breach(
        "signature-invalid: may not sign",
        {"withdrawal": {"signed_by": "manager"}},
        lambda job: job.accepted().withdraw(),
        signer=None,
    ),
    Breach(
        "record-foreign: not in the bundle",
        {"withdrawal": {"target_acceptance_digest": OTHER}},
        lambda job: job.accepted().withdraw(),
        signer=None,
    ),
]
ROWS = EVIDENCE + RESULTS + REPORTS + DECISIONS


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_outcome_rule(row):
    row.check()


@pytest.mark.parametrize(
    ("story", "claims", "found"),
    [
        (lambda job: job, "VUUU", {"history-open", "not-accepted"}),
        (Job.tested, "VUUU", {"history-open", "not-accepted"}),
        (failed, "VUUU", {"history-open", "not-accepted"}),
        (lambda job: job.tested().compose(None), "VUUU", {"history-open", "not-accepted"}),
        (composed, "VVVU", {"not-accepted"}),
        (awaiting, "VVVU", {"not-accepted"}),
        (Job.accepted, "VVVV", set()),
        (stories.twelve_receipts, "VVVV", set()),
        (rejected, "VVVR", {"rejected"}),
        (lambda job: job.accepted().withdraw(), "VVVR", {"withdrawn"}),
        (lambda job: job.tested().terminate(), "VVRR", {"terminated"}),
        (lambda job: composed(job).terminate(), "VVVR", {"terminated"}),
        (lambda job: job.tested().expire(), "VVRR", {"frozen"}),
        (lambda job: awaiting(job).expire(), "VVVR", {"frozen"}),
        (lambda job: job.tested().compose("security_violation"), "VVRR", {"frozen"}),
        (lambda job: job.start().expire().terminate(), "VVRR", {"frozen", "terminated"}),
    ],
)
def test_claims_of_each_ending(story, claims, found):
    report = judge(story(Job()))
    assert (verdicts(report), codes(report)) == (claims, found)


def test_tested_waits_for_the_independent_run():
    job = composed(Job(independent=True))
    assert verdicts(judge(job)) == "VUUU"
    assert verdicts(judge(job.tests())) == "VUUU"
    assert verdicts(judge(job.compose())) == "VVVU"
    assert verdicts(judge(composed(Job(independent=True)).terminate())) == "VVRR"


def test_failed_independent_run_refutes_and_blames_nobody():
    report = judge(composed(Job(independent=True)).tests(1))
    assert (verdicts(report), codes(report)) == ("VURR", {"tests-failed", "history-open"})
    assert_finding(report, "tests-failed", signer="verifier", where="receipt 9")


@pytest.mark.parametrize(
    ("story", "code", "message", "signer"),
    [
        (rejected, "rejected", "BUSINESS_DECISION The change is no longer wanted.", "acceptor"),
        (lambda job: job.start().terminate(), "terminated", "terminated", "maintainer"),
        (lambda job: job.start().expire(), "frozen", "contract_expired", "sidecar"),
        (lambda job: job.accepted().withdraw(), "withdrawn", "MANUAL_WITHDRAWAL", "acceptor"),
    ],
)
def test_negative_end_names_its_signer_and_no_actor(story, code, message, signer):
    assert_finding(judge(story(Job())), code, message, signer=signer)


def test_withdrawal_counts_without_the_acceptance_beside_it():
    job = Job().accepted().withdraw()
    job.decisions.clear()
    assert outcome(judge(job)) == ("REFUTED", {"withdrawn", "not-accepted"})


def test_acceptance_that_replaces_an_earlier_one_stands():
    job = Job().accepted()
    job.changes.unused["withdrawal"] = {
        "transition": "superseded",
        "target_acceptance_digest": OTHER,
        "replacement_acceptance_digest": job.decisions[0]["digest"],
    }
    files = shapes.members(shapes.parts(job.withdraw()))
    assert outcome(judge(files)) == ("VERIFIED", set())
    del files[shapes.blob_name(canonical(job.decisions[0]))]
    assert outcome(judge(files)) == ("UNKNOWN", {"part-missing"})


def test_file_outside_every_slot_is_misfiled():
    job = Job({"tests": {"evidence_refs.0.path": "evidence/elsewhere.json"}}).tested()
    job.evidence["evidence/elsewhere.json"] = job.evidence.pop("evidence/verifier-result/01.json")
    assert_finding(judge(job), "evidence-misfiled", "fits no", signer="sidecar", actor="sidecar")


def test_report_is_derived_without_the_patch_result():
    job = Job({"report": {"warnings": []}}).accepted()
    del job.evidence["evidence/patch-result/01.json"]
    assert outcome(judge(job)) == ("REFUTED", {"evidence-missing", "report-not-derived"})


def test_decision_is_checked_without_the_report():
    job = Job({"decision": {"warnings": []}}).accepted()
    job.reports.clear()
    assert outcome(judge(job)) == ("REFUTED", {"report-missing", "decision-invalid"})


def test_checking_goes_on_after_the_first_fault():
    changes = {"read": {"quota_charge": None}, "tests.result": {"actual_exit_code": 1}}
    report = judge(Job(changes | {"decision": {"warnings": []}}).accepted())
    assert [(f.where, f.receipt) for f in report.findings] == [
        ("receipt 4", 4),
        ("receipt 6", 6),
        ("decision", None),
    ]
    assert verdicts(report) == "VRRR"


def test_nothing_is_derived_without_both_the_patch_result_and_the_report():
    job = Job().accepted()
    del job.evidence["evidence/patch-result/01.json"], job.reports[0]
    assert outcome(judge(job)) == ("UNKNOWN", {"evidence-missing", "report-missing"})


def test_report_on_failed_tests_is_never_proof_ready():
    report = judge(failed(Job()).compose())
    assert "report-not-derived" not in codes(report)
    assert verdicts(report) == "VRRR"


def test_denied_termination_ends_nothing_and_may_come_late():
    denied = {
        "policy_decision": "deny",
        "policy_error_code": "STATE_DENIED",
        "execution_status": "denied",
        "state_after": "running",
    }
    job = Job({"terminate": denied}).start().wait(48 * 3600).terminate()
    assert outcome(judge(job)) == ("UNKNOWN", {"history-open", "not-accepted"})


def test_withdrawal_counts_as_the_acceptors_signature():
    assert judge(Job().accepted().withdraw()).parties[-1].signed == 2


def test_open_history_says_where_it_stops():
    assert_finding(judge(Job().start()), "history-open", "running", where="after receipt 3")
    assert_finding(judge(Job()), "history-open", "issued", where="history")


def test_limit_that_applies_twice_is_listed_once():
    job = Job().accepted()
    job.changes.unused["decision#2"] = {"accepted_at": job.now(1)}
    limits = judge(job.accept()).not_established
    assert sum("withdrawn since" in limit for limit in limits) == 1


def test_missing_grant_stops_replay_and_blames_nobody():
    job = Job().accepted()
    del job.grants[1]
    report = judge(job)
    assert (verdicts(report), codes(report)) == ("UUUU", {"grant-missing"})
    assert_finding(report, "grant-missing", where="receipt 2")
