"""What surface and acceptance bundles add, and what a package without grants can support."""

import pytest

from fixtures.builder import package_reference, package_shapes
from fixtures.builder.case import write_files
from fixtures.builder.cases_packages import VALID
from fixtures.builder.package_shapes import acceptance, delivery, ledger, surface
from fixtures.builder.signing import Key, canonical
from fixtures.builder.verification import Verified
from tests.support.package_checks import (
    COMMIT,
    EARLY,
    LATE,
    TWO,
    ZERO,
    assert_blames,
    judge,
    judge_tested,
    notes,
    outcome,
)

RECEIPTS = "execution-ledger/receipts.json"
GOOD = ("VERIFIED", set())


def claims(report):
    return [verdict.name for verdict in report.claims.values()]


@pytest.mark.parametrize("name", VALID)
def test_openworkproof_accepts_the_valid_fixtures(name, tmp_path):
    from openworkproof.acceptance_bundle import verify_acceptance_bundle_directory
    from openworkproof.delivery_package import verify_delivery_package
    from openworkproof.surface_bundle import verify_surface_bundle

    _, build, shape = VALID[name]
    files = getattr(package_reference, shape.__name__)(build())
    folder = write_files(tmp_path / "package", files)
    if shape is acceptance:
        assert verify_acceptance_bundle_directory(folder).terminal_decision == "ACCEPTED"
    elif shape is surface:
        assert verify_surface_bundle(folder).report.decision_status == "VERIFIED"
    else:
        assert verify_delivery_package(folder).current_decision == "VERIFIED"
    report = judge_tested(files)
    assert outcome(report) == GOOD
    assert "The word" not in notes(report)


def test_an_acceptance_bundle_establishes_every_claim():
    work = Verified().accepted()
    report = judge(acceptance(work), commit=work.scope["candidate_commit"])
    assert (claims(report), report.findings) == (["VERIFIED"] * 4, [])
    assert report.candidate.compared == ["commit"]
    signed = {party.role: party.signed for party in report.parties}
    assert (len(report.parties), signed["verifier"], signed["acceptor"]) == (6, 5, 2)
    for limit in (
        "only the verifiers say so",
        "no retraction or later decision",
        "of this very run",
    ):
        assert limit in notes(report)
    assert "workspace digests" not in notes(report)


def test_an_acceptance_bundle_gets_the_whole_replay():
    work = Verified({"read": {"quota_charge.remaining_after": 3}}).accepted()
    assert_blames(judge(acceptance(work)), "charge-wrong", "quota", "sidecar")
    grants = {"acceptance/effective-grants.json": b"[]"}
    assert outcome(judge(acceptance(Verified().accepted(), grants))) == (
        "UNKNOWN",
        {"grant-missing"},
    )


@pytest.mark.parametrize("shape", [acceptance, delivery, ledger])
def test_rejection_and_withdrawal_refute_accepted_alone(shape):
    rejected = Verified().decided().finish(accept=False).bind()
    withdrawn = Verified().accepted()
    withdrawn.job.withdraw()
    for work, code in ((rejected, "rejected"), (withdrawn, "withdrawn")):
        report = judge(shape(work))
        assert outcome(report) == ("REFUTED", {code})
        assert claims(report)[2:] == ["VERIFIED", "REFUTED"]


def test_a_withdrawal_counts_beside_the_binding_too():
    work = Verified().accepted()
    inner = surface(work)
    edits = {"acceptance/withdrawal-receipt.json": canonical(work.job.withdraw().withdrawals[0])}
    assert outcome(judge(acceptance(work, edits, inner))) == ("REFUTED", {"withdrawn"})


@pytest.mark.parametrize(
    ("label", "edits", "text"),
    [
        ("binding.final", {"binding_id": ZERO}, "id is not derived"),
        ("binding", {"terminal_kind": "rejected"}, "terminal_kind"),
        ("binding", {"bound_at": EARLY}, "not dated"),
        ("binding", {"bound_at": LATE}, "not dated"),
        ("binding", {"bound_at": Verified().decided().decisions[0]["decided_at"]}, "not dated"),
        ("verification", {"decided_at": "2026-01-05T09:59:00Z"}, "not dated"),
        *(
            ("binding", {name: ZERO}, name)
            for name in (
                *("acceptance_request_receipt_id", "acceptance_request_receipt_digest"),
                *("composition_report_digest", "terminal_receipt_id", "verification_decision_id"),
            )
        ),
    ],
)
def test_a_broken_binding_blames_the_acceptor(label, edits, text):
    report = judge(acceptance(Verified({label: edits}).accepted()))
    assert_blames(report, "binding-invalid", text, "acceptor")


@pytest.mark.parametrize("member", ["terminal_receipt_digest", "verification_decision_digest"])
def test_a_binding_of_other_records_blames_nobody(member):
    report = judge(acceptance(Verified({"binding": {member: ZERO}}).accepted()))
    assert outcome(report) == ("UNKNOWN", {"record-missing"})


def test_only_the_acceptor_binds():
    work = Verified({"binding.signed": {"signed_by": "manager"}}).accepted()
    assert outcome(judge(acceptance(work))) == ("REFUTED", {"signature-invalid"})


def test_the_decision_is_about_the_accepted_commit():
    changes = {"scope": {"candidate_commit": COMMIT}}
    report = judge(acceptance(Verified(changes).accepted()))
    assert_blames(report, "candidate-not-tested", COMMIT, "acceptor")
    rejected = Verified(changes).decided().finish(accept=False).bind()
    assert outcome(judge_tested(acceptance(rejected))) == (
        "UNKNOWN",
        {"other-candidate-tested", "rejected"},
    )


def test_another_workspace_digest_is_a_limit_and_no_finding():
    report = judge(acceptance(Verified({"scope": {"workspace_manifest_digest": ZERO}}).accepted()))
    assert outcome(report) == GOOD
    assert "different workspace digests" in notes(report)


@pytest.mark.parametrize(
    "edits",
    [
        {"collector_actor_id": "other"},
        {"source_revision": COMMIT},
        {"collection_status": "partial"},
        {"missing_reason_codes": ["RUNNER_IMAGE_UNAVAILABLE"]},
        {"runner_image_digest": None},
    ],
)
def test_a_fingerprint_that_falls_short_leaves_tested_unknown(edits):
    report = judge_tested(surface(Verified({"environment": edits}).decided()))
    assert outcome(report) == ("UNKNOWN", {"environment-unproven"})


@pytest.mark.parametrize(
    "names", [("verifier",), ("verifier", "verifier"), ("verifier", "developer")]
)
def test_each_verifier_gives_a_fingerprint(names):
    work = Verified(verifiers=TWO).run().decide().fingerprint(*names)
    report = judge_tested(surface(work))
    assert outcome(report) == ("UNKNOWN", {"environment-unproven"})
    assert len(report.findings) == 2


def test_a_fingerprint_that_anyone_changed():
    work = Verified().decided()
    (good,) = work.fingerprints
    other = Verified({"environment": {"runner_os": "plan9"}}).decided().fingerprints[0]
    for edit in ({"digest": ZERO}, {"signature": other["signature"]}, {"remark": "fine"}):
        work.fingerprints = [good | edit]
        assert outcome(judge_tested(surface(work))) == ("REFUTED", {"signature-invalid"})
    later = Verified({"environment": {"schema_version": lambda old: old[:-1] + "2"}}).decided()
    assert outcome(judge_tested(surface(later))) == ("UNKNOWN", {"version-unsupported"})


@pytest.mark.parametrize("shape", [delivery, surface])
def test_a_package_without_grants_supports_tested_alone(shape):
    work = Verified().accepted()
    report = judge(shape(work))
    assert claims(report) == ["VERIFIED", "UNKNOWN", "VERIFIED", "UNKNOWN"]
    (finding,) = report.findings
    assert "acceptance bundle" in finding.advice
    assert "--require tested" in finding.advice
    assert (report.history.receipts, report.history.head) == (9, work.job.receipts[-1]["digest"])
    signed = {party.role: party.signed for party in report.parties}
    assert (signed["sidecar"], signed["developer"]) == (9, 2)
    assert "form one chain" in notes(report)
    assert ("Where the tests ran" in notes(report)) == (shape is delivery)
    assert outcome(judge_tested(shape(work), commit=work.scope["candidate_commit"])) == GOOD
    assert outcome(judge_tested(shape(work), commit=COMMIT)) == ("REFUTED", {"commit-mismatch"})


def test_a_package_needs_the_callers_key():
    files = delivery(Verified().decided())
    assert outcome(judge_tested(files, keys=[])) == ("UNKNOWN", {"no-anchor"})
    assert judge_tested(files, keys=[Key("manager").text]).verdict.name == "UNKNOWN"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda all: all[:-1], ("UNKNOWN", {"record-missing"})),
        (lambda all: all[1:], ("UNKNOWN", {"history-missing"})),
        (lambda all: [], ("UNKNOWN", {"history-missing", "record-missing"})),
        (lambda all: all + all[-1:], ("REFUTED", {"chain-broken"})),
        (lambda all: all + all[-1:] * 64, ("REFUTED", {"chain-broken", "limit-exceeded"})),
        (lambda all: [all[0] | {"nonce": ZERO}, *all[1:]], ("REFUTED", {"signature-invalid"})),
        (lambda all: [*all[:-1], all[-1] | {"nonce": ZERO}], ("REFUTED", {"signature-invalid"})),
    ],
)
def test_the_receipts_of_a_package_are_authenticated(edit, expected):
    work = Verified().decided()
    report = judge_tested(delivery(work, {RECEIPTS: canonical(edit(work.job.receipts))}))
    assert outcome(report) == expected


def test_a_receipts_own_claim_is_authenticated():
    work = Verified({"read.final": {"nested_claim.model_id": "other"}}).decided()
    assert_blames(judge_tested(delivery(work)), "claim-invalid", "did not sign", "sidecar")


def test_a_ledger_without_grants_is_still_replayed():
    work = Verified().accepted()
    work.job.grants, work.job.reports, work.job.evidence = [], [], {}
    assert "grant-missing" in outcome(judge_tested(ledger(work)))[1]


def test_summaries_are_listed_and_compared_but_never_believed():
    failed = Verified({"positive": {"expectation_status": "contradicted"}}).run().decide("REFUTED")
    lies = {
        "summary.html": b"<h1>VERIFIED</h1>",
        "settlement-readiness.json": b'{"effective_acceptance":"ACTIVE"}',
        "evidence/results/positive/extra.json": b"{}",
        **{f"schemas/{number}.json": b"{}" for number in range(4)},
    }
    report = judge_tested(delivery(failed, lies))
    assert outcome(report) == ("REFUTED", {"tests-failed"})
    for text in (
        "The word VERIFIED in summary.html: the signed records give REFUTED for `tested`.",
        "The word ACTIVE in settlement-readiness.json: the signed records give REFUTED",
        "Any payment or settlement: anyone can write settlement-readiness.json.",
    ):
        assert text in notes(report)
    assert "scope-coverage-report.json:" not in notes(report)
    (listed,) = [note for note in report.not_established if "unsigned files" in note]
    assert "verify.sh" in listed
    assert "extra.json" in listed
    assert "schemas/ (4 files)" in listed
    report = judge_tested(delivery(Verified().decided(), {"summary.html": b"REFUTED"}))
    assert outcome(report) == GOOD
    assert "The word REFUTED in summary.html: the signed records give VERIFIED" in notes(report)


def test_a_summary_is_not_endorsed_in_a_damaged_package():
    files = delivery(Verified().decided())
    del files["verify.sh"]
    assert "give UNKNOWN for `tested`" in notes(judge_tested(files))


def test_unsigned_views_are_unknown_whatever_they_say():
    work = Verified().decided()
    report = judge_tested(package_shapes.public_view(work))
    assert outcome(report) == ("UNKNOWN", {"package-unsigned"})
    assert "The word VERIFIED in scope-coverage-report.json" in notes(report)
    pinned = judge(package_shapes.public_view(work), bundle_id=report.bundle_id, require=["intact"])
    assert pinned.verdict.name == "UNKNOWN"
    report = judge(package_shapes.agency(work))
    assert [(f.code, f.kind) for f in report.findings] == [("agency-bundle", "unsupported")]
