"""No date that a verifier chooses hides a failure, in the same bundle or in another."""

import pytest

from fixtures.builder import shapes
from fixtures.builder.package_shapes import delivery, ledger
from fixtures.builder.signing import Key
from fixtures.builder.verification import Verified
from tests.support.package_checks import judge, judge_tested, notes, outcome

GOOD, UNDECIDED = ("VERIFIED", set()), ("UNKNOWN", {"result-undecided"})


def changed(result, **members):
    return Key("verifier").sign("verification-arm-result", result | members, "0.5")


def with_failure(work, at, name="0"):
    """Add a failed run of the positive arm that no decision cites."""
    passed = next(one for one in work.results if one["arm_kind"] == "positive")
    members = {"arm_result_id": name * 64, "expectation_status": "contradicted", "created_at": at}
    work.earlier_results.append(changed(passed, **members))
    return work


@pytest.mark.parametrize("name", "0f")
def test_in_the_same_second_the_failure_counts(name):
    work = Verified().run().decide().finish()
    report = judge(ledger(with_failure(work, work.results[0]["created_at"], name)))
    assert outcome(report) == UNDECIDED


def test_a_pass_that_is_dated_ahead_hides_no_failure_after_its_decision():
    work = Verified().run()
    work.results = [changed(one, created_at=work.job.now(3000)) for one in work.results]
    work.decide().finish()
    assert outcome(judge(ledger(work))) == GOOD
    assert outcome(judge(ledger(with_failure(work, work.job.now(60))))) == UNDECIDED


def test_an_earlier_failure_is_shown_as_an_attempt():
    work = Verified()
    earlier = work.job.now(5)
    report = judge(ledger(with_failure(work.run().decide().finish(), earlier)))
    assert outcome(report) == GOOD
    planned = report.checks[-1]
    assert (planned.passed, planned.attempts, planned.failed_attempts) == (True, 2, 1)
    assert "in 1 of 2 attempts" in notes(report)


@pytest.mark.parametrize(("seconds", "expected"), [(-5, GOOD), (0, UNDECIDED), (60, UNDECIDED)])
def test_a_failed_result_elsewhere_counts_as_it_would_inside(seconds, expected, save):
    theirs = Verified().run()
    at = theirs.job.now(seconds)
    other = save(shapes.tar(ledger(with_failure(theirs.decide(), at))))
    assert outcome(judge_tested(delivery(Verified().decided()), against=other)) == expected


def test_a_later_date_does_not_outrank_a_refutation_that_it_does_not_supersede(save):
    ours = Verified().run()
    ours.job.wait(600)
    other = save(shapes.tar(delivery(Verified().run().decide("REFUTED"))))
    report = judge_tested(delivery(ours.decide()), against=other)
    assert outcome(report) == ("REFUTED", {"tests-failed"})


@pytest.mark.parametrize(
    ("codes", "verdict"), [([124], "UNKNOWN"), ([126, 127], "UNKNOWN"), ([1, 127], "VERIFIED")]
)
def test_tests_that_could_not_run_catch_no_fault(codes, verdict):
    work = Verified({"profile": {"negative_arms.0.expected_exit_codes": codes}}, "0.3").decided()
    assert judge_tested(delivery(work)).verdict == verdict


def test_a_delivery_package_says_what_it_cannot_show_of_the_commit():
    work = Verified().decided()
    report = judge_tested(delivery(work), commit=work.scope["candidate_commit"])
    assert outcome(report) == GOOD
    assert "What the commit's history holds" in notes(report)
    assert [check.passed for check in report.checks] == [True]
    assert report.history.began_at == work.job.receipts[0]["occurred_at"]
