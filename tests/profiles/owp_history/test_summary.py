"""What a report says about a 0.1 history, and whom it names for a faulty request."""

from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.repository import SOURCE, STILL_BROKEN
from tests.support.owp_history_tables import (
    KEYS,
    OTHER_COMMIT,
    assert_finding,
    failed,
    judge,
    outcome,
    patched,
)
from tests.support.rule_tables import notes


def test_report_has_the_command_the_times_and_the_decisions():
    job = Job().accepted().withdraw()
    report = judge(job)
    (check,) = report.checks
    assert check.command == job.order["test_profiles"][-1]["command"]["argv"]
    assert (check.passed, check.attempts, check.failed_attempts) == (True, 1, 0)
    assert check.verifiers == [KEYS["verifier"].id]
    times = [receipt["occurred_at"] for receipt in job.receipts]
    assert check.finished_at == times[5]
    history = report.history
    assert (history.calls, history.began_at, history.closed_at) == (4, times[0], times[7])
    assert [(one.decision, one.signer, one.decided_at) for one in report.decisions] == [
        ("accepted", KEYS["acceptor"].id, job.decisions[0]["accepted_at"]),
        ("withdrawn", KEYS["acceptor"].id, job.withdrawals[0]["decided_at"]),
    ]


def test_report_has_the_reason_for_a_rejection():
    job = Job().tested().compose().request_acceptance().reject("Too slow.")
    (decision,) = judge(job).decisions
    assert (decision.decision, decision.reason) == ("rejected", "BUSINESS_DECISION Too slow.")


def test_only_failures_on_the_same_files_count_as_attempts():
    again = judge(failed(Job()).rollback().retry().patch().tests().finish())
    assert outcome(again) == ("VERIFIED", set())
    assert (again.checks[0].attempts, again.checks[0].failed_attempts) == (2, 1)
    assert "in 1 of 2 attempts" in notes(again)
    broken = Job().start().read().patch(STILL_BROKEN).tests(1)
    assert judge(broken).checks[0].passed is False
    assert "attempts" not in notes(judge(broken))
    mended = judge(broken.rollback().retry().patch().tests().finish())
    assert (mended.checks[0].attempts, mended.checks[0].failed_attempts) == (1, 0)
    assert "attempts" not in notes(mended)


def test_unfinished_work_has_no_result_and_no_end():
    report = judge(patched(Job()).read(by="verifier", grant="verifier", denied="ROLE_DENIED"))
    assert (report.history.calls, report.checks[0].verifiers) == (2, [])
    assert (report.checks[0].passed, report.history.closed_at) == (None, None)


def test_a_sidecar_that_denied_a_faulty_request_is_not_named():
    changes = {"rollback": {"target_patch_receipt_id": "0" * 64}}
    denied = patched(Job(changes)).rollback(denied="STATE_DENIED")
    assert_finding(judge(denied), "cause-absent", "another id", signer="sidecar", actor=None)
    allowed = failed(Job(changes)).rollback()
    assert_finding(judge(allowed), "cause-absent", "another id", signer="sidecar", actor="sidecar")


def test_no_root_covers_a_git_folder_inside_it():
    job = Job().start().read().patch(SOURCE | {"src/.git/config": b"[core]\n"}).tests().finish()
    assert_finding(judge(job), "outside-roots", ".git/config", signer="sidecar", actor="sidecar")


def test_a_commit_that_the_source_does_not_give_is_refuted_without_being_asked():
    job = Job({"patch.result": {"candidate_commit": OTHER_COMMIT}}).accepted()
    report = judge(shapes.parts(job, source=True), commit=OTHER_COMMIT)
    assert outcome(report) == ("REFUTED", {"replay-failed"})
