"""Each rule of the Manager's claim, scope and profile, broken alone and signed."""

import pytest

from fixtures.builder.package_shapes import delivery
from fixtures.builder.signing import Key, base64url, canonical, derived, sha
from fixtures.builder.verification import Verified
from fixtures.builder.verification_plan import SOURCE_FILE, TEST_CASE
from tests.support.package_checks import (
    COMMIT,
    EARLY,
    LATE,
    TWO,
    ZERO,
    assert_blames,
    judge_tested,
    notes,
    outcome,
    reverse,
    twice,
)

NEGATIVE = "negative_arms.0"
UNSOUND_MEMBER = "does not follow from its locator"
OTHER_MEMBERS = "declares other members"


def with_second_negative(**members):
    return lambda arms: [*arms, arms[0] | {"arm_id": "f" * 64, **members}]


def with_member(kind, locator):
    def add(members):
        extra = members[0] | {"member_kind": kind, "locator": locator}
        return [*members, extra]

    return add


FAULTS = [
    ("claim", {"excluded_scope": ["b", "a"]}, "excluded_scope are not sorted"),
    ("claim", {"customer_acceptor_key_id": Key("manager").id}, "another Acceptor"),
    ("claim", {"created_at": EARLY}, "period does not lie between"),
    ("claim", {"acceptance_conditions": ["fast", "tests-pass"]}, "does not bind just"),
    ("scope.final", {"scope_id": ZERO}, "id is not derived"),
    ("scope", {"source_revision": COMMIT}, "another commit than its claim"),
    ("scope", {"created_at": "2026-01-05T09:00:00Z"}, "period does not lie between"),
    ("scope", {"expires_at": EARLY}, "period does not lie between"),
    ("scope", {"expires_at": LATE}, "period does not lie between"),
    ("scope", {"selector_rules": reverse}, "selectors are not sorted"),
    (
        "scope",
        {
            "selector_rules.1.rule_id": "1" * 64,
            "selector_rules.1.selector_kind": "pytest_collection",
        },
        "selectors are not sorted and distinct",
    ),
    ("scope", {"selector_rules.0.required_evidence_paths": twice}, "paths are not sorted"),
    ("scope", {"requirement_bindings.0.member_ids": twice}, "member_ids are not sorted"),
    ("scope", {"required_target_ids": reverse}, "required_target_ids are not sorted"),
    ("scope", {"members": reverse}, "members are not sorted"),
    ("scope", {"members": with_member("source_file", SOURCE_FILE.upper())}, "letter case"),
    (
        "scope",
        {f"members.{number}.member_kind": "delivery_artifact" for number in (0, 1)},
        "neither a source file nor a test",
    ),
    ("scope", {"excluded_locator_digests": [sha(SOURCE_FILE)]}, "excludes one of its own"),
    ("scope", {"member_count": 3}, "count or population digest"),
    ("scope", {"population_digest": ZERO}, "count or population digest"),
    ("scope", {"required_target_ids": lambda ids: ids[:1]}, "required targets are not"),
    (
        "scope",
        {
            "required_target_ids": [ZERO],
            **{f"requirement_bindings.{n}.member_ids": [ZERO] for n in (0, 1)},
        },
        "required targets are not",
    ),
    (
        "scope",
        {"requirement_bindings": lambda b: [b[0], b[1] | {"member_ids": b[0]["member_ids"]}]},
        "offers a test",
    ),
    ("member", {"locator": "../secret"}, UNSOUND_MEMBER),
    ("member", {"member_kind": "test_case"}, UNSOUND_MEMBER),
    *(
        ("member#2", {"locator": f"tests/t.py::{node}"}, UNSOUND_MEMBER)
        for node in ("", "a\\b", "a\n", ":a", "a:", "a::..::b", "e\u0301")
    ),
    ("member.final", {"locator_digest": ZERO}, UNSOUND_MEMBER),
    ("member.final", {"member_id": ZERO}, UNSOUND_MEMBER),
    ("member.final", {"source_revision": COMMIT}, UNSOUND_MEMBER),
    ("profile", {"created_at": EARLY}, "period does not lie within"),
    ("profile", {"expires_at": EARLY}, "period does not lie within"),
    ("profile", {"expires_at": "2026-01-05T23:00:00Z"}, "period does not lie within"),
    ("profile", {"delivery_trust_level": 2}, "needs a commitment anchor"),
    ("profile", {"delivery_trust_level": 3, "commitment_anchor_digest": ZERO}, "two verifiers"),
    ("profile", {"assurance_level": "high_risk"}, "wrong number of verifiers"),
    ("profile", {"evaluation_scope_id": ZERO}, "another scope id"),
    *(
        ("profile", {f"{arm}.{name}": value for arm in ("positive_arm", NEGATIVE)}, "arms run on")
        for name, value in (
            ("source_commit", COMMIT),
            ("candidate_commit", COMMIT),
            ("workspace_manifest_digest", ZERO),
        )
    ),
    *(
        ("profile", {f"{NEGATIVE}.{name}": lambda old: old[:-8] + "0" * 8}, f"differ in {name}")
        for name in (
            *("source_commit", "candidate_commit", "workspace_manifest_digest"),
            *("command_digest", "container_image_digest", "fixed_test_source_digest"),
        )
    ),
    ("profile", {"positive_arm.expected_exit_codes": [1, 0]}, "exit_codes are not sorted"),
    ("profile", {f"{NEGATIVE}.expected_exit_codes": [1, 1]}, "exit_codes are not sorted"),
    ("profile", {"negative_arms": twice}, "arms are not sorted"),
    ("profile", {"positive_arm.arm_id": sha("negative arm")}, "arms are not sorted and distinct"),
    ("profile", {"positive_arm.arm_kind": "negative"}, "not of the kind"),
    ("profile", {f"{NEGATIVE}.arm_kind": "positive"}, "not of the kind"),
    ("profile", {"positive_arm.mutant_patch_digest": ZERO}, "a mutant of its own"),
    ("profile", {f"{NEGATIVE}.mutant_patch_digest": None}, "a mutant of its own"),
    ("profile", {"negative_arms": with_second_negative()}, "a mutant of its own"),
    ("profile", {"negative_arms": with_second_negative(mutant_patch_digest=ZERO)}, "one control"),
    ("profile", {"population_contracts": reverse}, "population contracts are not sorted"),
    ("profile", {"population_contracts": lambda all: all[:1]}, "contract for each selector"),
    ("profile", {"control_contracts": twice}, "control contracts are not sorted"),
    ("verifier", {"verifier_key_id": Key("developer").id}, "key ids are not"),
    ("verifier", {"controller_factors": twice}, "controller_factors are not sorted"),
    ("verifier", {"valid_from": LATE}, "period is empty"),
    ("contract.final", {"contract_id": ZERO}, "contract's id is not derived"),
    ("contract", {"required_population_evidence_purposes": reverse}, "purposes are not sorted"),
    ("contract", {"minimum_selected_count": 3}, "bounds"),
    ("contract", {"maximum_selected_count": 5}, "bounds"),
    ("contract", {"minimum_eligible_count": 5}, "bounds"),
    ("contract", {"minimum_capture_numerator": 3}, "bounds"),
    ("contract", {"minimum_capture_numerator": 0}, "bounds"),
    ("contract", {"selector_spec_digest": ZERO}, "misstates its selector"),
    ("contract", {"selector_engine_digest": ZERO}, "misstates its selector"),
    ("contract", {"member_kind": "test_case"}, OTHER_MEMBERS),
    ("contract", {"declared_selected_member_ids": [ZERO]}, OTHER_MEMBERS),
    ("selector", {"locators": ["src/other.py"]}, OTHER_MEMBERS),
    ("selector", {"locators": [SOURCE_FILE, TEST_CASE]}, OTHER_MEMBERS),
    ("selector", {"locators": 7}, OTHER_MEMBERS),
    ("selector", {"selector_kind": "pytest_collection"}, OTHER_MEMBERS),
    ("scope", {"selector_rules.1.selector_kind": "git_diff_closure"}, OTHER_MEMBERS),
    ("control.final", {"control_id": ZERO}, "control's id is not derived"),
    ("control", {"fixture_digest": ZERO}, "one control for each"),
    ("control", {"expected_failure_signature_digest": ZERO}, "stated digest"),
    ("control", {"control_target": "required_target_coverage"}, "another failure"),
    ("control", {"valid_from": LATE}, "control's period is empty"),
    ("control.failure", {"execution_status": "crashed"}, "another failure"),
    ("control.failure", {"exit_codes": [2, 1]}, "exit_codes are not sorted"),
]


@pytest.mark.parametrize(("label", "edits", "text"), FAULTS)
def test_a_broken_plan_blames_the_manager_alone(label, edits, text):
    report = judge_tested(delivery(Verified({label: edits}).decided()))
    assert_blames(report, "plan-invalid", text, "manager")


@pytest.mark.parametrize(
    ("edits", "text"),
    [
        ({"binding_id": ZERO}, "verifiers are not sorted"),
        ({"verifier_subject_id": "verifier"}, "share their verifier_subject_id"),
        ({"controller_factors": ["controller-1"]}, "share their controller_factors"),
        ({"execution_context_factors": ["runner-1"]}, "share their execution_context_factors"),
    ],
)
def test_two_verifiers_must_differ(edits, text):
    report = judge_tested(delivery(Verified({"verifier#2": edits}, verifiers=TWO).decided()))
    assert_blames(report, "plan-invalid", text, "manager")


def test_one_key_cannot_be_both_verifiers():
    work = Verified({"verifier#2": {"verifier_subject_id": "twin"}}, verifiers=("verifier",) * 2)
    report = judge_tested(delivery(work.run(("positive", 0), ("negative", 0)).decide()))
    assert_blames(report, "plan-invalid", "distinct keys", "manager")


def test_contracts_must_cover_each_member_once():
    source = Verified().members[0]["member_id"]
    changes = {
        "selector#2": {"locators": [SOURCE_FILE]},
        "contract#2": {"member_kind": "source_file", "declared_selected_member_ids": [source]},
    }
    report = judge_tested(delivery(Verified(changes).decided()))
    assert_blames(report, "plan-invalid", "do not cover", "manager")


@pytest.mark.parametrize(
    "changes",
    [
        {
            "selector": {"selector_kind": "git_diff_closure", "locators": []},
            "selector#2": {"selector_kind": "pytest_collection", "locators": []},
        },
        {"contract": {"minimum_capture_numerator": 0, "minimum_capture_denominator": 1}},
        {"member#2": {"locator": "tests/t.py::Slug::test[a:b-一]"}},
        {"profile": {"delivery_trust_level": 2, "commitment_anchor_digest": ZERO}},
    ],
)
def test_other_sound_plans_hold(changes):
    assert outcome(judge_tested(delivery(Verified(changes).decided()))) == ("VERIFIED", set())


def test_a_weak_verifier_key_is_refused():
    point = b"\1" + bytes(31)
    edits = {
        "verifier_public_key_b64url": base64url(point),
        "verifier_key_id": f"ed25519:{sha(point)}",
    }
    report = judge_tested(delivery(Verified({"verifier": edits}).decided()))
    assert_blames(report, "weak-key", "not a safe Ed25519 key", "manager")
    assert outcome(report) == ("REFUTED", {"weak-key"})


@pytest.mark.parametrize("label", ["claim", "scope.signed", "profile"])
def test_only_the_manager_signs_a_plan(label):
    report = judge_tested(delivery(Verified({label: {"signed_by": "developer"}}).decided()))
    assert outcome(report) == ("REFUTED", {"signature-invalid", "record-missing"})


@pytest.mark.parametrize(
    ("label", "member"),
    [
        ("scope", "subject_claim_digest"),
        ("profile", "subject_claim_digest"),
        ("profile", "evaluation_scope_digest"),
        ("verification", "profile_digest"),
        ("positive", "profile_digest"),
    ],
)
def test_a_record_that_is_cited_and_absent_blames_nobody(label, member):
    report = judge_tested(delivery(Verified({label: {member: ZERO}}).decided()))
    assert outcome(report) == ("UNKNOWN", {"record-missing"})


@pytest.mark.parametrize("label", ["claim", "profile", "positive", "verification"])
def test_a_later_version_is_unsupported(label):
    changes = {label: {"schema_version": lambda schema: schema[:-3] + "0.9"}}
    verdict, codes = outcome(judge_tested(delivery(Verified(changes).decided())))
    assert (verdict, codes - {"record-missing"}) == ("UNKNOWN", {"version-unsupported"})


def test_a_misshapen_record_is_its_signers_fault():
    report = judge_tested(delivery(Verified({"positive": {"reason_codes": ["FINE"]}}).decided()))
    assert_blames(report, "record-malformed", "reason_codes", "verifier")


def test_a_profile_of_version_0_2_ends_by_the_deadline():
    work = Verified({"profile": {"expires_at": LATE}}, "0.2").decided()
    assert_blames(judge_tested(delivery(work)), "plan-invalid", "period", "manager")


def test_anchors_are_hashed_and_never_resolved():
    work, path = Verified(version="0.2").decided(), "anchors/commitment-anchor.json"
    assert "they were not looked up" in notes(judge_tested(delivery(work)))
    for content in (None, canonical(work.anchor | {"anchor_reference": "other"})):
        report = judge_tested(delivery(work, {path: content}))
        assert outcome(report) == ("UNKNOWN", {"evidence-missing"})


@pytest.mark.parametrize(
    "edits", [{"work_order_digest": ZERO}, {"subject_claim_digest": ZERO}, {"work_order_digest": 1}]
)
def test_an_anchor_is_about_the_profiles_own_claim(edits):
    report = judge_tested(delivery(Verified({"anchor": edits}, "0.2").decided()))
    assert_blames(report, "plan-invalid", "anchor is about another", "manager")


def test_a_policy_anchor_names_no_claim():
    anchor = {"schema_version": "openworkproof-policy-anchor/0.1", "policy_digest": ZERO}
    cited = {"policy_anchor_digest": derived("external-anchor/policy/v0.2", anchor=anchor)}
    work = Verified({"profile": cited | {"delivery_trust_level": 3}}, "0.2", TWO).decided()
    files = delivery(work, {"anchors/policy-anchor.json": canonical(anchor)})
    assert outcome(judge_tested(files)) == ("VERIFIED", set())
    assert outcome(judge_tested(delivery(work))) == ("UNKNOWN", {"evidence-missing"})


def test_a_selector_of_a_whole_kind_cannot_pick_by_a_list():
    changes = {
        "member#2": {"member_kind": "source_file", "locator": "src/other.py"},
        "scope": {"selector_rules.1.selector_kind": "git_diff_closure"},
    }
    report = judge_tested(delivery(Verified(changes).decided()))
    assert_blames(report, "plan-invalid", OTHER_MEMBERS, "manager")
