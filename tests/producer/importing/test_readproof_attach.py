"""Readproof evidence as what a job's agent read."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import owp_verify
from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.values import to_time
from bundle_format.wire.open_receipts import DocumentRead, Imported
from fixtures.builder.cases_readproof import DOCUMENTS, evidence, saved
from fixtures.builder.open_job import BASE, OpenJob, tree_manifest
from fixtures.builder.signing import canonical, sha
from owp_verify.producer.importing.readproof import attach_readproof
from owp_verify.producer.job import Job
from owp_verify.producer.packing.pack import pack
from owp_verify.profiles.open.versions import decode_order
from tests.support.fake_secrets import TOKEN

NOW = int(time.time())
UNRULED = {"names": "readproof://demo/faq", "fresh": False, "max_age_seconds": None, "sha256": None}


def at(seconds):
    return (datetime.fromtimestamp(NOW, UTC) + timedelta(seconds=seconds)).isoformat()


@pytest.fixture
def start(tmp_path):
    def started(rule=(), **terms):
        period = {"issued_at": to_time(NOW), "deadline": to_time(NOW + 1000)}
        rules = [UNRULED | dict(rule)]
        model = OpenJob(**{"level": "imported", "documents": rules} | period | terms)
        order = decode_order(canonical(model.order))
        job = Job.start(
            tmp_path / "job", order, tree_manifest(BASE), Signer(model.keys["sidecar"].seed)
        )
        job.delegate(Signer(model.keys["manager"].seed), "agent")
        return job

    return started


def attach(job, statement):
    path = job.folder.parent / "evidence.json"
    path.write_bytes(saved(statement))
    return attach_readproof(job, path, grant="agent")


def codes(job):
    out = job.folder.parent / "out"
    pack(job.folder, out, overwrite=True)
    report = owp_verify.verify(out, keys=[OpenJob().keys["maintainer"].text])
    return {finding.code for finding in report.findings} - {"history-open", "not-accepted"}


def test_each_entry_becomes_a_read_and_the_file_is_signed_for(start):
    with start() as job:
        assert attach(job, evidence()) == (3, [], [])
        *reads, closing = job.receipts(3)
        assert codes(job) == set()
        with pytest.raises(UsageError, match="attached to this job already"):
            attach(job, evidence())
    lines = saved(evidence()).decode().split("\n")
    for read, (uri, content) in zip(reads, DOCUMENTS.items(), strict=True):
        assert isinstance(read, DocumentRead)
        assert (read.name, read.sha256, read.size) == (uri, sha(content), len(content))
        assert (read.used_at, read.evidence) == (None, [])
        assert read.sha256 in lines[read.origin.line - 1]
    assert isinstance(closing, Imported)
    assert (closing.format, closing.sha256) == ("readproof", sha(saved(evidence())))


@pytest.mark.parametrize(
    ("rule", "observed", "committed", "expected"),
    [
        ({"max_age_seconds": 30}, -99.1, -69.1, set()),
        ({"max_age_seconds": 30}, -99.9, -69.8, {"read-undated"}),
        ({"max_age_seconds": 1}, -99, -9, {"read-undated"}),
        ({"max_age_seconds": 30}, -9, -10, {"read-undated"}),
        ({"fresh": True}, -10, -9, {"read-undated"}),
        ({"sha256": sha(b"Ask us.\n")}, -10, -9, set()),
        ({"sha256": sha(b"other")}, -10, -9, {"read-not-admitted"}),
        ({}, 2000, 2001, {"not-authorized"}),
    ],
)
def test_only_what_the_bounds_prove_is_recorded(rule, observed, committed, expected, start):
    with start(rule) as job:
        attached = attach(job, evidence(observed_at=at(observed), committed_at=at(committed)))
        assert codes(job) == expected
    assert bool(attached.undated) == ("read-undated" in expected)
    assert bool(attached.breaches) == bool(expected - {"read-undated"})


def test_recorded_content_leaves_out_a_document_with_a_credential(start):
    with start(record_content=True) as job:
        attach(job, evidence({"readproof://a/clean": b"fine", "readproof://a/env": TOKEN.encode()}))
        assert [len(read.evidence) for read in job.receipts(3)] == [1, 0, 0]
        assert codes(job) == set()


def broken():
    statement = evidence()
    statement["predicate"]["entries"].reverse()
    return statement


@pytest.mark.parametrize(
    ("terms", "statement", "message"),
    [
        ({}, broken(), "readproof-root-wrong"),
        ({}, evidence(observed_at=at(0), committed_at=at(2000)), "before the grant ended"),
        ({"level": "observed"}, evidence(), "admits only observed"),
    ],
)
def test_a_refusal_leaves_the_job_as_it_was(terms, statement, message, start):
    with start(**terms) as job:
        with pytest.raises(UsageError, match=message):
            attach(job, statement)
        assert len(list(job.receipts())) == 2
