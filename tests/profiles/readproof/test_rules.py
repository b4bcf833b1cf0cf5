import io
import json
from base64 import b64decode, b64encode

import pytest

import owp_verify
from bundle_format.signatures import dsse
from bundle_format.wire import readproof as wire
from fixtures.builder import shapes
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.signing import Key
from owp_verify.producer.packing.pack import pack
from owp_verify.producer.redact import redact
from owp_verify.profiles.readproof.statement import merkle_root
from tests.support.doc_commands import ROOT, run_page
from tests.support.owp_history_tables import judge

STRANGER = Key("stranger")


def judge_evidence(content, **options):
    content = saved(content) if isinstance(content, dict) else content
    return judge(content, **{"keys": [], "require": ["intact"]} | options)


def pinned(content):
    return judge_evidence(content, bundle_id=judge_evidence(content).bundle_id)


def outcome(report):
    codes = {finding.code for finding in report.findings} - {"readproof-only"}
    return report.verdict.name, *sorted(codes)


def edited(path, value):
    statement = parent = evidence()
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    parent[last] = value
    return statement


def test_published_vectors():
    """From Readproof's merkle_test.go, and from the DSSE protocol."""
    listed = [("policies/refunds", "aaaa"), ("policies/shipping", "bbbb"), ("faq", "cccc")]
    entries = [
        wire.Entry(
            position=n,
            uri=f"readproof://demo/{u}",
            content_hash=f"sha256:{h}",
            size=0,
            observed_at=None,
        )
        for n, (u, h) in enumerate(listed)
    ]
    assert merkle_root(entries).startswith("c56ea8ed87709d94dd208274e1865c78")
    message = dsse.signed_message("http://example.com/HelloWorld", b"hello world")
    assert message == b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"


@pytest.mark.parametrize("count", range(8))
def test_unsigned_evidence_is_intact_only_by_its_id(count):
    statement = evidence({f"readproof://a/é{n}": b"x" * n for n in range(count)})
    assert outcome(judge_evidence(statement, keys=[EXPORTER.text])) == ("UNKNOWN", "no-anchor")
    assert outcome(pinned(statement)) == ("VERIFIED",)
    every_claim = owp_verify.verify(
        io.BytesIO(saved(statement)), bundle_id=pinned(statement).bundle_id
    )
    assert every_claim.verdict.name == "UNKNOWN"


def test_the_id_covers_what_the_root_does_not():
    moved = edited("predicate.entries.0.observed_at", "2020-01-01T00:00:00Z")
    report = judge_evidence(moved, bundle_id=judge_evidence(evidence()).bundle_id)
    assert report.verdict.name == "REFUTED"


@pytest.mark.parametrize(
    "document", [evidence(), enveloped(evidence(), EXPORTER), edited("predicate.score", 0.5)]
)
def test_layout_and_encoding_do_not_change_the_id(document, tmp_path):
    text = saved(document).decode()
    forms = [
        text.encode(),
        json.dumps(document, indent="\t").encode(),
        json.dumps(document, separators=(",", ":")).encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
    ]
    (tmp_path / "in.json").write_text(text)
    assert {judge_evidence(form).bundle_id for form in forms} == {
        pack(tmp_path / "in.json", tmp_path / "out").bundle_id
    }


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("_type", "https://in-toto.io/Statement/v0.1", "UNKNOWN version-unsupported"),
        ("predicateType", "urn:readproof:evidence:v0.4", "UNKNOWN version-unsupported"),
        ("predicate.merkle.algorithm", "sha512", "UNKNOWN version-unsupported"),
        ("subject", [], "REFUTED readproof-malformed"),
        ("subject.0.digest.sha256", "0" * 64, "REFUTED readproof-root-wrong"),
        ("predicate.merkle.root", "0" * 64, "REFUTED readproof-root-wrong"),
        ("predicate.entries", None, "REFUTED readproof-malformed"),
        ("predicate.entries.0.position", 2**32, "REFUTED readproof-malformed"),
        ("predicate.entries.0.observed_at", "2026-01-01T10:00:00", "REFUTED readproof-malformed"),
        ("predicate.entries.0.bytes", 1, "REFUTED readproof-content-wrong"),
        ("predicate.entries.0.content_b64", "!!", "REFUTED readproof-content-wrong"),
        ("predicate.entries.0.URI", "readproof://other", "REFUTED duplicate-key"),
        ("predicate.replay.all_match", False, "REFUTED readproof-replay-wrong"),
        ("predicate.replay.error", "lost", "REFUTED readproof-replay-wrong"),
        ("predicate.replay.entries.0.actual_hash", "x", "REFUTED readproof-replay-wrong"),
        ("predicate.entries.0.content_b64", "", "VERIFIED"),
        ("predicate.entries.0.provenance.URI", "free text", "VERIFIED"),
        ("predicate.added_later", {"Bytes": 1}, "VERIFIED"),
    ],
)
def test_one_edit(path, value, expected):
    assert outcome(pinned(edited(path, value))) == tuple(expected.split())


def test_a_recorded_mismatch_is_never_intact():
    statement = edited("predicate.replay.all_match", False)
    statement["predicate"]["replay"]["entries"][1] |= {"match": False, "actual_hash": "sha256:0"}
    assert outcome(pinned(statement)) == ("UNKNOWN", "readproof-not-replayed")


def test_one_content_has_one_size():
    statement = evidence({"readproof://a/1": b"same", "readproof://a/2": b"same"})
    statement["predicate"]["entries"][1] |= {"bytes": 5, "content_b64": ""}
    assert outcome(pinned(statement)) == ("REFUTED", "readproof-content-wrong")


@pytest.mark.parametrize(
    ("document", "member"),
    [(evidence(), b'"uri": '), (enveloped(evidence(), EXPORTER), b'"payload": ')],
)
def test_a_repeated_member_refutes_it_even_once_packed(document, member, tmp_path):
    (tmp_path / "in").write_bytes(saved(document).replace(member, member + b'"x", ' + member, 1))
    pack(tmp_path / "in", tmp_path / "out")
    for name in ("in", "out"):
        assert outcome(pinned((tmp_path / name).read_bytes())) == ("REFUTED", "duplicate-key")


def test_only_a_trusted_signature_anchors_an_envelope():
    envelope = enveloped(evidence(), STRANGER, EXPORTER)
    report = judge_evidence(envelope, keys=[EXPORTER.text, Key("unused").text])
    assert outcome(report) == ("VERIFIED",)
    assert [(p.key_id, p.trusted, p.signed) for p in report.parties] == [(EXPORTER.id, True, 1)]
    for keys in ([], [Key("unused").text], [EXPORTER.id], [f"acceptor={EXPORTER.text}"]):
        assert judge_evidence(envelope, keys=keys).verdict.name == "UNKNOWN"


def test_one_signer_who_counts_is_enough(tmp_path):
    envelope, trust = enveloped(evidence(), STRANGER, EXPORTER), tmp_path / "trust.toml"
    trust.write_text(f'[[keys]]\nrole="maintainer"\nkey="{STRANGER.text}"\nrevoked_at=2020-01-01')
    assert outcome(judge_evidence(envelope, trust=trust)) == ("UNKNOWN", "key-revoked")
    assert outcome(judge_evidence(envelope, trust=trust, keys=[EXPORTER.text])) == ("VERIFIED",)


def test_an_envelope_that_does_not_hold_is_unknown():
    envelope = enveloped(evidence(), EXPORTER)
    other = b64encode(saved(edited("predicate.run_id", "another"))).decode()
    for change in ({"payload": other}, {"signatures": []}, {"signatures": [{"sig": "!"}]}):
        assert outcome(judge_evidence(envelope | change, keys=[EXPORTER.text])) == (
            "UNKNOWN",
            "no-anchor",
        )
    many = envelope | {"signatures": envelope["signatures"] * 33}
    assert "limit-exceeded" in outcome(judge_evidence(many, keys=[EXPORTER.text]))


def test_an_envelope_member_in_another_letter_case_is_refuted():
    envelope = enveloped(evidence(), EXPORTER) | {"PayloadType": "text/plain"}
    assert "duplicate-key" in outcome(judge_evidence(envelope, keys=[EXPORTER.text]))


def test_an_envelope_may_use_the_url_alphabet():
    envelope = enveloped(evidence({"readproof://a/???>>>~~~": b"x"}), EXPORTER)
    for holder, member in ((envelope, "payload"), (envelope["signatures"][0], "sig")):
        holder[member] = b64encode(b64decode(holder[member]), b"-_").decode().rstrip("=")
    assert {"-", "_"} & set(envelope["payload"])
    assert outcome(judge_evidence(envelope, keys=[EXPORTER.text])) == ("VERIFIED",)


@pytest.mark.parametrize(
    "document",
    [
        edited("predicateType", "https://slsa.dev/provenance/v1"),
        enveloped(edited("predicateType", "https://slsa.dev/provenance/v1"), EXPORTER),
        enveloped(evidence(), EXPORTER) | {"payloadType": "text/plain"},
        enveloped(evidence(), EXPORTER) | {"payload": "not base64!"},
        {"_type": 5},
    ],
)
def test_other_statements_are_no_bundle(document):
    report = judge_evidence(document, keys=[EXPORTER.text])
    assert outcome(report) == ("UNKNOWN", "not-a-bundle")
    assert "not Readproof evidence" in report.findings[0].message


def test_no_part_can_be_left_out_or_added(tmp_path):
    (tmp_path / "in").write_bytes(saved(enveloped(evidence(), EXPORTER)))
    for role in ("statement", "envelope"):
        redact(tmp_path / "in", tmp_path / role, roles=[role])
        assert outcome(pinned((tmp_path / role).read_bytes())) == ("UNKNOWN", "part-missing")
    part = shapes.Part("statement", "statement.json", saved(evidence()))
    for parts, verdict in (([], "UNKNOWN"), ([part, part], "REFUTED")):
        assert (
            pinned(shapes.tar(shapes.members(parts, profile=wire.PROFILE))).verdict.name == verdict
        )


def test_the_manual(tmp_path):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    signed, attached = run_page("docs/readproof.md", tmp_path)
    assert signed.startswith("VERIFIED")
    assert "Attached 3 read(s)" in attached
