"""Readproof evidence with each rule broken alone, and what its report says it cannot show."""

from base64 import b64encode

import pytest
from nacl.signing import SigningKey

from fixtures.builder import shapes
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.changes import changed
from fixtures.builder.signing import Key, canonical
from owp_verify import Limits
from tests.support.owp_history_tables import judge
from tests.support.rule_tables import found, notes

STOPPED = {"replay.error": "the store is gone", "replay.all_match": False}
UNMATCHED = {"replay.all_match": False, "replay.entries.1.match": False}
UNMATCHED |= {"replay.entries.1.actual_hash": "sha256:0"}


def edited(edits, *documents):
    return changed(evidence(*documents), {f"predicate.{path}": new for path, new in edits.items()})


def judge_signed(statement, **options):
    options = {"keys": [EXPORTER.text], "require": ["intact"]} | options
    return judge(saved(enveloped(statement, EXPORTER)), **options)


def packed(envelope):
    parts = [
        shapes.Part("envelope", "envelope.json", canonical(envelope)),
        shapes.Part("statement", "statement.json", saved(evidence())),
    ]
    return shapes.members(parts, profile="readproof/1")


def detached():
    envelope = enveloped(evidence(), EXPORTER)
    del envelope["payload"]
    return envelope


@pytest.mark.parametrize(
    ("edits", "code", "text"),
    [
        ({"merkle.leaf": "sha256(uri)"}, "version-unsupported", "leaf formula"),
        # An odd node is paired with itself, so this keeps the root.
        ({"entries": lambda all: all + all[-1:]}, "readproof-order-wrong", "position 2"),
        (
            {"entries.2.content_b64": b64encode(b"Ask me.\n").decode()},
            *("readproof-content-wrong", "another digest"),
        ),
        ({"replay.entries": lambda all: all[:2]}, "readproof-replay-wrong", "contradicts"),
        (STOPPED | {"replay.entries.0.position": 7}, "readproof-replay-wrong", "contradicts"),
        (STOPPED, "readproof-not-replayed", "the store is gone"),
        (STOPPED | {"replay.entries": []}, "readproof-not-replayed", "the store is gone"),
        (UNMATCHED, "readproof-not-replayed", "for entry 1"),
    ],
)
def test_one_fault(edits, code, text):
    report = judge_signed(edited(edits))
    assert found(report) == sorted([code, "readproof-only"])
    assert text in report.findings[1].message
    assert report.verdict != "VERIFIED"


@pytest.mark.parametrize(
    ("edits", "verdict"),
    [
        ({"signatures": lambda one: one * 32}, "VERIFIED"),
        ({"signatures": lambda one: [{"sig": "AAAA"}, *one]}, "VERIFIED"),
        ({"signatures.0.sig": "AAAA"}, "UNKNOWN"),
    ],
)
def test_signatures_of_an_envelope(edits, verdict):
    report = judge(packed(changed(detached(), edits)), keys=[EXPORTER.text], require=["intact"])
    assert report.verdict == verdict
    assert ("no key of yours fits" in notes(report)) == (verdict == "UNKNOWN")


def test_envelope_of_another_payload_type_is_unsupported():
    report = judge(packed(detached() | {"payloadType": "text/plain"}), keys=[EXPORTER.text])
    assert found(report) == ["readproof-only", "version-unsupported"]


def test_member_may_be_a_list_of_plain_values():
    statement = edited({"entries.0.provenance.uri": "x", "resources": ["a", 1, None]})
    assert judge_signed(statement).verdict == "VERIFIED"


@pytest.mark.parametrize(
    ("generated_at", "codes"),
    [
        ("2026-01-01T00:00:00.5Z", []),
        ("2025-12-31T23:59:59.5Z", ["key-out-of-period"]),
        ("0001-01-01T00:00:00Z", ["key-out-of-period"]),
    ],
)
def test_export_is_held_to_its_keys_period(generated_at, codes, tmp_path):
    trust = tmp_path / "trust.toml"
    trust.write_text(
        f'[[keys]]\nrole = "maintainer"\nkey = "{EXPORTER.text}"\nvalid_from = 2026-01-01'
    )
    report = judge_signed(edited({"generated_at": generated_at}), keys=[], trust=trust)
    assert found(report) == [*codes, "readproof-only"]


def test_unsigned_is_said_only_where_no_envelope_is_listed():
    assert "it is unsigned" in notes(judge(saved(evidence())))
    files = packed(detached())
    del files[shapes.blob_name(canonical(detached()))]
    assert "it is unsigned" not in notes(judge(files))


def test_documents_that_are_not_embedded_are_counted():
    documents = {f"readproof://a/{size}": b"x" * size for size in range(4)}
    whole = notes(judge_signed(evidence(documents)))
    assert "not embedded" not in whole
    assert "these documents and no others" in whole
    assert "1 of its 4" in notes(judge_signed(edited({"entries.1.content_b64": ""}, documents)))


def test_entry_that_is_no_object_is_malformed():
    assert "readproof-malformed" in found(judge_signed(edited({"entries.0": 1})))


def test_surplus_bytes_of_a_signature_do_not_extend_the_message():
    payload = saved(evidence())
    message = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    for prefix, verdict in (b"", "VERIFIED"), (b"not this: ", "UNKNOWN"):
        signature = SigningKey(EXPORTER.seed).sign(prefix + message).signature + prefix
        envelope = changed(detached(), {"signatures.0.sig": b64encode(signature).decode()})
        assert judge(packed(envelope), keys=[EXPORTER.text], require=["intact"]).verdict == verdict


@pytest.mark.parametrize(
    ("keyid", "trials", "verdict"),
    [(EXPORTER.id, 2, "VERIFIED"), ("other", 2, "UNKNOWN"), ("other", 40, "VERIFIED")],
)
def test_trying_keys_is_limited_and_starts_with_the_named_one(keyid, trials, verdict):
    envelope = enveloped(evidence(), EXPORTER)
    envelope["signatures"][0]["keyid"] = keyid
    keys = [*(Key(f"stranger {number}").text for number in range(20)), EXPORTER.text]
    limits = Limits(key_trial_bytes=trials * 40_000)
    report = judge(saved(envelope), keys=keys, require=["intact"], limits=limits)
    assert report.verdict == verdict
    assert ("limit-exceeded" in found(report)) == (verdict == "UNKNOWN")


def test_report_says_when_the_documents_were_read():
    statement = edited({"entries.1.observed_at": "2001-02-03T05:05:06.7+01:00"})
    history = judge_signed(statement).history
    assert history.began_at == "2001-02-03T04:05:06Z"
    assert history.closed_at[:19] == statement["predicate"]["manifest_created_at"][:19]
