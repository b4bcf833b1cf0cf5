"""Packages: each period and bound at its edge, and what must not follow from a refused record."""

import io
import sqlite3
from contextlib import closing

import pytest

from bundle_format.limits import MIB, Limits
from bundle_format.writer import extended, piece, write_tar
from fixtures.builder import shapes
from fixtures.builder.case import write_files
from fixtures.builder.changes import DROP
from fixtures.builder.job import Job
from fixtures.builder.package_shapes import acceptance, delivery, ledger
from fixtures.builder.signing import Key, canonical, sha
from fixtures.builder.verification import Verified
from fixtures.builder.work_order import DEADLINE, ISSUED_AT
from owp_verify.producer.packing.pack import pack
from owp_verify.producer.redact import redact
from owp_verify.sources import open_bundle
from tests.support.package_checks import (
    KEYS,
    TWO,
    ZERO,
    assert_blames,
    findings,
    judge,
    judge_tested,
    notes,
    outcome,
)

GOOD = ("VERIFIED", set())
FAILED = {"expectation_status": "contradicted"}
USUAL = Verified().decided()
START, END = USUAL.profile["created_at"], USUAL.profile["expires_at"]
RUN_AT = USUAL.results[0]["created_at"]
NEGATIVES_BYTES = sum(len(raw) for path, raw in USUAL.files.items() if "negative" in path)
EXACT_BOUNDS = ("maximum_eligible_count", "maximum_selected_count", "minimum_capture_denominator")


@pytest.mark.parametrize(
    "changes",
    [
        {"claim": {"created_at": ISSUED_AT}},
        {"scope": {"expires_at": DEADLINE}},
        {"profile": {"max_evidence_bytes": NEGATIVES_BYTES}},
        {"contract": dict.fromkeys(EXACT_BOUNDS, 1)},
        {"control": {"expires_at": RUN_AT}},
        {"negative": {"created_at": START}},
        {"verification": {"decided_at": START}},
        {"binding": {"bound_at": DEADLINE}},
    ],
    ids=str,
)
def test_just_inside(changes):
    assert outcome(judge(acceptance(Verified(changes).accepted()))) == GOOD


@pytest.mark.parametrize(
    ("changes", "code", "text", "role"),
    [
        ({"scope": {"expires_at": START}}, "plan-invalid", "lie between", "manager"),
        ({"profile": {"expires_at": START}}, "plan-invalid", "lie within", "manager"),
        ({"verifier": {"expires_at": START}}, "plan-invalid", "period is empty", "manager"),
        ({"control": {"expires_at": START}}, "plan-invalid", "period is empty", "manager"),
        ({"positive": {"created_at": END}}, "arm-result-invalid", "dated outside", "verifier"),
        ({"negative": {"arm_id": ZERO}}, "arm-result-invalid", "no such arm", "verifier"),
        ({"verification": {"decided_at": END}}, "decision-not-derived", "outside", "verifier"),
    ],
)
def test_just_outside_gives_one_finding(changes, code, text, role):
    report = judge_tested(delivery(Verified(changes).decided()))
    assert_blames(report, code, text, role)
    assert len(findings(report)) == 1


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({"claim": {"excluded_scope": ["b", "a"]}}, {"plan-invalid"}),
        ({"verification": {"work_order_digest": ZERO}}, {"record-foreign"}),
        ({"verification": {"profile_digest": DROP}}, {"signature-invalid"}),
    ],
)
def test_failure_that_rests_on_a_refused_record_does_not_count(changes, codes):
    work = Verified(changes | {"positive": FAILED}).run().decide("REFUTED")
    assert outcome(judge_tested(delivery(work))) == ("REFUTED", codes)


def test_wrong_decision_says_why_only_if_there_is_a_ground():
    (finding,) = findings(judge_tested(delivery(Verified().run().decide("REFUTED"))))
    assert finding.message.endswith("lead to VERIFIED")
    (finding,) = findings(judge_tested(delivery(Verified({"positive": FAILED}).decided())))
    assert finding.message.endswith("is contradicted")


def test_failure_gives_the_reasons_that_say_something():
    crashed = {"expectation_status": "indeterminate", "execution_status": "crashed"}
    work = Verified({"positive": crashed | {"reason_codes": ["EXEC_CRASHED"]}})
    (finding,) = findings(judge_tested(delivery(work.run().decide("UNKNOWN"))))
    assert finding.message.endswith("(EXEC_CRASHED)")


@pytest.mark.parametrize(
    ("member", "what"),
    [
        ("terminal_receipt_digest", "the acceptance or rejection"),
        ("verification_decision_digest", "the verification decision"),
    ],
)
def test_binding_names_what_it_lacks(member, what):
    (finding,) = judge(acceptance(Verified({"binding": {member: ZERO}}).accepted())).findings
    assert finding.message.startswith(what)


def test_decision_under_a_new_profile_does_not_supersede_a_failure():
    first = Verified({"profile": {"nonce": ZERO}, "positive": FAILED}).run().decide("REFUTED")
    work = Verified()
    work.decisions, work.earlier_results = first.decisions, first.results
    work.job.wait(60)
    report = judge(ledger(work.run().decide().finish(), more_profiles=[first.profile]))
    assert_blames(report, "decision-not-derived", "another id or profile", "verifier")
    assert "tests-failed" in outcome(report)[1]


def with_claim(files, claim):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(files["ledger.sqlite3"])
        connection.execute("INSERT INTO subject_claims VALUES (?)", [canonical(claim)])
        connection.commit()
        return files | {"ledger.sqlite3": connection.serialize()}


def test_profile_and_its_scope_rest_on_one_claim():
    other = Verified({"claim": {"nonce": ZERO}}).claim
    work = Verified({"profile": {"subject_claim_digest": other["digest"]}}).run().decide().finish()
    report = judge(with_claim(ledger(work), other))
    assert_blames(report, "plan-invalid", "or claim than its scope", "manager")


def test_repeated_record_is_counted_once_and_numbered():
    work = Verified().accepted()
    once, twice = judge(ledger(work)), judge(with_claim(ledger(work), work.claim))
    assert [(f.code, f.where) for f in twice.findings] == [("record-repeated", "subject claim 2")]
    assert twice.parties == once.parties


def test_only_record_of_its_kind_has_no_number():
    work = Verified({"profile": {"signed_by": "developer"}}).decided()
    assert findings(judge_tested(delivery(work)))[0].where == "verification profile"


def test_party_in_another_role_needs_trust_as_a_verifier():
    files = delivery(Verified(verifiers=("verifier", "developer")).decided())
    keys = [*KEYS, f"verifier={Key('verifier').text}"]
    assert outcome(judge_tested(files, keys=keys)) == ("UNKNOWN", {"key-untrusted"})


@pytest.mark.parametrize("role", ["anchor", "receipts"])
def test_withheld_part_is_not_missed_twice(role, tmp_path):
    folder = write_files(tmp_path / "package", delivery(Verified(version="0.2").decided()))
    pack(folder, tmp_path / "whole")
    redact(tmp_path / "whole", tmp_path / "less", roles=[role])
    assert outcome(judge_tested((tmp_path / "less").read_bytes())) == ("UNKNOWN", {"part-missing"})


def test_receipts_of_a_package_are_counted_up_to_the_limit():
    work = Verified()
    while len(work.job.receipts) < 64:
        work.job.read(denied="STATE_DENIED")
    report = judge_tested(delivery(work.decided()))
    assert (outcome(report), report.history.denied) == (GOOD, 58)


@pytest.mark.parametrize("spare", [0, -1])
def test_decision_is_held_to_the_limit_on_records(spare):
    cited = {"causal_parent_receipt_ids": sorted(sha(str(number)) for number in range(200))}
    work = Verified({"verification": cited}).decided()
    limits = Limits(record_bytes=len(canonical(work.decisions[0])) + spare)
    codes = outcome(judge_tested(delivery(work), limits=limits))[1]
    assert codes == ({"limit-exceeded"} if spare else {"decision-not-derived", "record-missing"})


def test_usual_reports_list_no_limit_that_does_not_apply():
    work = Verified().accepted()
    for report in judge_tested(delivery(USUAL)), judge(acceptance(work)), judge(ledger(work)):
        for limit in ("superseded", "The word", "payment", "two verifiers", "workspace digests"):
            assert limit not in notes(report)
    assert "unsigned files" not in notes(judge(ledger(work)))
    assert "history alone" not in notes(judge(ledger(work)))


@pytest.mark.parametrize(
    ("name", "size", "is_compared"),
    [("summary.md", MIB, True), ("summary.md", MIB + 1, False), ("notes.md", 10, False)],
)
def test_only_a_summary_of_modest_size_is_compared(name, size, is_compared):
    report = judge_tested(delivery(USUAL, {name: b"REFUTED".ljust(size)}))
    assert ("The word REFUTED" in notes(report)) == is_compared


@pytest.mark.parametrize(
    ("names", "listed"),
    [
        (["a", "b", "c", "d"], "a, b, c, d"),
        (["x/a", "x/b", "x/c"], "x/a, x/b, x/c"),
        (["x/a", "x/b", "x/c", "x/summary.md"], "x/c, x/summary.md"),
    ],
)
def test_only_a_crowded_folder_without_a_summary_is_summed_up(names, listed):
    files = delivery(Verified(version="0.2").decided(), dict.fromkeys(names, b"text"))
    assert listed in notes(judge_tested(files))


def test_ledger_without_a_patch_is_open():
    work = Verified()
    work.job.receipts, work.job.evidence = work.job.receipts[:4], {}
    assert outcome(judge(ledger(work))) == ("UNKNOWN", {"history-open", "not-accepted"})


def test_explicit_selectors_of_one_kind_each_see_their_own_members():
    work = Verified({"member#2": {"member_kind": "source_file", "locator": "src/other.py"}})
    assert outcome(judge_tested(delivery(work.decided()))) == GOOD


def test_receipts_of_a_package_are_held_to_the_limit_on_parsing(tmp_path):
    pack(write_files(tmp_path / "package", delivery(USUAL)), tmp_path / "packed")
    limits = Limits(parsed_bytes=len(canonical(USUAL.job.receipts)) - 100)
    report = judge_tested((tmp_path / "packed").read_bytes(), limits=limits)
    assert [(f.code, f.where) for f in report.findings] == [("limit-exceeded", "history")]


def under_two_profiles(first, second, fingerprints):
    """Both were decided on; `second` has a profile of its own."""
    second.earlier_results, second.decisions = first.results, first.decisions + second.decisions
    files = ledger(second.finish(), more_profiles=[first.profile])
    added = [
        piece("environment", f"{n}.json", canonical(one)) for n, one in enumerate(fingerprints)
    ]
    with open_bundle(io.BytesIO(shapes.tar(files))) as bundle:
        write_tar(extended(bundle, added), (written := io.BytesIO()).write)
    return judge(written.getvalue())


@pytest.mark.parametrize(
    ("changes", "verifiers", "problem"),
    [
        ({}, ("verifier",), None),
        ({}, TWO, "2 verifiers signed the decision, and 1 a fingerprint"),
        ({"verifier": {"verifier_subject_id": "other"}}, ("verifier",), "another collector"),
    ],
)
def test_fingerprints_answer_to_each_decided_profile(changes, verifiers, problem):
    first = Verified().decided()
    second = Verified({"profile": {"nonce": ZERO}, **changes}, verifiers=verifiers)
    report = under_two_profiles(first, second.run().decide(), first.fingerprints)
    assert outcome(report) == (("UNKNOWN", {"environment-unproven"}) if problem else GOOD)
    assert all(problem in finding.message for finding in report.findings)


def test_verifier_of_two_profiles_is_one_party():
    first = Verified(verifiers=TWO).decided()
    second = Verified({"profile": {"nonce": ZERO}}, verifiers=TWO).run().decide()
    report = under_two_profiles(first, second, first.fingerprints)
    assert outcome(report) == GOOD
    assert [party.name for party in report.parties if party.role == "verifier"] == list(TWO)


def test_ledger_without_a_decision_is_not_asked_for_fingerprints():
    assert "fingerprint" not in notes(judge(ledger(Verified().finish())))


def test_retractions_that_take_no_ground_are_one_limit():
    work = Verified().decided()
    assert "once it was retracted" not in notes(judge_tested(delivery(work)))
    first, second = work.job.receipts[2:4]
    listed = ", ".join(sorted(receipt["receipt_id"][:12] for receipt in (first, second)))
    assert listed in notes(judge_tested(delivery(work.retract(first).retract(second))))


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ("openworkproof-retraction-receipt/0.6", ("UNKNOWN", {"version-unsupported"})),
        ("None/0.6", ("REFUTED", {"record-malformed"})),
    ],
)
def test_only_a_later_retraction_is_unsupported(schema, expected):
    work = Verified({"retraction": {"schema_version": schema}}).decided().retract()
    assert outcome(judge_tested(delivery(work))) == expected


@pytest.mark.parametrize(
    ("table", "column"),
    [("receipts", "receipt_json"), ("receipts", "sequence"), ("subject_claims", "claim_json")],
)
def test_ledger_with_other_columns_is_unsupported(table, column):
    files = ledger(Verified().accepted())
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(files["ledger.sqlite3"])
        connection.execute(f"ALTER TABLE {table} RENAME COLUMN {column} TO later")
        report = judge(files | {"ledger.sqlite3": connection.serialize()})
    assert outcome(report) == ("UNKNOWN", {"version-unsupported"})
    assert column in report.findings[0].message


def test_ledger_with_a_corrupt_page_is_damaged():
    files = ledger(Verified().accepted())
    whole = files["ledger.sqlite3"]
    report = judge(files | {"ledger.sqlite3": whole[:100] + b"\xff" + whole[101:]})
    assert outcome(report) == ("REFUTED", {"archive-damaged"})


def test_selector_may_name_what_the_scope_does_not_hold():
    work = Verified({"selector": {"locators": lambda named: [*named, "src/absent.py"]}})
    assert outcome(judge_tested(delivery(work.decided()))) == GOOD


@pytest.mark.parametrize(("index", "verdict"), [(0, "UNKNOWN"), (1, "UNKNOWN"), (2, "VERIFIED")])
def test_retraction_of_any_passing_run_counts_and_of_a_denied_one_does_not(index, verdict):
    work = Verified()
    work.job = Job(independent=True).tested().compose().tests().tests(denied="STATE_DENIED")
    runs = [one for one in work.job.receipts if one.get("tool_name") == "owp.run_tests"]
    work.job.finish()
    work.retract(runs[index], by="verifier")
    retraction = shapes.Part("retraction", "retraction/1.json", canonical(work.retractions[0]))
    parts = [*shapes.parts(work.job), retraction]
    assert judge(shapes.members(parts, profile="openworkproof/package")).verdict == verdict


INCONCLUSIVE = ("UNKNOWN", {"tests-inconclusive"})


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (lambda job: job.tests(1), INCONCLUSIVE),
        (lambda job: job.tests(1).tests(), GOOD),
        (lambda job: job.tests(failed="TIMEOUT"), GOOD),
        (lambda job: job.tests(1, by="developer", grant="developer"), GOOD),
        (lambda job: job.compose("security_violation"), INCONCLUSIVE),
        (lambda job: job.terminate(), INCONCLUSIVE),
        (lambda job: job.compose().terminate(), GOOD),
    ],
)
def test_receipts_that_are_not_replayed_can_still_leave_a_doubt(then, expected):
    work = Verified().decided()
    then(work.job)
    assert outcome(judge_tested(delivery(work))) == expected


def test_retraction_of_the_patch_counts_without_a_replay():
    work = Verified().decided()
    patch = next(one for one in work.job.receipts if one.get("tool_name") == "owp.apply_patch")
    assert outcome(judge_tested(delivery(work.retract(patch)))) == (
        "UNKNOWN",
        {"receipt-retracted"},
    )


@pytest.mark.parametrize(
    "change", [{"expected_outcome": "fail"}, {"expected_exit_codes": [0, 1]}], ids=str
)
def test_a_plan_that_lets_the_tests_fail_shows_nothing(change):
    profile = {f"positive_arm.{name}": value for name, value in change.items()}
    assert outcome(judge_tested(delivery(Verified({"profile": profile}).decided()))) == INCONCLUSIVE


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"profile": {"negative_arms.0.expected_outcome": "pass"}},
        {"control.failure": {"exit_codes": [0]}, "failure": {"exit_codes": [0]}},
    ],
)
def test_a_control_that_may_pass_is_a_limit(changes):
    report = judge_tested(delivery(Verified(changes).decided()))
    assert (outcome(report), "tests can fail" in notes(report)) == (GOOD, bool(changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"positive#2": {"scope_expectation_status": "indeterminate"}},
        {"observation#2": {"control_status": "survived"}},
    ],
)
def test_a_later_result_with_a_bad_scope_or_control_is_undecided(changes):
    work = Verified(changes).accepted().run()
    assert outcome(judge(ledger(work))) == ("UNKNOWN", {"result-undecided"})


def test_a_bad_result_is_not_overtaken_by_another_verifiers():
    work = Verified({"positive#2": FAILED}, verifiers=TWO)
    observe, now = work._population, work.job.now()
    work._population = lambda *arguments: observe(*arguments) | {"observed_at": now}
    first = work.run(("positive", 0), ("negative", 0)).results
    bad = work.run(("positive", 0)).results
    second = work.run(("positive", 1), ("negative", 1)).results
    work.earlier_results = bad
    work.results = sorted(first + second, key=lambda result: result["arm_result_id"])
    assert outcome(judge(ledger(work.decide().finish()))) == ("UNKNOWN", {"result-undecided"})


def test_leaving_out_a_decision_revives_no_refutation():
    work = Verified({"positive": FAILED}).run().decide("REFUTED").run().decide().run().decide()
    assert outcome(judge(ledger(work.finish()))) == GOOD
    del work.decisions[1]
    assert outcome(judge(ledger(work))) == ("UNKNOWN", {"record-missing"})


def test_a_satisfied_result_that_speaks_of_a_crash_is_inconclusive():
    work = Verified({"positive": {"reason_codes": ["EXEC_CRASHED"]}}).decided()
    assert outcome(judge_tested(delivery(work))) == INCONCLUSIVE


@pytest.mark.parametrize("version", ["0.2", "0.5"])
def test_a_later_satisfied_result_needs_no_decision(version):
    assert outcome(judge(ledger(Verified(version=version).accepted().run()))) == GOOD


def test_a_ledger_holds_the_receipts_that_its_decision_cites():
    work = Verified({"positive": {"action_receipt_ids": [ZERO]}}).decided().finish()
    assert outcome(judge(ledger(work))) == ("UNKNOWN", {"record-missing"})
