"""Arm results, and the decision that is derived from them."""

import pytest

from fixtures.builder import package_reference
from fixtures.builder.case import write_files
from fixtures.builder.package_shapes import delivery, ledger
from fixtures.builder.signing import Key, sha
from fixtures.builder.verification import Verified
from tests.support.package_checks import (
    COMMIT,
    EARLY,
    LATE,
    TWO,
    ZERO,
    assert_blames,
    findings,
    judge,
    judge_tested,
    notes,
    outcome,
    reverse,
    twice,
)

VERSIONS = ["0.2", "0.3", "0.5"]
FAILED = {"expectation_status": "contradicted"}
UNSURE = {"expectation_status": "indeterminate"}
CRASHED = UNSURE | {"execution_status": "crashed", "reason_codes": ["EXEC_CRASHED"]}
SURVIVED = FAILED | {"reason_codes": ["MUTATION_APPLIED", "MUTATION_SURVIVED"]}
NO_FAILURE = {"exit_codes": [0], "reason_codes": ["MUTATION_SURVIVED"]}
WRONG_SCOPE = "does not show the scope"
SOURCE, TEST = (member["member_id"] for member in Verified().members)

RESULT_FAULTS = [
    ("negative", {"reason_codes": reverse}, "reason_codes are not sorted"),
    ("positive", {"evidence_refs": twice}, "evidence is not sorted"),
    ("positive.population", {"evidence_refs": reverse}, "evidence is not sorted"),
    ("observation", {"evidence_refs": twice}, "evidence is not sorted"),
    ("positive", {"mutation_status": "applied"}, "mutation status does not fit"),
    ("negative", {"mutation_status": "not_applicable"}, "mutation status does not fit"),
    ("negative", {"mutation_status": "not_applied"}, "without a completed run"),
    ("positive", {"execution_status": "crashed"}, "without a completed run"),
    ("positive", {"evidence_refs": []}, "without a completed run"),
    ("negative", {"reason_codes": ["MUTATION_CAUGHT"]}, "MUTATION_APPLIED"),
    ("negative", {"reason_codes": ["MUTATION_APPLIED"]}, "MUTATION_CAUGHT"),
    ("negative", FAILED, "MUTATION_SURVIVED"),
    ("negative", UNSURE | {"mutation_status": "not_applied"}, "MUTATION_NOT_APPLIED"),
    ("positive", UNSURE | {"execution_status": "timed_out"}, "EXEC_TIMEOUT"),
    ("positive", UNSURE | {"execution_status": "crashed"}, "EXEC_CRASHED"),
    ("positive", UNSURE | {"execution_status": "resource_exhausted"}, "EXEC_RESOURCE_EXHAUSTED"),
    ("positive", UNSURE | {"execution_status": "evidence_unavailable"}, "EVIDENCE_MISSING"),
    ("positive", {"population_observations": reverse}, "observations are not sorted"),
    ("positive.population", {"capture_numerator": 2, "capture_denominator": 2}, "capture rate"),
    ("positive.selected", {"member_ids": sorted([SOURCE, TEST])}, "capture rate"),
    ("positive", {"scope_manifest_digest": ZERO}, "another scope"),
    ("positive", {"arm_id": ZERO}, "no such arm"),
    ("positive", {"arm_id": sha("negative arm")}, "no such arm"),
    ("profile", {"positive_arm.result_artifact_paths": ["other.json"]}, "does not declare"),
    ("profile", {"max_evidence_bytes": 1000}, "larger than"),
    ("positive", {"verifier_key_id": Key("developer").id}, "verifier_key_id is not"),
    ("positive", {"verifier_subject_id": "other"}, "verifier_subject_id is not"),
    ("positive", {"controller_factors": ["other"]}, "controller_factors is not"),
    ("positive", {"execution_context_factors": ["other"]}, "context_factors is not"),
    ("positive", {"created_at": EARLY}, "dated outside"),
    ("positive", {"created_at": LATE}, "dated outside"),
    ("verifier", {"valid_from": "2026-01-05T09:30:00Z"}, "dated outside"),
    ("verifier", {"valid_from": EARLY, "expires_at": "2026-01-05T09:00:00Z"}, "dated outside"),
    ("positive", {"observed_member_count": 3}, WRONG_SCOPE),
    ("positive", {"observed_population_digest": ZERO}, WRONG_SCOPE),
    ("positive", {"observed_required_target_ids": []}, WRONG_SCOPE),
    ("positive", {"scope_expectation_status": "contradicted"}, WRONG_SCOPE),
    ("positive", {"reason_codes": ["SCOPE_EMPTY"]}, WRONG_SCOPE),
    ("positive.scope", {"remark": "all is well"}, "required form"),
    ("positive.scope", {"member_ids": twice}, "required form"),
    ("positive.scope", {"selector_engine_digests": twice}, "required form"),
    ("negative", {"control_observation": None}, "does not observe the control"),
    ("observation", {"control_id": ZERO}, "does not observe the control"),
    ("observation", {"observed_failure_signature_digest": ZERO}, "stated digest"),
    ("failure", {"exit_codes": [2, 1]}, "exit_codes are not sorted"),
    ("control_file", {"exit_codes": [0]}, "does not show the failure"),
    ("control_file", {"control_id": ZERO}, "does not show the failure"),
    ("failure", NO_FAILURE, "calls the control proven, and what it observed is survived"),
]


@pytest.mark.parametrize(("label", "edits", "text"), RESULT_FAULTS)
def test_a_broken_result_blames_its_verifier(label, edits, text):
    report = judge_tested(delivery(Verified({label: edits}).decided()))
    assert_blames(report, "arm-result-invalid", text, "verifier")


def test_a_result_has_the_version_of_its_profile():
    work = Verified()
    work.version = work.domain_version = "0.3"
    work.run()
    work.version = "0.5"
    report = judge_tested(delivery(work.decide()))
    assert_blames(report, "arm-result-invalid", "another version", "verifier")


def scope_doubt(edits, status, *reasons, derived=(), whole=None):
    changes = {
        "positive.scope": edits,
        "positive": {"scope_expectation_status": status, "reason_codes": sorted(reasons)},
    }
    return changes, "UNKNOWN", derived, {"scope": whole or status}


def population(status, reason, **changes):
    edits = {label.replace("_", ".").replace("2", "#2"): value for label, value in changes.items()}
    return edits, "UNKNOWN", [reason], {"population": status}


def both(**changes):
    return {f"{arm}_{part}": e for arm in ("positive", "negative") for part, e in changes.items()}


def control(status, reason, verdict="UNKNOWN", **changes):
    changes["observation"] = changes.get("observation", {}) | {"control_status": status}
    return changes, verdict, [reason], {"control": status}


def listing(*members):
    return {"member_ids": sorted(members)}


CROSS, DRIFT = "SCOPE_CROSS_ARM_MISMATCH", "SCOPE_POPULATION_DRIFT"
NO_FILES, MISMATCH = "POPULATION_EVIDENCE_MISSING", "POPULATION_DIGEST_MISMATCH"
UNCAPTURED = ("capture_failed", "POPULATION_CAPTURE_FAILED")
OTHERS = [str(number) * 64 for number in range(4)]
OTHER_FAILURE = ("mismatched", "CONTROL_FAILURE_SIGNATURE_MISMATCH")
ANY_RATE = {"minimum_capture_numerator": 0, "minimum_capture_denominator": 1}
# The changes, and the decision that honest verifiers then sign.
OUTCOMES = [
    ({"positive": FAILED}, "REFUTED", [], {}),
    ({"negative": SURVIVED, "positive": CRASHED}, "REFUTED", [], {}),
    ({"positive": CRASHED}, "UNKNOWN", [], {}),
    scope_doubt({"evidence_complete": False}, "indeterminate", "SCOPE_EVIDENCE_MISSING"),
    scope_doubt({"source_revision": COMMIT}, "indeterminate", "SCOPE_WORKSPACE_DRIFT"),
    scope_doubt({"workspace_manifest_digest": ZERO}, "indeterminate", "SCOPE_WORKSPACE_DRIFT"),
    scope_doubt({"selector_engine_digests": []}, "indeterminate", "SCOPE_SELECTOR_MISMATCH"),
    scope_doubt({"required_target_ids": []}, "indeterminate", "SCOPE_REQUIRED_TARGET_MISSING"),
    scope_doubt(listing(SOURCE, ZERO), "indeterminate", "SCOPE_REQUIRED_TARGET_MISSING"),
    scope_doubt(listing(SOURCE, TEST, ZERO), "indeterminate", "SCOPE_EVIDENCE_MISSING"),
    scope_doubt(
        {"member_ids": [], "member_count": 0},
        *("indeterminate", "SCOPE_EMPTY", "SCOPE_REQUIRED_TARGET_MISSING"),
        derived=[CROSS, DRIFT],
    ),
    scope_doubt(
        {"population_digest": ZERO}, "contradicted", DRIFT, derived=[CROSS], whole="indeterminate"
    ),
    (
        {
            "positive.scope": listing(SOURCE, TEST, ZERO) | {"member_count": 3},
            "negative.scope": listing(SOURCE, TEST, ZERO) | {"member_count": 3},
            "positive": FAILED
            | {"scope_expectation_status": "contradicted", "reason_codes": [DRIFT]},
            "negative": {
                "scope_expectation_status": "contradicted",
                "reason_codes": lambda reasons: [*reasons, DRIFT],
            },
        },
        *("UNKNOWN", [], {"scope": "contradicted"}),
    ),
    population("unavailable", NO_FILES, positive_population={"evidence_refs": []}),
    population("unavailable", NO_FILES, positive_eligible={"remark": "fine"}),
    population("unavailable", NO_FILES, positive_eligible={"member_ids": twice}),
    population(
        *("unavailable", NO_FILES),
        contract={"required_population_evidence_purposes": ["selected-population"]},
        positive_eligible={"purpose": "selected-population"},
    ),
    population("drifted", "POPULATION_RULE_DRIFT", positive_population={"selector_rule_id": ZERO}),
    population(
        "drifted", "POPULATION_RULE_DRIFT", positive_population={"selector_spec_digest": ZERO}
    ),
    population(
        "drifted", "POPULATION_ENGINE_DRIFT", positive_population={"selector_engine_digest": ZERO}
    ),
    population("drifted", MISMATCH, **both(population={"eligible_population_digest": ZERO})),
    population("drifted", MISMATCH, **both(population={"selected_population_digest": ZERO})),
    population("drifted", MISMATCH, **both(eligible=listing(ZERO))),
    population("drifted", MISMATCH, **both(selected=listing(ZERO))),
    population("drifted", "POPULATION_CROSS_ARM_MISMATCH", positive_eligible=listing(SOURCE, ZERO)),
    population(
        "drifted", "POPULATION_CROSS_ARM_MISMATCH", **both(population={"contract_id": ZERO})
    ),
    population(
        *("drifted", "POPULATION_CROSS_ARM_MISMATCH"),
        **{
            arm: {"population_observations": lambda all: all[:1]}
            for arm in ("positive", "negative")
        },
    ),
    population("empty", "NO_ELIGIBLE_POPULATION", **both(eligible=listing(), selected=listing())),
    population(*UNCAPTURED, positive=FAILED, **both(eligible=listing(SOURCE, *OTHERS[:2]))),
    population(*UNCAPTURED, contract=ANY_RATE, **both(eligible=listing(SOURCE, *OTHERS))),
    population(*UNCAPTURED, contract={"minimum_eligible_count": 2}),
    population(*UNCAPTURED, contract={"minimum_selected_count": 2}),
    population(*UNCAPTURED, contract={"minimum_selected_count": 0, "maximum_selected_count": 0}),
    population(
        *UNCAPTURED, contract=ANY_RATE | {"minimum_selected_count": 0}, **both(selected=listing())
    ),
    control("survived", "CONTROL_SURVIVED", "REFUTED", failure=NO_FAILURE),
    control(*OTHER_FAILURE, failure=NO_FAILURE | {"exit_codes": [2]}, positive=FAILED),
    control(*OTHER_FAILURE, failure={"exit_codes": [0]}),
    control(*OTHER_FAILURE, failure={"exit_codes": [0], "reason_codes": ["EXEC_TIMEOUT"]}),
    control("mismatched", "CONTROL_FIXTURE_DRIFT", failure={"fixture_digest": ZERO}),
    control("mismatched", "CONTROL_PROVOCATION_DRIFT", failure={"provocation_digest": ZERO}),
    control("unavailable", "CONTROL_EVIDENCE_MISSING", failure={"execution_status": "crashed"}),
    control("unavailable", "CONTROL_EVIDENCE_MISSING", observation={"evidence_refs": []}),
    control(
        *("unavailable", "CONTROL_EVIDENCE_MISSING"),
        negative=UNSURE
        | {"mutation_status": "not_applied", "reason_codes": ["MUTATION_NOT_APPLIED"]},
    ),
    control(
        "unavailable", "CONTROL_CONTRACT_EXPIRED", control={"valid_from": "2026-01-05T09:30:00Z"}
    ),
    control(
        *("unavailable", "CONTROL_CONTRACT_EXPIRED"),
        control={"valid_from": EARLY, "expires_at": "2026-01-05T09:00:00Z"},
    ),
]
CODE_OF = {"REFUTED": "tests-failed", "UNKNOWN": "tests-inconclusive"}


@pytest.mark.parametrize(("changes", "verdict", "reasons", "statuses"), OUTCOMES)
def test_the_decision_is_derived_as_the_reference_derives_it(
    changes, verdict, reasons, statuses, tmp_path
):
    from openworkproof.delivery_package import verify_delivery_package

    honest = Verified(changes).run().decide(verdict, *reasons, **statuses)
    assert outcome(judge_tested(delivery(honest))) == (verdict, {CODE_OF[verdict]})
    folder = write_files(tmp_path, package_reference.delivery(honest))
    assert verify_delivery_package(folder).current_decision == verdict
    lying = Verified(changes).run().decide("VERIFIED", *reasons, **statuses)
    report = judge_tested(delivery(lying))
    assert_blames(report, "decision-not-derived", f"lead to {verdict}", "verifier")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("edits", "verdict"), [(FAILED, "REFUTED"), (CRASHED, "UNKNOWN")])
def test_every_version_is_derived(version, edits, verdict):
    report = judge_tested(delivery(Verified({"positive": edits}, version).run().decide(verdict)))
    assert outcome(report) == (verdict, {CODE_OF[verdict]})
    assert "positive arm" in findings(report)[0].message
    report = judge_tested(delivery(Verified({"positive": edits}, version).decided()))
    assert_blames(report, "decision-not-derived", "it says VERIFIED", "verifier")
    report = judge_tested(delivery(Verified({}, version).run().decide(verdict)))
    assert_blames(report, "decision-not-derived", "lead to VERIFIED", "verifier")


def test_a_rate_just_at_the_contracts_minimum_is_enough():
    changes, *_ = population("matched", "", **both(eligible=listing(SOURCE, ZERO)))
    assert outcome(judge_tested(delivery(Verified(changes).decided()))) == ("VERIFIED", set())


@pytest.mark.parametrize(
    ("edits", "text"),
    [
        ({"subject_claim_digest": ZERO}, "subject_claim_digest"),
        ({"profile_id": ZERO}, "profile_id"),
        ({"assurance_level": "high_risk"}, "assurance_level"),
        ({"causal_parent_receipt_ids": [ZERO]}, "causal_parent_receipt_ids"),
        ({"arm_results.0.evidence_snapshot_digest": ZERO}, "arm_results"),
        ({"arm_results.0.arm_result_id": ZERO}, "arm_results"),
        ({"reason_codes": []}, "reason_codes"),
        ({"independence.distinct_keys": False}, "independence"),
        ({"scope_manifest_digest": ZERO}, "scope_manifest_digest"),
        ({"scope_assessment.required_target_count": 1}, "scope_assessment"),
        ({"integrity_assessment.control_status": "survived"}, "integrity_assessment"),
        ({"arm_results": reverse}, "not sorted"),
        ({"arm_results": lambda results: results[:1]}, "one result for each arm"),
        ({"arm_results": twice}, "one result for each arm"),
        ({"decided_at": EARLY}, "dated outside"),
        ({"decided_at": LATE}, "dated outside"),
        ({"supersedes_decision_digest": ZERO}, "in full"),
        ({"causal_parent_decision_ids": [ZERO]}, "in full"),
    ],
)
def test_each_member_of_a_decision_is_derived(edits, text):
    report = judge_tested(delivery(Verified({"verification": edits}).decided()))
    assert_blames(report, "decision-not-derived", text, "verifier")


def test_a_decision_cannot_shed_checks_by_being_of_an_older_version():
    work = Verified().run()
    work.version = "0.3"
    work.decide().version = "0.5"
    assert_blames(judge_tested(delivery(work)), "decision-not-derived", "VERSION", "verifier")


@pytest.mark.parametrize("version", VERSIONS)
def test_high_risk_needs_two_verifiers(version):
    report = judge_tested(delivery(Verified({}, version, TWO).decided()))
    assert outcome(report) == ("VERIFIED", set())
    signed = {party.name: party.signed for party in report.parties if party.role == "verifier"}
    assert signed["second-verifier"] == (3 if version == "0.5" else 2)
    assert "two verifiers are independent" in notes(report)
    alone = Verified({}, version, TWO).run(("positive", 0), ("negative", 0))
    report = judge_tested(delivery(alone.decide("UNKNOWN")))
    assert outcome(report) == ("UNKNOWN", {"tests-inconclusive"})


def test_two_verifiers_of_version_0_5_each_run_every_arm_and_agree():
    split = Verified(verifiers=TWO).run(("positive", 0), ("negative", 1)).decide()
    assert_blames(judge_tested(delivery(split)), "decision-not-derived", "each arm", *TWO)
    at_odds = Verified({"positive#2": FAILED}, verifiers=TWO).decided()
    assert_blames(judge_tested(delivery(at_odds)), "decision-not-derived", "disagree", *TWO)


def test_a_named_verifier_key_is_required_of_each_verifier():
    files = delivery(Verified(verifiers=TWO).decided())
    keys = [Key("maintainer").text, f"verifier={Key('verifier').text}"]
    assert outcome(judge_tested(files, keys=keys)) == ("UNKNOWN", {"key-untrusted"})
    keys.append(f"verifier={Key('second-verifier').text}")
    assert outcome(judge_tested(files, keys=keys)) == ("VERIFIED", set())


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d | {"verifier_signatures": d["verifier_signatures"][:1]},
        lambda d: d | {"verifier_signatures": []},
        lambda d: d | {"verifier_signatures": d["verifier_signatures"][::-1]},
        lambda d: d | {"digest": ZERO},
        lambda d: d | {"nonce": ZERO},
        lambda d: d | {"remark": "fine"},
        lambda d: (
            d
            | {
                "verifier_signatures": [
                    one | {"signature": d["verifier_signatures"][0]["signature"]}
                    for one in d["verifier_signatures"]
                ]
            }
        ),
    ],
)
def test_a_decision_that_anyone_changed_blames_nobody(edit):
    work = Verified(verifiers=TWO).decided()
    work.decisions[-1] = edit(work.decisions[-1])
    assert outcome(judge_tested(delivery(work))) == ("REFUTED", {"signature-invalid"})


@pytest.mark.parametrize("edits", [{}, {"profile_digest": ZERO}])
def test_a_decision_of_another_work_order_is_foreign(edits):
    work = Verified({"verification": edits | {"work_order_digest": ZERO}}).decided()
    assert outcome(judge_tested(delivery(work))) == ("REFUTED", {"record-foreign"})


def test_only_a_profiles_verifier_signs_a_result():
    work = Verified({"positive": {"signed_by": "developer"}}).decided()
    assert outcome(judge_tested(delivery(work))) == (
        "REFUTED",
        {"signature-invalid", "record-missing"},
    )


@pytest.mark.parametrize("says", ["VERIFIED", "REFUTED"])
@pytest.mark.parametrize(
    ("changes", "verifiers", "code"),
    [
        ({}, ("developer",), "verifier-not-ordered"),
        ({"claim": {"source_revision": COMMIT}}, ("verifier",), "other-base-tested"),
        (
            {
                "profile": {
                    "positive_arm.source_commit": COMMIT,
                    "negative_arms.0.source_commit": COMMIT,
                }
            },
            *(("verifier",), "other-base-tested"),
        ),
    ],
)
def test_a_plan_that_the_work_order_does_not_back_decides_nothing(says, changes, verifiers, code):
    changes = changes | ({"positive": FAILED} if says == "REFUTED" else {})
    work = Verified(changes, "0.2", verifiers).run().decide(says)
    assert outcome(judge_tested(delivery(work))) == ("UNKNOWN", {code})


def test_another_test_command_is_a_limit_and_no_finding():
    assert "own test" not in notes(judge_tested(delivery(Verified().decided())))
    edits = {"positive_arm.command_digest": ZERO, "negative_arms.0.command_digest": ZERO}
    report = judge_tested(delivery(Verified({"profile": edits}).decided()))
    assert outcome(report) == ("VERIFIED", set())
    assert "it names another command." in notes(report)


@pytest.mark.parametrize("by", ["manager", "verifier"])
@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"retracted_at": EARLY},
        {"retraction_effect": "confidence_downgrade"},
        {"target_receipt_id": ZERO, "refutes_decision_id": sha("decision 0")},
    ],
)
def test_a_retraction_of_any_date_leaves_tested_unknown_and_blames_nobody(by, edits):
    report = judge_tested(delivery(Verified({"retraction": edits}).decided().retract(by=by)))
    assert outcome(report) == ("UNKNOWN", {"receipt-retracted"})
    assert findings(report)[0].signer is None


def test_other_retractions():
    work = Verified().decided()
    report = judge_tested(delivery(work.retract(work.job.receipts[3])))
    assert outcome(report) == ("VERIFIED", set())
    assert "it was retracted" in notes(report)
    forged = Verified().decided().retract(by="developer")
    assert outcome(judge_tested(delivery(forged))) == ("REFUTED", {"signature-invalid"})
    undecided = Verified().finish().retract()
    assert outcome(judge(ledger(undecided))) == ("UNKNOWN", {"receipt-retracted"})


def test_a_decision_that_knew_of_a_retraction_stays_unknown_without_it():
    work = Verified().run().retract().decide("UNKNOWN", "RECEIPT_RETRACTED")
    known = {"tests-inconclusive", "receipt-retracted"}
    assert outcome(judge_tested(delivery(work))) == ("UNKNOWN", known)
    work.retractions = []
    assert outcome(judge_tested(delivery(work))) == (
        "UNKNOWN",
        {"tests-inconclusive", "record-missing"},
    )


def corrected(changes=None):
    work = Verified({"positive": FAILED, **(changes or {})})
    return work.run().decide("REFUTED").run().decide().finish()


def test_a_later_decision_supersedes_an_earlier_one():
    assert outcome(judge(ledger(corrected()))) == ("VERIFIED", set())
    report = judge_tested(delivery(corrected()))
    assert outcome(report) == ("VERIFIED", set())
    assert "superseded verification decision" in notes(report)
    work = Verified({"positive#2": FAILED}).accepted().run().decide("REFUTED")
    assert outcome(judge(ledger(work))) == ("REFUTED", {"tests-failed"})


@pytest.mark.parametrize(
    ("edits", "text"),
    [
        ({"supersedes_decision_id": ZERO, "causal_parent_decision_ids": [ZERO]}, "another id"),
        ({"decided_at": Verified().run().decide().decisions[0]["decided_at"]}, "not later"),
    ],
)
def test_a_faulty_successor_supersedes_nothing(edits, text):
    report = judge(ledger(corrected({"verification#2": edits})))
    assert_blames(report, "decision-not-derived", text, "verifier")
    assert "tests-failed" in outcome(report)[1]


def test_a_decision_rests_on_results_of_its_own_profile():
    work, other = Verified().run(), Verified({"profile": {"nonce": ZERO}}).run()
    work.results = other.results
    files = ledger(work.decide().finish(), more_profiles=[other.profile])
    assert_blames(judge(files), "decision-not-derived", "under another profile", "verifier")


def test_a_ledger_without_a_decision_rests_on_its_history():
    report = judge(ledger(Verified().run().finish()))
    assert outcome(report) == ("VERIFIED", set())
    assert "rests on the history alone" in notes(report)
    failing = Verified({"positive": FAILED}).run().finish()
    assert outcome(judge(ledger(failing))) == ("UNKNOWN", {"result-undecided"})


def test_a_decision_cannot_finish_a_history_that_is_open():
    assert outcome(judge_tested(ledger(Verified().decided())))[0] == "UNKNOWN"
    failed = Verified({"positive": FAILED}).run().decide("REFUTED")
    assert outcome(judge_tested(ledger(failed))) == ("UNKNOWN", {"history-open", "not-accepted"})


def test_a_file_that_is_not_in_its_canonical_form_shows_nothing():
    work = Verified().run()
    result = next(one for one in work.results if one["arm_kind"] == "positive")
    raw = work.files["scope/positive.json"] = work.files["scope/positive.json"] + b"\n"
    result["scope_evidence_refs"][0] |= {"sha256": sha(raw), "size_bytes": len(raw)}
    result |= Key("verifier").sign("verification-arm-result", result, "0.5")
    work.decide()
    assert_blames(judge_tested(delivery(work)), "arm-result-invalid", WRONG_SCOPE, "verifier")


@pytest.mark.parametrize("extra", [[], [ZERO]])
def test_selectors_that_pick_a_whole_kind_see_the_same_eligible_members(extra):
    closure = {"selector_kind": "git_diff_closure"}
    changes = {
        "member#2": {"member_kind": "source_file", "locator": "src/other.py"},
        "selector": closure,
        "selector#2": closure,
    }
    ids = [member["member_id"] for member in Verified(changes).members]
    for arm in ("positive", "negative"):
        changes |= {f"{arm}.eligible": listing(*ids), f"{arm}.eligible#2": listing(*ids, *extra)}
    work = Verified(changes).run()
    if extra:
        work.decide("UNKNOWN", "POPULATION_RULE_DRIFT", population="drifted")
    else:
        work.decide()
    expected = ("UNKNOWN", {"tests-inconclusive"}) if extra else ("VERIFIED", set())
    assert outcome(judge_tested(delivery(work))) == expected
