"""--against, where the other party holds a retraction or a verification decision."""

import io

import pytest

from bundle_format.writer import write_tar
from fixtures.builder import shapes
from fixtures.builder.package_shapes import acceptance, delivery, ledger
from fixtures.builder.signing import Key, canonical, sha
from fixtures.builder.verification import Verified
from owp_verify.sources import open_bundle
from tests.support.package_checks import COMMIT, KEYS, TWO, ZERO, judge, judge_tested, outcome

GOOD = ("VERIFIED", set())
RETRACTED = ("UNKNOWN", {"receipt-retracted"})
REFUTED = ("REFUTED", {"tests-failed"})
INCONCLUSIVE = ("UNKNOWN", {"tests-inconclusive"})
WORK = Verified().accepted()
SHAPES = {
    "acceptance": acceptance(WORK),
    "delivery": delivery(WORK),
    "ledger": ledger(WORK),
    "history alone": shapes.bundle(WORK.job),
}


def decided(*verdicts, changes=None, **options):
    work = Verified(changes, **options).run()
    for says in verdicts:
        work.decide(says)
    return work


@pytest.fixture
def held(save):
    def held(ours, theirs, **options):
        other = save(theirs if isinstance(theirs, bytes) else shapes.tar(theirs))
        return judge_tested(ours, against=other, **options)

    return held


def withholding(files, record):
    with open_bundle(io.BytesIO(shapes.tar(files))) as bundle:
        write_tar(bundle, (written := io.BytesIO()).write, withhold=[sha(canonical(record))])
    return written.getvalue()


@pytest.mark.parametrize("by", ["manager", "verifier"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_retraction_elsewhere_counts_as_it_would_inside(shape, by, held):
    report = held(SHAPES[shape], delivery(Verified().decided().retract(by=by)))
    assert outcome(report) == RETRACTED
    assert "was retracted" in report.against[0].taken[0]


def test_a_retraction_that_takes_no_ground_changes_nothing(held):
    other_receipt = Verified().decided().retract(WORK.job.receipts[3])
    forged = Verified().decided().retract(by="developer")
    other_order = Verified(seed="other").decided().retract(WORK.test_run)
    for work in (other_receipt, forged, other_order):
        assert outcome(held(SHAPES["acceptance"], delivery(work))) == GOOD


def test_a_retraction_needs_no_work_order_beside_it(held):
    work = Verified().decided().retract()
    for other in (delivery(work, {"work-order.json": None}), canonical(work.retractions[0])):
        assert outcome(held(SHAPES["acceptance"], other)) == RETRACTED


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["VERIFIED"], GOOD),
        (["VERIFIED", "REFUTED"], REFUTED),
        (["VERIFIED", "UNKNOWN"], INCONCLUSIVE),
        (["VERIFIED", "REFUTED", "VERIFIED"], GOOD),
        (["VERIFIED", "VERIFIED", "REFUTED"], REFUTED),
        (["REFUTED"], REFUTED),
    ],
    ids=str,
)
def test_the_decision_that_stands_elsewhere_counts(shape, verdicts, expected, held):
    for form in (delivery, ledger):
        report = held(SHAPES[shape], form(decided(*verdicts)))
        assert outcome(report) == expected
        assert {finding.actor for finding in report.findings} <= {None}


def test_a_failure_that_is_superseded_here_does_not_count(held):
    work = decided("REFUTED", "UNKNOWN", "VERIFIED")
    for earlier in (decided("REFUTED"), decided("REFUTED", "UNKNOWN")):
        assert outcome(held(delivery(work), delivery(earlier))) == GOOD
    del work.decisions[1]
    assert not held(ledger(work), delivery(decided("REFUTED", "UNKNOWN"))).against[0].taken


def test_a_withheld_decision_on_either_side_refutes_nothing(held):
    ours = decided("REFUTED", "VERIFIED")
    less = withholding(delivery(ours), ours.decisions[-1])
    assert outcome(held(less, delivery(decided("REFUTED")))) == ("UNKNOWN", {"part-missing"})
    ours = decided("VERIFIED").finish()
    less = withholding(ledger(ours), ours.decisions[0])
    assert outcome(held(less, delivery(decided("REFUTED")))) == ("UNKNOWN", {"part-missing"})
    theirs = decided("VERIFIED", "REFUTED", "VERIFIED")
    less = withholding(ledger(theirs), theirs.decisions[-1])
    assert outcome(held(SHAPES["acceptance"], less)) == INCONCLUSIVE


def test_a_failure_that_both_hold_is_found_once(held):
    failed = delivery(
        decided("REFUTED", changes={"positive": {"expectation_status": "contradicted"}})
    )
    assert held(failed, failed).findings == judge(failed).findings


def test_a_failure_under_another_profile_counts(held):
    work = decided("REFUTED", changes={"profile": {"nonce": ZERO}})
    assert outcome(held(delivery(decided("VERIFIED", "VERIFIED")), delivery(work))) == REFUTED


def test_a_failure_that_is_not_about_this_work_changes_nothing(held):
    for work in (
        decided("REFUTED", changes={"scope": {"candidate_commit": COMMIT}}),
        decided("REFUTED", changes={"profile": {"delivery_trust_level": 3}}),
        decided("REFUTED", verifiers=("second-verifier",)),
        decided("REFUTED", seed="other"),
    ):
        assert outcome(held(SHAPES["acceptance"], delivery(work))) == GOOD


def test_the_signer_is_the_work_orders_verifier(held):
    ours = delivery(decided("VERIFIED", verifiers=TWO))
    report = held(ours, delivery(decided("VERIFIED", "REFUTED", verifiers=TWO)))
    assert report.findings[-1].signer == Key("verifier").id


@pytest.mark.parametrize("role", ["manager", "verifier"])
def test_a_key_that_the_caller_does_not_trust_leaves_it_undated(role, held):
    keys = [*KEYS, f"{role}={Key('stranger').text}"]
    doubted = ("UNKNOWN", {"key-untrusted", "conflict-undated"})
    retracted = delivery(Verified().decided().retract(by=role))
    assert outcome(held(SHAPES["acceptance"], retracted, keys=keys)) == doubted
    if role == "verifier":
        failed = delivery(decided("VERIFIED", "REFUTED"))
        assert outcome(held(SHAPES["acceptance"], failed, keys=keys)) == doubted
