"""Protocol 0.1: faults that must be reported once, alone, or without upsetting a later rule."""

import io

import pytest
from nacl.signing import SigningKey

from fixtures.builder import shapes
from fixtures.builder.chain import pick
from fixtures.builder.changes import DROP
from fixtures.builder.job import Job
from fixtures.builder.repository import SOURCE, STILL_BROKEN, diff
from fixtures.builder.signing import Key, base64url, canonical, sha
from fixtures.builder.work_order import DEADLINE, ISSUED_AT, predicate
from owp_verify.options import read_requirements
from owp_verify.pipeline import verify_input
from tests.support.owp_history_tables import (
    OTHER,
    Breach,
    Sound,
    assert_finding,
    awaiting,
    composed,
    judge,
    patched,
    requested,
    says,
    verdicts,
)
from tests.support.rule_tables import found, lengthened, notes

TIMED_OUT = {"execution_status": "failed", "execution_error_code": "TIMEOUT"}
ARTIFACT_RULE = predicate(
    "artifact_digest_matches", ["owp.run_tests"], artifact_path="src/a", expected_digest=OTHER
)
FOREIGN = {"work_order_digest": OTHER}


def with_quota_rule(*tools, metric="tool_calls"):
    rules = [predicate("quota_remaining", list(tools), metric=metric, amount=1)]
    return {"order": {"preconditions": rules}}


def with_rules_on_runs():
    """Several, so that one of them has an id before that of `tests_passed`."""
    run = "owp.run_tests"
    others = ("owp.apply_patch", "owp.compose_proof", "owp.repo_read", "owp.create_pr_proposal")
    rules = [
        predicate("tool_allowed", [run], allowed_tools=[other, run], tool_name=run)
        for other in others
    ]
    return {"order": {"invariants": rules}}


def without_factors(job):
    read = job.tested().receipts[3]
    read["correlation_factors"] = job.receipts[4]["correlation_factors"]  # for the builder's report
    job.compose()
    read["correlation_factors"] = None
    return job


def misfiled(job):
    patched(job)
    job.evidence["evidence/elsewhere"] = job.evidence["evidence/patch-input/01.diff"]
    return job.tests().compose()


def with_ten_grants(job):
    job.start()
    for name in "abcde":
        job.delegate("developer", name, calls=1)
    for name in "fg":
        job.delegate("developer", name, calls=1000, denied="QUOTA_EXHAUSTED")
    return job


ROWS = [
    Sound("grants issued and refused are counted apart", story=with_ten_grants),
    Sound(
        "a delegation asked for before the root is valid",
        {
            "order": {"root_grant_template.valid_from": "2026-01-05T09:00:05Z"},
            "delegate.claim": {"requested_at": ISSUED_AT},
        },
    ),
    Sound(
        "an approval given at the deadline and recorded after it",
        {"request_proposal": {"expires_at": DEADLINE}},
        lambda job: requested(job.wait(86330)).wait(1).approve(),
    ),
    Sound(
        "the Verifier's delegation is not its first call",
        story=lambda job: (
            patched(job)
            .delegate("developer", "more", by="verifier", denied="ROLE_DENIED")
            .tests()
            .finish()
        ),
    ),
    Sound(
        "the Verifier's patch is no attempt at a run",
        story=lambda job: (
            composed(job).patch(by="verifier", denied="STATE_DENIED").tests().finish()
        ),
        independent=True,
    ),
    Breach(
        "not-authorized: not allowed in the state proof_ready",
        {"tests#2": {"state_after": "proof_ready"}},
        lambda job: composed(job).tests(),
    ),
    Breach(
        "receipt-inconsistent: correlation factors",
        {"read#2": {"correlation_factors.execution_context_id": sha("context 10")}},
        lambda job: composed(job).read(denied="STATE_DENIED").tests(),
        independent=True,
        alone=True,
    ),
    Sound(
        "a postcondition on an artifact",
        {"order": {"postconditions": lambda one: [*one, ARTIFACT_RULE]}},
        Job.start,
    ),
    Sound("other predicates on a run", with_rules_on_runs()),
    Sound(
        "a quota rule on another metric never holds",
        with_quota_rule("owp.repo_read", metric="repair_rounds"),
        lambda job: job.start().read(denied="PREDICATE_DENIED"),
    ),
    Sound(
        "a refusal after the deadline and the work",
        {
            "request_proposal": {"expires_at": DEADLINE},
            "order": {"approval_gates.0.max_validity_seconds": 3600},
        },
        lambda job: requested(job.wait(86000)).tests().approve(False),
    ),
    Breach(
        "cause-absent: starts a retry without",
        story=lambda job: patched(job).rollback().retry(),
    ),
    Breach(
        "cause-absent: never issued",
        with_quota_rule("owp.repo_read")
        | {"read": {"grant_id": OTHER, "quota_charge.grant_id": OTHER}},
        patched,
        alone=True,
    ),
    Breach(
        "report-not-derived: lacks a Developer's call",
        {"read.final": {"correlation_factors": None}},
        without_factors,
    ),
    Breach(
        "evidence-misfiled: fits no evidence slot",
        {"patch": {"evidence_refs.0.path": "evidence/elsewhere"}},
        misfiled,
    ),
    Breach(
        "claim-invalid: its input digest",
        {"proof.final": {"input_digest": OTHER, "nested_claim_digest": OTHER}},
    ),
    Breach(
        "decision-invalid: does not end in a proof and the request",
        {"terminate": {"state_after": "awaiting_human"}},
        lambda job: composed(job).terminate().accept(),
        signer="acceptor",
    ),
    Breach(
        "not-authorized: not all resolved",
        {"read.path_allowed": {"resolution_manifest_digest": None}},
    ),
    Breach(
        "predicate-wrong: records tool_allowed as passed",
        {"read.tool_allowed": {"actual_tool_name": "owp.apply_patch"}},
    ),
    Breach("cause-absent: without the passing run", {"tests": TIMED_OUT}, composed),
    Breach(
        "cause-absent: without the passing run",
        {"tests#2": TIMED_OUT},
        lambda job: composed(job).tests().compose(),
        independent=True,
    ),
    Breach(
        "decision-invalid: in causal_graph_root",
        {"report": {"causal_graph_root": OTHER}, "decision": {"causal_graph_root": sha("third")}},
        signer="acceptor",
    ),
    Breach("record-malformed: work_order_digest", {"read.final": {"work_order_digest": DROP}}),
]


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_rule(row):
    row.check()


def rejected_after_a_withdrawal():
    job = Job().accepted().withdraw()
    job.decisions.clear()
    return job.wait(-3600).reject()


def oversized_diff():
    small = {"order": {"evidence_policy.artifacts.0.max_size_bytes": 10}}
    outside = diff(SOURCE, {**SOURCE, "README.md": b"other\n"})
    return Job(small).start().patch(diff=outside).tests().finish()


def misfiled_and_absent():
    job = patched(Job({"patch": {"evidence_refs.0.path": "evidence/elsewhere"}})).terminate()
    del job.evidence["evidence/patch-input/01.diff"]
    return job


def too_long():
    job = Job().activate().delegate("developer", calls=70)
    for _ in range(64):
        job.read()
    return job


def with_signer_of_33_bytes():
    return Job(keys={"maintainer": lengthened(Key("maintainer"))})


# Each job, and every finding that it gives.
EXACT = {
    "withdrawal beside a rejection": (rejected_after_a_withdrawal, ["rejected", "withdrawn"]),
    "oversized file is not read": (oversized_diff, ["evidence-misfiled"]),
    "absent file has no slot": (misfiled_and_absent, ["evidence-missing", "terminated"]),
    "replay stops at its limit": (too_long, ["limit-exceeded"]),
    "a violation is no state version": (
        lambda: Job().tested().compose("security_violation").compose(denied="STATE_DENIED"),
        ["frozen", "impossible-state"],
    ),
    "foreign rejection rejects nothing": (
        lambda: awaiting(Job({"decision": FOREIGN})).reject(),
        ["record-foreign"],
    ),
    "foreign and misshapen": (
        lambda: Job({"decision": FOREIGN | {"more": 1}}).accepted(),
        ["record-foreign"],
    ),
    "signer's key is none": (with_signer_of_33_bytes, ["signature-invalid"]),
    "source of another size": (
        lambda: shapes.parts(
            Job({"order": {"source_artifact.size_bytes": 1}}).accepted(), source=True
        ),
        ["evidence-altered"],
    ),
    "unknown profile": (
        lambda: shapes.members(shapes.parts(Job()), profile="other/1"),
        ["version-unsupported"],
    ),
}


@pytest.mark.parametrize(("story", "codes"), EXACT.values(), ids=EXACT)
def test_just_these_findings(story, codes):
    assert found(judge(story())) == codes


def test_proof_that_nobody_asked_for_establishes_nothing():
    report = judge(Job().tested().answer())
    assert report.claims["tested"] != "VERIFIED"
    assert "tests are any good" not in notes(report)


def test_report_that_is_absent_is_not_said_to_differ_in_a_member():
    job = composed(Job({"report": {"causal_graph_root": OTHER}}))
    job.reports.clear()
    (finding,) = [f for f in judge(job).findings if f.code == "report-not-derived"]
    assert finding.message.endswith("that the receipts give")


def without_report_and_result():
    job = Job().accepted()
    job.reports.clear()
    del job.evidence["evidence/patch-result/01.json"]
    return job


@pytest.mark.parametrize(
    ("limit", "others"),
    [
        ("has not withdrawn", [lambda: awaiting(Job()).reject(), without_report_and_result]),
        ("tests are any good", [lambda: Job().tested(), lambda: composed(Job(independent=True))]),
        ("without going through the Sidecar", [lambda: Job().tested()]),
    ],
)
def test_limit_comes_with_the_claim_that_it_limits(limit, others):
    assert limit in notes(judge(Job().accepted()))
    assert [story for story in others if limit in notes(judge(story()))] == []


def test_report_sums_up_the_history():
    report = judge(Job().start().read(by="verifier", denied="ROLE_DENIED").patch().tests().finish())
    history = report.history
    assert (verdicts(report), history.receipts, history.denied) == ("VVVV", 9, 1)
    assert history.level == "signed"


def test_nothing_is_taken_from_an_order_with_a_weak_key():
    point = bytes(32)
    weak = {"key_id": f"ed25519:{sha(point)}", "public_key_b64url": base64url(point)}
    report = judge(Job({"order": {"key_bindings.4": lambda old: old | weak}}).accepted())
    assert (found(report), report.parties) == (["weak-key"], [])


@pytest.mark.parametrize(
    ("source", "after", "edit"),
    [
        (b"a\nb\n", None, (b"-1,2 +0,0 @@\n-a\n", b"-1 +0,0 @@\n-a\n@@ -2 +0,0 @@\n")),
        (b"a\n", b"b\n", (b"@@ -1 ", b"@@ -1,2 ")),
    ],
    ids=["deleted in two hunks", "counts a line past the end"],
)
def test_patch_outside_the_grammar_does_not_replay(source, after, edit):
    before = {**STILL_BROKEN, "src/a": source}
    files = {**STILL_BROKEN, **({"src/a": after} if after else {})}
    for patch, codes in (
        (diff(before, files), []),
        (diff(before, files).replace(*edit), ["replay-failed"]),
    ):
        job = Job(source=before).start().patch(files, diff=patch).tests().finish()
        assert [
            c
            for c in found(judge(shapes.parts(job, source=True), replay=True))
            if c != "replay-unavailable"
        ] == codes


def test_replay_without_the_source_says_so():
    (finding,) = judge(Job().accepted(), replay=True).findings
    assert (finding.code, finding.where) == ("replay-unavailable", "source")


def test_file_that_is_cited_twice_is_read_twice_from_a_stream_too():
    first = patched(Job()).tests().receipts[-1]
    job = Job({"tests#2": pick(first, "evidence_refs", "output_digest")})
    files = shapes.members(shapes.parts(job.tested().tests(1)))
    cited = shapes.blob_name(job.evidence[first["evidence_refs"][0]["path"]])
    files[cited] = files.pop(cited)  # last, so that it is not held while the receipts are sought
    bundle = shapes.tar(files)
    for content in bundle, shapes.gzipped(bundle):
        assert "its result file has actual_exit_code 0" in str(judge(content).findings)


def test_watcher_sees_the_tool_of_each_request():
    job, tools = Job().tested(), []

    def watch(_, context):
        context.watcher = lambda receipt, action, ruling: tools.append(action.tool)

    verify_input(io.BytesIO(shapes.bundle(job)), read_requirements(), watch)
    assert tools == [receipt["nested_claim"]["tool_name"] for receipt in job.receipts]


def run_again_after_the_proof(exit_code):
    return Job({"tests#2": {"state_after": "proof_ready"}}).tested().compose().tests(exit_code)


def test_a_failed_run_after_the_proof_refutes_tested():
    report = judge(run_again_after_the_proof(1), require=["tested"])
    # The Sidecar had to deny that run, so its result is no evidence against the Verifier.
    assert_finding(report, "tests-failed", "after the proof", signer="sidecar", where="receipt 9")
    assert judge(run_again_after_the_proof(0), require=["tested"]).verdict == "VERIFIED"


@pytest.mark.parametrize(
    ("story", "places"),
    [
        (lambda job: job.rollback(), [9]),
        (lambda job: job.rollback(failed="ROLLBACK_FAILED").read(), []),
        (lambda job: job.rollback().patch(STILL_BROKEN), [9, 10]),
        (lambda job: job.rollback().patch(STILL_BROKEN).tests(), [9, 10]),
    ],
)
def test_a_candidate_that_changes_after_the_proof_is_not_tested(story, places):
    job = story(Job().tested().compose())
    found = [f for f in judge(job).findings if f.code == "candidate-not-tested"]
    assert [(f.receipt, f.actor) for f in found] == [(n, job.keys["sidecar"].id) for n in places]


@pytest.mark.parametrize("change", [{"patch_digest": OTHER}, {"parent_commit": "d" * 40}])
def test_a_result_of_another_patch_names_no_candidate(change):
    job = Job({"patch.result": change | {"candidate_commit": "c" * 40}}).accepted()
    report = judge(job, require=["authorized"], commit="c" * 40)
    assert (report.verdict, report.candidate) == ("UNKNOWN", None)


def test_only_the_verifiers_test_runs_bear_on_tested():
    own = {"by": "verifier", "grant": "verifier"}
    job = Job().tested().compose().read(**own).request_proposal(**own)
    assert judge(job, require=["tested"]).claims["tested"] == "VERIFIED"


def test_a_signature_over_another_layout_blames_nobody():
    job = Job().accepted()
    members = {k: v for k, v in job.decisions[0].items() if k not in ("digest", "signature")}
    payload = canonical(members).replace(b"{", b"{ ", 1)
    message = b'{"domain":"openworkproof/acceptance-receipt/v0.1","payload":%b}' % payload
    signature = base64url(SigningKey(job.keys["acceptor"].seed).sign(message).signature)
    raw = canonical(members | {"digest": sha(message), "signature": signature})
    spaced = shapes.Part("decision", "decision.json", raw.replace(b"{", b"{ ", 1))
    report = judge([part for part in shapes.parts(job) if part.role != "decision"] + [spaced])
    assert found(report) == ["signature-invalid"]
