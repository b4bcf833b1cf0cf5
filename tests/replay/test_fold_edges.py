"""The replay core: roots, patterns, refused receipts, and the workers that check signatures."""

import _thread
import multiprocessing
import os
import select
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from bundle_format.limits import Limits
from fixtures.builder import shapes
from fixtures.builder.open_job import moment
from owp_verify import Claim
from owp_verify.concurrency.forks import Fork
from owp_verify.replay.context import Context
from tests.support.rule_tables import OPEN_KEYS, found, judge_open, notes, started


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ({"reads": [".git"]}, "outside-roots"),
        ({"tool": "Real"}, "not-authorized"),
        ({"tool": "Ready"}, "not-authorized"),
    ],
)
def test_grant_reaches_no_further_than_it_says(call, code):
    assert found(judge_open(started().call(**call).finish())) == [code]


def test_nothing_is_replayed_past_a_grant_id_that_is_used_again():
    assert found(judge_open(started().delegate().call("Bash").finish())) == ["grant-invalid"]


def test_claim_without_a_finding_is_unknown_until_it_is_established():
    context = Context()
    context.findings.establish(Claim.INTACT, Claim.TESTED)
    assert [claim for claim in Claim if context.findings.verdict_on(claim) == "VERIFIED"] == [
        "intact",
        "tested",
    ]


def with_receipts(job, receipts):
    lines = shapes.lines(receipts)
    return job.bundle(
        [p._replace(content=lines) if p.role == "receipts" else p for p in job.parts()]
    )


def test_each_refused_receipt_has_its_own_number():
    job = started().call().finish()
    report = judge_open(with_receipts(job, [job.receipts[0], b"{}", b"{}", *job.receipts[3:]]))
    assert [finding.where for finding in report.findings] == ["receipt 2", "receipt 3"]


def test_broken_link_names_the_receipt_that_stands_before_it():
    job = started().call().finish()
    (finding,) = judge_open(with_receipts(job, job.receipts[:1] + job.receipts[2:])).findings
    assert "does not follow receipt 1" in finding.message


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("is_genuine", [False, True])
def test_reading_stops_after_a_flood(count, is_genuine):
    job = started()
    extra = [job.receipts[-1] if is_genuine else b"{}"] * count
    report = judge_open(
        with_receipts(job, job.receipts + extra), limits=Limits(findings_per_code=2)
    )
    assert ("flood of refused receipts" in notes(report)) == (count > 2)


@pytest.mark.parametrize(
    ("member", "second", "codes"),
    [
        *(("valid_from", 100, []), ("valid_from", 101, ["key-out-of-period"])),
        *(("valid_until", 300, []), ("valid_until", 299, ["key-out-of-period"])),
    ],
)
def test_period_covers_claims_that_are_not_in_order_of_time(member, second, codes, tmp_path):
    job = started()
    for at in (200, 100, 300, 150):
        job.call(claim={"requested_at": moment(at)})
    trust = tmp_path / "trust.toml"
    trust.write_text(
        f'[[keys]]\nrole = "developer"\nkey = "{OPEN_KEYS["helper"].id}"\n'
        f'[[keys]]\nrole = "developer"\nkey = "{OPEN_KEYS["agent"].id}"\n'
        f"{member} = {moment(second)}\n"
    )
    assert found(judge_open(job.finish(), trust=trust, at=moment(0))) == codes


@pytest.fixture(scope="module")
def long_job():
    """Few receipts, each so large that they make many batches."""
    job = started(quotas=[])
    for _ in range(14):
        job.call(reads=["a" * 4000] * 34)
    return job.finish()


@pytest.fixture
def forks(monkeypatch):
    made, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: made.append(1) or fork())
    return made


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.forks)])
def test_workers_check_each_signature_of_a_long_history(long_job, processes, forks):
    for forged in (None, 2, -1):
        receipts, expected = list(long_job.receipts), []
        if forged is not None:
            receipts[forged] = receipts[forged] | {"signature": receipts[0]["signature"]}
            expected = [receipts[forged]["sequence"]]
        forks.clear()
        report = judge_open(with_receipts(long_job, receipts), jobs=2, processes=processes)
        assert [finding.receipt for finding in report.findings] == expected
        assert report.history.receipts == len(receipts) - len(expected)
        assert (len(forks), multiprocessing.active_children()) == (2 * processes, [])


@pytest.mark.forks
def test_nothing_is_forked_for_one_job_or_a_short_history(long_job, forks):
    assert judge_open(long_job, jobs=1, processes=True).verdict == "VERIFIED"
    assert judge_open(started().finish(), jobs=2, processes=True).verdict == "VERIFIED"
    assert forks == []


@pytest.mark.forks
def test_nothing_is_forked_beside_a_thread_that_threading_does_not_know(long_job, forks):
    (running := _thread.allocate_lock()).acquire()
    _thread.start_new_thread(running.acquire, ())
    try:
        assert threading.active_count() == 1
        assert judge_open(long_job, jobs=2, processes=True).verdict == "VERIFIED"
    finally:
        running.release()
    assert forks == []


@pytest.mark.forks
def test_worker_ends_when_its_parent_dies():
    ended, held = os.pipe()
    if not (parent := os.fork()):
        try:
            _worker = Fork(bytes, ExitStack())
        finally:
            os._exit(0)
    os.close(held)
    os.waitpid(parent, 0)
    with open(ended, "rb") as pipe:  # the worker holds its other end for as long as it lives
        assert select.select([pipe], [], [], 20)[0] == [pipe]


@pytest.mark.forks
def test_signatures_are_checked_even_if_no_worker_starts(long_job, monkeypatch):
    monkeypatch.setattr(os, "fork", Mock(side_effect=BlockingIOError))
    *genuine, last = long_job.receipts
    forged = with_receipts(long_job, [*genuine, last | {"signature": genuine[0]["signature"]}])
    assert found(judge_open(forged, jobs=2, processes=True)) == ["signature-invalid"]
