"""Receipts that a forked process signs are the same as any others."""

import multiprocessing

import pytest

from tests.support.recording import new_job


@pytest.mark.parametrize("signer_dies", [False, True])
def test_every_receipt_of_a_bulk_is_signed_and_stored(tmp_path, signer_dies):
    made = new_job(tmp_path)
    with made.open() as job, job.bulk():
        for number in range(400):
            job.record_outcome(job.ask("read", number).sequence)
            if signer_dies and number == 200:
                for child in multiprocessing.active_children():
                    child.kill()
    with made.open() as job:
        assert [receipt.sequence for receipt in job.receipts()] == list(range(1, 803))
    assert made.verify().verdict == "VERIFIED"


def test_bulk_that_fails_stores_nothing(tmp_path):
    with new_job(tmp_path).open() as job:
        with pytest.raises(KeyError), job.bulk():
            for number in range(900):
                job.ask("read", number)
            raise KeyError
        assert job.ask("read").sequence == 3
